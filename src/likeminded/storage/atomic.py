"""Write a file or a folder whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from likeminded.core.errors import OutputError

DRAFT_PREFIX = ".likeminded-"
_drafts: set[str] = set()


def check_writable(path: Path) -> None:
    """Refuse a hopeless target before the long work that would fill it."""
    target = _real(path)
    with _explained(path):
        if not target.parent.is_dir():
            raise OutputError(f"cannot write {path}: its folder does not exist. Make it, or choose another")
        if target.exists() and not target.is_file():
            raise OutputError(f"cannot write {path}: it is a folder or a device. Give the name of a file")
    if not os.access(target.parent, os.W_OK):
        raise OutputError(f"cannot write {path}: its folder is read-only. Choose another path")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep others who lock `path` waiting, in any process. The thread that holds it may lock it again."""
    from filelock import FileLock

    check_writable(path)
    target = _real(path)
    marker = target.with_name(f"{DRAFT_PREFIX}{target.name[:100]}.lock")
    lock = FileLock(marker, is_singleton=True)
    with _explained(path):
        lock.acquire()
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # Those who wait notice that it has gone, and make another.
                marker.unlink()
        lock.release()


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a file to write to, which takes the place of `path` if the block ends well.

    A private file can be read by its owner alone. Any other keeps the permissions of the file it replaces.
    """
    check_writable(path)
    target = _real(path)
    with _explained(path), _drafting(target, target.parent) as draft:
        draft.touch()
        yield draft
        flush(draft)
        if private:
            draft.chmod(0o600)
        elif target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def filling(folder: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a folder to write a data folder's tables to, which are in `folder` if the block ends well.

    A new folder appears in one step. One that exists may be a mount point or someone's working folder, so it
    is kept, and the tables move in. It is no data folder without events, which therefore come last.
    """
    target = _real(folder)
    with _explained(folder):
        target.parent.mkdir(parents=True, exist_ok=True)
    with _explained(folder), _drafting(target, target if target.is_dir() else target.parent) as draft:
        draft.mkdir()
        yield draft
        for path in draft, *draft.rglob("*"):
            if path.is_file():
                flush(path)
            if private:
                path.chmod(0o600 if path.is_file() else 0o700)
        if not target.is_dir():
            draft.replace(target)
            return
        for path in sorted(draft.iterdir(), key=lambda path: path.name.partition(".")[0] == "events"):
            path.replace(target / path.name)


def flush(path: Path) -> None:
    """Force a file's bytes onto the disk. Some disks say only then that they are full."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def scratch_folder(prefix: str, place: Path | None = None) -> Iterator[Path]:
    """Yield a private folder, which is removed when the block ends or by `discard_drafts`."""
    with tempfile.TemporaryDirectory(prefix=prefix, dir=place) as hidden:
        _drafts.add(hidden)
        try:
            yield Path(hidden)
        finally:
            _drafts.discard(hidden)


def discard_drafts() -> None:
    """Remove every scratch folder, for a process that is about to end without leaving its blocks."""
    for hidden in list(_drafts):
        shutil.rmtree(hidden, ignore_errors=True)


@contextmanager
def _drafting(target: Path, place: Path) -> Iterator[Path]:
    """A free path in a hidden folder in `place`, which only its owner may enter.

    The folder also catches what a writer puts beside its file, as safetensors does. A killed process leaves
    it behind, perhaps with users who are later forgotten, so the next whole write of `target` removes it.
    """
    prefix = f"{DRAFT_PREFIX}{xxhash.xxh64_hexdigest(os.fsencode(target.name))}-"
    earlier = list(place.glob(f"{prefix}*"))
    with scratch_folder(prefix, place) as hidden:
        yield hidden / target.name
    for left in earlier:
        shutil.rmtree(left, ignore_errors=True)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn an `OSError` within the block into an `OutputError` that names the path."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}. Nothing was changed") from error


def _real(path: Path) -> Path:
    """The path with its links followed. `Path.resolve` would raise a `RuntimeError` for a loop of links."""
    return Path(os.path.realpath(path))
