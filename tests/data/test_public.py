import random
import zipfile
from contextlib import nullcontext

import pytest
from published import FILES, TABLES, publisher, rows_of, unpacked, zipped

import likeminded as lm
from likeminded.data.public import PUBLIC_SETS

FILMTRUST = FILES["filmtrust"]


@pytest.mark.parametrize("within", ["", "set/", "outer/set/"])
@pytest.mark.parametrize("name", PUBLIC_SETS)
def test_a_set_is_read_from_its_zip_file_or_folder_at_any_nesting(tmp_path, name, within):
    unpacked(tmp_path / "my [copy]" / within, FILES[name])
    (tmp_path / "set.zip").write_bytes(zipped(FILES[name], within))
    for source in "my [copy]", "set.zip":
        assert rows_of(lm.import_data(name, tmp_path / source)) == TABLES[name]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["ml-100k", "ml-1m"])
def test_a_copy_that_was_saved_again_gives_the_same_tables(tmp_path, name, encoding):
    files = {
        file.upper(): content.decode("latin-1").replace("\n", " \r\n\r\n").encode(encoding)
        for file, content in FILES[name].items()
    }
    unpacked(tmp_path, files)
    with lm.text_encoding(encoding) if encoding == "utf-8" else nullcontext():
        assert rows_of(lm.import_data(name, tmp_path)) == TABLES[name]
    if encoding == "utf-8":
        with pytest.raises(lm.DataError, match=r'published as Latin-1.*text_encoding\("utf-8"\)'):
            lm.import_data(name, tmp_path)


@pytest.mark.parametrize(
    ("name", "file", "content", "message"),
    [
        ("ml-1m", "ratings.dat", b"1::7::4::981201600\n\n2::8", "ratings.dat, line 3, .* 4 fields"),
        ("ml-1m", "movies.dat", b"7::A::War::more\n", "movies.dat, line 1, .* 3 fields"),
        ("ml-100k", "u.data", b"1\t7\tgood\t981201600\n", "u.data, line 1, column rating: 'good'"),
        ("ml-100k", "u.user", b"id|age|sex|job|zip\n", "u.user, line 1, .* not a row as published"),
        ("ml-latest-small", "tags.csv", b"userId,movieId,tag\n1,,a\n", "tags.csv, line 2, column movieId"),
        (
            "hetrec2011-lastfm-2k",
            "user_artists.dat",
            b"artistID\tuserID\tweight\n7\t1\t1\n",
            "published header",
        ),
        ("filmtrust", "trust.txt", b"", "trust.txt has no rows"),
    ],
)
def test_a_fault_is_cited_in_the_publishers_file(tmp_path, name, file, content, message):
    with pytest.raises(lm.DataError, match=message):
        lm.import_data(name, unpacked(tmp_path, FILES[name] | {file: content}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped(FILES["ml-1m"]), "It holds ml-1m: import it by that name"),
        (zipped({"ratings.txt": b"1 1 1"}), "it lacks 'trust.txt'"),
        (zipped({f"{one}/{file}": text for one in "ab" for file, text in FILMTRUST.items()}), "'a', 'b'"),
        (zipped(FILMTRUST)[:-30], "cannot be read as a zip file"),
        (zipped(FILMTRUST, method=zipfile.ZIP_STORED).replace(b"3.5", b"4.5"), "CRC"),
        (zipped(FILMTRUST, method=zipfile.ZIP_BZIP2), "unusual method"),
    ],
    ids=["another set", "incomplete", "two copies", "cut", "altered", "bzip2"],
)
def test_a_wrong_archive_is_refused(tmp_path, content, message):
    (tmp_path / "set.zip").write_bytes(content)
    with pytest.raises(lm.DataError, match=message):
        lm.import_data("filmtrust", tmp_path / "set.zip")


@pytest.mark.parametrize("within", ["../", "{}/"])
def test_members_cannot_lead_out_and_nothing_is_left_behind(tmp_path, monkeypatch, within):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "set.zip").write_bytes(zipped(FILMTRUST, within.format(tmp_path)))
    assert rows_of(lm.import_data("filmtrust", tmp_path / "set.zip")) == TABLES["filmtrust"]
    assert [path.name for path in tmp_path.iterdir()] == ["set.zip"]


def test_a_download_reports_progress_and_comes_with_its_terms(monkeypatch):
    body, steps = zipped(FILMTRUST | {"padding": random.Random(0).randbytes(100_000)}), []
    with publisher(monkeypatch, body) as asked, lm.watch(lambda *step: steps.append(step)):
        data = lm.import_data("filmtrust")
        assert rows_of(lm.import_data("filmtrust", PUBLIC_SETS["ml-1m"].url)) == rows_of(data)
    assert asked == ["/filmtrust.zip", "/ml-1m.zip"]
    assert steps[:2] == [("Downloading", 2**16, len(body)), ("Downloading", len(body), len(body))]
    assert rows_of(data) == TABLES["filmtrust"]
    assert [note.split()[0] for note in data.notes] == ["Terms", "Cite:", "ratings.txt:"]


@pytest.mark.parametrize(
    ("body", "answer", "message"),
    [
        (zipped(FILMTRUST)[:99], {"content_length": 500}, "broke off after 99 of 500 bytes"),
        (zipped(FILMTRUST)[:99], {"content_length": None}, "cannot be read as a zip file"),
        (b"Gone", {"status": 404}, "404"),
        (b"<html>Please log in</html>", {"content_type": "text/html; charset=utf-8"}, "a web page"),
        (zipped(FILES["ml-100k"]), {}, "It holds ml-100k"),
        (b"PK", {"content_length": 2**40}, "limit of 16 GiB"),
    ],
    ids=["cut", "cut, of unknown length", "missing", "error page", "another set", "endless"],
)
def test_a_failed_download_says_why(monkeypatch, body, answer, message):
    with publisher(monkeypatch, body, **answer), pytest.raises(lm.DataError, match=rf"^http.*{message}"):
        lm.import_data("filmtrust")


@pytest.mark.parametrize(
    ("source", "rows"),
    [
        ("ml-100k", {"events": 100_000, "items": 1_682, "users": 943}),
        ("ml-latest-small.zip", {"events": 100_836, "items": 9_742}),
        ("filmtrust", {"events": 35_497 - 3, "follows": 1_853}),  # Three pairs are rated twice.
    ],
)
def test_the_real_sets_have_the_sizes_that_their_publishers_state(real_data, source, rows):
    tables = lm.import_data(source.removesuffix(".zip"), real_data / "as-published" / source).tables
    assert {name: tables[name].height for name in rows} == rows


def test_lastfm_is_imported_as_the_folder_that_accuracy_is_measured_on(real_data):
    imported = lm.import_data("hetrec2011-lastfm-2k", real_data / "as-published/hetrec2011-lastfm-2k.zip")
    assert rows_of(imported) == rows_of(lm.Dataset.read(real_data / "lastfm"))
