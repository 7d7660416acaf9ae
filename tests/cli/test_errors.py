import resource
import subprocess
import sys
from pathlib import Path

import pytest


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
    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    Path("d").mkdir()
    Path("d/events.csv").write_text("user_id,item_id\nana,a\nbo,a\n")
    Path("who.csv").write_text("user_id\nu1\n")
    before = files()
    done = likeminded(*(model_path if word == "MODEL" else word for word in words.split()))
    assert (done.code, done.out) == (code, "")
    assert message in done.err
    assert files() == before


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.lm"])
def test_running_out_of_room_leaves_the_earlier_file(model_path, tmp_path, name):
    (tmp_path / name).write_text("earlier")
    copy = f"import likeminded as lm; lm.load({str(model_path)!r}).save('out.lm')"
    words = (
        ["-c", copy] if name == "out.lm" else ["-m", "likeminded", "similar", model_path, "--all", "-o", name]
    )
    subprocess.run(
        [sys.executable, "-m", "likeminded", "similar", model_path, "--all"], capture_output=True, check=True
    )
    done = subprocess.run(
        [sys.executable, "-B", *words],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)),
    )
    assert done.returncode == 1
    assert f"cannot write {name}" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "earlier"}


def test_a_closed_pipe_ends_quietly(model_path):
    command = [sys.executable, "-m", "likeminded", "similar", model_path, "--all", "-k", "100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"user_id,")
        process.stdout.close()
        assert process.stderr.read() == b""
