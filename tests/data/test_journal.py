import random
import resource
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from likeminded.data import journal as module
from likeminded.data.journal import Event, Journal, JournalError
from likeminded.storage import journal_file

NOON = 1_700_000_000_000_000


@pytest.fixture
def journal(tmp_path):
    with Journal.open(tmp_path / "journal ?#.db", create=True) as opened:
        yield opened


def pairs(journal, position=0):
    return journal.since(position).events.select("user_id", "item_id").rows()


def found_in_files(journal, texts):
    """Another process reads them, since closing a file here would end SQLite's locks on it."""
    content = subprocess.run(["cat", *journal.path.parent.iterdir()], capture_output=True, check=True).stdout
    return [text for text in texts if text.encode() in content]


def test_events_come_back_in_order_of_arrival_with_every_cell(journal):
    before = datetime.now(UTC)
    journal.append([Event("zoë\n", "v2", NOON, "buy", 0.1 + 0.2, 4.5), Event("a", "v1"), Event("a", "v1")])
    with Journal.open(journal.path) as again:
        events, users, items, position = again.since(0)
        assert (again.id, position, bool(users), len(items)) == (journal.id, 3, False, 0)
    assert events.row(0) == ("zoë\n", "v2", datetime.fromtimestamp(NOON / 1e6, UTC), "buy", 0.1 + 0.2, 4.5, 1)
    assert events.drop("time").row(1) == ("a", "v1", "", 1.0, None, 2)
    assert before <= events["time"][1] < events["time"][2]
    assert journal.since(2).events.equals(events.tail(1))
    assert journal.since(3).events.schema == events.schema


def test_a_retry_counts_once(journal):
    named, timed, bare = Event("a", "v1", event_id="e"), Event("a", "v2", NOON), Event("a", "v3")
    assert journal.append([named, timed, bare, named]) == ["stored", "stored", "stored", "repeated"]
    assert journal.append([named, timed._replace(weight=2), bare]) == ["repeated", "repeated", "stored"]
    others = [named._replace(user_id="b"), timed._replace(type="buy"), timed._replace(event_id="f")]
    assert journal.append(others) == ["stored"] * 3
    assert len(pairs(journal)) == journal.position == 7


def test_a_users_latest_events_and_an_items(journal, monkeypatch):
    monkeypatch.setattr(module, "_READ_AT_ONCE", 1)
    journal.append([Event(user, f"v{number}") for number in range(5) for user in "abc"])
    latest = journal.of_users(["a", "c", "nobody", "a"], 0, most=2)
    assert sorted(user + item for user, item, *_ in latest) == ["av3", "av4", "cv3", "cv4"]
    assert [item for _, item, *_ in journal.of_users(["a"], 12, most=9)] == ["v4"]
    assert journal.of_item("v1", 4)["user_id"].to_list() == ["b", "c"]
    assert sorted(journal.user_ids()) == ["a", "b", "c"]


def test_what_is_forgotten_stays_so(journal):
    journal.append([Event("a", "v1"), Event("b", "v1"), Event("b", "v2")])
    journal.forget(["a"], ["v2"])
    assert journal.append([Event("a", "v3"), Event("b", "v3")]) == ["forgotten", "stored"]
    assert pairs(journal) == [("b", "v1"), ("b", "v3")]
    assert journal.since(3).forgotten_items.to_list() == ["v2"]
    _, users, items, position = journal.since(4)
    assert (users.holds(pl.Series(["a", "b"])).tolist(), items.to_list()) == ([True, False], [])
    journal.forget(["a"])
    assert journal.last_forgetting == 4
    assert (journal.position, len(journal)) == (position, 3)


def test_a_takedown_is_withdrawn_only_by_a_model_that_had_folded_it(journal):
    for item in "v1", "v2":
        journal.forget(item_ids=[item])
    journal.catch_up(1, restored=["v1", "v2"])
    assert journal.since(0).forgotten_items.to_list() == ["v2"]


def test_an_erased_id_is_nowhere_in_the_files(journal):
    """With rows of many lengths, deleting them would leave about one id in ten behind."""
    draw, users = random.Random(0), [f"user-{number}-" for number in range(80)]
    chosen = [draw.choice(users) for _ in range(12_000)]
    journal.append([Event(u, "v" * draw.randrange(1, 250), event_id=f"{u}{n}") for n, u in enumerate(chosen)])
    assert found_in_files(journal, users) == users
    for number, user in enumerate(users[:-1]):
        journal.discard(range(number + 1, 12_000, 150))
        journal.forget([user])
        assert not found_in_files(journal, [user])
    assert {user for user, _ in pairs(journal)} == {users[-1]}


def test_the_files_are_private(journal):
    journal.append([Event("a", "v1")])
    assert [path.stat().st_mode & 0o777 for path in journal.path.parent.iterdir()] == [0o600] * 3


def test_the_room_of_discarded_events_is_used_again(journal):
    kept, pages = [], []
    for _ in range(6):
        first = journal.position + 1
        journal.append([Event(f"u{number % 50}", f"v{first + number}") for number in range(5000)])
        pages.append(journal._rows("PRAGMA page_count")[0][0])
        kept += range(first, first + 5000, 100)
        others = set(range(first, first + 5000)) - set(kept)
        assert journal.discard(others, older_than=timedelta(hours=1)) == 0
        assert journal.discard(others) == 4950
    events = journal.since(0).events
    assert events.select("position", "item_id").rows() == [(one, f"v{one}") for one in kept]
    assert (journal.position, len(journal)) == (30_000, len(kept))
    assert pages[-1] < 1.6 * pages[0]


def test_a_full_journal_refuses_events(journal, monkeypatch):
    monkeypatch.setattr(module, "MOST_EVENTS", 2)
    journal.append([Event("a", "v1"), Event("a", "v2")])
    with pytest.raises(JournalError, match="is full"):
        journal.append([Event("a", "v3")])
    journal.discard([1])
    journal.append([Event("a", "v4")])
    assert pairs(journal) == [("a", "v2"), ("a", "v4")]


def test_a_journal_that_is_behind_its_model_catches_up(journal):
    journal.catch_up(100)
    journal.append([Event("a", "v1")])
    assert pairs(journal, 100) == [("a", "v1")]


def test_writers_who_start_together_share_one_journal(tmp_path):
    def write(number):
        with Journal.open(tmp_path / "journal", create=True) as journal:
            for turn in range(10):
                journal.append([Event(f"u{number}", f"v{turn}"), Event("all", "v", event_id=str(turn))])
            return journal.id

    with ThreadPoolExecutor(4) as threads, Journal.open(tmp_path / "other", create=True) as other:
        assert len({*threads.map(write, range(4)), other.id}) == 2
    with Journal.open(tmp_path / "journal") as journal:
        assert len(pairs(journal)) == journal.position == 50


@pytest.mark.parametrize("kind", ["text", "database"])
def test_another_file_is_refused_and_left_alone(tmp_path, kind):
    path = tmp_path / "file"
    if kind == "text":
        path.write_text("user_id,item_id\n" * 100)
    else:  # It ends with rows in its log, which opening and closing it would move.
        script = "PRAGMA journal_mode = WAL; CREATE TABLE journal (id)"
        code = f"import os, sqlite3; db = sqlite3.connect('file'); db.executescript({script!r}); os._exit(0)"
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    before = {one: one.read_bytes() for one in tmp_path.iterdir()}
    with pytest.raises(JournalError, match="not a journal"):
        Journal.open(path, create=True)
    assert {one: one.read_bytes() for one in tmp_path.iterdir()} == before


def test_a_journal_is_made_only_when_asked_and_never_over_the_log_of_another(tmp_path):
    for path, create in (tmp_path / "journal", False), (tmp_path, True):
        with pytest.raises(JournalError, match="not a file"):
            Journal.open(path, create)
    (tmp_path / "journal-wal").write_text("events")
    with pytest.raises(JournalError, match="earlier journal"):
        Journal.open(tmp_path / "journal", create=True)
    assert [path.name for path in tmp_path.iterdir()] == ["journal-wal"]


def test_a_lock_held_too_long_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(journal_file, "LOCK_SECONDS", 0.05)
    path = tmp_path / "journal"
    with Journal.open(path, create=True) as journal, closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(JournalError, match="locked"):
            journal.append([Event("lost", "v1")])
        other.rollback()
        journal.append([Event("erased", "v1")])
        other.executescript("BEGIN; SELECT * FROM events")
        with pytest.raises(JournalError, match="reading it"):
            journal.forget(["erased"])
        other.rollback()
        journal.forget(["erased"])
        assert not found_in_files(journal, ["lost", "erased"])


def test_a_disk_without_room_is_an_error_and_stores_nothing(journal):
    journal.append([Event("a", "v1")])
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises(JournalError, match="space on its disk"):
            journal.append([Event("b", "v" * 900)] * 1000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    journal.append([Event("c", "v1")])
    assert pairs(journal) == [("a", "v1"), ("c", "v1")]


def test_writing_to_a_deleted_journal_is_an_error(journal):
    journal.path.unlink()
    with pytest.raises(JournalError, match="moved or deleted"):
        journal.append([Event("a", "v1")])
