"""Who and what a question is about, from any of the forms in which a caller may say so."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
import polars as pl

from likeminded.arrays import NOBODY, Array, Int32, UInt8
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Periods
from likeminded.data.person import Person, accounts_of
from likeminded.data.reading import clean_ids, read_ids
from likeminded.data.reading.files import has_table_ending
from likeminded.data.reading.ids import FEW_IDS
from likeminded.data.snapshot import Accounts, Snapshot
from likeminded.data.vocabulary import Vocabulary
from likeminded.errors import DataError, UsageError


class UserRows(Protocol):
    """What a model knows of some users, a row each."""

    @property
    def basis(self) -> UInt8: ...

    def take(self, rows: Array) -> Self: ...

    def followed_by(self, more: Self) -> Self: ...


Who = TypeVar("Who", bound=UserRows)


@dataclass(frozen=True)
class Asked:
    """Distinct users, known or not, and described people, in the order first named."""

    ids: pl.Series
    people: dict[int, Person]  # By their place in `ids`.

    @classmethod
    def users(cls, given: object, *, may_be_empty: bool = False) -> Self:
        """From one id or person, many, a frame with `user_id`, or the `Path` of such a file."""
        if _is_table(given) or str(getattr(given, "dtype", "object")).lower() != "object":
            return cls(ids_in(given, "user_id", may_be_empty=may_be_empty), {})
        return cls._distinct(_as_list(given))[0]

    @classmethod
    def pairs(cls, given: object) -> tuple[Self, Int32]:
        """Also the (2, pairs) places of each pair. From a list of pairs, a frame, or the path of a file."""
        if isinstance(given, str) or _is_table(given):
            asked, places = cls._numbered(
                pl.concat(read_ids(given, ["user_id", "other_id"]).get_columns()), {}
            )
            return asked, places.reshape(2, -1)
        pairs = _as_pairs(given, '("ana", "bo")', "other_id")
        asked, places = cls._distinct([one for one, _ in pairs] + [other for _, other in pairs])
        return asked, places.reshape(2, -1)

    @classmethod
    def with_items(cls, given: object) -> tuple[Self, Int32, pl.Series]:
        """Also each pair's place and item id. From pairs of a user and an item, in the forms of `pairs`."""
        if isinstance(given, str) or _is_table(given):
            users, items = read_ids(given, ["user_id", "item_id"])
            return *cls._numbered(users, {}), items
        pairs = _as_pairs(given, '("ana", "dune")', "item_id")
        return *cls._distinct([user for user, _ in pairs]), clean_ids([item for _, item in pairs], "item_id")

    @classmethod
    def _distinct(cls, named: list[Any]) -> tuple[Self, Int32]:
        people = dict.fromkeys(one for one in named if isinstance(one, Person))
        labels = {person: person.user_id or default_label(number) for number, person in enumerate(people, 1)}
        ids = clean_ids([labels[one] if isinstance(one, Person) else one for one in named], "user_id")
        by_label = {label: person for person, label in labels.items()}
        for one, label in zip(named, ids, strict=True) if people else ():
            if by_label.get(label, one) is not one:
                raise UsageError(
                    f"two of those asked about are called {label!r}: give each person a user_id of their own"
                )
        return cls._numbered(ids, by_label)

    @classmethod
    def _numbered(cls, ids: pl.Series, people: dict[str, Person]) -> tuple[Self, Int32]:
        if len(ids) <= FEW_IDS:
            found: dict[str, int] = {}
            places = np.array([found.setdefault(one, len(found)) for one in ids.to_list()], np.int32)
            distinct = pl.Series("user_id", list(found), pl.String)
        else:
            distinct = ids.unique(maintain_order=True).alias("user_id")
            places = ids.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).to_numpy(writable=True)
        described = {at: people[i] for at, i in enumerate(distinct) if i in people} if people else {}
        return cls(distinct, described), places

    def located(self, evidence: Evidence, periods: Periods, everyone: Snapshot) -> "Located[Snapshot]":
        def describe(accounts: Accounts) -> Snapshot:
            return Snapshot.of_accounts(accounts, evidence, periods, everyone.clock)

        return self.among(evidence, periods, everyone, describe)

    def among(
        self, evidence: Evidence, periods: Periods, everyone: Who, describe: Callable[[Accounts], Who]
    ) -> "Located[Who]":
        """`describe` makes the people's rows, as those of `everyone` were made."""
        rows, described = evidence.users.rows(self.ids), np.full(len(self.ids), NOBODY)
        if not self.people:
            return Located(everyone, rows, None, described)
        if taken := [one.user_id for at, one in self.people.items() if one.user_id and rows[at] != NOBODY]:
            raise UsageError(
                f"{taken[0]!r} is a user in the data: ask by that id, or give the person another"
            )
        described[list(self.people)] = range(len(self.people))
        people = describe(accounts_of(list(self.people.values()), evidence, periods))
        return Located(everyone, rows, people, described)


@dataclass(frozen=True)
class Located(Generic[Who]):
    """Where the evidence of each of those asked about lies."""

    everyone: Who
    user_rows: Int32
    people: Who | None
    people_rows: Array

    def take(self, places: Array) -> Who:
        known, described = self.everyone.take(self.user_rows[places]), self.people_rows[places]
        if self.people is None:
            return known
        rows = np.where(described == NOBODY, 0, len(places)) + np.arange(len(places))
        return known.followed_by(self.people.take(described)).take(rows)


def default_label(number: int) -> str:
    return f"person-{number}"


def ids_in(given: Any, column: str, *, may_be_empty: bool = False) -> pl.Series:
    """The distinct ids, in order, of one id, many ids, or the column of a frame or of a file at a `Path`."""
    if _is_table(given):
        return read_ids(given, [column], may_be_empty=may_be_empty).to_series().unique(maintain_order=True)
    return clean_ids(given, column).unique(maintain_order=True)


def item_row(given: object, items: Vocabulary) -> int:
    """The row of one item, which the data must know."""
    ids = ids_in([given], "item_id")
    if (row := int(items.rows(ids)[0])) == NOBODY:
        raise DataError(f"The data has no item {ids[0]!r}. Give an id as in events.")
    return row


def items_in(given: object) -> pl.DataFrame:
    """`item_id`, and `user_id` too where a frame or file lists items for each user."""
    return (
        read_ids(given, ["item_id"], ["user_id"], may_be_empty=True)
        if _is_table(given)
        else ids_in(given, "item_id").to_frame()
    )


def _is_table(given: object) -> bool:
    if isinstance(given, Mapping):
        raise UsageError(
            "a mapping does not name users or items: give a list of ids, a frame, or a Person(**fields)"
        )
    if isinstance(given, str) and has_table_ending(given):
        raise UsageError(f"{given!r} could be a file or an id: give pathlib.Path({given!r}), or [{given!r}]")
    return isinstance(given, os.PathLike) or hasattr(given, "columns")


def _as_list(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | bytes) or not hasattr(given, "__iter__") else list(given)


def _as_pairs(given: object, example: str, column: str) -> list[Any]:
    pairs = _as_list(given)
    if any(
        isinstance(pair, str | Mapping) or not hasattr(pair, "__len__") or len(pair) != 2 for pair in pairs
    ):
        raise UsageError(
            f"pairs must be a list such as [{example}], a frame with user_id and {column}, or a path"
        )
    return pairs
