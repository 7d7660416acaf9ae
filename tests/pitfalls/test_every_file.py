"""What holds for one table holds for each, and for the files that name users, pairs and items."""

import csv
import gzip
import io
from datetime import UTC, datetime

import polars as pl
import pytest
import xlsxwriter

from likeminded.core.errors import DataError
from likeminded.data.dataset import Dataset
from likeminded.data.option_rows import items_in
from likeminded.io.cleaning import read_ids

IDS = ["007", "7", "9007199254740992", "9007199254740993", "José", "NA", "Nil", "none"]
TEXTS = ["'80s", '12" single', "Amélie", "a, b", "café", "crème brûlée", "new wave", "été"]
NOON = datetime(2015, 8, 30, 12, tzinfo=UTC)
VALUES = {
    "user_id": IDS,
    "item_id": IDS,
    "group_id": IDS,
    **{column: [f"~{one}" for one in IDS] for column in ("friend_id", "followee_id", "other_id")},
    **dict.fromkeys(("tag", "title"), TEXTS),
    **dict.fromkeys(("weight", "rating", "count", "age"), (1.5, 2, 3, 4, 5, 6, 7, 8)),
    "time": [NOON] * 8,
}
TABLES = {
    "events": "user_id item_id time weight rating",
    "item_tags": "item_id tag",
    "items": "item_id title",
    "users": "user_id age",
    "friends": "user_id friend_id time",
    "follows": "user_id followee_id time",
    "messages": "user_id other_id time count",
    "groups": "user_id group_id time",
}
REQUESTS = {
    "who": ("user_id", lambda path: read_ids(path, ["user_id"])),
    "pairs": ("user_id other_id", lambda path: read_ids(path, ["user_id", "other_id"])),
    "rated": ("user_id item_id", lambda path: read_ids(path, ["user_id", "item_id"])),
    "only": ("item_id", items_in),
    "exclude": ("item_id user_id", items_in),
}
COLUMNS = {name: text.split() for name, text in (TABLES | {n: r[0] for n, r in REQUESTS.items()}).items()}


def having(*columns):
    return [(name, column) for name in COLUMNS for column in columns if column in COLUMNS[name]]


def expected(name):
    return list(zip(*(VALUES[column] for column in COLUMNS[name]), strict=True))


def grid(name):
    rows = [[str(cell).removesuffix("+00:00") for cell in row] for row in expected(name)]
    return [list(COLUMNS[name]), *rows]


def changed(name, column, value, lines=(3,)):
    rows = grid(name)
    for line in lines:
        rows[line - 1][COLUMNS[name].index(column)] = value
    return rows


def text(rows, separator=",", end="\n", **style):
    csv.writer(stream := io.StringIO(), delimiter=separator, lineterminator=end, **style).writerows(rows)
    return stream.getvalue()


def each_cell(rows, change):
    return [rows[0], *([change(cell) for cell in row] for row in rows[1:])]


def workbook(rows):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["My export"], [], *rows]):
            sheet.write_row(number, 1, row)
    return stream.getvalue()


def frame(rows):
    return pl.DataFrame(rows[1:], rows[0], orient="row")


def parquet(rows):
    frame(rows).write_parquet(stream := io.BytesIO())
    return stream.getvalue()


@pytest.fixture
def read(tmp_path):
    (folder := tmp_path / "my [export]").mkdir()

    def read(name, content, file="{}.csv"):
        path = folder / file.format(name).swapcase()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if name in REQUESTS:
            return REQUESTS[name][1](path).rows()
        if name != "events":
            (folder / "events.csv").write_text("user_id,item_id\n7,7\n")
        return Dataset.read(folder).tables[name].rows()

    return read


SAVED_AS = {
    "semicolons and decimal commas": lambda rows: text(each_cell(rows, lambda c: c.replace(".", ",")), ";"),
    "tabs in UTF-16": lambda rows: text(rows, "\t", "\r\n").encode("utf-16"),
    "bars and old line ends": lambda rows: text(rows, "|", "\r"),
    "quoted, with a BOM": lambda rows: text(rows, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "UTF-16 without a BOM": lambda rows: text(rows).encode("utf-16-le"),
    "a title and empty rows": lambda rows: text([["My export"], [], *rows[:3], [], ["", ""], *rows[3:], []]),
    "a trailing separator": lambda rows: text(rows, end=",\n"),
    "padded to a sheet's width": lambda rows: text(rows, end="," * 16_380 + "\n"),
    "other headings": lambda rows: text([[name.replace("_", " ").upper() for name in rows[0]], *rows[1:]]),
    "other columns": lambda rows: text([[*row[::-1], "x" if at else "email"] for at, row in enumerate(rows)]),
    "spaces": lambda rows: text(each_cell(rows, lambda cell: f" {cell}\u00a0")),
    "ids through floats": lambda rows: text(each_cell(rows, lambda cell: "7.0" if cell == "7" else cell)),
    "pasted text": lambda rows: text(rows).replace("é", "e\u0301").replace("w w", "w\u00a0w"),
    "bare inch marks": lambda rows: text(rows).replace('"12"" single"', '12" single'),
}
FORMATS = {
    "{}.csv.csv": text,
    "{}.tsv.gz": lambda rows: gzip.compress(text(rows, "\t").encode()),
    "{}.jsonl": lambda rows: frame(rows).write_ndjson(),
    "{}.xlsx": workbook,
    "{}.parquet": parquet,
}


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("name", COLUMNS)
def test_a_file_as_people_save_it(read, name, way):
    assert read(name, SAVED_AS[way](grid(name))) == expected(name)


@pytest.mark.parametrize("file", FORMATS)
@pytest.mark.parametrize("name", COLUMNS)
def test_every_format(read, name, file):
    assert read(name, FORMATS[file](grid(name)), file) == expected(name)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_format_that_is_not_read_is_refused_and_not_passed_over(read, name):
    with pytest.raises(DataError, match=f"{name.upper()}.XLS is in a format that is not read"):
        read(name, "", "{}.xls")


@pytest.mark.parametrize("name", COLUMNS)
def test_repeats_and_order_count_only_in_requests_and_amounts(read, name):
    header, *rows = grid(name)
    doubled = [
        tuple(
            2 * cell if column in ("weight", "count") else cell
            for column, cell in zip(header, row, strict=True)
        )
        for row in expected(name)
    ]
    found = read(name, text([header, *rows[::-1], *rows]))
    assert found == (expected(name)[::-1] + expected(name) if name in REQUESTS else doubled)


@pytest.mark.parametrize(("name", "column"), having("friend_id", "followee_id", "other_id")[:3])
def test_a_link_to_oneself_is_dropped_and_counted(name, column):
    rows = frame(changed(name, column, IDS[1]))
    data = Dataset(frame(grid("events")), **{name: rows})
    assert data.tables[name].height == len(IDS) - 1
    assert "dropped 1 row from a user to the same user" in data.notes[0]


@pytest.mark.parametrize("name", list(TABLES)[1:])
def test_a_table_that_shares_no_id(read, name):
    with pytest.raises(DataError, match=r"shares no .* it has '007'.*events.csv has '7'"):
        read(name, text(row for row in grid(name) if row[0] != "7"))


@pytest.mark.parametrize(
    "time", ["2015-08-30T14:00+02:00", "1440936000", "1440936000000", "30/08/2015 12:00", "42246.5"]
)
@pytest.mark.parametrize(("name", "column"), having("time"))
def test_times(read, name, column, time):
    assert read(name, text(changed(name, column, time, range(2, 10)))) == expected(name)


@pytest.mark.parametrize(("name", "column"), having("time"))
def test_dates_that_fit_both_orders_name_the_setting(read, name, column):
    with pytest.raises(DataError, match="Set date_order"):
        read(name, text(changed(name, column, "01/02/2024", range(2, 10))))


@pytest.mark.parametrize(
    ("name", "column", "value"),
    [
        *((*place, "1.2E+15") for place in having(*(column for column in VALUES if column.endswith("_id")))),
        # In a single column, an empty id is an empty row.
        *((name, columns[0], "") for name, columns in COLUMNS.items() if len(columns) > 1),
        *(
            (*place, value)
            for place in having("weight", "count", "rating")
            for value in ("NaN", "inf", "few")
        ),
        *((*place, value) for place in having("time") for value in ("2015-02-30", "")),
    ],
)
def test_a_bad_cell_is_cited_by_file_line_and_column(read, name, column, value):
    with pytest.raises(DataError, match=f"^{name.upper()}.CSV, line 3, column {column}: "):
        read(name, text(changed(name, column, value)))


BROKEN = {
    "short": lambda row: row[:-1],
    "long": lambda row: [*row, "x"],
    "open": lambda row: ['"x', *row[1:]],
}


@pytest.mark.parametrize(
    ("name", "way"),
    [(name, way) for name in COLUMNS for way in BROKEN if way != "short" or COLUMNS[name][1:]],
)
def test_a_broken_row_is_cited_by_file_and_line(read, name, way):
    rows = grid(name)
    with pytest.raises(DataError, match=f"^{name.upper()}.CSV, line 3"):
        read(name, text(rows[:2]) + ",".join(BROKEN[way](rows[1])) + "\n" + text(rows[2:]))


@pytest.mark.parametrize("name", [name for name in COLUMNS if name not in ("only", "exclude")])
def test_a_header_with_no_rows(read, name):
    with pytest.raises(DataError, match=f"^{name.upper()}.CSV, line 1: there is a header but no rows"):
        read(name, text(grid(name)[:1]))


@pytest.mark.parametrize(("file", "save"), [("{}.csv", text), ("{}.xlsx", workbook)])
@pytest.mark.parametrize("name", COLUMNS)
def test_an_id_that_our_output_guarded_comes_back(read, name, file, save):
    found = read(name, save(changed(name, COLUMNS[name][0], "'=1+1", [2])), file)
    assert "=1+1" in [row[0] for row in found]
