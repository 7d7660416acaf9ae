"""Public data sets, from the files that their publishers give out."""

import os
from collections.abc import Iterable
from functools import partial

from likeminded.data.dataset import Dataset
from likeminded.data.importing.catalogue import public_set
from likeminded.data.importing.copies import files_of
from likeminded.data.reading.raw import RawTable
from likeminded.data.reading.readers import Readers
from likeminded.forks import refuse_if_forked
from likeminded.storage.atomic import scratch_folder

__all__ = ["import_data", "public_set"]


def import_data(name: str, source: str | os.PathLike[str] | None = None) -> Dataset:
    """A public data set. Its terms of use and its citation are the first of its `notes`.

    `name` is hetrec2011-lastfm-2k, ml-100k, ml-1m, ml-latest-small or filmtrust. `source` is its zip file,
    the unpacked folder, or the web address of the zip file. Without it, the publisher's is downloaded.
    """
    refuse_if_forked()
    public = public_set(name)
    with scratch_folder("likeminded-") as scratch:
        files = files_of(public, public.url if source is None else source, scratch)
        return _Imported(public.tables(files), public.conditions)


class _Imported(Dataset):
    def __init__(self, tables: Iterable[RawTable], notes: tuple[str, ...]) -> None:
        raws = {raw.table.name: raw for raw in tables}
        self._load(Readers({name: partial(raws.pop, name) for name in raws}, notes))
