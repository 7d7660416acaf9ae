"""Data, models and outputs at s3:// and gs:// addresses."""

import io
import json
import os
import sqlite3
import tempfile
import threading
from contextlib import closing
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import polars as pl
import pytest
from service.servers import eventually, started
from sources.conftest import SECRET_KEY
from sources.places import get, names_in, put, put_folder, refusal, relay, same_tables

import likeminded as lm
from likeminded.storage import addresses
from likeminded.storage.addresses import as_path, joined
from likeminded.storage.atomic import replacing

EVENTS = "user_id,item_id\nana,s1\nbo,s2\n"


def denied(message="Access Denied"):
    body = f"<Error><Code>AccessDenied</Code><Message>{message}</Message></Error>".encode()
    return b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


def test_an_address_is_a_path():
    model = as_path(Path("s3://bucket/a b/model.lm"))
    assert str(model.with_suffix(".json")) == "s3://bucket/a b/model.json"
    assert str(joined(model.parent, "../c/events.csv")) == "s3://bucket/c/events.csv"
    assert str(joined(Path("export"), "gs://bucket/events")) == "gs://bucket/events"
    assert type(joined(model.parent, "/data/events.csv")) is type(as_path("s3/bucket")) is type(Path())


@pytest.mark.parametrize(
    "address", ["s3://", "s3://key:hunter2/x@bucket/a", "gs://bucket/../a", "az://hunter2/a"]
)
def test_bad_addresses(address):
    with pytest.raises(lm.UsageError, match="://") as caught:
        lm.load(address)
    assert "hunter2" not in str(caught.value)


def test_a_data_folder_reads_as_it_does_on_disk(bucket, tmp_path, monkeypatch):
    (folder := tmp_path / "export").mkdir()
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    plays = pl.DataFrame({"who": ["ana", "bo"], "item_id": ["s1", "s2"], "type": ["view", "add to cart"]})
    plays.write_parquet(folder / "plays", partition_by="type")
    (folder / "plays/_SUCCESS").touch()
    (folder / "friends.csv").write_text("user_id,friend_id\nana,bo\n")
    with closing(sqlite3.connect(folder / "shop.db")) as connection:
        connection.execute("CREATE TABLE people AS SELECT 'ana' AS user_id, 24 AS age")
    (folder / "likeminded.toml").write_text(
        'database = "shop.db"\nusers.table = "people"\n[events]\nfile = "plays"\ncolumns.user_id = "who"'
    )
    (folder / "erased").mkdir()
    (folder / "erased/0.csv").write_text("user_id\nzoe\n")
    put_folder(f"{bucket}/my export", folder)
    put(f"{bucket}/my export-2/users.csv", "user_id\nzoe\n")
    data = lm.Dataset.read(f"{bucket}/my export/")
    assert (list(data.tables), data.erased.to_list()) == (["events", "users", "friends"], ["zoe"])
    assert same_tables(data, lm.Dataset.read(folder))
    assert list(scratch.iterdir()) == []


def test_one_table_may_lie_in_a_bucket(s3, tmp_path):
    put(f"{s3}/plays.csv", EVENTS + "cy,\n")
    (tmp_path / "likeminded.toml").write_text(f'[events]\nfile = "{s3}/plays.csv"')
    assert refusal(tmp_path) == refusal(f"{s3}/plays.csv")
    assert refusal(tmp_path).startswith("plays.csv, line 4, column item_id")


def test_what_is_not_there_is_named_in_full(s3):
    assert f"{s3}/absent is not a folder" in refusal(f"{s3}/absent")
    assert f"{s3}/absent.csv cannot be opened" in refusal(f"{s3}/absent.csv")
    with pytest.raises(lm.ModelFileError, match=f"{s3}/absent.lm"):
        lm.load(f"{s3}/absent.lm")


def test_a_refused_listing_is_an_error(s3, monkeypatch):
    put(f"{s3}/export/events/day=1/0.csv", EVENTS)
    put(f"{s3}/export/erased/0.csv", "user_id\nbo\n")
    for prefix in b"prefix=export%2Fevents", b"prefix=export%2Ferased", b"prefix=export":

        def answer(request, prefix=prefix):
            return denied(f"Not with {SECRET_KEY}") if prefix in request else None

        with relay(os.environ["LIKEMINDED_S3"], answer=answer) as endpoint:
            monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
            message = refusal(f"{s3}/export")
        assert "ACCESS_DENIED" in message
        assert SECRET_KEY not in message


def test_a_download_that_is_cut_short_is_an_error(s3, monkeypatch):
    put(f"{s3}/export/events.csv", EVENTS + "cy,s3\n" * 100_000)
    with relay(os.environ["LIKEMINDED_S3"], most_down=300_000) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        assert f"{s3}/export/events.csv cannot be opened" in refusal(f"{s3}/export")


def test_an_object_replaced_in_mid_download_is_an_error(s3, monkeypatch):
    rows = EVENTS + "cy,s3\n" * 100_000
    put(f"{s3}/export/events.csv", rows)
    monkeypatch.setattr(addresses, "_CHUNK_BYTES", 2**18)

    def answer(request):
        if b"bytes=262144-" in request:
            # Arrow cannot make a client while another waits for an answer.
            url = f"{os.environ['LIKEMINDED_S3']}/{s3.removeprefix('s3://')}/export/events.csv"
            other = rows.replace("cy", "di").encode()
            urlopen(Request(url, other, {"Content-Type": "text/csv"}, method="PUT")).close()

    with relay(os.environ["LIKEMINDED_S3"], answer=answer) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        assert "replaced while it was being read" in refusal(f"{s3}/export")


def write(address, content, then=lambda: None):
    with replacing(Path(address)) as draft:
        draft.write_bytes(content)
        then()


def test_a_write_that_fails_leaves_the_object(s3, monkeypatch):
    put(f"{s3}/out.csv", "before")
    with pytest.raises(ZeroDivisionError):
        write(f"{s3}/out.csv", b"half", lambda: 1 / 0)
    large = np.random.default_rng(0).bytes(12_000_000)

    def second_part(request):
        return denied() if b"partNumber=2" in request else None

    for fault in {"most_up": 1_000_000}, {"answer": second_part}:
        with relay(os.environ["LIKEMINDED_S3"], **fault) as endpoint:
            monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
            with pytest.raises(lm.OutputError, match=f"cannot write {s3}/out.csv"):
                write(f"{s3}/out.csv", large)
        assert (names_in(s3), get(f"{s3}/out.csv")) == (["out.csv"], b"before")


def test_a_model_keeps_the_erasures_of_the_one_that_it_replaces(bucket, paper_model):
    address = f"{bucket}/models/shop.lm"
    paper_model.save(address)
    first, second = lm.load(address), lm.load(Path(address))
    assert first.recommend("u2").equals(paper_model.recommend("u2"))
    first.forget("u3").save(address)
    second.forget("u4").save(address)
    assert lm.load(address).unknown(["u2", "u3", "u4"]).to_list() == ["u3", "u4"]
    assert names_in(bucket) == ["models/shop.lm"]


def test_a_writer_gives_way_to_one_that_finished_first(s3, paper_model, tmp_path, monkeypatch):
    address = f"{s3}/shop.lm"
    paper_model.save(address)
    lm.load(address).forget("u3").save(tmp_path / "other.lm")
    write_state = lm.base_model.write_state

    def overtaken(*arguments):
        put(address, (tmp_path / "other.lm").read_bytes())
        write_state(*arguments)

    monkeypatch.setattr(lm.base_model, "write_state", overtaken)
    with pytest.raises(lm.OutputError, match="changed by something else meanwhile"):
        paper_model.save(address)
    assert len(lm.load(address).unknown("u3")) == 1


def test_a_model_that_cannot_be_read_is_not_replaced(s3, paper_model, monkeypatch):
    put(f"{s3}/shop.lm", "whatever it has erased")
    with relay(
        os.environ["LIKEMINDED_S3"], answer=lambda sent: b"ange: bytes" in sent and denied()
    ) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        with pytest.raises(lm.ModelFileError, match="cannot tell who was erased"):
            paper_model.save(f"{s3}/shop.lm")
    assert get(f"{s3}/shop.lm") == b"whatever it has erased"


def test_the_commands(s3, likeminded):
    def run(*words):
        outcome = likeminded(*words)
        assert outcome.code == 0, outcome.err
        assert "s3:/" not in outcome.err.replace("s3://", "")
        return outcome

    data, model = f"{s3}/export", f"{s3}/shop.lm"
    run("synth", data, "--user-count", 60, "--format", "parquet")
    assert "keep its bucket private" in run("fit", data, "-o", model, "--method", "paper").err
    put(f"{s3}/today/events.csv", "user_id,item_id,time\nzoe,v1,2025-03-01 12:00\n")
    put(f"{s3}/today/removed/follows.csv", "user_id,followee_id\nu1,nobody\n")
    assert "Removed 0 rows" in run("update", model, f"{s3}/today", "-o", model).err
    put(f"{s3}/gone.csv", "user_id\nu3\n")
    assert "still holds" not in run("forget", model, "--users", f"{s3}/gone.csv", "-o", model).err
    assert "Nothing changed" in run("forget", model, "--user", "u3", "-o", model).err
    run("recommend", model, "--all", "-o", f"{s3}/lists/all.parquet")
    assert {"zoe", "u3"} & set(pl.read_parquet(io.BytesIO(get(f"{s3}/lists/all.parquet")))["user_id"]) == {
        "zoe"
    }
    run("fit", data, "-o", model, "--method", "paper")
    assert json.loads(run("info", model, "--json").out)["id"] == lm.load(model).id
    assert len(lm.load(model).unknown("u3")) == 1
    run("ratings", "evaluate", data, "-o", f"{s3}/reports/today.html")
    assert names_in(f"{s3}/reports") == ["today.html", "today.json"]
    assert list(Path().iterdir()) == []


def test_bad_outputs_are_refused_before_any_work(s3, likeminded):
    put(f"{s3}/export/events/0.csv", EVENTS)
    for output, complaint in {
        f"{s3}/export/events/0.csv": "input",
        f"{s3}/export/events/model.lm": "would become a part",
        f"{s3}/export/likeminded.toml": "is also an input",
        f"{s3}/export": "it is a folder",
        f"{s3}-not/model.lm": "its bucket does not exist",
    }.items():
        assert complaint in likeminded("fit", f"{s3}/export", "-o", output).err
    assert "already holds other files" in likeminded("synth", f"{s3}/export", "--user-count", 20).err
    assert names_in(s3) == ["export/events/0.csv"]


def test_a_data_folder_that_fails_to_upload_is_taken_back(s3, likeminded, monkeypatch):
    def answer(request):
        return denied() if request.startswith((b"POST", b"PUT")) and b"/events.csv" in request[:200] else None

    with relay(os.environ["LIKEMINDED_S3"], answer=answer) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        assert likeminded("synth", f"{s3}/export", "--user-count", 20).code == 1
    assert names_in(s3) == []


def test_a_journal_needs_a_disk(s3, likeminded, paper_model):
    paper_model.save("model.lm")
    outcome = likeminded("update", "model.lm", "--journal", f"{s3}/journal.db", "-o", "model.lm")
    assert "a journal needs a local disk" in outcome.err
    assert names_in(s3) == []


def test_the_service_follows_an_address_through_an_outage(s3, paper_model, tmp_path):
    paper_model.save(address := f"{s3}/shop.lm")
    outage = threading.Event()

    def basis():
        return server.ask("/recommend", {"user_id": "u3"}).rows[0]["basis"]

    with relay(os.environ["LIKEMINDED_S3"], answer=lambda _: outage.is_set() and denied()) as endpoint:
        setup = f"import os; os.environ['AWS_ENDPOINT_URL'] = {endpoint!r}"
        with started(["serve", address, "--port", "0"], tmp_path, setup=setup) as server:
            outage.set()
            lm.load(address).forget("u3").save(address)
            eventually(lambda: "Keeping model 1" in server.log)
            assert basis() != "unknown"
            outage.clear()
            eventually(lambda: basis() == "unknown")
