"""Fetching one file from the web."""

from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from likeminded.data.reading.limits import check_size
from likeminded.errors import DataError
from likeminded.progress import report

_PATIENCE_SECONDS = 60
_CHUNK_BYTES = 2**16


def download(url: str, target: Path) -> None:
    try:
        with urlopen(url, timeout=_PATIENCE_SECONDS) as response, target.open("wb") as file:
            if response.headers.get_content_type() == "text/html":
                raise HTTPException("the server sent a web page in its place")
            total = response.length or 0
            while chunk := response.read(_CHUNK_BYTES):
                file.write(chunk)
                check_size(url, max(file.tell(), total))
                report("Downloading", file.tell(), total)
            # A connection that closes early looks like the end of the file.
            if file.tell() < total:
                raise HTTPException(f"it broke off after {file.tell():,} of {total:,} bytes")
    except (OSError, HTTPException, ValueError) as error:
        if isinstance(error, HTTPError):
            error.close()
        raise DataError(
            f"{url} could not be downloaded ({error}). Try again, or get the file another way and give its "
            "path as the source."
        ) from error
