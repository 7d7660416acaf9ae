"""A model file on its way to the executors: sent once, and opened once in each Python worker."""

import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import xxhash
from pyspark import SparkContext, SparkFiles, TaskContext

from likeminded.errors import ModelFileError, UsageError
from likeminded.loading import read
from likeminded.model import LikeMinded

_MOST_OPEN = 4


def open_model(path: object, threads: int | None = None, *, mapped: bool = False) -> LikeMinded:
    if not isinstance(path, str | os.PathLike):
        raise UsageError("Spark takes the path of a model file: call model.save(path), and give the path")
    if not isinstance(model := read(Path(path), threads, mapped=mapped), LikeMinded):
        raise ModelFileError(f"{path} holds a ratings model, and Spark takes one from `likeminded fit`")
    return model


def ship(context: SparkContext, path: str | os.PathLike[str]) -> str:
    """The name under which executors find the model.

    Spark knows a file by its name alone, so the name is made from the content. It also reads the file
    whenever an executor joins, so it is given a copy that a later fit cannot replace.
    """
    with Path(path).open("rb") as file:
        name = f"likeminded-{hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()}.lm"
        if not any(sent.endswith(name) for sent in context.listFiles):
            # Spark removes its folder when the session ends.
            copy = Path(tempfile.mkdtemp(dir=SparkFiles.getRootDirectory()), name)
            copy.touch(0o600)
            file.seek(0)
            with copy.open("wb") as target:
                shutil.copyfileobj(file, target)
            context.addFile(str(copy))
    return name


def shipped(name: str) -> LikeMinded:
    """On an executor: the model, with as many threads as the task has cores."""
    task = TaskContext.get()
    return _open_once(SparkFiles.get(name), int(task.cpus()) if task else 1)


@lru_cache(_MOST_OPEN)
def _open_once(path: str, threads: int) -> LikeMinded:
    # Spark lets everyone on the machine read what it fetches. A copy that is not ours cannot be changed.
    with suppress(PermissionError):
        Path(path).chmod(0o600)
    return open_model(path, threads, mapped=True)  # The workers of one machine share its pages.
