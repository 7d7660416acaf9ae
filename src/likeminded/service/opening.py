"""A model file, opened so that nothing done to the file afterwards can touch it, and ready to answer."""

import os
import tempfile
import time
from contextlib import suppress
from functools import partial
from io import BufferedReader
from pathlib import Path
from threading import Event
from typing import IO, TypeAlias

import polars as pl

import likeminded as lm

AnyModel: TypeAlias = lm.LikeMinded | lm.SharedInterests

_CHUNK_BYTES, _SYNC_BYTES = 1 << 21, 1 << 24


def open_copy(path: Path, threads: int | None, stopping: Event, rest: float) -> AnyModel:
    """The copy has no name, so nobody else finds its personal data, and even a kill leaves nothing behind."""
    if not path.is_file():
        raise lm.ModelFileError(f"{path} is not a file. Give the file that `likeminded fit` wrote")
    try:
        with path.open("rb") as source, tempfile.TemporaryFile() as copy:
            _copy(source, copy, stopping, rest)
            alias = f"/dev/fd/{copy.fileno()}"
            try:
                return lm.load(alias, threads=threads)
            except lm.ModelFileError as error:
                raise lm.ModelFileError(str(error).replace(alias, str(path))) from None
    except OSError as error:
        raise lm.OutputError(
            f"cannot copy {path} to {tempfile.gettempdir()}: {error.strerror}. "
            "The file must be readable, and TMPDIR needs room for it twice"
        ) from error


def _copy(source: BufferedReader, copy: IO[bytes], stopping: Event, rest: float) -> None:
    """After each chunk it pauses for `rest` times as long as it worked."""
    chunk, start = memoryview(bytearray(_CHUNK_BYTES)), time.thread_time()
    while size := source.readinto(chunk):
        copy.write(chunk[:size])
        if copy.tell() % _SYNC_BYTES == 0:  # Left to itself, the system writes gigabytes in one burst.
            os.fsync(copy.fileno())
        if stopping.wait(rest * (time.thread_time() - start)):
            break
        start = time.thread_time()
    copy.flush()


def examples(model: AnyModel) -> pl.DataFrame:
    """A user of each basis."""
    return model.users.unique("basis", keep="first", maintain_order=True)


def warm(model: AnyModel) -> None:
    """First answers compile kernels and build indexes, which no caller should wait for."""
    users, item = [*examples(model)["user_id"]], model.items["item_id"][0]
    questions = [partial(model.recommend, users), partial(model.recommend, lm.Person(events=[item]))]
    if isinstance(model, lm.LikeMinded):
        questions += [
            *(partial(ask, users) for ask in (model.similar, model.interests, model.suggest_friends)),
            partial(model.score, [(users[0], user) for user in users]),
            partial(model.explain, users[0], other=users[-1]),
            partial(model.explain, users[0], item=item),
        ]
    else:
        questions.append(partial(model.predict, [(user, item) for user in users]))
    for question in questions:
        with suppress(lm.DataError, lm.UsageError):  # Some data cannot answer some questions.
            question()
