"""Zip files, which workbooks are too."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from likeminded.data.reading.limits import check_size
from likeminded.data.reading.raw import brief
from likeminded.errors import DataError


@contextmanager
def open_zip(path: Path, name: str, kind: str, fix: str) -> Iterator[zipfile.ZipFile]:
    """An archive within the limits. `zipfile` gives no more of a member than the size that it declares."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            check_size(name, sum(member.file_size for member in members), path.stat().st_size)
            # Other methods are unpacked in one go, before the declared size is looked at.
            if any(one.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for one in members):
                raise zipfile.BadZipFile("it is packed by an unusual method")
            yield archive
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        raise DataError(f"{name} cannot be read as {kind} ({brief(str(error))}). {fix}") from error
