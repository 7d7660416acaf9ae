import gzip

import pytest

from likeminded.core.errors import DataError
from likeminded.data.dataset import Dataset
from likeminded.io.files import find_tables
from likeminded.io.schema import read_settings

EVENTS = "user_id,item_id\na,x\n"


def test_a_folder_that_is_not_there(tmp_path):
    with pytest.raises(DataError, match="absent is not a folder"):
        Dataset.read(tmp_path / "absent")


def test_a_batch_can_do_without_events(tmp_path):
    (tmp_path / "friends.csv").touch()
    found = find_tables(tmp_path, read_settings(tmp_path), needs_events=False)
    assert (list(found.paths), found.problems) == (["friends"], ())


def test_other_files_are_noted_and_hidden_ones_are_not(read):
    (note,) = read({"events.csv": EVENTS, "frends.csv": "", ".DS_Store": "", "~$events.xlsx": ""}).notes
    assert note.endswith(": 'frends.csv'.")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"plays.csv": EVENTS}, "no events table, only 'plays.csv'"),
        ({"events.csv": EVENTS, "events.tsv": EVENTS}, "'events.csv', 'events.tsv' could each be"),
        ({"events.csv.gz": EVENTS}, "events.csv.gz cannot be read"),
        ({"events.csv.gz": gzip.compress(EVENTS.encode())[:-9]}, "events.csv.gz cannot be read"),
        ({"events.xlsx": EVENTS}, "events.xlsx cannot be read"),
        ({"events.parquet": EVENTS}, "events.parquet cannot be read"),
        ({"events/_SUCCESS": ""}, "no Parquet parts"),
    ],
)
def test_missing_doubled_and_broken_files_are_refused(refusal, files, cause):
    assert cause in refusal(files)


def test_a_copy_in_a_format_that_is_not_read_does_no_harm(read):
    assert read({"events.csv": EVENTS, "events.csv.zip": ""}).notes[0].endswith("'events.csv.zip'.")


def test_settings_map_files_and_columns_and_a_section_overrides_the_top(read):
    toml = """\ufeff
        date_order = "month-first"
        [events]
        file = "raw/u.data"
        date_order = "day-first"
        columns = { user_id = "Listener", time = "when", rating = "count", weight = "" }
    """
    data = read({"raw/u.data": "user_id,listener,track,when,count,weight\n0,a,x,01/02/2020,4,9\n"}, toml)
    user, item, time, weight, rating = data.tables["events"].row(0)
    assert (user, item, time.month, weight, rating) == ("a", "x", 2, 1.0, 4.0)


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("date_order = ", "not valid TOML"),
        ('dateorder = "day-first"', "'dateorder' is not a setting. Use one of: date_order"),
        ('date_order = "dmy"', "Use one of: 'day-first', 'month-first'"),
        ('events = "plays.csv"', "Write it as a section, [events]"),
        ("[events]\nfile = 3", "events.file is 3"),
        ('[events.columns]\nlistener = "user_id"', "'events.columns.listener' is not a setting"),
        ('[events.columns]\ntime = "when"', "no column is named when"),
        ('[friends]\nfile = "pals.csv"', "pals.csv cannot be opened"),
        ('encoding = "klingon"', "'klingon', which is no encoding"),
    ],
)
def test_wrong_settings_are_refused(refusal, toml, cause):
    assert cause in refusal(EVENTS, toml)
