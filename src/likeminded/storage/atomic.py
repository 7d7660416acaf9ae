"""Replace a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from likeminded.errors import OutputError


def check_writable(path: Path) -> None:
    """Refuse a hopeless target before the long work that would fill it."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise OutputError(f"cannot write {path}: its folder does not exist. Make it, or choose another path")
    if target.exists() and not target.is_file():
        raise OutputError(f"cannot write {path}: it is a folder or a device. Give the name of a file")
    if not os.access(target.parent, os.W_OK):
        raise OutputError(f"cannot write {path}: its folder is read-only. Choose another path")


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """A path beside `path` to write to, which takes its place if the block ends well.

    A private file can be read by its owner alone. Any other keeps the permissions of the file it replaces.
    """
    try:
        check_writable(path)
        target = path.resolve()
        draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")
        try:
            draft.touch(0o600 if private else 0o666, exist_ok=False)
            if target.exists() and not private:
                shutil.copymode(target, draft)
            yield draft
            if private:
                draft.chmod(0o600)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}. Nothing was changed") from error
