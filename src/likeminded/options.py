"""The questions that a model answers, and their options, declared once.

The Python methods take their defaults and checks from here. The commands, the HTTP routes and Spark read the
same declarations, so a new option is a line here and a keyword of the method that implements it. This module
imports nothing heavy, so that `--help` stays quick.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Generic, Literal, ParamSpec, TypeAlias, TypeVar

from likeminded.core.errors import fraction, one_of, whole_number

T = TypeVar("T")
P = ParamSpec("P")

MOST_K = 10_000_000

OptionKind: TypeAlias = Literal["count", "share", "flag", "choice", "items", "users"]
"""What an option holds. Lists of items or users are files for a command, and arrays over HTTP."""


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
        return one_of(self.name, value, self.choices) if self.kind == "choice" else value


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
AUDIENCE_K = Option("k", "count", 1000, "The size of the audience.")
EXCLUDE_USERS = Option("exclude", "users", None, "Users to leave out.")
LEVEL = Option("level", "share", 0.9, "The share of true ratings that low and high should hold.", 0.5, 0.99)
MIN_RATINGS = Option("min_ratings", "count", 5, "Leave out items with fewer ratings.", 2, 2**31 - 1)
TAGS_K = Option("k", "count", 5, "How many tags or items to list for each part.")
BY = Option("by", "choice", None, "What to list: by default tags, if there are any.", choices=("tag", "item"))
FANS = Option("fans", "count", 3, "How many users to list for each item.")

_NOTHING_LEFT = "nothing is left that may be offered to them"

# Of `LikeMinded`.
SCORE = Question("score", "How alike the two users of each pair are.")
SIMILAR = Question("similar", "The active users most like each user.", (K, EXACT), _NOTHING_LEFT)
RECOMMEND = Question(
    "recommend", "The items to show each user.", (K, ONLY, EXCLUDE, INCLUDE_SEEN), _NOTHING_LEFT
)
EXPLAIN = Question("explain", "Why a pair or an item has its score. For operators.")
INTERESTS = Question(
    "interests", "Each user's main tags, measured or predicted.", (K,), "nothing points to any tag"
)
SUGGEST_FRIENDS = Question(
    "suggest_friends",
    "Whom each user may want to befriend or follow.",
    (K,),
    "they are friends with everyone",
)
LOOKALIKE = Question(
    "lookalike",
    "An audience that looks like some seeds, and its lift.",
    (AUDIENCE_K, EXCLUDE_USERS),
    "no other user is left",
)

# Of `SharedInterests`.
PREDICT = Question("predict", "Each pair's rating, its parts, and an interval.", (LEVEL,))
RECOMMEND_RATED = Question(
    "recommend",
    "The unseen items that each user would rate highest.",
    (*RECOMMEND.options, MIN_RATINGS),
    "no item with {min_ratings} or more ratings is left for them (see --min-ratings)",
)
SHARED_INTERESTS = Question(
    "interests", "Each user's individual and shared taste.", (TAGS_K, BY), _NOTHING_LEFT
)
FOLLOWEE_WEIGHTS = Question(
    "followee_weights", "The weight of each followee on each facet.", (), "they follow nobody"
)
INFLUENCERS = Question(
    "influencers",
    "The users who together reach the most likely adopters.",
    (K,),
    "no other user has a follower who is left to reach",
)
CONTROVERSIAL = Question(
    "controversial",
    "The most divisive items, and who likes them most.",
    (K, FANS, MIN_RATINGS),
    "no other item has {min_ratings} or more ratings that differ",
)
