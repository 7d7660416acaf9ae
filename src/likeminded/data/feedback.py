"""How events are read: which are positive, which of those are goals, and which are negative or ignored."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Self

import numpy as np

from likeminded.core.arrays import Array, UInt8
from likeminded.core.errors import DataError, UsageError, argument, listed
from likeminded.io.raw import Source
from likeminded.io.schema import SETTINGS_FILE, type_word

UNTYPED = ""
"""The type of an event whose cell is empty, or which came without the column."""

# A word that could as well be a kind of item, such as "book" or "show", is not listed.
_USUAL_WORDS = {
    "positive": """
        view views viewed viewing pv ipv page_view page_viewed view_item item_view item_viewed view_content
        product_view product_viewed view_product detail detail_view detail_page_view video_view visit visits
        visited browse browsed open opens opened read reads
        click clicks clicked clk click_through tap taps tapped select selected select_item select_content
        item_click product_click product_clicked
        play plays played playing watch watches watched watching listen listens listened stream streams
        streamed replay replayed rewatch start started video_start video_play video_progress video_complete
        complete completed finish finished
        like likes liked love loves loved heart hearted thumbs_up thumb_up upvote upvotes upvoted vote_up
        fav favs fave favorite favorites favorited favourite favourites favourited add_to_favorites
        add_to_favourites star starred save saves saved bookmark bookmarks bookmarked collect collected pin
        pinned wish wishlist wishlisted add_to_wishlist product_added_to_wishlist watchlist add_to_watchlist
        add_to_list add_to_playlist interested positive
        share shares shared forward forwarded repost reposted retweet retweeted comment comments commented
        reply replied rate rates rated rating review reviews reviewed follow followed subscribe subscribed
        cart carts carted add_cart cart_add add_to_cart added_to_cart atc basket add_to_basket add_to_bag
        product_added checkout begin_checkout initiate_checkout checkout_started checkout_completed
        buy buys bought purchase purchases purchased purchase_complete order orders ordered order_completed
        order_placed place_order transaction transactions pay paid payment sale conversion converted
        rent rented booked booking apply applied enrol enroll enrolled download downloads downloaded install
        installs installed
    """,
    "negative": """
        dislike dislikes disliked thumbs_down thumb_down downvote downvotes downvoted vote_down hate hated
        skip skips skipped hide hides hid hidden dismiss dismisses dismissed not_interested uninterested
        not_for_me show_less see_less do_not_recommend dont_recommend block blocked mute muted report reported
        reject rejected negative refund refunds refunded order_refunded return returns returned
    """,
    "ignored": """
        impression impressions imp item_impression product_impression shown displayed served exposure exposed
        view_item_list product_list_viewed view_promotion
    """,
}
_USUAL = {type_word(word): reading for reading, words in _USUAL_WORDS.items() for word in words.split()}
_USUAL[UNTYPED] = "positive"

_USUAL_SCALES = ((0.0, 1.0), (1.0, 5.0), (0.5, 5.0), (0.0, 5.0), (1.0, 10.0), (0.0, 10.0), (0.0, 100.0))


class Role(IntEnum):
    """What an event says about its user and its item.

    Compare an array with a role's `value`: against the member itself, NumPy widens the array to int64.
    """

    GOAL = 0  # Positive, and what lists should lead to.
    POSITIVE = 1  # Positive, but no goal.
    NEUTRAL = 2
    NEGATIVE = 3
    IGNORED = 4


@dataclass(frozen=True)
class Feedback:
    """The rules that give each event its `Role`. Every word in them is a `type_word`."""

    goals: tuple[str, ...] = ()
    """With none, every positive type is a goal."""

    all_goals: bool = False
    """Whether every event that is not ignored is a goal, as in the papers."""

    types: Mapping[str, str] = field(default_factory=dict)
    """The user's own reading of some words: "positive", "neutral", "negative" or "ignored"."""

    rating_scale: tuple[float, float] | None = None
    """The lowest and the highest possible rating. Without a scale, no rating is negative."""

    @classmethod
    def parse(cls, goal: str | Iterable[str] | None, method: str = "best") -> Self:
        """The rules from a caller's arguments, before any data is seen."""
        words = [] if goal is None else list(goal) if isinstance(goal, Iterable) else [goal]
        words = [goal] if isinstance(goal, str) else words
        if not all(isinstance(word, str | int) and str(word).strip() for word in words):
            raise UsageError(f'goal is {goal!r}: give a type of event, such as "buy", or a list of them')
        if words and method == "paper":
            raise UsageError(f"the paper's method counts all events alike: leave out {argument('goal')}")
        return cls(tuple(sorted({type_word(str(word)) for word in words})), all_goals=method == "paper")

    def settled(self, source: Source, ratings: Array | None) -> Self:
        """The rules with the settings of a table of events. `ratings` settle a scale that is still open."""
        scale = source.rating_scale or self.rating_scale or usual_scale(ratings)
        return replace(self, types={**self.types, **source.types}, rating_scale=scale)

    def reading(self, word: str) -> Role:
        """How a type is read, whatever the goals and the method."""
        return Role[(self.types.get(word) or _USUAL.get(word, "neutral")).upper()]

    def type_roles(self, words: Iterable[str]) -> UInt8:
        """The role that each of these types gives an event."""

        def role(word: str) -> Role:
            reading = self.reading(word)
            is_goal = word in self.goals if self.goals else reading == Role.POSITIVE
            return Role.GOAL if is_goal else reading

        return np.array([role(word) for word in words], np.uint8)

    def roles(self, by_type: UInt8, weights: Array | None, ratings: Array | None) -> UInt8:
        """Each event's role, from that of its type.

        A dislike stays one at a weight of 0, since it often comes with no time watched.
        """
        roles, negative, ignored = by_type.copy(), Role.NEGATIVE.value, Role.IGNORED.value
        if ratings is not None and self.rating_scale is not None:
            roles[(ratings < np.float64(sum(self.rating_scale) / 2)) & (roles != ignored)] = negative
        if weights is not None:
            roles[(weights == 0) & (roles != negative)] = ignored
        if self.all_goals:
            roles[roles != ignored] = Role.GOAL.value
        return roles

    def role_names(self, words: Sequence[str]) -> dict[str, str]:
        """The role of each of these types, in words."""
        roles = self.roles(self.type_roles(words), None, None)
        return {word: Role(role).name.lower() for word, role in zip(words, roles, strict=True)}

    def check_types(self, words: Collection[str], source: Source) -> None:
        """Refuse a column of types with no positive word, and goals that are no positive word in it."""
        named = [word for word in words if word != UNTYPED]
        positive = [word for word in named if self.reading(word) == Role.POSITIVE]
        neutral = [word for word in named if self.reading(word) == Role.NEUTRAL]
        # Events of no type are positive. Beside them, one known word shows that the column holds types.
        if named and not positive and not self.all_goals and (neutral == named or UNTYPED not in words):
            raise DataError(_no_positive_type(neutral or named, source))
        for goal in (goal for goal in self.goals if goal not in positive):
            if not named:
                raise DataError(f"{source.name} has no type column: add one, or leave out {argument('goal')}")
            problem = "is not a type in it"
            if goal in named:
                problem = f"is read as {self.reading(goal).name.lower()}"
            raise DataError(
                f"{source.name}: the goal {listed([goal])} {problem}. Choose among {listed(positive)}"
                + f", or {_type_setting(goal, source)}" * (goal in named)
                + "."
            )


def roles_text(role_names: Mapping[str, str]) -> str:
    """Types by their roles, for a message: `goal: 'buy'; positive: 'cart', 'view'`."""
    words = {role: [word for word in role_names if role_names[word] == role.name.lower()] for role in Role}
    return "; ".join(f"{role.name.lower()}: {listed(some)}" for role, some in words.items() if some)


def usual_scale(ratings: Array | None) -> tuple[float, float] | None:
    """The first usual scale that holds all the ratings, if any. One with minus signs is centred on 0."""
    if ratings is None or np.isnan(ratings).all():
        return None
    least, most = float(np.nanmin(ratings)), float(np.nanmax(ratings))
    if least == most == 1:  # A flag that every row has. Later ratings may still settle a scale.
        return None
    if least < 0:
        return -max(-least, most), max(-least, most)
    return next(((low, high) for low, high in _USUAL_SCALES if low <= least and most <= high), None)


def _no_positive_type(words: list[str], source: Source) -> str:
    """The message for a column of types that may well hold something else, such as kinds of item."""
    unread = f'set type = "" under [events.columns] in {SETTINGS_FILE}'
    return (
        f"{source.name}, column type: none of {listed(words)} is known as a positive event. If the column "
        f"says what users did, {_type_setting(words[0], source)}, and likewise for the others. If it says "
        f"something else, {'drop the column' if source.name == 'frame' else unread}."
    )


def _type_setting(word: str, source: Source) -> str:
    """How to have a type read as positive, in the caller's own terms."""
    if source.name == "frame":
        return f'give Dataset event_types={{{listed([word])}: "positive"}}'
    return f'set {listed([word])} = "positive" under [events.types] in {SETTINGS_FILE}'
