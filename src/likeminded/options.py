"""The questions that a model answers, and their options, declared once.

The Python methods take their defaults and checks from here. The commands, the HTTP routes and Spark read the
same declarations, so a new option is a line here and a keyword of the method that implements it. This module
imports nothing heavy, so that `--help` stays quick.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, Generic, Literal, ParamSpec, TypeAlias, TypeVar

from likeminded.core.errors import OptionError, UsageError, argument, brief, fraction, one_of, whole_number

T = TypeVar("T")
P = ParamSpec("P")

MOST_K = 10_000_000

MOST_PER_GROUP = 1_000_000
MOST_CAPS = 8

OptionKind: TypeAlias = Literal[
    "count", "share", "flag", "choice", "text", "caps", "items", "catalogue", "users", "others", "events"
]
"""What an option holds. The last five are files for a command, and arrays over HTTP.

"items" and "others" may differ by user, while "catalogue" and "users" are one list for all.
"""

MaxPer: TypeAlias = Mapping[str, int] | str | Iterable[str]
"""A limit for each column, as `{"creator_id": 2}`, as "creator_id=2", or as a list of such texts."""


@dataclass(frozen=True)
class Option(Generic[T]):
    name: str
    kind: OptionKind
    default: T
    help: str
    low: float = 1
    high: float = MOST_K
    choices: tuple[str, ...] = ()

    def checked(self, value: object) -> object:
        """The value in its plain form, or a `UsageError`. Lists are checked as they are read."""
        if value is None and self.default is None:
            return None
        if self.kind == "count":
            return whole_number(self.name, value, int(self.low), int(self.high))
        if self.kind == "share":
            return fraction(self.name, value, self.low, self.high)
        if self.kind == "caps":
            return _caps(self.name, value)
        if self.kind == "text" and not isinstance(value, str):
            raise OptionError(self.name, f"{self.name} is a {type(value).__name__}: give it as text")
        return one_of(self.name, value, self.choices) if self.kind == "choice" else value


def _caps(name: str, given: Any) -> dict[str, int] | None:
    """A `MaxPer` as a mapping, or None if it is empty. Of two limits for a column, the lower holds."""
    if isinstance(given, Mapping):
        pairs = [(str(column), most) for column, most in given.items()]
    else:
        texts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        parts = [part.strip().rpartition("=") for text in texts for part in str(text).split(",")]
        if wrong := ["".join(part) for part in parts if not (part[0] and part[2].strip().isdecimal())]:
            example = argument(name, "creator_id=2")
            raise OptionError(name, f"'{brief(wrong[0])}' is not a column and a number: write {example}")
        pairs = [(column.strip(), int(most.strip()[:20])) for column, _, most in parts]
    caps: dict[str, int] = {}
    for column, most in pairs:
        try:
            most = whole_number(f"the limit for '{brief(column)}'", most, 1, MOST_PER_GROUP)
        except UsageError as error:
            raise OptionError(name, str(error)) from None
        caps[column] = min(most, caps.get(column, most))
    if len(caps) > MOST_CAPS:
        raise OptionError(name, f"there are limits for {len(caps)} columns: give at most {MOST_CAPS}")
    return caps or None


@dataclass(frozen=True)
class Question:
    method: str
    """The name of the model's method, and with hyphens, of the command and the route."""

    summary: str
    options: tuple[Option[Any], ...] = ()
    why_short: str = ""
    """Why a list may be short or empty. Options in braces are filled in."""

    @property
    def name(self) -> str:
        return self.method.replace("_", "-")

    def __call__(self, method: Callable[P, T]) -> Callable[P, T]:
        """Mark a model's method as the answer to this question, and check the options of each call."""
        places = {name: place for place, name in enumerate(inspect.signature(method).parameters)}

        @wraps(method)
        def checked(*given: Any, **named: Any) -> T:
            values = list(given)
            for option in self.options:
                if option.name in named:
                    named[option.name] = option.checked(named[option.name])
                elif (place := places[option.name]) < len(values):
                    values[place] = option.checked(values[place])
            return method(*values, **named)

        return checked


K = Option("k", "count", 10, "The length of each list.")
EXACT = Option("exact", "flag", False, "Score every active user, however many there are.")
ONLY = Option("only", "items", None, "Offer only these items.")
EXCLUDE = Option("exclude", "items", None, "Never offer these items.")
INCLUDE_SEEN = Option("include_seen", "flag", False, "Also offer what was seen, and add a seen column.")
EVENTS = Option("events", "events", None, "The newest events, which count in this answer and are not stored.")
WHERE = Option("where", "text", None, "Offer only items that meet this SQL condition on the items' columns.")
MAX_PER = Option("max_per", "caps", None, "At most so many items in a list for each value of a column.")
EXPLORE = Option(
    "explore", "share", 0.0, "The share of each list for fitting items with little history.", 0, 1
)
OFFSET = Option("offset", "count", 0, "Skip so many ranks, to get a later page.", 0)
REASONS = Option("reasons", "flag", False, "Add a reason that is fit to show, its code, and its item.")
TITLES = Option("titles", "flag", False, "Add each item's title.")
EXCLUDE_OTHERS = Option("exclude", "others", None, "Never list these users.")
ONLY_RELATED = Option("only", "catalogue", None, "List only these items.")
EXCLUDE_RELATED = Option("exclude", "catalogue", None, "Never list these items.")
INCLUDE_VIEWERS = Option("include_seen", "flag", False, "Also list those who have seen the item.")
AUDIENCE_K = Option("k", "count", 1000, "The size of the audience.")
EXCLUDE_USERS = Option("exclude", "users", None, "Users to leave out.")
LEVEL = Option("level", "share", 0.9, "The share of true ratings that low and high should hold.", 0.5, 0.99)
MIN_RATINGS = Option("min_ratings", "count", 5, "Leave out items with fewer ratings.", 2, 2**31 - 1)
TAGS_K = Option("k", "count", 5, "The most tags or items to list for each part.")
BY = Option("by", "choice", None, "What to list: by default tags, if there are any.", choices=("tag", "item"))
FANS = Option("fans", "count", 3, "How many users to list for each item.")

_NOTHING_LEFT = "nothing is left that may be offered to them"
_OF_ITEM_LISTS = K, ONLY, EXCLUDE, INCLUDE_SEEN, EVENTS, WHERE, MAX_PER, OFFSET, TITLES

# Of `LikeMinded`.
SCORE = Question("score", "How alike the two users of each pair are.", (EVENTS,))
SIMILAR = Question(
    "similar", "The active users most like each user.", (K, EXACT, EXCLUDE_OTHERS, EVENTS), _NOTHING_LEFT
)
RECOMMEND = Question(
    "recommend", "The items to show each user.", (*_OF_ITEM_LISTS, EXPLORE, REASONS), _NOTHING_LEFT
)
EXPLAIN = Question("explain", "Why a pair or an item has its score. For operators.", (EVENTS,))
INTERESTS = Question(
    "interests", "Each user's main tags, measured or predicted.", (K, EVENTS), "nothing points to any tag"
)
SUGGEST_FRIENDS = Question(
    "suggest_friends",
    "Whom each user may want to befriend or follow.",
    (K, EXCLUDE_OTHERS, EVENTS),
    "they are friends with everyone",
)
LOOKALIKE = Question(
    "lookalike",
    "An audience that looks like some seeds, and its lift.",
    (AUDIENCE_K, EXCLUDE_USERS),
    "no other user is left",
)
SIMILAR_ITEMS = Question(
    "similar_items",
    "The items most like each item.",
    (K, ONLY_RELATED, EXCLUDE_RELATED, WHERE, MAX_PER, OFFSET, TITLES),
    "too little is known of them, or nothing is left that may be listed",
)
USERS_FOR = Question(
    "users_for",
    "Whom to tell about each item.",
    (K, EXCLUDE_USERS, INCLUDE_VIEWERS),
    "no user is left to tell",
)
VECTORS = Question("vectors", "Users' or items' embeddings, for a vector database.")

# Of `SharedInterests`.
PREDICT = Question("predict", "Each pair's rating, its parts, and an interval.", (LEVEL, EVENTS))
RECOMMEND_RATED = Question(
    "recommend",
    "The unseen items that each user would rate highest.",
    (*_OF_ITEM_LISTS, MIN_RATINGS),
    "no item with {min_ratings} or more ratings is left for them (see --min-ratings)",
)
SHARED_INTERESTS = Question(
    "interests", "Each user's individual and shared taste.", (TAGS_K, BY, EVENTS), _NOTHING_LEFT
)
FOLLOWEE_WEIGHTS = Question(
    "followee_weights", "The weight of each followee on each facet.", (), "they follow nobody"
)
INFLUENCERS = Question(
    "influencers",
    "The users who like an item and together reach the most likely adopters.",
    (K,),
    "no other user who may like it has a follower left to reach",
)
CONTROVERSIAL = Question(
    "controversial",
    "The items that divide people beyond chance, and their fans.",
    (K, FANS, MIN_RATINGS),
    "no other item with {min_ratings} or more ratings divides people beyond chance",
)
