"""Putting a question to a model: reading who it is about, streaming the rows, and noting unknown ids."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Generic, TypeVar

import polars as pl

import likeminded as lm
from likeminded import options
from likeminded.base_model import BatchQuestion
from likeminded.cli.files import check_output, deliver
from likeminded.cli.terminal import note, progress_bars
from likeminded.core.errors import DataError, ModelFileError, UsageError
from likeminded.core.progress import track
from likeminded.data.query import ItemList, default_label, ids_in, items_in
from likeminded.io.cleaning import read_ids
from likeminded.io.schema import plain_name
from likeminded.io.text import read_text

_EXAMPLE = '{"age": 24, "friends": ["ana"]}'
_SPACE = re.compile(r"\s*")


def read_people(described: list[str]) -> tuple[dict[str, lm.Person], list[Path]]:
    """The people by their ids, and the files read. Each description is JSON, or a file of it."""
    people: dict[str, lm.Person] = {}
    files = [Path(text) for text in described if not _is_json(text)]
    for text in described:
        source, content = (
            ("--person", text) if _is_json(text) else (text, read_text(Path(text), None)[0].decode())
        )
        found = list(_objects(source, content))
        if not found or not all(isinstance(fields, dict) for fields in found):
            raise DataError(
                f"{source} does not describe a person. Write an object for each, such as {_EXAMPLE}."
            )
        for number, fields in enumerate(found, 1):
            try:
                person = lm.Person(**{_keyword(key): value for key, value in fields.items()})
            except DataError as error:
                raise DataError(
                    *(f"{source}, person {number}: {problem}" for problem in error.problems)
                ) from error
            person.user_id = person.user_id or default_label(len(people) + 1)
            if people.setdefault(person.user_id, person) is not person:
                raise DataError(f"{source} describes {person.user_id!r} again. Give each their own user_id.")
    return people, files


def _keyword(key: str) -> str:
    return "user_id" if plain_name(key) in ("userid", "id") else key


def _is_json(text: str) -> bool:
    return bool(re.match(r"\s*(\[\s*)?\{", text))


def _objects(source: str, content: str) -> Iterator[Any]:
    """One value after another, so that an object, an array and JSON Lines all serve."""
    decoder, at = json.JSONDecoder(parse_constant=str), 0
    while (at := _SPACE.match(content, at).end()) < len(content):  # type: ignore[union-attr]
        try:
            value, at = decoder.raw_decode(content, at)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{source} is not valid JSON: {error}. Write it like {_EXAMPLE}.") from error
        yield from value if isinstance(value, list) else [value]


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
class Session(Generic[M]):
    """An open model, the people described on the command line, and where the answer goes."""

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
        *inputs: object,
    ) -> "Session[M]":
        """Check the output against the `inputs` that are files, before any work, and then open the model."""
        people, files = read_people(described or [])
        check_output(output, path, *(one for one in inputs if isinstance(one, Path)), *files)
        model = open_model(kind, path, threads)
        for label, person in people.items():
            if lost := model.unmatched(person):
                note(f"The model does not know, and so passes over, these of {label!r}: {'; '.join(lost)}")
        return cls(model, path, people, output)

    def _item_list(self, path: Path | None) -> ItemList | None:
        if path is None:
            return None
        rows = items_in(path)
        whom = "the users that it names" if "user_id" in rows else "everyone, as it has no user_id column"
        note(f"{path} holds for {whom}.")
        self._note_unknown_items(rows["item_id"], f"items in {path}", _SPELLING)
        if "user_id" in rows:
            self.note_unknown_users(rows["user_id"], f"users in {path}", _SPELLING)
        return ItemList.from_rows(rows, self.model.items["item_id"])

    def write_lists(
        self,
        question: options.Question,
        given: Mapping[str, Any],
        chosen: list[str] | Path | None,
        master: str | None = None,
    ) -> None:
        """Answer for the `chosen` users or for all, a batch at a time, here or on the Spark cluster of `master`."""
        lists = {
            one.name: self._item_list(given[one.name]) for one in question.options if one.kind == "items"
        }
        ask = BatchQuestion(question.method, {**given, **lists})
        ids = self.model.users["user_id"] if chosen is None else ids_in(chosen, "user_id")
        ids = ids.filter(~ids.is_in(list(self.people)))
        people = [list(self.people.values())] if self.people else []
        groups = [ids.slice(start, ask.batch_size) for start in range(0, len(ids), ask.batch_size)]
        total, answered = len(people) + len(groups), list[int]()

        def batches(of_groups: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
            answers = chain((ask(self.model, some) for some in people), of_groups)
            for rows in track("All batches", answers, total) if total > 1 else answers:
                answered.append(rows["user_id"].n_unique())
                yield rows

        with self._answers(ask, groups, master) as answers:
            deliver(batches(answers), self.output, lambda: self.model.items)
        if chosen is not None:
            self.note_unknown_users(ids)
        if len(answered) == total and (left := len(ids) + len(self.people) - sum(answered)):
            why = options.RECOMMEND.why_short if given.get("only") else question.why_short.format(**given)
            note(f"No rows for {left:,} of those asked about: {why}.")

    @contextmanager
    def _answers(
        self, ask: BatchQuestion, groups: list[pl.Series], master: str | None
    ) -> Iterator[Iterable[pl.DataFrame]]:
        if master is None:
            yield (ask(self.model, group) for group in groups)
            return
        from likeminded.spark import scoring, sessions

        ask(self.model, [])  # Bad options fail here, and not on each executor.
        with sessions.session(master) as spark:
            yield scoring.in_order(spark, self.path, self.model, ask, groups) if groups else ()

    def write_pairs(self, ask: Callable[[Any], pl.DataFrame], path: Path, second: str) -> None:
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

    def write_one_list(self, rows: pl.DataFrame, k: int, why_short: str) -> None:
        """Deliver one ranked list."""
        deliver([rows], self.output, lambda: self.model.items)
        if (length := rows["rank"].n_unique()) < k:
            note(f"The list has {length:,} of {k:,}: {why_short}.")

    def write_reasons(
        self, explain: Callable[..., pl.DataFrame], user: str | None, other: str | None
    ) -> None:
        if user is None and len(self.people) != 1:
            raise UsageError("say who with --user ID, or with one --person")
        user = next(iter(self.people)) if user is None else user
        rows = explain(self.people.get(user, user), other=other and self.people.get(other, other))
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


def write_audience(
    session: Session[lm.LikeMinded],
    seed_file: Path,
    lift_file: Path | None,
    **given: Any,
) -> None:
    """Write the audience, and say how well one made like it finds held-out seeds."""
    exclude_file = given["exclude"]
    check_output(lift_file, session.path, seed_file, exclude_file)
    if lift_file and session.output and lift_file.resolve() == session.output.resolve():
        raise UsageError("--lift and -o name the same file: choose another for one of them")
    model, ids = session.model, ids_in(seed_file, "user_id")
    exclude = ids_in(exclude_file or [], "user_id", may_be_empty=True)
    seeds = (
        [*ids.filter(~ids.is_in(list(session.people))), *session.people.values()] if session.people else ids
    )
    given["exclude"] = exclude
    with progress_bars():
        audience = model.lookalike(seeds, **given)
        try:
            lift = model.lookalike_lift(seeds, **given)
        except DataError as error:
            if lift_file:
                raise
            lift = None
            note(str(error))
    session.write_one_list(audience, given["k"], options.LOOKALIKE.why_short)
    session.note_unknown_users(ids, "seeds", "They are passed over.")
    session.note_unknown_users(exclude, f"users in {exclude_file}", "Check their spelling.")
    if lift is not None and lift.height:
        _say_lift(lift)
    if lift is not None and lift_file:
        deliver([lift], lift_file)


def _say_lift(lift: pl.DataFrame) -> None:
    note(f"Of {lift['held_out'][0]:,} held-out seeds, an audience made from the others finds:")
    note(
        f"{'size':>10}  {'recall':>6}  {'95% interval':<16}  {'lift':>5}  "
        f"{'most active users: recall, lift':>31}"
    )
    for size, _, recall, low, high, ratio, active_recall, active_ratio in lift.iter_rows():
        interval, active = f"{low:.1%} to {high:.1%}", f"{active_recall:.1%}, {active_ratio:.1f}"
        note(f"{size:>10,}  {recall:>6.1%}  {interval:<16}  {ratio:>5.1f}  {active:>31}")
