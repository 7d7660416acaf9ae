"""Finding a table's header among a source's first rows, and our columns in that header."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from likeminded.data.reading.limits import check_width
from likeminded.data.reading.raw import Header, brief, listed
from likeminded.data.reading.settings import SETTINGS_FILE, Settings
from likeminded.data.schema import Table, attribute_name, plain_name
from likeminded.errors import DataError

HEADER_SEARCH_ROWS = 100
Place = TypeVar("Place")


def best_header(
    rows: Iterable[tuple[Place, Sequence[str]]], table: Table, settings: Settings
) -> tuple[Place, Sequence[str]] | None:
    """The first row that names the required columns, or else the one that comes nearest, for the message."""
    spellings = [_spellings(table, column, settings) for column in table.required]
    known = [{name for rank in ranks for name in rank} for ranks in spellings]

    def likeness(row: tuple[Place, Sequence[str]]) -> tuple[int, ...]:
        names = {plain_name(cell) for cell in row[1]}
        found = sum(not names.isdisjoint(column) for column in known)
        if found > 1:
            return (found,)
        # One matching word may also be a title, a line such as "User,admin", or a value in a row of data.
        exact = any(ranks[0][0] in names for ranks in spellings)
        return found, exact, not any(name.isdigit() for name in names), len(names - {""}), len(row[1])

    return max((row for row in rows if "".join(row[1]).strip()), key=likeness, default=None)


def match_columns(names: Sequence[str], table: Table, settings: Settings, where: str) -> Header:
    """Decide which column is which. `where` names the header in messages."""
    check_width(where, named_width(names))
    plain = [plain_name(name) for name in names]
    positions: dict[str, int] = {}
    problems = []
    # Columns named in the settings choose first, so that no usual spelling takes one from them.
    for column in sorted(table.columns, key=lambda column: column not in settings.columns):
        free = [place for place in range(len(names)) if place not in positions.values()]
        ranks = (
            [place for place in free if plain[place] in rank] for rank in _spellings(table, column, settings)
        )
        matches = next(filter(None, ranks), [])
        matches = [place for place in matches if names[place] == settings.columns.get(column)] or matches
        if len(matches) == 1:
            positions[column] = matches[0]
        elif matches:
            problems.append(
                f"{where}: the columns {listed(names[place] for place in matches)} could each be {column}. "
                f"Remove or rename all but one{_or_setting(table, column, settings)}."
            )
        elif column in table.required or settings.columns.get(column):
            problems.append(
                f"{where}: no column is named {brief(settings.columns.get(column) or column)}; found "
                f"{listed(names) or 'none'}. Give the table a header with {', '.join(table.required)}"
                f"{_or_setting(table, column, settings)}."
            )
    if problems:
        raise DataError(*problems)
    ours = {column: positions[column] for column in table.columns if column in positions}
    return Header(
        where, names, ours | (_attributes(names, ours, settings, where) if table.attributes else {})
    )


def named_width(names: Sequence[str]) -> int:
    """Up to the last name. A spreadsheet with a formatted row pads every line to its 16,384 columns."""
    return max((place + 1 for place, name in enumerate(names) if name.strip()), default=0)


def _spellings(table: Table, column: str, settings: Settings) -> list[list[str]]:
    if column in settings.columns:
        return [[plain_name(settings.columns[column]) or "<unread>"]]
    return table.spellings(column)


def _attributes(names: Sequence[str], ours: dict[str, int], settings: Settings, where: str) -> dict[str, int]:
    positions: dict[str, int] = {}
    for place, name in enumerate(map(attribute_name, names)):
        if not name or place in ours.values() or name in settings.columns:
            continue
        if name in positions:
            twins = listed([names[positions[name]], names[place]])
            raise DataError(f"{where}: the columns {twins} have the same name. Remove or rename one.")
        positions[name] = place
    return positions


def _or_setting(table: Table, column: str, settings: Settings) -> str:
    setting = f', or set {column} = "its name" under [{table.name}.columns] in {SETTINGS_FILE}'
    return setting if settings.in_folder else ""
