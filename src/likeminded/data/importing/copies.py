"""Finding a set's files in a folder or a zip file."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from likeminded.data.importing.catalogue import PUBLIC_SETS, PublicSet
from likeminded.data.importing.download import download
from likeminded.data.reading.archives import open_zip
from likeminded.data.reading.files import check_present
from likeminded.data.reading.raw import listed
from likeminded.errors import DataError

# Unpacking often puts a set's own folder into another, named after the zip file.
_DEPTHS = ("*", "*/*", "*/*/*")


def files_of(public: PublicSet, source: str | os.PathLike[str], scratch: Path) -> dict[str, Path]:
    """The set's files by their published names. What must be fetched or unpacked goes to `scratch`."""
    path, name = Path(source), os.fspath(source)
    if name.lower().startswith(("http://", "https://")):
        download(name, path := scratch / "download.zip")
    check_present(path)
    if path.is_dir():
        held = (file.relative_to(path).as_posix() for depth in _DEPTHS for file in path.glob(depth))
        return {file: path / place for file, place in _places(public, held, name).items()}
    with open_zip(path, name, "a zip file", "Give the whole zip file, or the unpacked folder.") as archive:
        # Only our own names are written to, so no member's name can lead out of the folder.
        for file, member in _places(public, archive.namelist(), name).items():
            with archive.open(member) as packed, (scratch / file).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
    return {file: scratch / file for file in public.files}


def _places(public: PublicSet, held: Iterable[str], name: str) -> dict[str, str]:
    """Where each file is, in the topmost folder that has them all."""
    folders: dict[PurePosixPath, dict[str, str]] = defaultdict(dict)
    for place in held:
        path = PurePosixPath(place.replace("\\", "/"))
        folders[path.parent][path.name.casefold()] = place

    def having(one: PublicSet) -> list[PurePosixPath]:
        return [folder for folder, files in folders.items() if files.keys() >= set(one.files)]

    if not (whole := having(public)):
        nearest = min(
            ([f for f in public.files if f not in files] for files in [*folders.values(), {}]), key=len
        )
        other = next((one.name for one in PUBLIC_SETS.values() if having(one)), None)
        fix = f"It holds {other}: import it by that name." if other else f"Get the whole set at {public.url}"
        raise DataError(f"{name} is no copy of {public.name}: it lacks {listed(nearest)}. {fix}")
    top = [folder for folder in whole if len(folder.parts) == min(len(one.parts) for one in whole)]
    if len(top) > 1:
        raise DataError(
            f"{name} holds {public.name} in each of {listed(map(str, sorted(top)))}. Give just one."
        )
    return {file: folders[top[0]][file] for file in public.files}
