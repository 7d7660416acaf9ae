"""The users table. Each attribute is a number or a category, or is left out for only identifying users."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from likeminded.core.arrays import Int32
from likeminded.core.errors import counted
from likeminded.io.compact import coded, in_one_vocabulary
from likeminded.io.raw import Cleaned, Fault, RawTable
from likeminded.io.schema import Settings, plain_name
from likeminded.io.times import MICROSECONDS, clean_times
from likeminded.io.values import as_text, parse_numbers

Kind = Literal["numeric", "categorical", "date"]
"""Only an item's attribute is known to be a date, since rules compare it with one."""

FIXED_KINDS: dict[str, Kind] = {"age": "numeric", "gender": "categorical", "location": "categorical"}
_MISSING = ["n/a", "#n/a", "na", "<na>", "nan", "nat", "null", "\\n", "-", "?"]
# Answers in their own right among categories, but gaps among numbers, as are spreadsheet errors.
_NO_NUMBER = ["none", "unknown", "missing", "inf", "-inf"]
_CODE_NAME = re.compile(r"(^|_)id$|(^|_|post|postal|zip|area|country)code$|^zip$")
_PERSONAL_NAME = re.compile(r"(first|last|full|sur|nick|user|screen|display)?name")
_NO_ATTRIBUTE = re.compile(
    r"e?mail(address)?|(tele)?phone(number)?|password|index|row(number)?|unnamed\d*|indexlevel\d+"
)
_OLDEST = 120
_NEARLY_ALL = 0.9
# Among fewer users, even a city or a job is often different for each.
_ENOUGH_TO_JUDGE = 20
_DEFAULTS = Settings()


def clean_users(
    raw: RawTable, ids: pl.Series, kinds: Mapping[str, Kind]
) -> tuple[pl.DataFrame, list[str], list[str]]:
    """The table with one row for each user and the attributes worth keeping, its notes, and its problems.

    `ids` are the clean ids, row for row. The attributes in `kinds` are a model's, so they are always kept.
    """
    clean = partial(clean_attribute, settings=raw.settings, separator=raw.separator)
    distinct, (places,) = in_one_vocabulary([coded(ids)])
    users = distinct.to_frame("user_id")
    notes, problems = [], []
    for name in sorted(set(raw.cells.columns) - {"user_id"}):
        cells = raw.cells[name]
        cleaned = clean(cells, kinds.get(name) or infer_kind(cells, clean))
        values, conflicts = _one_per_user(places, len(distinct), cleaned.values.set(ids.is_null(), None))
        if name not in kinds and not values.count():
            notes.append(f"{raw.name}: left out {name}, which has no usable value.")
        elif name not in kinds and _identifies_users(values.alias(name)):
            notes.append(f"{raw.name}: left out {name}, which identifies users rather than describing them.")
        else:
            users = users.with_columns(values.alias(name))
            problems += raw.describe(name, *cleaned.faults, conflicts)
            if name in kinds:
                problems += raw.describe(name, mostly_unreadable(cells, cleaned.values))
            if missing := values.null_count():
                gap = "missing or impossible" if values.dtype == pl.Float64 else "missing"
                notes.append(f"{raw.name}: {name} is {gap} for {counted(missing, 'user')}.")
    return users, notes, problems


def clean_attribute(
    cells: pl.Series, kind: Kind, settings: Settings = _DEFAULTS, separator: str | None = None
) -> Cleaned:
    """Clean the attribute that `cells.name` names: Float64 or case-folded text, and null for missing.

    Dates become days since 1970. The only faults are numbers or dates that can be read in two ways.
    """
    if kind == "categorical":
        return Cleaned(as_categories(cells))
    parsed = parse_numbers(cells if cells.dtype.is_numeric() else as_text(cells), settings.decimal, separator)
    may_be_dates = cells.name != "age" and not cells.dtype.is_numeric()
    if may_be_dates and parsed.values.count() < as_text(cells).count():
        parsed = max(parsed, _days(cells, settings), key=lambda reading: reading.values.count())
    values = parsed.values + 0.0
    possible = values.is_between(0, _OLDEST, "right") if cells.name == "age" else values.is_finite()
    return Cleaned(values.set(~possible.fill_null(False), None).alias(cells.name), parsed.faults)


def as_categories(cells: pl.Series) -> pl.Series:
    """Trimmed, case-folded text, and null for the usual ways to write that a value is missing."""
    text = as_text(cells)
    spellings = text.unique().drop_nulls()
    words = [" ".join(value.casefold().split()) for value in spellings.str.normalize("NFKC")]
    folded = pl.Series(words, dtype=pl.String).str.normalize("NFC").str.replace(r"^(-?[0-9]+)\.0$", "$1")
    categories = folded.set(folded.is_in(_MISSING), None)
    return text.replace_strict(spellings, categories, default=None, return_dtype=pl.String)


def infer_kind(cells: pl.Series, clean: Callable[[pl.Series, Kind], Cleaned]) -> Kind:
    """An attribute's kind: numeric if nearly all values are numbers or dates.

    A name or a leading zero can show that the numbers are codes, which are categories.
    """
    if cells.name == "age":  # Unless most ages are bands, such as 18-24, or words.
        ages = as_text(cells).filter(_is_answer(cells))
        return "categorical" if 2 * parse_numbers(ages).values.count() < len(ages) else "numeric"
    if cells.name in FIXED_KINDS:
        return FIXED_KINDS[cells.name]
    if _CODE_NAME.search(cells.name) or as_text(cells).str.contains("^0[0-9]+$").any():
        return "categorical"
    answers = int(_is_answer(cells).sum())
    numbers = clean(cells, "numeric").values.count()
    # One slip of the hand is more than a tenth of a small table.
    slips = max((1 - _NEARLY_ALL) * answers, numbers >= 3)
    return "numeric" if numbers and answers - numbers <= slips else "categorical"


def is_contact_or_index(values: pl.Series) -> bool:
    """Whether a clean column holds contact details, a password or row numbers, by its name or its values."""
    are_emails = values.dtype == pl.String and values.str.contains(r"^\S+@\S+\.\w+$").all()
    return are_emails or bool(_NO_ATTRIBUTE.fullmatch(plain_name(values.name)))


def _is_answer(cells: pl.Series) -> pl.Series:
    """Which cells are neither empty nor a usual way to say that a number is missing."""
    text = as_categories(cells)
    return (~text.is_in(_NO_NUMBER) & ~text.str.contains("^#.*[!?]$")).fill_null(False)


def _identifies_users(values: pl.Series) -> bool:
    """Whether a clean attribute, with one row per user, tells users apart and says nothing else of them."""
    if values.name in FIXED_KINDS:
        return False
    if _PERSONAL_NAME.fullmatch(plain_name(values.name)) or is_contact_or_index(values):
        return True
    values = values.drop_nulls()
    if len(values) < _ENOUGH_TO_JUDGE or values.n_unique() < _NEARLY_ALL * len(values):
        return False
    if values.dtype == pl.String:
        return True
    # Measurements differ for each user too, but only a row number counts up one by one from the start.
    ordered = values.sort()
    return bool(ordered[0] in (0, 1) and (ordered.diff() == 1).sum() >= _NEARLY_ALL * (len(values) - 1))


def _days(cells: pl.Series, settings: Settings) -> Cleaned:
    """Dates as days since 1970. The only faults are dates that can be read in two ways."""
    text = as_text(cells)
    # Bare numbers are measurements here, never epoch times.
    dates = text.set(~text.str.contains(r"[^0-9.,]|\..*\.").fill_null(False), None)
    times = clean_times(cells if cells.dtype in (pl.Date, pl.Datetime) else dates, settings.date_order)
    unclear = tuple(fault for fault in times.faults if "date_order" in fault.complaint)
    return Cleaned(times.values.to_physical() / MICROSECONDS["days"], unclear)


def mostly_unreadable(cells: pl.Series, values: pl.Series) -> Fault:
    """The fault of a column in which most values cannot be read.

    Such a column of a batch is in another form than the stored one, such as birth years for ages.
    """
    given = _is_answer(cells)
    unreadable = given & values.is_null()
    problem = "is not a possible value, nor are most in this column. Send it as at the fit, or leave it out."
    problem += f" Ages run to {_OLDEST}." * (cells.name == "age")
    return Fault(unreadable & (2 * unreadable.sum() > given.sum()), problem)


def _one_per_user(places: Int32, count: int, values: pl.Series) -> tuple[pl.Series, Fault]:
    """Each user's value, given each row's place among them, and the fault of rows that contradict it.

    A gap in one of a user's rows contradicts nothing.
    """
    known, firsts = values.is_not_null().arg_true().to_numpy(), np.full(count, len(values), np.uint32)
    np.minimum.at(firsts, places[known], known)
    own = values.extend_constant(None, 1).gather(firsts)
    complaint = "contradicts an earlier row for the same user. Keep one row for each user."
    return own, Fault((values != own.gather(places)).fill_null(False), complaint)
