"""What delimited text and workbooks share: a grid of text below a header, with rows that hold no data."""

from dataclasses import replace

import polars as pl

from likeminded.data.reading.raw import RawTable, counted


def keep_data_rows(raw: RawTable, grid: pl.DataFrame, title_rows: int) -> RawTable:
    """Fill in the cells from a grid that has every column, without empty rows and repeats of the header."""
    ours = {column: grid.to_series(place) for column, place in raw.header.positions.items()}
    is_header = [ours[column] == raw.header.names[raw.header.positions[column]] for column in ours]
    # In a single column, a cell that equals the header may well be an id.
    repeated = pl.select(pl.all_horizontal(*is_header, len(ours) > 1)).to_series().fill_null(False)
    keep = ~repeated & ~_empty_rows(grid)
    notes = [f"{raw.name}: skipped {counted(title_rows, 'row')} above the header."] * bool(title_rows)
    if repeated.any():
        notes.append(f"{raw.name}: skipped {counted(int(repeated.sum()), 'repeat')} of the header.")
    return replace(
        raw, cells=pl.DataFrame(ours).filter(keep), places=raw.places.filter(keep), notes=(*raw.notes, *notes)
    )


def _empty_rows(grid: pl.DataFrame) -> pl.Series:
    empty = pl.repeat(True, grid.height, eager=True)
    for column in grid:
        empty &= ~column.str.contains(r"\S").fill_null(False)
        if not empty.any():
            break
    return empty
