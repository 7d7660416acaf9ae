"""Tables laid out as databases, Spark, R, pandas and public data sets write them. All values are invented."""

import csv
import io
import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import likeminded as lm
from likeminded.data.periods import Periods, cut
from likeminded.io.delimited import csv_pieces, read_delimited
from likeminded.io.schema import TABLES, Settings

EVENTS = {"events.csv": "user_id,item_id\nu1,x\nu2,y\n"}
NOON = datetime(2015, 8, 30, 12, tzinfo=UTC)


def column(data, name, table="events"):
    return data.tables[table][name].to_list()


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(stream := io.BytesIO())
    return stream.getvalue()


def workbook(rows, change=lambda sheet: None):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        book.add_worksheet("cover").write("A1", "Read me")
        sheet = book.add_worksheet()
        for number, row in enumerate(rows, 1):
            sheet.write_row(number, 1, row)
        change(sheet)
    return {"events.xlsx": stream.getvalue()}


# Quotes, separators and headers.


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ('x\t"Pond\ny\tHill\nz\tMix 12"\n', ['"Pond', "Hill", 'Mix 12"']),
        ('x\t"Pond\r  \ry\tMix 12"\r', ['"Pond', 'Mix 12"']),
        ('x,"Mix 12\\", rare"\n', ['Mix 12", rare']),
        ('x,"Pond\ndeep, calm"\n', ["Pond\ndeep, calm"]),
        ('x\t"Heroes"\ny\tHill\n', ['"Heroes"', "Hill"]),
        ('x\t"Odd" Song\ny\t"A, B"\n', ['"Odd" Song', '"A, B"']),
        ('x\t"""Heroes"""\ny\tHill\n', ['"Heroes"', "Hill"]),
        ('x\t"A, B"\ny\tHill\n', ["A, B", "Hill"]),
        ('x\t"A\nB"\ny\t"C\tD"\nz\tHill\n', ["A\nB", "C\tD", "Hill"]),
        ('"x"\t"Pond"\n"y"\t"Mix 12\\""\n', ["Pond", 'Mix 12"']),
        ('x,"The \\"Quiet\\" Pond"\ny,a\\\\b\nz,\\N\n', ['The "Quiet" Pond', "a\\\\b", "z"]),
        ('x,"Mix 12\\""\ny,Hill\nz,"Mix 7\\""\n', ['Mix 12"', "Hill", 'Mix 7"']),
        ('x,"a\\\\b \\"c\\",\\\nd"\n', ['a\\b "c",\nd']),
        ('x,"C:\\"\ny,"a ""b\\"" c"\n', ["C:\\", 'a "b\\" c']),
        ('x,"Quiet \npond" \ny,"a ""b"" \nc"\n', ["Quiet \npond", 'a "b" \nc']),
    ],
)
def test_each_writers_quoting(read, text, titles):
    header = "item_id\ttitle\n" if "\t" in text else "item_id,title\n"
    assert column(read({**EVENTS, "items.csv": header + text}), "title", "items") == titles


@given(
    st.lists(st.text('a" \n,\t', max_size=5).map("a{}a".format), min_size=1, max_size=6),
    st.sampled_from(",\t"),
    st.sampled_from([{}, {"quoting": csv.QUOTE_ALL, "doublequote": False, "escapechar": "\\"}]),
)
def test_what_a_csv_writer_wrote_comes_back_whole_and_in_pieces(tmp_path_factory, notes, separator, style):
    with (path := tmp_path_factory.mktemp("written") / "items.csv").open("w", newline="") as file:
        rows = [("title", "item_id", "more"), *((note, "x", "y") for note in notes)]
        csv.writer(file, delimiter=separator, lineterminator="\n", **style).writerows(rows)
    whole = read_delimited(path, TABLES["items"], Settings(), "items")
    pieces = csv_pieces(path, "items", TABLES["items"], Settings(), 8)
    assert (
        whole.cells["title"].to_list() == [note for piece in pieces for note in piece.cells["title"]] == notes
    )


def test_quoting_can_be_set(read, refusal):
    files = {**EVENTS, "items.csv": 'item_id,title\nx,"Pond\ny,"Odd" Song\n'}
    assert 'quoting = "none"' in refusal(files)
    assert column(read(files, '[items]\nquoting = "none"'), "title", "items") == ['"Pond', '"Odd" Song']
    files = {**EVENTS, "items.tsv": 'item_id\ttitle\nx\t"Pond"\ny\tHill\n'}
    assert 'quoting = "doubled"' in read(files).notes[0]
    assert column(read(files, 'quoting = "doubled"'), "title", "items") == ["Pond", "Hill"]


@pytest.mark.parametrize("separator", ["::", " ", "\x01", "¦", "^", "||"])
def test_another_separator_needs_the_setting_that_the_error_names(read, refusal, separator):
    text = 'user_id,item_id,rating\n1,"a,b",5\n'.replace(",", separator)
    setting = f"separator = {json.dumps(separator)}"
    if separator != "||":
        assert f"{setting} under [events]" in refusal(text)
    assert read(text, f"[events]\n{setting}").tables["events"].rows() == [("1", f"a{separator}b", 1, 5)]


@pytest.mark.parametrize("separator", [",", "\t", ";"])
@pytest.mark.parametrize("first", ["A1X", "ana", "7"])
def test_a_file_with_no_header_needs_the_setting_that_the_error_names(read, refusal, separator, first):
    text = f"{first},B1,tv,5\n~,B2,tv,4\n".replace(",", separator)
    assert 'no header. Add one, or set header = ["user_id", "item_id", "...", "..."]' in refusal(text)
    toml = '[events]\nheader = ["user_id", "item_id", "", "rating"]'
    for files in (
        text,
        {"events/part-0.csv": text},
        workbook(line.split(separator) for line in text.splitlines()),
    ):
        if "events.xlsx" not in files:
            assert read(files, toml).tables["events"].rows() == [(first, "B1", 1, 5), ("~", "B2", 1, 4)]
        else:
            assert column(read(files, toml + '\nsheet = "Sheet2"'), "rating") == [5, 4]


def test_a_header_setting_with_too_few_names_is_refused(refusal):
    assert "has 3 fields, and the header has 2" in refusal("1,2,5\n", '[events]\nheader = ["user", "item"]')


def test_no_header_and_another_separator(read, refusal):
    assert 'separator = "::"' in refusal("1::11::5::978300760\n")
    toml = '[events]\nseparator = "::"\nheader = ["user_id", "item_id", "rating", "time"]'
    assert column(read("1::11::5::1440936000\n", toml), "time") == [NOON]


def test_recboles_typed_headers_and_lists(read):
    events = "user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\tx\t4\t1440936000\n"
    items = "item_id:token\tmovie_title:token_seq\tgenre:token_seq\nx\tBig Pond\tCalm Sea\n"
    tables = read({"events.tsv": events, "items.tsv": items}).tables
    assert tables["events"].rows() == [("1", "x", NOON, 1, 4)]
    assert (tables["items"].rows(), tables["item_tags"]["tag"].to_list()) == (
        [("x", "Big Pond")],
        ["Calm", "Sea"],
    )


def test_a_header_setting_may_leave_the_last_column_unread(read):
    for text in "u1,i1,x\n", "u1,i1,x\n\n":
        assert column(read(text, 'events.header = ["user_id", "item_id", ""]'), "item_id") == ["i1"]


def test_a_quoted_cell_may_hold_tabs_and_a_line_break(read):
    frame = pd.DataFrame({"user": ["a", "b"], "item": "x", "review": ["x\ty\tz\nq\tr\ts", "ok"]})
    assert column(read({"events.tsv": frame.to_csv(sep="\t", index=False)}), "user_id") == ["a", "b"]


@pytest.mark.parametrize("table", ["erased", "blocks"])
def test_doubtful_quotes_are_an_error_where_ids_hide_people(read, refusal, table):
    files = {**EVENTS, f"{table}.tsv": 'user_id\tother_id\n"u2"\tx\nu3\ty\n'}
    assert 'quoting = "doubled"' in refusal(files)
    data = read(files, 'quoting = "doubled"')
    assert "u2" in (data.erased if table == "erased" else column(data, "user_id", table))


def test_notes_on_the_erased_table_are_kept(read):
    assert "erased.csv: skipped 1 row" in read({**EVENTS, "erased.csv": "Gone\nuser_id\nu2\n"}).notes[0]


# JSON.

RECORDS = [{"user": "u1", "item": "x"}, {"user": "u2", "item": 2**53 + 1}]


@pytest.mark.parametrize("name", ["events.json", "events.ndjson"])
@pytest.mark.parametrize("text", [lines(*RECORDS), json.dumps(RECORDS, indent=2)])
def test_json_as_lines_or_an_array(read, name, text):
    assert column(read({name: text}), "item_id") == ["x", "9007199254740993"]


def test_a_fault_in_an_array_is_cited_by_its_line(refusal):
    assert "line 3" in refusal({"events.json": '[\n{"user": 1, "item": 2},\n{"user": }]'})


def test_a_nested_key_can_be_named(read, refusal):
    records = [{"id": "x", "stars": 1.125, "more": {"at": 1440936000}}]
    toml = '[events]\ndecimal = ","\ncolumns = { item_id = "p.id", rating = "p.stars", time = "p.more.at" }'
    for files in (
        {"events.jsonl": lines({"user": "u1", "p": records[0]})},
        {"events.jsonl": "\n" + lines({"user": "u1", "p": records[0]})},
        {"events.parquet": parquet(user=["u1"], p=records)},
        {"events.csv": pl.DataFrame({"user": ["u1"], "p": [json.dumps(records[0])]}).write_csv()},
    ):
        assert read(files, toml).tables["events"].rows() == [("u1", "x", NOON, 1, 1.125)]
        assert "no row has a value at p.sku" in refusal(files, toml.replace("p.id", "p.sku"))


# Lists.

TAGS = ["Calm", "Kids, family", "Rock 'n' roll"]
LISTS = {
    "Python": (str(TAGS), "[]"),
    "Python 2": ("[u'Calm', u'Kids, family', u'Rock \\'n\\' roll']", "[]"),
    "a tuple": (str(tuple(TAGS)), "()"),
    "a set": ("{" + str(TAGS)[1:-1] + "}", "set()"),
    "NumPy": (str(np.array(TAGS)), "[]"),
    "JSON": (json.dumps([*TAGS, None]).replace("C", "\\u0043"), "[]"),
    "lists of lists": (str([TAGS[:2], TAGS[2:]]), "[[]]"),
    "PostgreSQL": ('{Calm,"Kids, family",NULL,"Rock \'n\' roll"}', "{}"),
    "R": ('c("Calm", "Kids, family", "Rock \'n\' roll")', "character(0)"),
    "bars": ("|".join(TAGS), "\\N"),
}


@pytest.mark.parametrize(
    ("table", "heading"), [("item_tags", "genres"), ("item_tags", "tag"), ("items", "tags")]
)
@pytest.mark.parametrize("writer", LISTS)
def test_lists_as_text(read, table, heading, writer):
    text = pl.DataFrame({"item_id": ["x", "y"], heading: LISTS[writer]}).write_csv()
    expected = [("x", tag) for tag in TAGS]
    assert read({**EVENTS, f"{table}.csv": text}).tables["item_tags"].rows() == expected


@pytest.mark.parametrize("cell", ["[Calm, Sea]", "WrappedArray(Calm, Sea)"])
def test_sparks_lists_as_text(read, cell):
    assert column(read({**EVENTS, "item_tags.csv": f'item,tag\nx,"{cell}"\n'}), "tag", "item_tags") == [
        "Calm",
        "Sea",
    ]


def test_real_lists_in_any_format(read):
    given, expected = {"item_id": ["x", "y", "z"], "tag": [TAGS, [], None]}, [("x", tag) for tag in TAGS]
    for name, content in ("jsonl", pl.DataFrame(given).write_ndjson()), ("parquet", parquet(**given)):
        assert read({**EVENTS, f"item_tags.{name}": content}).tables["item_tags"].rows() == expected
    events = pl.DataFrame({"user_id": [1], "item_id": ["x"]})
    for kind in pl.DataFrame, pd.DataFrame:
        assert lm.Dataset(events, item_tags=kind(given)).tables["item_tags"].rows() == expected


def test_a_single_tag_among_lists_is_kept(read):
    records, expected = [{"item": "x", "tag": ["a", "b"]}, {"item": "y", "tag": "c"}], ["a", "b", "c"]
    assert column(read({**EVENTS, "item_tags.jsonl": lines(*records)}), "tag", "item_tags") == expected
    data = lm.Dataset(pl.DataFrame({"user": [1], "item": ["x"]}), item_tags=pd.DataFrame(records))
    assert column(data, "tag", "item_tags") == expected


def test_what_only_resembles_a_list_is_one_tag_and_records_are_refused(read, refusal):
    tags = ["(live)", "[explicit]", "a, b", "c|d"]
    files = {**EVENTS, "item_tags.csv": pl.DataFrame({"item": "x", "tag": tags}).write_csv()}
    assert column(read(files), "tag", "item_tags") == [*tags[:3], "c", "d"]
    assert column(read(files, '[item_tags]\nlist_separator = ""'), "tag", "item_tags") == tags
    records = {**EVENTS, "item_tags.csv": "item,genres\nx,\"[{'id': 1, 'name': 'Calm'}]\"\n"}
    assert "line 2, column genres" in refusal(records)


@pytest.mark.parametrize(
    "cells", [("u2, u3", "None"), (["u2", "u3"], []), ("['u2', 'u3']", "[]"), ("u2;u3", "")]
)
@pytest.mark.parametrize("table", ["friends", "groups"])
def test_a_list_of_ids_in_a_cell(read, cells, table):
    text = lines({"user_id": "u1", table: cells[0]}, {"user_id": "u4", table: cells[1]})
    assert read({**EVENTS, f"{table}.jsonl": text}).tables[table].rows() == [("u1", "u2"), ("u1", "u3")]


def test_lists_of_numbers_among_single_ids(read):
    text = lines(*({"user": "u1", "friend_id": cell} for cell in ([2, 3], [4], 5, "{7F}")))
    found = read({**EVENTS, "friends.jsonl": text}).tables["friends"].rows()
    assert found == [*((friend, "u1") for friend in "2345"), ("u1", "{7F}")]


def test_a_fault_in_a_list_is_cited_by_its_part_and_line(refusal):
    parts = {
        "friends/0.csv": "user,friends\nu1,a|b|c\n",
        "friends/1.csv": "user,friends\nu2,a|b\nu2,a|1.2E+15\n",
    }
    assert refusal(EVENTS | parts).startswith("friends/1.csv, line 3, column friends: '1.2E+15'")


@pytest.mark.parametrize("cell", ["nan", "[nan]", "[nan, nan]"])
def test_lists_follow_missing_ids(read, cell):
    files = {**EVENTS, "friends.csv": f'user,friends\nu1,u2\nu1,"{cell}"\n'}
    assert read(files).tables["friends"].rows() == [("u1", "u2")]
    assert read(files, "missing_ids = []").tables["friends"].rows() == [("nan", "u1"), ("u1", "u2")]


@pytest.mark.parametrize("heading", ["friends", "friend_id"])
@pytest.mark.parametrize("kind", [int, float, str])
@pytest.mark.parametrize("form", [np.array, list])
def test_numpys_lists_as_text(read, heading, kind, form):
    ids = np.arange(2, 120).astype(kind)
    text = pd.DataFrame({"user": ["u1"], heading: [form(ids)]}).to_csv(index=False)
    assert set(column(read({**EVENTS, "friends.csv": text}), "user_id", "friends")) == {
        *map(str, range(2, 120))
    }


def test_a_list_that_numpy_cut_short_is_refused(refusal):
    assert "cut short" in refusal({**EVENTS, "friends.csv": f"user,friends\nu1,{np.arange(2000)}\n"})


def test_several_ids_under_a_singular_heading_need_the_setting(read, refusal):
    files = {**EVENTS, "friends.csv": 'user_id,friend_id\nu1,"u2, u3"\n'}
    assert 'list_separator = ","' in refusal(files)
    assert column(read(files, 'friends.list_separator = ","'), "friend_id", "friends") == ["u2", "u3"]
    assert column(read(files, 'friends.list_separator = ""'), "friend_id", "friends") == ["u2, u3"]
    files = {"events.csv": "user,item\nid|1,x\n", "friends.csv": "user,friend\nid|1,id|2\n"}
    assert column(read(files), "friend_id", "friends") == ["id|2"]


@pytest.mark.parametrize(
    ("cells", "tags"),
    [
        (["()", "[2007]", "a"], ["()", "[2007]", "a"]),
        (["()", "[2007]", "a|b"], ["()", "[2007]", "a", "b"]),
        (["[]", "[2007]"], ["2007"]),
        (["[Children's, '80s, 90's]"], ["'80s", "90's", "Children's"]),
        (["['80s, rockin' on]"], ["'80s", "rockin' on"]),
    ],
)
def test_brackets_and_apostrophes_in_tags(read, cells, tags):
    text = pl.DataFrame({"item": "x", "tag": cells}).write_csv()
    assert column(read({**EVENTS, "item_tags.csv": text}), "tag", "item_tags") == tags


# Missing values.


def test_rs_bare_na_is_an_empty_cell(read, refusal):
    text = '"","user_id","item_id"\n"1","NA","x"\n"2",NA,"x"\n'
    assert refusal(text).startswith("events.csv, line 3, column user_id: the cell is empty")
    assert column(read(text, 'unusable_rows = "skip"'), "user_id") == ["NA"]
    assert column(read('"user_id","item_id"\nNA,x\n'), "user_id") == ["NA"]
    tags = '"item_id","genres"\n"x","a,NA,b"\n"y",NA\n'
    assert column(read({**EVENTS, "item_tags.csv": tags}), "item_id", "item_tags") == ["x"] * 3


@pytest.mark.parametrize("word", ["NULL", "\\N", "null", "None", "nan", "(not set)", "undefined"])
def test_a_word_for_no_id_needs_one_of_the_settings_that_the_error_names(read, refusal, word):
    text = f"user_id,item_id\nNA,x\n{word},y\n"
    message = refusal(text)
    assert message.startswith(f"events.csv, line 3, column user_id: '{word}'")
    assert "missing_ids = []" in message
    assert 'unusable_rows = "skip"' in message
    assert set(column(read(text, "[events]\nmissing_ids = []"), "user_id")) == {"NA", word}
    assert column(read(text, '[events]\nunusable_rows = "skip"'), "user_id") == ["NA"]


UNUSABLE = {
    "user_id": ["a", None, "guest", "b", "c", "d", "e"],
    "item_id": ["x"] * 7,
    "time": ["2015-08-30", "soon", "2015-08-30", "\\N", "0000-00-00 00:00:00", "2015-08-30", "2015-08-30"],
    "quantity": ["6", "1", "-1", "1", "1", "-1", "NA"],
}


def test_unusable_rows_are_skipped_and_counted_in_files_and_frames(read):
    frame = pl.DataFrame(UNUSABLE)
    with pytest.raises(lm.DataError, match='give Dataset unusable_rows="skip"'):
        lm.Dataset(frame)
    for data in (
        read(frame.write_csv(), 'unusable_rows = "skip"\nmissing_ids = ["guest"]'),
        lm.Dataset(frame, unusable_rows="skip", missing_ids=["guest"]),
    ):
        assert (column(data, "user_id"), column(data, "weight"), data.sources["events"].rows) == (
            ["a"],
            [6],
            7,
        )
        assert Counter(note.partition(": skipped ")[2] for note in data.notes) == Counter(
            [
                "2 rows with no user_id.",
                "2 rows with no time.",
                "1 row with no weight.",
                "1 row with a negative weight.",
            ]
        )


def test_skipping_hides_no_other_fault_and_leaves_no_empty_table(read, refusal):
    toml = 'unusable_rows = "skip"'
    assert "line 3, column weight: 'few'" in refusal("user,item,weight\n,x,1\na,x,few\n", toml)
    assert "no row is left" in refusal("user,item\n,x\n", toml)
    assert read({**EVENTS, "users.csv": "user,age\n,20\nu1,30\n"}, toml).tables["users"].rows() == [
        ("u1", 30)
    ]


@pytest.mark.parametrize("word", ["NA", "NULL", "\\N", "n/a", "None", "<NA>"])
def test_a_word_for_no_value_is_unrated(read, word):
    assert column(read(f"user;item;rating\na;x;3,5\nb;x;{word}\n"), "rating") == [3.5, None]


def test_a_null_in_a_dump_is_no_type_and_no_title(read):
    data = read({"events.csv": "user,item,type\na,x,\\N\nb,x,view\n", "items.csv": "item,title\nx,NULL\n"})
    assert (column(data, "type"), column(data, "title", "items")) == (["", "view"], ["x"])


def test_bands_of_age_are_categories(read):
    data = read({**EVENTS, "users.csv": "user_id,age\nu1,18-24\nu2,65+\nu3,Under 18\nu4,\n"})
    assert column(data, "age", "users") == ["18-24", "65+", "under 18", None]


# Times.


@pytest.mark.parametrize(
    "heading", ["event_timestamp", "unixReviewTime", "created_at", "order_ts", "review/time", "uts"]
)
def test_the_finer_column_wins_also_over_a_partitions_date(read, heading):
    assert column(read(f"event_date,{heading},user,item\n20150830,1440936000,a,x\n"), "time") == [NOON]
    files = {"events/date=2015-08-30/0.csv": f"{heading},user,item\n1440936000,a,x\n"}
    assert column(read(files), "time") == [NOON]


def test_reviews_are_dated_and_rated(read):
    review = {"reviewerID": "A", "asin": "B", "overall": 4.0, "reviewTime": "08 30, 2015"}
    data = read({"events.jsonl": lines(review | {"unixReviewTime": 1440936000})})
    assert data.tables["events"].rows() == [("A", "B", NOON, 1, 4)]


@pytest.mark.parametrize(
    ("heading", "cell"), [("Zeitpunkt", "30.08.2015 12:00"), ("seen_on", NOON), ("log_time", 1440936000)]
)
@pytest.mark.parametrize("dated", [{}, {"date": "2015-08-30"}])
def test_an_unread_column_of_times_is_an_error_that_asks(read, refusal, heading, cell, dated):
    frame = pl.DataFrame({"user": ["a"], "item": ["x"], heading: [cell], **dated})
    with pytest.raises(lm.DataError, match=f"'{heading}' holds times"):
        lm.Dataset(frame)
    written = {"csv": frame.write_csv(), "jsonl": frame.write_ndjson(), "parquet": parquet(**frame.to_dict())}
    for files in ({f"events.{ending}": content} for ending, content in written.items()):
        assert f'set time = "{heading}"' in refusal(files)
        assert column(read(files, f'[events.columns]\ntime = "{heading}"'), "time") == [NOON]
        assert "time" not in read(files, '[events.columns]\ntime = ""').tables["events"]


def test_a_users_last_login_is_not_the_time(read):
    assert "time" not in read("user,item,last_login\na,x,2020-01-01\n").tables["events"]


def test_a_persons_unread_times_are_refused_too():
    with pytest.raises(lm.DataError, match="'seen' holds times"):
        lm.Person(events=[{"item_id": "x", "seen": "2015-08-30 12:00"}])


def test_a_partition_named_dt_dates_its_rows(read):
    assert column(read({"events/dt=2015-08-30/0.csv": "user,item\na,x\n"}), "time") == [NOON.replace(hour=0)]


def test_a_date_in_three_columns_is_an_error_that_asks(read, refusal):
    files = {"events/year=2015/month=8/day=30/0.csv": "user,item\na,x\n"}
    assert 'time = ""' in refusal(files)
    assert read(files, '[events.columns]\ntime = ""').tables["events"].height == 1


def test_other_numbers_and_the_dates_of_items_are_not_taken_for_the_time(read):
    text = "user,item,order,price,release_date,load_time,version\na,x,1440936000,42000,2001-01-01,35,1.2.3\n"
    assert "time" not in read(text).tables["events"]


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2015-08-30 12:00:00 +0000 UTC",
            "2015-08-30 14:00:00.000 +0200 CEST",
            "2015-08-30 09:00:00 -0300 -03",
        ),
        *("Sun Aug 30 05:00:00 -0700 2015", "Sun Aug 30 05:00:00 PDT 2015", "Sun Aug 30 12:00:00 2015"),
        *("Sun Aug 30 2015 17:30:00 GMT+0530 (India Standard Time)", "30/Aug/2015:08:30:00 -0330"),
        *(
            "2015-08-30T14:00+02:00[Europe/Paris]",
            "2015-08-30 08:00:00 America/New_York",
            "30 Aug 2015, 12:00",
        ),
        *("August 30, 2015 at 2:00 PM UTC+2", "2015-08-30 21:00 JST"),
    ],
)
def test_times_with_the_name_of_a_zone(read, text):
    assert column(read(f"user\titem\ttime\na\tx\t{text}\n"), "time") == [NOON]


@pytest.mark.parametrize("year", [1970, 2035, 2099])
@pytest.mark.parametrize("count", [4, 60])
def test_many_times_far_from_the_rest_are_an_error(year, count):
    times = [NOON + timedelta(days=day) for day in range(200)]
    events = pl.DataFrame({"user": range(200), "item": 1, "time": times})
    assert cut(lm.Dataset(events), Periods())[1].as_of is not None
    events[list(range(count)), "time"] = NOON.replace(year=year)
    with pytest.raises(lm.DataError, match=f"{count} of 200 times .{year}-08-30T12:00:00Z for user"):
        cut(lm.Dataset(events), Periods())


# Numbers.


def ratings(*values):
    return "user,item,rating\n" + "".join(f"{row},x,{value}\n" for row, value in enumerate(values))


@pytest.mark.parametrize("stray", [9999, 55, -1, -999])
def test_a_rating_far_from_the_rest_is_an_error(read, refusal, stray):
    text = ratings(*[1, 2, 3, 4, 5] * 4, stray)
    assert f"line 22, column rating: '{stray}'" in refusal(text)
    assert "rating_scale = [1, 5]" in refusal(text)
    assert read(text, 'rating_scale = [1, 5]\nunusable_rows = "skip"').tables["events"].height == 20
    assert read(text, "rating_scale = [-999, 9999]").tables["events"].height == 21


@pytest.mark.parametrize(
    "values", [[-1, 1, 1], [-5, 2, 5], [3, 4, 5, 80], [1, 2, 3, 4, 5] * 4 + [9], [2**n for n in range(12)]]
)
def test_other_scales_have_no_strays(read, values):
    assert sorted(column(read(ratings(*values)), "rating")) == sorted(values)


def test_prices_with_a_sign_are_numbers_and_their_total_is_no_item(read, refusal):
    items = 'item_id,price\nx,"$1,234.50"\ny,9.5 €\n'
    assert column(read({**EVENTS, "items.csv": items}), "price", "items") == [1234.5, 9.5]
    items = "item_id,price\nx,1\ny,2\nTotal,"
    assert "line 4, column item_id: 'Total' labels" in refusal({**EVENTS, "items.csv": items + "3"})
    assert read({**EVENTS, "items.csv": items + "4"}).tables["items"].height == 3


def test_a_decimal_comma_applies_to_text_alone(read):
    rows = [("user", "item", "weight"), ("a", "x", 1.125), ("b", "x", 1.5), ("c", "x", "2,5")]
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    for toml in 'decimal = ","', None:
        for files in workbook(rows), {"events.jsonl": lines(*records)}:
            assert column(read(files, toml), "weight") == [1.125, 1.5, 2.5]
    toml = 'decimal = ","'
    assert column(read({"events.jsonl": lines(*records[:2])}, toml), "weight") == [1.125, 1.5]
    assert column(read({"events.jsonl": lines(records[0] | {"weight": "1.125"})}, toml), "weight") == [1125]
    files = {"events.parquet": parquet(user=["a"], item=["x"], weight=[Decimal("1.500")])}
    assert column(read(files, toml), "weight") == [1.5]
    users = {**EVENTS, "users.jsonl": lines({"user": "u1", "height": 1.125, "plan_id": 1.5})}
    assert read(users, toml).tables["users"].rows() == [("u1", 1.125, "1.5")]


RATED = [("user", "item", "rating"), ("a", "x"), ("b", "x"), ("c", "x", 2)]


@pytest.mark.parametrize("stored", ["", 0])
def test_a_formula_with_no_stored_value_is_an_error(read, refusal, stored):
    message = refusal(workbook(RATED, lambda sheet: sheet.write_formula("D3", "=2*2", None, stored)))
    assert message.startswith("events.xlsx, row 3, column rating: '=?' is a formula with no stored value")
    data = read(workbook(RATED, lambda sheet: sheet.write_formula("D3", "=2*2", None, 4)))
    assert column(data, "rating") == [4, None, 2]


def test_a_merged_range_gives_each_row_its_value(read):
    def merge(sheet):
        sheet.merge_range("B1:D1", "Ratings")
        sheet.merge_range("D3:D4", 4.5)

    assert column(read(workbook(RATED, merge)), "rating") == [4.5, 4.5, 2]
