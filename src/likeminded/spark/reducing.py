"""A data folder whose logs are too big for one machine, into one that is not."""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
from pyspark.sql import DataFrame, SparkSession

from likeminded.arguments import whole_number
from likeminded.data.erasure import Erasures, tables_without
from likeminded.data.reading.files import check_present, find_tables, read_file
from likeminded.data.reading.settings import SETTINGS_FILE, Settings, read_settings, settings_text
from likeminded.data.reading.tables import clean_id_table, clean_table
from likeminded.data.schema import LOGS, TABLES
from likeminded.errors import DataError, OutputError, UsageError
from likeminded.spark.logs import reduce_log
from likeminded.spark.pieces import file_pieces, frame_pieces
from likeminded.storage.atomic import DRAFT_PREFIX, filling


@dataclass(frozen=True)
class Reduction:
    """The rows of each log before and after, and what was merged, dropped or left out."""

    rows_read: Mapping[str, int]
    rows_written: Mapping[str, int]
    notes: tuple[str, ...]


def reduce(
    spark: SparkSession,
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    events: DataFrame | None = None,
    messages: DataFrame | None = None,
    piece_bytes: int = 64 * 2**20,
) -> Reduction:
    """Write a new data folder that gives the same model as `data`, with its events and messages merged.

    A DataFrame takes the place of the folder's table. Executors must find the files of any other log at the
    same path as the driver. A task reads about `piece_bytes` at a time.
    """
    size = whole_number("piece_bytes", piece_bytes, 2**10, 2**29)
    frames = {name: frame for name, frame in zip(LOGS, (events, messages), strict=True) if frame is not None}
    if not all(isinstance(frame, DataFrame) for frame in frames.values()):
        raise UsageError("events and messages must be Spark DataFrames: put a file in the folder instead")
    settings = read_settings(Path(data))
    found = find_tables(Path(data), {name: settings[name] for name in TABLES if name not in frames})
    if found.problems:
        raise DataError(*found.problems)
    check_place(Path(output), found.paths.values())
    read, written, notes = {}, {}, list(found.notes)
    others = {name: path for name, path in found.paths.items() if name not in LOGS}
    erased = pl.Series(dtype=pl.String)
    if "erased" in others:
        erased = clean_id_table(read_file(others["erased"], TABLES["erased"], settings["erased"])).to_series()
    with filling(Path(output), private=True) as draft:
        if len(erased):
            notes += _write_without(erased, others, settings, draft)
            others = {"erased": others["erased"]}
        carried = {name: _carry(path, name, draft) for name, path in others.items()}
        for log in (name for name in LOGS if name in frames or name in found.paths):
            if log in frames:
                name, pieces = f"{log} frame", frame_pieces(frames[log], TABLES[log], settings[log])
            else:
                name = found.paths[log].name
                pieces = file_pieces(spark.sparkContext, found.paths[log], TABLES[log], settings[log], size)
            read[log], written[log], more = reduce_log(pieces, name, TABLES[log], draft / log, size, erased)
            notes += more
        _write_settings(draft, settings, carried)
    return Reduction(read, written, tuple(notes))


def check_place(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse a bad place before any work is done."""
    target = output.resolve()
    if target.is_file() or any(not path.name.startswith(DRAFT_PREFIX) for path in target.glob("*")):
        raise UsageError(f"{output} already holds other files: choose a new or empty folder")
    if any(target.is_relative_to(path.resolve()) for path in inputs):
        raise UsageError(f"{output} lies within an input, and would become a part of it: choose another")
    if not target.parent.is_dir():
        raise OutputError(f"cannot write {output}: its folder does not exist. Make it, or choose another")


def _carry(path: Path, table: str, draft: Path) -> str:
    """Copy a table as it is, and give its new name. It is named after the table, so that none can clash."""
    check_present(path)
    if path.is_dir():
        return shutil.copytree(path, draft / table, copy_function=shutil.copyfile).name
    return shutil.copyfile(path, draft / (table + "".join(path.suffixes[-2:]))).name


def _write_without(
    erased: pl.Series, paths: Mapping[str, Path], settings: Mapping[str, Settings], draft: Path
) -> list[str]:
    """Write these tables clean and without the erased users, whom a plain copy would keep. Give notes."""
    raws = (read_file(path, TABLES[name], settings[name]) for name, path in paths.items() if name != "erased")
    tables, notes = tables_without({raw.table.name: clean_table(raw)[0] for raw in raws}, Erasures.of(erased))
    for name, table in tables.items():
        if table.height:
            table.write_parquet(draft / f"{name}.parquet")
    return notes


def _write_settings(draft: Path, settings: Mapping[str, Settings], carried: Mapping[str, str]) -> None:
    """The logs are clean now, and keep only their resolution, so that readers go on saying what it is."""
    tables = {name: Settings(resolution=settings[name].resolution) for name in LOGS}
    tables |= {name: replace(settings[name], file=file) for name, file in carried.items()}
    (draft / SETTINGS_FILE).write_text(settings_text(tables), encoding="utf-8")
