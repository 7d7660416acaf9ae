"""Times given as text: ISO 8601, month names, and day-first or month-first dates."""

from collections import Counter

import polars as pl

from likeminded.data.reading.raw import Cleaned, Fault
from likeminded.data.reading.tallies import Tally, lead

DATE_ORDERS = ("day-first", "month-first")
_ISO_FORMATS = (
    "%Y-%m-%d",
    *(f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for gap in "T " for zone in ("", "%#z")),
)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4], str(number), f"{number:02}")
}
_PARTS = r"""(?x)^
    (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?
    (?<first>[0-9]{1,4}|[a-z]+)(?:st|nd|rd|th)? [-/.,\s]+
    (?<second>[0-9]{1,2}|[a-z]+)(?:st|nd|rd|th)? [-/.,\s]+
    (?<third>[0-9]{1,4})
    (?:
        (?:t|,?\s+) (?<hours>[0-9]{1,2}) :(?<minutes>[0-5][0-9])
        (?: :(?<seconds>[0-5][0-9]|60) (?:[.,](?<fraction>[0-9]+))? )?
        \s*(?<half>am|pm)? \s*(?:z|utc|gmt)?
        (?: (?<sign>[+-]) (?<zone_hours>[01][0-9]) :?(?<zone_minutes>[0-5][0-9])? )?
    )?$"""
_BASIC_ISO = r"^([0-9]{4})([0-9]{2})([0-9]{2})t([0-9]{2})([0-9]{2})([0-9]{2})"
_ISO = "ISO 8601"


def times_from_text(text: pl.Series, date_order: str | None) -> Cleaned:
    """Microseconds since 1970, and null where the text is no time."""
    if (times := _uniform_iso(text)) is not None:
        return Cleaned(times, format=_ISO)
    spellings = text.unique().drop_nulls()
    readings = _readings(spellings)
    order = date_order or max(DATE_ORDERS, key=lambda order: readings[order].count())
    styles = readings.filter(pl.col(order).is_not_null())["style"].unique().replace("", f"{order} dates")
    times = text.replace_strict(spellings, readings[order], default=None, return_dtype=pl.Int64)
    faults: tuple[Fault, ...] = ()
    if not date_order and readings["day-first"].count() == readings["month-first"].count():
        unclear = spellings.filter(readings["day-first"] != readings["month-first"])
        complaint = (
            'could be day-first or month-first. Set date_order = "day-first" or "month-first", '
            "in likeminded.toml or as an argument of Dataset."
        )
        faults = (Fault(text.is_in(unclear.implode()), complaint),)
    return Cleaned(times, faults, " and ".join(styles.sort()))


def tally_dates(text: pl.Series) -> Tally:
    if _uniform_iso(text) is not None:
        return Counter()
    readings = _readings(text.unique().drop_nulls())
    return lead({order: readings[order].count() for order in DATE_ORDERS})


def _readings(spellings: pl.Series) -> pl.DataFrame:
    parts = spellings.str.normalize("NFKC").str.to_lowercase().str.replace(_BASIC_ISO, "$1-$2-${3}t$4:$5:$6")
    instants = (_instant(order).alias(order) for order in DATE_ORDERS)
    return parts.str.extract_groups(_PARTS).struct.unnest().select(*instants, _style())


def _uniform_iso(text: pl.Series) -> pl.Series | None:
    """Nearly all large files have one ISO layout throughout, which Polars reads far faster than `_PARTS`."""
    for pattern in _ISO_FORMATS:
        if _parse(text.drop_nulls().head(10), pattern).null_count() == 0:
            times = _parse(text, pattern)
            # Polars would take 30-08-15 for a day in the year 30.
            sound = times.null_count() == text.null_count() and text.str.contains("^[0-9]{4}-").all()
            return times if sound else None
    return None


def _parse(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.to_datetime(
        pattern, time_unit="us", time_zone="UTC", strict=False, cache=False
    ).to_physical()


def _style() -> pl.Expr:
    named = pl.concat_str("first", "second").str.contains("[a-z]")
    year_first = pl.col("first").str.len_bytes() == 4
    style = pl.when(named).then(pl.lit("dates with month names")).when(year_first).then(pl.lit(_ISO))
    return style.otherwise(pl.lit("")).alias("style")


def _instant(date_order: str) -> pl.Expr:
    first, second, third = pl.col("first"), pl.col("second"), pl.col("third")
    year_first = first.str.contains("^[0-9]{4}$")
    month_first = ~year_first & (
        first.str.contains("[a-z]") | (~second.str.contains("[a-z]") & (date_order == "month-first"))
    )
    year = pl.when(year_first).then(first).when(third.str.len_bytes() == 4).then(third)
    year = year.when(third.str.len_bytes() == 2).then(
        pl.when(third < "69").then("20" + third).otherwise("19" + third)
    )
    month = pl.when(month_first).then(first).otherwise(second).replace_strict(_MONTHS, default=None)
    day = pl.when(year_first).then(third).when(month_first).then(second).otherwise(first)
    date = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
    return date.cast(pl.Int64) * 86_400_000_000 + _time_of_day()


def _time_of_day() -> pl.Expr:
    """Microseconds from the date's midnight in UTC."""
    hours, minutes, seconds, zone_hours, zone_minutes = (
        pl.col(part).cast(pl.Int64).fill_null(0)
        for part in ("hours", "minutes", "seconds", "zone_hours", "zone_minutes")
    )
    half = pl.col("half")
    hours = (
        pl.when(half.is_null() & (hours < 24))
        .then(hours)
        .when(hours <= 12)
        .then(hours % 12 + 12 * (half == "pm"))
    )
    offset = (zone_hours * 60 + zone_minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    return ((hours * 60 + minutes - offset) * 60 + seconds) * 1_000_000 + fraction
