from pathlib import Path

import pytest


def assert_refused(likeminded, words, code, message, **paths):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = files()
    done = likeminded(*(paths.get(word, word) for word in words.split()))
    assert (done.code, done.out) == (code, "")
    assert message in done.err
    assert files() == before


def test_bad_data_names_file_line_column_and_fix_and_writes_nothing(likeminded):
    Path("d").mkdir()
    Path("d/events.csv").write_text("user_id,item_id,weight\nana,a,1\nbo,a,many\n")
    Path("d/friends.csv").write_text("user_id,friend_id\nana,\n")
    done = likeminded("fit", "d", "-o", "m.lm")
    assert (done.code, done.out) == (1, "")
    assert (
        "events.csv, line 3, column weight: 'many' is not a finite number. Write a plain number." in done.err
    )
    assert "friends.csv, line 2, column friend_id" in done.err
    assert list(Path().iterdir()) == [Path("d")]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("similar MODEL", 2, "exactly one of"),
        ("similar MODEL --all --user u1", 2, "exactly one of"),
        ("similar MODEL --all -k 0", 2, "-k"),
        ("similar MODEL --all -k 99999999999", 2, "10,000,000"),
        ("similar MODEL --all -o out.xlsx", 2, ".csv, .parquet, .jsonl"),
        ("similar MODEL --users who.csv -o who.csv", 2, "also an input"),
        ("fit d -o d/events.csv", 2, "also an input"),
        ("fit d -o m.lm --window soon", 2, "12h, 7d or 4w"),
        ("synth d", 2, "already holds other files"),
        ("synth new --user-count 3", 2, "from 20"),
        ("similar MODEL --all -o nowhere/out.csv", 1, "folder does not exist"),
        ("similar missing.lm --all", 1, "cannot open the model missing.lm"),
        ("similar who.csv --all", 1, "not a likeminded model"),
        ("similar d --all", 1, "cannot open the model d"),
        ("score MODEL --pairs who.csv", 1, "other_id"),
        ("explain MODEL --user u1", 2, "--other ID and --item ID"),
        ("explain MODEL --item v1", 2, "--user ID"),
        ("explain MODEL --user u1 --item nope", 1, "no item 'nope'"),
        ("recommend MODEL --person {age:3}", 1, "not valid JSON"),
        ("recommend MODEL --person nobody.json", 1, "nobody.json"),
        ("recommend MODEL --all --only d/events.csv -o d/events.csv", 2, "also an input"),
        ("check nowhere", 1, "nowhere"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_no_file(likeminded, model_path, words, code, message):
    Path("d").mkdir()
    Path("d/events.csv").write_text("user_id,item_id\nana,a\nbo,a\n")
    Path("who.csv").write_text("user_id\nu1\n")
    assert_refused(likeminded, words, code, message, MODEL=model_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit d -o symbolic", "also an input"),
        ("fit d -o hard", "also an input"),
        ("fit d -o d/raw/../likeminded.toml", "also an input"),
        ("fit d -o d/raw/views.csv", "also an input"),
        ("fit d -o d/friends/part.csv", "also an input"),
        ("profile d --all -o d/friends/more.csv", "within the input"),
        ("similar MODEL --users d/friends -o d/friends/part.csv", "also an input"),
        ("demo d", "the demo did not make"),
    ],
)
def test_no_other_way_to_an_input_changes_it(likeminded, model_path, words, message):
    for folder in "raw", "friends", "data":
        Path("d", folder).mkdir(parents=True)
    Path("d/likeminded.toml").write_text('[events]\nfile = "raw/views.csv"\n')
    Path("d/raw/views.csv").write_text("user_id,item_id\nana,a\nbo,a\n")
    Path("d/friends/part.csv").write_text("user_id,friend_id\nana,bo\n")
    Path("d/model.lm").write_text("someone's own")
    Path("symbolic").symlink_to("d/raw/views.csv")
    Path("hard").hardlink_to("d/raw/views.csv")
    assert_refused(likeminded, words, 2, message, MODEL=model_path)
