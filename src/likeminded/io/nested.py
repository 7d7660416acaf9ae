"""Cells that hold more than one value: lists, real or as text, and records."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from likeminded.core.errors import DataError, brief
from likeminded.io.raw import Fault, RawTable, nested_keys
from likeminded.io.schema import MISSING_IDS, USER_COLUMNS, plain_name
from likeminded.io.values import as_text, as_value_text, plain_cells, with_stored_numbers, without

# Python, NumPy, JSON, PostgreSQL, Spark and R.
_LIST = r"""(?sx)^(?:
    [\[{](.*)[\]}] | (?:c|WrappedArray|ArrayBuffer|List)\((.*)\) | \((["'].*)?\) | set\(\) | character\(0\)
)$"""
_QUOTED_LIST = r"""^(?:[\[{(]|c\()[\[\s]*(?:u|np\.str_\()?["']"""
_SURE_LIST = _QUOTED_LIST + r"|^(?:\[[\d.\s]*\]|\[(?:.*,|np\.).*\]|\{\}|\(\)|set\(\)|character\(0\))$"
_QUOTED = r"""u?"(?:[^"\\]|\\.)*"|u?'(?:[^'\\]|\\.)*[']"""
_MEMBER = rf"(?:{_QUOTED})\s*(?:[,\]]|$)|[^,\s\[\]][^,]*"
_CUT_SHORT = r"^\[(?:\s*\S+\s+){3}\.\.\.(?:\s+\S+){3}\]$"
_RECORD = r"""^[\[\s]*\{\s*(?:"[^"]*"|'[^']*')\s*:"""
"""The start of a record, or of a list of them, as text."""


def with_named_keys(raw: RawTable) -> RawTable:
    """The table with the values that settings such as `properties.product_id` name within records."""
    given = raw.header.names
    for column, name in raw.settings.columns.items():
        if column in raw.cells and (keys := nested_keys(name, given)):
            cells = raw.cells[column]
            text = (
                cells.struct.json_encode() if cells.dtype == pl.Struct else plain_cells(cells).cast(pl.String)
            )
            found = text.str.json_path_match("$" + "".join(f"[{key!r}]" for key in keys))
            if not found.count() and column in raw.table.required:
                fix = "Check its spelling. If it is in a list of records, export a row for each"
                raise DataError(f"{raw.name}: no row has a value at {name}. {fix}.")
            found = with_stored_numbers(found, text.str.contains(rf'"{re.escape(keys[-1])}":\s*-?\d'))
            names = [*raw.header.names, name]  # From here on, the key is a column like any other.
            header = replace(
                raw.header, names=names, positions={**raw.header.positions, column: len(names) - 1}
            )
            raw = replace(raw, header=header, cells=raw.cells.with_columns(found))
    return raw


def with_lists_split(raw: RawTable) -> RawTable:
    """The table with a row for each member of the lists in its `list_column`."""
    column = raw.table.list_column
    if column is None or column not in raw.cells or raw.cells[column].dtype.is_numeric():
        return raw
    cells, heading = raw.cells[column], raw.heading(column)
    if problems := raw.describe(column, Fault(are_records(cells), "is a record. Give a value or a list.")):
        raise DataError(*problems)
    separator, has_lists = raw.settings.list_separator, True
    missing = MISSING_IDS if column == "tag" or raw.settings.missing_ids is None else raw.settings.missing_ids
    if cells.dtype == pl.String:
        cut = Fault(cells.str.contains(_CUT_SHORT), "is a list that NumPy cut short. Export it as Parquet.")
        if problems := raw.describe(column, cut):
            raise DataError(*problems)
    is_plural = plain_name(heading).endswith(("s", "list", "following")) or heading.endswith("_seq")
    if not is_plural and not cells.dtype.is_nested():
        # One tag may hold a comma, and one id a bar as well.
        text = plain_cells(cells).cast(pl.String)
        if separator is None and column in USER_COLUMNS:
            _refuse_joined_ids(raw, text)
        if separator is None:
            separator = "|" if column == "tag" and text.str.contains("|", literal=True).any() else ""
        is_plural = _are_all_lists(text)
        is_sure = text.str.contains(_SURE_LIST)
        # Among plain tags, [2007] is one too. But JSON and R mix single tags with lists of quoted ones.
        may_mix = column != "tag" or is_sure.all() or text.str.contains(_QUOTED_LIST).any()
        has_lists = is_plural or (may_mix and is_sure.any())
        if not separator and not has_lists:
            return raw
    rows = members(cells, heading, separator, missing, is_plural=is_plural, has_lists=has_lists)
    if column != "tag":  # An empty tag is counted later, but a user with no friends is no fault.
        rows = rows.filter(as_text(plain_cells(rows["member"])).is_not_null())
    notes = (f"{raw.name}: read the cells of {brief(heading)} as lists.",) * (
        not rows["member"].equals(cells)
    )
    raw = raw.take(rows["row"])
    return replace(raw, cells=raw.cells.with_columns(rows["member"].alias(column)), notes=raw.notes + notes)


def are_records(cells: pl.Series) -> pl.Series:
    """Which cells are records, or lists of them."""
    if cells.dtype == pl.String:
        return cells.str.contains(_RECORD).fill_null(False)
    return cells.is_not_null() & ("Struct" in str(cells.dtype))


def members(
    cells: pl.Series,
    heading: str,
    separator: str | None,
    missing: Sequence[str] = MISSING_IDS,
    *,
    is_plural: bool = True,
    has_lists: bool = True,
) -> pl.DataFrame:
    """Each `row` with each `member` of its list, in order. An empty list has one member, which is null.

    Text that is no list in brackets is split at `separator`: by default bars, or else semicolons or commas.
    Unless the column `is_plural`, brackets alone make no list, since a tag may be [live].
    """
    if not cells.dtype.is_nested():
        text = as_text(plain_cells(cells))
        text = without(text, text.is_in(list(missing)) & is_plural)
        is_list = (text.str.contains(_LIST) & (text.str.contains(_SURE_LIST) | is_plural)).fill_null(False)
        is_list &= has_lists
        if separator is None:
            marks, others = (
                " " if heading.endswith("_seq") else "|;,",
                text.filter(~is_list),
            )  # As in RecBole.
            separator = next((mark for mark in marks if others.str.contains(mark, literal=True).any()), "")
        cells = text.str.split(separator) if separator else text.reshape((-1, 1)).arr.to_list()
        if is_list.any():
            cells = _written_lists(without(text, ~is_list), missing).zip_with(is_list, cells)
    rows = cells.to_frame("member").with_row_index("row")
    while isinstance(rows["member"].dtype, pl.List | pl.Array):
        rows = rows.explode("member", empty_as_null=True)
    return rows


def _refuse_joined_ids(raw: RawTable, text: pl.Series) -> None:
    """Refuse cells such as `u2, u3`, unless the ids in `user_id` have the same mark."""
    users = plain_cells(raw.cells["user_id"]).cast(pl.String) if "user_id" in raw.cells else text
    for mark in ",;|":
        rows = text.str.contains(mark, literal=True)
        if rows.any() and not users.str.contains(mark, literal=True).any():
            rows &= ~as_text(text).str.contains(rf"{_LIST}|^\d+,0$")  # 7,0 is a whole number.
            fix = raw.settings.or_set(f'list_separator = "{mark}" (or "" if it is one id)', raw.table.name)
            fault = Fault(rows, f"seems to be several ids. Give a row for each, or a real list{fix}.")
            if problems := raw.describe(text.name, fault):
                raise DataError(*problems)


def _are_all_lists(text: pl.Series) -> bool:
    """Whether all that is given is in brackets, and some of it several values or none, unlike an id {7F}."""
    several = text.str.contains(r"^[\[{].*,|^\w+\(.*,|^(\[\]|\{\})$").any()
    return several and as_value_text(text).str.contains(_LIST).all()


def _written_lists(text: pl.Series, missing: Sequence[str]) -> pl.Series:
    """The members of lists in brackets, whether quoted or not. Lists within lists are flattened."""
    text = text.str.replace(_LIST, "$1$2$3").str.replace_all(rf"\bnp\.\w+\(({_QUOTED}|[^()]*)\)", "$1")
    is_array = text.str.contains(rf"^(?:{_QUOTED}|[-\d.\s\[\]]|None|nan)*$")  # NumPy writes no commas.
    text = text.str.replace_all(rf"({_QUOTED})|\.?(?:\s+|$)", "$1,").zip_with(is_array, text)
    found = text.str.extract_all(_MEMBER)
    spellings = found.explode(empty_as_null=False).drop_nulls().unique()
    words = pl.Series([_unquoted(one, missing) for one in spellings], dtype=pl.String)
    return found.list.eval(
        pl.element().replace_strict(spellings, words, default=None, return_dtype=pl.String)
    )


def _unquoted(member: str, missing: Sequence[str]) -> str | None:
    if not (quoted := re.fullmatch(r"""(?s)(u?(["'])(.*)\2)\s*[,\]]?""", member)):
        member = member.strip() if "[" in member else member.strip("] ")
        return None if member in missing else member
    for parse in (json.loads, ast.literal_eval) if "\\" in member else ():
        with suppress(ValueError, SyntaxError):
            return str(parse(quoted[1])).encode(errors="backslashreplace").decode()
    return quoted[3]
