"""Unicode is read. Any other encoding is an error that names the line and the setting."""

import gzip

import pytest

import likeminded as lm
from likeminded.io.cleaning import read_ids

TITLES = {"cp1250": "Łódź nocą", "gbk": "东京的夜", "cp932": "さくら", "cp1251": "Омск", "cp1252": "Crème"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("events.csv", "user,item\nŁ东,x\n"), ("events.jsonl", '{"user": "Ł东", "item": "x"}\n')],
)
def test_unicode_is_read_with_or_without_a_mark(read, encoding, name, text):
    assert read({name: text.encode(encoding)}).tables["events"]["user_id"].to_list() == ["Ł东"]


@pytest.mark.parametrize(("encoding", "title"), TITLES.items())
def test_a_code_page_needs_the_setting_that_the_error_names(read, refusal, encoding, title):
    items = f"item_id,title\r\nw,plain\r\nx,{title}\r\n".encode(encoding)
    files = {"events.csv": "user,item\nzoë,x\n", "items.csv.gz": gzip.compress(items)}
    assert refusal(files).startswith("items.csv.gz, line 3: 'x,")
    assert 'set encoding = "cp1252" under [items]' in refusal(files)
    tables = read(files, f'[items]\nencoding = "{encoding}"').tables
    assert (tables["items"]["title"][1], tables["events"]["user_id"][0]) == (title, "zoë")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_one_stray_byte_is_cited_by_its_line(refusal, end):
    text = f"user,item{end}" + f"zoë,\ufffd{end}" * 5000
    assert "line 5002: 'bo,ros\\xe9'" in refusal(text.encode() + b"bo,ros\xe9")


def test_a_mark_wins_over_the_setting(read):
    data = read("user,item\nzoë,x\n".encode("utf-8-sig"), 'encoding = "cp1252"')
    assert data.tables["events"]["user_id"][0] == "zoë"


def test_a_single_file_takes_the_encoding_of_the_block(tmp_path):
    (path := tmp_path / "who.csv").write_text("user_id\nОмск\n", "cp1251")
    with lm.text_encoding("cp1251"):
        assert read_ids(path, ["user_id"]).rows() == [("Омск",)]
    with pytest.raises(lm.DataError, match=r"who.csv, line 2: .*, read it within lm.text_encoding"):
        read_ids(path, ["user_id"])


def test_the_settings_win_over_the_block_and_are_unicode_themselves(read):
    toml = '[events]\nencoding = "cp1252"\ncolumns = { user_id = "Käufer" }'
    with lm.text_encoding("cp1251"):
        assert read("Käufer,item\nzoë,x\n".encode("cp1252"), toml).tables["events"]["user_id"][0] == "zoë"


@pytest.mark.parametrize("name", ["klingon", "base64", "", 5])
def test_what_is_no_encoding_is_refused(name):
    with pytest.raises(lm.UsageError, match="not an encoding"), lm.text_encoding(name):
        pass
