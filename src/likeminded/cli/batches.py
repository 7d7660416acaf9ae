"""Put a question to a model for many users, and stream the answers out."""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

import likeminded as lm
from likeminded.cli.output import check_output, deliver
from likeminded.cli.terminal import note, progress_bars
from likeminded.data.asking import ids_in
from likeminded.progress import track

_MOST_USERS = 4096
_MOST_ROWS = 1_000_000


def answer_users(
    question: Callable[[lm.LikeMinded, pl.Series], pl.DataFrame],
    path: Path,
    asked: list[str] | Path | None,
    k: int,
    output: Path | None,
    threads: int | None,
) -> None:
    check_output(output, path, asked if isinstance(asked, Path) else None)
    model = lm.load(path, threads=threads)
    ids = model.users["user_id"] if asked is None else ids_in(asked, "user_id")
    size = max(min(_MOST_USERS, _MOST_ROWS // k), 1)

    def batches() -> Iterator[pl.DataFrame]:
        for start in track("All batches", range(0, len(ids), size)):
            yield question(model, ids.slice(start, size))

    deliver(batches(), output, lambda: model.items)
    _note_unknown(ids, model)


def answer_pairs(path: Path, pairs: Path, output: Path | None, threads: int | None) -> None:
    check_output(output, path, pairs)
    model = lm.load(path, threads=threads)
    with progress_bars():
        rows = model.score(pairs)
    deliver([rows], output)
    _note_unknown(pl.concat([rows["user_id"], rows["other_id"]]).unique(maintain_order=True), model)


def _note_unknown(ids: pl.Series, model: lm.LikeMinded) -> None:
    unknown = ids.filter(~ids.is_in(model.users["user_id"].implode()))
    if len(unknown):
        note(
            f"Unknown users: {len(unknown):,} of {len(ids):,}, such as {unknown[0]!r}. The data never "
            "mentions them, so they are answered as users of whom nothing is known."
        )
