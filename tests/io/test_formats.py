import gzip
import io
from datetime import UTC, datetime

import polars as pl
import pytest
import xlsxwriter

NOON = datetime(2015, 8, 30, 12, tzinfo=UTC)
HEADER = ["user_id", "item_id", "rating"]


def workbook(**sheets):
    with xlsxwriter.Workbook(
        stream := io.BytesIO(), {"default_date_format": "dd/mm/yy hh:mm", "remove_timezone": True}
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
            if name == "failed":
                sheet.write_formula(1, 3, "=1/0", None, "#DIV/0!")
            if name == "vast":
                sheet.write("XFD1000000", "stray")
            if name == "formatted":
                sheet.write_blank("XFD1000000", None, book.add_format({"bold": True}))
    return {"events.xlsx": stream.getvalue()}


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(stream := io.BytesIO())
    return stream.getvalue()


def test_a_workbook_with_a_cover_sheet_a_title_and_mixed_cells(read):
    rows = [[], ["Plays"], ["User ID", "Item", "Date"], [7, "007", NOON], [], ["NA", "9" * 18, 42246.5]]
    data = read(workbook(cover=[["Read me"]], plays=rows))
    assert data.tables["events"].rows() == [("7", "007", NOON, 1.0), ("NA", "9" * 18, NOON, 1.0)]


def test_formatting_far_outside_the_table_does_no_harm(read):
    assert read(workbook(formatted=[HEADER, ["a", "x", 1]])).tables["events"].height == 1


def test_a_choice_of_sheets_is_settled_by_a_setting(read, refusal):
    files = workbook(old=[HEADER, ["a", "x", 1]], new=[HEADER, ["b", "x", 1]])
    assert 'Set sheet = "its name" under [events]' in refusal(files)
    assert read(files, '[events]\nsheet = "new"').tables["events"]["user_id"].to_list() == ["b"]


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        ({"data": [[], HEADER, [], ["a", None, 1]]}, "row 4, column item_id: the cell is empty"),
        ({"data": [HEADER, [1234567890123456789, "x", 1]]}, "row 2, column user_id: '123456789012345"),
        ({"failed": [HEADER, ["a", "x"]]}, "row 2, column rating"),
        ({"data": []}, "no column is named user_id"),
        ({"vast": [HEADER]}, "reaches to XFD1000000"),
    ],
)
def test_faults_in_a_workbook(refusal, sheets, cause):
    assert cause in refusal(workbook(**sheets))


@pytest.mark.parametrize("ending", ["", "\n\n"], ids=["regular", "irregular"])
def test_json_lines_with_mixed_types_and_late_keys(read, ending):
    text = '{"userId": 9007199254740993, "item": "[x", "more": {"a": [1]}}\n' if ending else ""
    text += '{"userId": 7.0, "item": 1}\n' * 200 + '{"item": "1", "userId": "7", "rating": 4}' + ending
    rows = read({"events.jsonl.gz": gzip.compress(text.encode())}).tables["events"].rows()
    assert rows == [("7", "1", 201.0, 4.0)] + [("9007199254740993", "[x", 1.0, None)] * bool(ending)


@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize(
    "line",
    [
        '{"user_id": "a", "item_id": ',
        '{"user_id": "a", "item_id": "x"}{"user_id": "b", "item_id": "x"}',
        '{"user_id": "a", "item_id": ["x"]}',
        '{"user_id": "a", "item_id": "x", "rating": NaN}',
        '{"user_id": "a"}',
        "[1, 2]",
        "null",
    ],
)
def test_a_fault_in_json_lines_names_its_line(refusal, gap, line):
    message = refusal({"events.jsonl": f'{{"user_id": "a", "item_id": "x"}}\n{gap}{line}\n'})
    assert message.startswith(f"events.jsonl, line {2 + len(gap)}")


def test_parquet_ignores_nested_columns_that_are_not_read(read):
    data = read({"events.parquet": parquet(user_id=[7], item_id=[b"x"], time=[NOON], more=[[1]])})
    assert data.tables["events"].rows() == [("7", "x", NOON, 1.0)]


def test_parquet_parts_take_columns_from_their_folders(read):
    files = {
        "events/date=2015-08-30/part-0.parquet": parquet(user_id=[7], item_id=["x"]),
        "events/date=2015-08-31/part-0.parquet": parquet(user_id=["007"], item_id=["x"]),
        "events/_SUCCESS": "",
    }
    events = read(files).tables["events"]
    assert events.select("user_id", pl.col("time").dt.day()).rows() == [("007", 31), ("7", 30)]


@pytest.mark.parametrize("other", [{}, {"time": [1440936000]}])
def test_parquet_parts_must_agree(refusal, other):
    ids = {"user_id": [7], "item_id": [1]}
    files = {"events/0.parquet": parquet(**ids, time=[NOON]), "events/1.parquet": parquet(**ids, **other)}
    assert "parts differ" in refusal(files)
