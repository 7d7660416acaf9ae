"""Refusing a log whose times are in a column that is not read, since all of it would count as recent."""

import re

import polars as pl

from likeminded.core.errors import DataError, brief, listed
from likeminded.io.raw import ColumnsError, RawTable, unread_places
from likeminded.io.schema import DATE_ORDERS, LOGS, RESOLUTIONS, TIME_SPENT, attribute_name, plain_name
from likeminded.io.times import clean_times, floored
from likeminded.io.values import as_value_text, plain_cells

_TIME_NAME = re.compile(r"time|date|epoch|when|(^|_)(ts|dt|at|on|t|day)(_|$)")
_NOT_OF_THE_ROW = re.compile(
    r"releas|publi|birth|dob|sign|regist|join|first|since|expir|launch|upload|login|last_?activ"
)
"""In the name of a column that dates the user or the item."""


def refuse_unread_times(raw: RawTable, times: pl.Series | None) -> None:
    """Refuse a log with an unread column that holds its times, or holds them finer than its dates do."""
    if raw.table.name not in LOGS or "time" in raw.settings.columns or not unread_places(raw.header):
        return
    if times is not None and (times != floored(times, RESOLUTIONS["1d"])).any():
        return
    if times is None and {"year", "month", "day"} <= {*map(plain_name, raw.header.names)}:
        fix = raw.settings.or_set('time = ""', f"{raw.table.name}.columns")
        raise DataError(
            f"{raw.header.where}: year, month and day are not read. Join them as time, or remove them{fix}."
        )
    for cells in raw.unread:
        name = attribute_name(cells.name)
        if _NOT_OF_THE_ROW.search(name) or plain_name(name) in TIME_SPENT:
            continue
        found = _plain_times(plain_cells(cells), bool(_TIME_NAME.search(name)))
        if found is None or (times is not None and not _refines(found, times)):
            continue
        usual = "" if times is None else brief(raw.heading("time"))
        choice = f'time = "{brief(cells.name)}", or else time = "{usual}",'
        raise ColumnsError(
            raw.header,
            f"{raw.header.where}: the column {listed([cells.name])} holds times, but is not read. Name it "
            f"time or remove it{raw.settings.or_set(choice, f'{raw.table.name}.columns')}.",
            time=cells.name,
        )


def _refines(times: pl.Series, dates: pl.Series) -> bool:
    """Whether the first rows have times of day that fall on their dates, in some zone."""
    gaps = times.head(len(dates)).to_physical() - dates.head(len(times)).to_physical()
    return (gaps.abs() < 2 * RESOLUTIONS["1d"]).all() and (gaps % RESOLUTIONS["1d"] != 0).any()


def _plain_times(cells: pl.Series, is_named_so: bool) -> pl.Series | None:
    """The instants that some cells plainly are, if they are. Numbers count only under a name for a time."""
    if cells.dtype not in (pl.Date, pl.Datetime):
        # Smaller numbers, such as spreadsheet dates, could as well be prices or durations.
        shape = r"^.{0,40}\w[-/.,\s]+\w+[-/.,\s]+\d.{0,80}$|^\d{8}T" + r"|^\d{8,19}([.,]\d+)?$" * is_named_so
        if not (cells := as_value_text(cells)).count() or not cells.str.contains(shape).all():
            return None
    readings = (clean_times(cells, order) for order in DATE_ORDERS)
    sound = (
        one for one in readings if not any(fault.rows.any() and not fault.skippable for fault in one.faults)
    )
    return next((one.values for one in sound if one.values.count()), None)
