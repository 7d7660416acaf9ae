import errno
from pathlib import Path

import pytest
from published import FILES, TABLES, publisher, rows_of, unpacked, zipped

import likeminded as lm
from likeminded.cli import files as cli_files
from likeminded.data.public import PUBLIC_SETS


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("name", PUBLIC_SETS)
def test_a_download_becomes_a_data_folder_with_its_terms(likeminded, monkeypatch, name):
    with publisher(monkeypatch, zipped(FILES[name])):
        done, again = (likeminded("import", name, "-o", "new/data") for _ in range(2))
    assert (done.code, again.code, done.out) == (0, 0, "")
    assert done.err.index("Terms of") < done.err.index("Cite: ") < done.err.index("Downloading http")
    assert "# Cite: " in Path("new/data/likeminded.toml").read_text()
    data = lm.Dataset.read("new/data")
    assert (rows_of(data), data.notes) == (TABLES[name], ())
    assert name in likeminded("import", "--help").out


def test_a_folder_in_use_is_refused_before_any_download(likeminded, monkeypatch):
    unpacked(Path("mine"), {"notes.txt": b"mine"})
    with publisher(monkeypatch, b"") as asked:
        assert likeminded("import", "filmtrust", "-o", "mine").code == 2
    assert asked == []


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("filmtrust copy -o copy", 2, "already holds other files"),
        ("filmtrust copy -o mine", 2, "already holds other files"),
        ("filmtrust copy -o mine/events.csv", 2, "already holds other files"),
        ("filmtrust copy -o mine/events.csv/within", 1, "cannot write"),
        ("netflix copy -o new", 2, "ml-100k"),
        ("ml-100k copy -o new", 1, "It holds filmtrust"),
        ("filmtrust nowhere.zip -o new", 1, "nowhere.zip cannot be opened"),
    ],
)
def test_a_mistake_changes_no_file(likeminded, words, code, message):
    unpacked(Path("copy"), FILES["filmtrust"])
    unpacked(Path("mine"), {"events.csv": b"user_id,item_id\nmy,own\n"})
    before = files()
    done = likeminded("import", *words.split())
    assert (done.code, files()) == (code, before)
    assert message in done.err


@pytest.mark.parametrize("output", ["new", "empty"])
def test_a_disk_that_fills_after_the_first_table_leaves_nothing(likeminded, monkeypatch, output):
    def write_rows(batches, path, ending, write=cli_files.write_rows):
        if path.stem != "events":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(batches, path, ending)

    unpacked(Path("copy"), FILES["filmtrust"])
    Path("empty").mkdir()
    before = files()
    monkeypatch.setattr(cli_files, "write_rows", write_rows)
    done = likeminded("import", "filmtrust", "copy", "-o", output)
    assert (done.code, files()) == (1, before)
    assert f"cannot write {output}: No space left on device" in done.err


def test_the_manuals_examples(likeminded, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/data.md").read_text(encoding="utf-8")
    lines = [line.split("#")[0].split()[1:] for line in page.splitlines() if line.startswith("likeminded ")]
    Path("ml-100k.zip").write_bytes(body := zipped(FILES["ml-100k"], "ml-100k/"))
    Path("ratings.csv").write_text("user_id,item_id\nana,x\nana,y\nbo,x\n")
    with publisher(monkeypatch, body):
        assert [likeminded(*words).code for words in lines] == [0, 0, 0]
