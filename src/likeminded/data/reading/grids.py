"""What delimited text and workbooks share: a grid of text below a header, with rows that hold no data."""

from dataclasses import replace

import polars as pl

from likeminded.data.reading.raw import Fault, RawTable, counted


def keep_data_rows(raw: RawTable, grid: pl.DataFrame, title_rows: int) -> RawTable:
    """Fill in the cells from a grid that has every column, without empty rows and repeats of the header."""
    ours = {column: grid.to_series(place) for column, place in raw.header.positions.items()}
    is_header = [
        ours[column].str.strip_prefix("\ufeff") == raw.header.names[place]
        for column, place in raw.header.positions.items()
    ]
    # In a single column, a cell that equals the header may well be an id.
    repeated = pl.select(pl.all_horizontal(*is_header, len(ours) > 1)).to_series().fill_null(False)
    keep = ~repeated & ~_empty_rows(grid)
    notes = [f"{raw.name}: skipped {counted(title_rows, 'row')} above the header."] * bool(title_rows)
    if repeated.any():
        notes.append(f"{raw.name}: skipped {counted(int(repeated.sum()), 'repeat')} of the header.")
    cells, places = pl.DataFrame(ours).filter(keep), raw.places.filter(keep)
    raw = replace(raw, cells=cells, places=places, notes=(*raw.notes, *notes))
    return replace(raw, problems=(*raw.problems, *_total_row(raw)))


def _total_row(raw: RawTable) -> list[str]:
    """A last row labelled Total, below ids that are all numbers, would otherwise become a user or an item."""
    ids = raw.cells.to_series()
    if len(ids) < 2 or (ids[-1] or "").strip().casefold() not in ("total", "totals", "grand total", "sum"):
        return []
    words = ~ids.str.contains(r"^\s*[0-9]+\s*$")
    return (
        raw.describe(ids.name, Fault(words, "labels a row of totals. Remove it.")) if words.sum() == 1 else []
    )


def _empty_rows(grid: pl.DataFrame) -> pl.Series:
    empty = pl.repeat(True, grid.height, eager=True)
    for column in grid:
        empty &= ~column.str.contains(r"\S").fill_null(False)
        if not empty.any():
            break
    return empty
