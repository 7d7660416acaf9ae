"""Put a question to a model, stream the answers out, and note what it did not know."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Generic, TypeVar

import polars as pl

import likeminded as lm
from likeminded.cli.output import check_output, deliver
from likeminded.cli.people import read_people
from likeminded.cli.terminal import note, progress_bars
from likeminded.data.asking import ids_in, items_in
from likeminded.data.reading import read_ids
from likeminded.data.reading.item_lists import ItemList
from likeminded.errors import ModelFileError, UsageError
from likeminded.progress import track
from likeminded.queries import Query, batch_size

_NOTHING_LEFT = "nothing is left that may be offered to them"
_SPELLING = "Check their spelling."
_AS_BLANK = "They are answered as users of whom nothing is known."

M = TypeVar("M", lm.LikeMinded, lm.SharedInterests)


def open_model(kind: type[M], path: Path, threads: int | None) -> M:
    model = lm.load(path, threads=threads)
    if not isinstance(model, kind):
        raise ModelFileError(
            f"{path} was written by `{model.COMMAND}`, and this command takes a model from `{kind.COMMAND}`"
        )
    return model


@dataclass(frozen=True)
class Question(Generic[M]):
    model: M
    path: Path
    people: dict[str, lm.Person]
    output: Path | None

    @classmethod
    def open(
        cls,
        kind: type[M],
        path: Path,
        described: list[str] | None,
        output: Path | None,
        threads: int | None,
        *inputs: Path | None,
    ) -> "Question[M]":
        people, files = read_people(described or [])
        check_output(output, path, *inputs, *files)
        model = open_model(kind, path, threads)
        for label, person in people.items():
            if lost := model.unmatched(person):
                note(f"The model does not know, and so passes over, these of {label!r}: {'; '.join(lost)}")
        return cls(model, path, people, output)

    def item_list(self, path: Path | None) -> ItemList | None:
        if path is None:
            return None
        rows = items_in(path)
        whom = "the users that it names" if "user_id" in rows else "everyone, as it has no user_id column"
        note(f"{path} holds for {whom}.")
        self._note_unknown_items(rows["item_id"], f"items in {path}", _SPELLING)
        if "user_id" in rows:
            self.note_unknown_users(rows["user_id"], f"users in {path}", _SPELLING)
        return ItemList.of(rows, self.model.items["item_id"])

    def put(
        self: "Question[lm.LikeMinded]", query: Query, asked: list[str] | Path | None, master: str | None
    ) -> None:
        """Answer here, or on the Spark cluster of `master`."""
        ask = partial(query, self.model)
        if master is None:
            self.about_users(ask, asked, query.k)
            return
        from likeminded.spark import scoring, sessions

        ask([])  # Bad options fail here, and not on each executor.
        with sessions.session(master) as spark:
            self.about_users(ask, asked, query.k, spread=partial(scoring.in_order, spark, self.path, query))

    def about_users(
        self,
        ask: Callable[[object], pl.DataFrame],
        asked: list[str] | Path | None,
        k: int,
        why_none: str = _NOTHING_LEFT,
        spread: Callable[[list[pl.Series]], Iterable[pl.DataFrame]] | None = None,
    ) -> None:
        """`spread` answers groups of ids in place of `ask`, in their order."""
        ids = self.model.users["user_id"] if asked is None else ids_in(asked, "user_id")
        ids, size = ids.filter(~ids.is_in(list(self.people))), batch_size(k)
        people = [list(self.people.values())] if self.people else []
        groups = [ids.slice(start, size) for start in range(0, len(ids), size)]
        answers = chain(map(ask, people), spread(groups) if spread and groups else map(ask, groups))
        total, answered = len(people) + len(groups), list[int]()

        def batches() -> Iterator[pl.DataFrame]:
            for rows in track("All batches", answers, total) if total > 1 else answers:
                answered.append(rows["user_id"].n_unique())
                yield rows

        deliver(batches(), self.output, lambda: self.model.items)
        left = len(ids) + len(self.people) - sum(answered)
        if asked is not None:
            self.note_unknown_users(ids)
        if len(answered) == total and left:
            note(f"No rows for {left:,} of those asked about: {why_none}.")

    def about_pairs(self, ask: Callable[[object], pl.DataFrame], path: Path, second: str) -> None:
        """`second` is the column that each user is paired with: other_id or item_id."""
        pairs = read_ids(path, ["user_id", second])
        users = pairs.drop("item_id", strict=False)
        named: object = pairs
        if self.people:
            columns = (
                [self.people.get(one, one) for one in ids] if ids.name in users else ids for ids in pairs
            )
            named = list(zip(*columns, strict=True))
        with progress_bars():
            rows = ask(named)
        deliver([rows], self.output, lambda: self.model.items)
        ids = pl.concat(users.get_columns())
        self.note_unknown_users(ids)
        self._note_unnamed(ids)
        if second == "item_id":
            effect = "They are answered as items of which nothing is known."
            self._note_unknown_items(pairs[second], "items", effect)

    def about_all(self, rows: pl.DataFrame, k: int, why_short: str) -> None:
        """Deliver one ranked list."""
        deliver([rows], self.output, lambda: self.model.items)
        if (length := rows["rank"].n_unique()) < k:
            note(f"The list has {length:,} of {k:,}: {why_short}.")

    def about_reasons(
        self: "Question[lm.LikeMinded]", user: str | None, other: str | None, item: str | None
    ) -> None:
        if user is None and len(self.people) != 1:
            raise UsageError("say who with --user ID, or with one --person")
        user = next(iter(self.people)) if user is None else user
        rows = self.model.explain(
            self.people.get(user, user), other=other and self.people.get(other, other), item=item
        )
        deliver([rows], self.output)
        note(f"These add up to {rows['contribution'].sum():.3f}.")
        ids = ids_in([user] if other is None else [user, other], "user_id")
        self.note_unknown_users(ids)
        self._note_unnamed(ids)

    def _note_unnamed(self, ids: pl.Series) -> None:
        if unnamed := [label for label in self.people if label not in ids]:
            note(f"The person {unnamed[0]!r} was not used: name them by that user_id, as you would a user.")

    def note_unknown_users(self, ids: pl.Series, what: str = "users", effect: str = _AS_BLANK) -> None:
        ids = ids.filter(~ids.is_in(list(self.people)))
        _note_unknown(self.model.unknown(ids), ids, what, effect)

    def _note_unknown_items(self, ids: pl.Series, what: str, effect: str) -> None:
        unknown = ids.filter(~ids.is_in(self.model.items["item_id"].implode()))
        _note_unknown(unknown.unique(maintain_order=True), ids, what, effect)


def _note_unknown(unknown: pl.Series, ids: pl.Series, what: str, effect: str) -> None:
    if len(unknown):
        note(f"Unknown {what}: {len(unknown):,} of {ids.n_unique():,}, such as {unknown[0]!r}. {effect}")
