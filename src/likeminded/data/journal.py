"""The journal: events and erasures that came after a model was made, in one SQLite file.

The service writes it and answers from it, and `update` folds it into the model. Each entry has a position,
and a model remembers the last one that it took in.
"""

import json
import os
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from operator import itemgetter
from pathlib import Path
from threading import Lock, local
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from likeminded.core.arrays import Int64
from likeminded.core.errors import DataError
from likeminded.core.threads import spans
from likeminded.data.erasure import Erasures
from likeminded.io.times import INSTANT
from likeminded.storage.atomic import locked, replacing

LOCK_SECONDS = 10.0
"""How long to wait for another connection."""

MOST_EVENTS = 100_000_000
"""At about 200 bytes each."""

_APPLICATION, _VERSION = int.from_bytes(b"LMjn"), 1
_SALT_BYTES = 16
_ROWS_AT_ONCE = 2_000  # In one statement that writes.
_READ_AT_ONCE = 100_000
_USERS_AT_ONCE = 32
_BLANK_MARGIN = 1_000  # Rows: more than three pages hold.
_TRY_SECONDS = 0.05

# Ids appear in `texts` alone, where rows are only added at the end, and are blanked where they lie. Deleting
# would not do, even with `secure_delete`: SQLite then moves other rows, and leaves copies of them behind.
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {_VERSION};
    CREATE TABLE journal (id TEXT, salt BLOB, position INTEGER, held INTEGER, swept INTEGER, forgot INTEGER);
    CREATE TABLE texts (slot INTEGER PRIMARY KEY, position INTEGER, event BLOB);
    CREATE TABLE events (
        position INTEGER PRIMARY KEY, slot INTEGER, user INTEGER, item INTEGER, retry INTEGER,
        received INTEGER
    );
    CREATE INDEX by_user ON events (user);
    CREATE INDEX by_item ON events (item);
    CREATE UNIQUE INDEX by_retry ON events (user, retry) WHERE retry IS NOT NULL;
    CREATE TABLE forgotten_users (hash INTEGER PRIMARY KEY);
    CREATE TABLE forgotten_items (item_id TEXT PRIMARY KEY, position INTEGER);
"""
_COLUMNS = {
    "user_id": pl.String,
    "item_id": pl.String,
    "time": pl.Int64,
    "type": pl.String,
    "weight": pl.Float64,
    "rating": pl.Float64,
    "position": pl.Int64,
}
_EACH = "(SELECT value FROM json_each(?))"
_LAST_SLOT = "(SELECT coalesce(max(slot), 0) FROM texts)"
_BLANK = "UPDATE texts SET event = zeroblob(length(event))"
_to_json = json.JSONEncoder(separators=(",", ":")).encode


class JournalError(DataError):
    """A journal that cannot be opened, read or written."""


class Event(NamedTuple):
    """A clean row of the events table. `time` is in microseconds since 1970, and None for just now."""

    user_id: str
    item_id: str
    time: int | None = None
    type: str = ""
    weight: float = 1.0
    rating: float | None = None
    event_id: str | None = None

    @property
    def identity(self) -> str | None:
        """What a retry of this event has in common with it, beside the user, if anything."""
        if self.event_id is not None:
            return repr(self.event_id)
        return None if self.time is None else repr((self.item_id, self.time, self.type))


class Forgotten(NamedTuple):
    """All erased users, since a new fit may have them again, and the items taken down lately."""

    users: Erasures
    items: pl.Series
    position: int  # Of the last entry that forgot anything.


class Entries(NamedTuple):
    """What a model lacks. `events` are in order of arrival, and name nobody and nothing forgotten."""

    events: pl.DataFrame
    forgotten_users: Erasures
    forgotten_items: pl.Series
    position: int


class Journal:
    """An open journal, which any number of threads and processes on one machine may share.

    A method that writes returns once the write is on the disk. SQLite lets go of the interpreter's lock for
    each row that it passes, so rows go in and out many to a statement.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._real = path, Path(os.path.realpath(path))
        self._own, self._connections = local(), list[sqlite3.Connection]()
        self._turn = Lock()  # Threads queue here. SQLite would have them sleep and try again.
        self._check_header()
        self._inode, self._last_receipt = self._real.stat().st_ino, 0
        found = self._rows("SELECT id, salt FROM journal")[0]
        self.id: str = found[0]
        self._nobody = Erasures(np.frombuffer(found[1], np.uint8), np.empty(0, np.int64))

    @classmethod
    def open(cls, path: str | os.PathLike[str], create: bool = False) -> Self:
        """Open a journal. With `create`, a new one takes the place of a missing or empty file."""
        if create and _is_vacant(Path(path)):
            _create(Path(path))
        return cls(Path(path))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._connections:
            self._connections.pop().close()

    @property
    def position(self) -> int:
        """That of the last entry."""
        return int(self._rows("SELECT position FROM journal")[0][0])

    @property
    def last_forgetting(self) -> int:
        """The position of the last entry that forgot anything."""
        return int(self._rows("SELECT forgot FROM journal")[0][0])

    def __len__(self) -> int:
        """The number of events that it holds, folded or not."""
        return int(self._rows("SELECT held FROM journal")[0][0])

    def append(self, events: Sequence[Event]) -> list[str]:
        """Store all of the events, or none.

        Returns:
            For each, "stored", "repeated" if it is a retry, or "forgotten" if its user is.
        """
        users = self.hashes(event.user_id for event in events).tolist()
        items = self.hashes(event.item_id for event in events).tolist()
        identities = [event.identity for event in events]
        hashes = iter(self.hashes(filter(None, identities)).tolist())
        retries = [None if identity is None else next(hashes) for identity in identities]
        with self._writing():
            position, slot, held, erased, stored = self._state_for(users, retries)
            outcomes, keys, texts, now = [], [], [], int(time.time())
            for event, user, item, retry in zip(events, users, items, retries, strict=True):
                if user in erased:
                    outcomes.append("forgotten")
                elif retry is not None and (user, retry) in stored:
                    outcomes.append("repeated")
                else:
                    outcomes.append("stored")
                    stored.add((user, retry))
                    position, slot = position + 1, slot + 1
                    keys.append((position, slot, user, item, retry, now))
                    texts.append((slot, position, self._text(event, position)))
            if (held := held + len(keys)) > MOST_EVENTS:
                raise JournalError(
                    f"the journal {self.path} is full, at {MOST_EVENTS:,} events. Fit on an export that has "
                    "them, and then run `likeminded update --journal`"
                )
            self._insert("events", keys)
            self._insert("texts", texts)
            self._rows("UPDATE journal SET position = ?, held = ?", position, held)
        return outcomes

    def forget(self, user_ids: Sequence[str] = (), item_ids: Sequence[str] = ()) -> None:
        """Erase users, and take items down. Of a user, only a salted hash stays in the files.

        After an error they may be forgotten without their bytes being gone, which calling again mends.
        """
        users = json.dumps(self.hashes(user_ids).tolist())
        erasures = self._nobody.including(pl.Series(user_ids, dtype=pl.String), np.empty(0, np.uint8))
        with self._writing():
            hashes = [(one,) for one in erasures.hashes.tolist()]
            if self._insert("forgotten_users", hashes, "IGNORE") or item_ids:
                position = self.position + 1
                self._rows("UPDATE journal SET position = ?1, forgot = ?1", position)
                self._insert("forgotten_items", [(item, position) for item in item_ids], "REPLACE")
            self._remove(f"user IN {_EACH}", users)
        if user_ids:
            self._empty_log()

    def forgotten(self, position: int) -> Forgotten:
        """The erased users, and the items taken down after a position."""
        last = self.last_forgetting
        users = self._list("SELECT group_concat(hash) FROM forgotten_users")
        query = "SELECT group_concat(json_quote(item_id)) FROM forgotten_items WHERE position > ?"
        items = pl.Series("item_id", sorted(self._list(query, position)), pl.String)
        return Forgotten(self._erasures(users), items, last)

    def since(self, position: int) -> Entries:
        """The entries after a position, as of one moment.

        Events are read in pieces, since an erasure waits for every reader. What is forgotten is read last, so
        it accounts for any event that went meanwhile.
        """
        last = max(self.position, position)
        pieces = [pl.DataFrame(schema=_COLUMNS), *self._pieces(position, last)]
        users, items, _ = self.forgotten(position)
        events = pl.concat(pieces).with_columns(pl.col("time").cast(INSTANT))
        user_ids = events["user_id"].unique()
        is_gone = pl.col("user_id").is_in(user_ids.filter(users.holds(user_ids)).implode())
        is_gone |= pl.col("item_id").is_in(items.implode())
        return Entries(events.filter(~is_gone), users, items, last)

    def of_users(self, user_ids: Iterable[str], position: int, most: int) -> Iterator[tuple[Any, ...]]:
        """The `most` latest events of each of these users after a position, with `time` in microseconds."""
        users = self.hashes(dict.fromkeys(user_ids)).tolist()
        query = """SELECT group_concat(event) FROM json_each(?1) AS asked CROSS JOIN texts WHERE slot IN (
            SELECT slot FROM events WHERE user = asked.value AND position > ?2 ORDER BY position DESC LIMIT ?3
        )"""
        for some in spans(len(users), _USERS_AT_ONCE):
            yield from map(itemgetter(*_COLUMNS), self._list(query, json.dumps(users[some]), position, most))

    def of_item(self, item_id: str, position: int) -> pl.DataFrame:
        """The events of an item after a position, with `time` in microseconds."""
        return self._frame("item = ? AND position > ?", self.hashes([item_id]).item(), position)

    def user_ids(self) -> pl.Series:
        """Everyone who has an event here, folded or not."""
        distinct = [piece["user_id"].unique() for piece in self._pieces(0, self.position)]
        return pl.concat([pl.Series("user_id", dtype=pl.String), *distinct]).unique()

    def hashes(self, ids: Iterable[str]) -> Int64:
        """What stands for each id here, and among the hashes of `Forgotten.users`."""
        return self._nobody.digests(ids)

    def catch_up(self, position: int, restored: Sequence[str] = ()) -> None:
        """Follow a model in use that has the entries up to a position, and has `restored` some items since.

        A journal from a backup may be behind its model, which would then pass over the next entries.
        """
        with self._writing():
            self._rows("UPDATE journal SET position = max(position, ?)", position)
            query = f"DELETE FROM forgotten_items WHERE item_id IN {_EACH} AND position <= ?"
            self._rows(query, json.dumps(list(restored)), position)

    def discard(self, positions: Iterable[int], *, older_than: timedelta = timedelta(0)) -> int:
        """Remove the events at these positions that were received so long ago, and count them.

        It works a little at a time, so that other writers go on.
        """
        given, removed, cut = list(map(int, positions)), 0, time.time() - older_than.total_seconds()
        for start in range(0, len(given), _ROWS_AT_ONCE):
            with self._taking_turns():
                some = json.dumps(given[start : start + _ROWS_AT_ONCE])
                removed += self._remove(f"position IN {_EACH} AND received <= ?", some, cut)
        while self._rows(f"SELECT {_LAST_SLOT} - swept > 2 * held + {_ROWS_AT_ONCE} FROM journal")[0][0]:
            with self._taking_turns():
                self._sweep()
        return removed

    def _sweep(self) -> None:
        """Free the first slots, by copying those in use to the end."""
        swept, last = self._rows(f"SELECT swept, {_LAST_SLOT} FROM journal")[0]
        span = swept + 1, min(swept + _ROWS_AT_ONCE, last)
        in_use = "texts CROSS JOIN events USING (position, slot) WHERE slot BETWEEN ? AND ?"
        self._rows(f"INSERT INTO texts (position, event) SELECT position, event FROM {in_use}", *span)
        moved = "FROM texts WHERE texts.slot > ? AND texts.position = events.position"
        self._rows(f"UPDATE events SET slot = texts.slot {moved}", last)
        self._rows(f"{_BLANK} WHERE slot BETWEEN ? AND ?", *span)
        # Blank rows part those that are deleted from those with ids, which SQLite must not move.
        self._rows("DELETE FROM texts WHERE slot <= ?", span[1] - _BLANK_MARGIN)
        self._rows("UPDATE journal SET swept = ?", span[1])

    def _state_for(
        self, users: list[int], retries: list[int | None]
    ) -> tuple[int, int, int, set[int], set[tuple[int, int | None]]]:
        """The last position and slot, the count of events, and which users are erased and retries stored."""
        pairs = [pair for pair in zip(users, retries, strict=True) if pair[1] is not None]
        ((position, slot, held, erased, stored),) = self._rows(
            f"""SELECT position, {_LAST_SLOT}, held,
            (SELECT json_group_array(hash) FROM forgotten_users WHERE hash IN {_EACH}),
            (SELECT json_group_array(json_array(user, retry)) FROM json_each(?) CROSS JOIN events
                WHERE user = json_extract(value, '$[0]') AND retry = json_extract(value, '$[1]'))
            FROM journal""",
            json.dumps(users),
            json.dumps(pairs),
        )
        return position, slot, held, set(json.loads(erased)), set(map(tuple, json.loads(stored)))

    def _text(self, event: Event, position: int) -> bytes:
        """An event as JSON. No two get the same time of receipt, which would make them one row."""
        if event.time is None:
            self._last_receipt = max(time.time_ns() // 1000, self._last_receipt + 1)
            event = event._replace(time=self._last_receipt)
        return _to_json(dict(zip(_COLUMNS, (*event[:-1], position), strict=True))).encode()

    def _erasures(self, hashes: list[int]) -> Erasures:
        return Erasures(self._nobody.salt, np.sort(np.array(hashes, np.int64)))

    def _pieces(self, position: int, last: int) -> Iterator[pl.DataFrame]:
        query = "SELECT min(position) FROM events WHERE position > ? AND position <= ?"
        while first := self._rows(query, position, last)[0][0]:
            position = min(first + _READ_AT_ONCE, last)
            yield self._frame("position BETWEEN ? AND ?", first, position)

    def _frame(self, condition: str, *values: int) -> pl.DataFrame:
        """The events that meet a condition, in order of arrival."""
        chosen = f"SELECT slot FROM events WHERE {condition}"
        query = f"SELECT CAST(group_concat(event, char(10)) AS BLOB) FROM texts WHERE slot IN ({chosen})"
        lines = self._rows(query, *values)[0][0]
        return (
            pl.read_ndjson(lines, schema=_COLUMNS).sort("position")
            if lines
            else pl.DataFrame(schema=_COLUMNS)
        )

    def _list(self, query: str, *values: object) -> list[Any]:
        """The result of a query that joins JSON values with commas."""
        return list(json.loads(f"[{self._rows(query, *values)[0][0] or ''}]"))

    def _insert(self, table: str, rows: Sequence[tuple[Any, ...]], conflict: str = "ABORT") -> int:
        """Add rows, and count those that went in."""
        before = self._connection.total_changes
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            cells = (cell for row in some for cell in row)
            self._rows(f"INSERT OR {conflict} INTO {table} VALUES {places}", *cells)
        return self._connection.total_changes - before

    def _remove(self, condition: str, *values: object) -> int:
        self._rows(f"{_BLANK} WHERE slot IN (SELECT slot FROM events WHERE {condition})", *values)
        self._rows(f"DELETE FROM events WHERE {condition}", *values)
        removed: int = self._rows("SELECT changes()")[0][0]
        self._rows("UPDATE journal SET held = held - ?", removed)
        return removed

    def _empty_log(self) -> None:
        """Empty the write-ahead log, which holds earlier versions of pages.

        Writers wait while this does, so it tries briefly and often.
        """
        deadline = time.monotonic() + LOCK_SECONDS
        with self._explained(), closing(self._connect(_TRY_SECONDS)) as connection:
            while True:
                with self._turn:
                    if not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
                        return
                if time.monotonic() > deadline:
                    raise JournalError(
                        f"cannot clear the erased users' bytes from {self.path}, since another program is "
                        "reading it. Try again"
                    )
                time.sleep(_TRY_SECONDS)

    @contextmanager
    def _taking_turns(self) -> Iterator[None]:
        """As `_writing`, with as long a pause afterwards. SQLite has no queue: those who wait only retry."""
        with self._writing():
            start = time.monotonic()
            yield
        time.sleep(time.monotonic() - start)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._turn:
            self._rows("BEGIN IMMEDIATE")
            try:
                yield
                self._rows("COMMIT")
            except BaseException:
                with suppress(sqlite3.Error):
                    self._connection.rollback()
                raise
        with self._explained():  # SQLite goes on writing to a file that has lost its name.
            if not self._real.exists() or self._real.stat().st_ino != self._inode:
                raise JournalError(f"{self.path} was moved or deleted while in use. Start again to go on")

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._explained():
            return self._connection.execute(query, values).fetchall()

    @property
    def _connection(self) -> sqlite3.Connection:
        """This thread's."""
        if not hasattr(self._own, "connection"):
            self._own.connection = self._connect(LOCK_SECONDS)
            self._connections.append(self._own.connection)
        connection: sqlite3.Connection = self._own.connection
        return connection

    def _connect(self, patience: float) -> sqlite3.Connection:
        uri = f"{self._real.as_uri()}?mode=rw"
        connection = sqlite3.connect(uri, patience, isolation_level=None, check_same_thread=False, uri=True)
        try:
            connection.executescript(
                "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
                "PRAGMA journal_size_limit = 64000000; PRAGMA trusted_schema = OFF"
            )
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _check_header(self) -> None:
        """Refuse any other file, without the changes that opening a database makes.

        Reading the header ourselves would end this process's locks on the file, when we closed it.
        """
        fix = "Give the file of `likeminded serve --journal`"
        if not os.path.isfile(self._real):  # noqa: PTH113  (`Path.is_file` raises for too long a name.)
            raise JournalError(f"{self.path} is not a file. {fix}")
        header, uri = [0, 0], f"{self._real.as_uri()}?immutable=1"
        with (
            self._explained(),
            closing(sqlite3.connect(uri, uri=True)) as file,
            suppress(sqlite3.DatabaseError),
        ):
            file.execute("PRAGMA writable_schema = ON")  # Or a file in mid-checkpoint would seem damaged.
            header = [
                file.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
            ]
        if header[0] != _APPLICATION:
            raise JournalError(f"{self.path} is not a journal, and was left as it is. {fix}")
        if header[1] != _VERSION:
            raise JournalError(f"{self.path} is a journal of a newer release. Upgrade likeminded")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                reason = f"another program kept it locked for {LOCK_SECONDS:g} seconds. Try again"
            else:
                reason = f"{error}. Check the file, its permissions and the space on its disk"
            raise JournalError(f"cannot use the journal {self.path}: {reason}") from error


def _is_vacant(path: Path) -> bool:
    return not os.path.exists(path) or (path.is_file() and not path.stat().st_size)  # noqa: PTH110


def _create(path: Path) -> None:
    """Make a journal, whole or not at all. SQLite gives its side files the same permissions."""
    with locked(path):
        if not _is_vacant(path):
            return
        if (log := Path(f"{os.path.realpath(path)}-wal")).exists():
            raise JournalError(f"{log} is left of an earlier journal. Put {path} back, or delete that too")
        with replacing(path, private=True) as draft:
            try:
                with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
                    connection.executescript(f"BEGIN; {_SCHEMA}")
                    first = secrets.token_hex(8), secrets.token_bytes(_SALT_BYTES)
                    connection.execute("INSERT INTO journal VALUES (?, ?, 0, 0, 0, 0)", first)
                    connection.executescript("PRAGMA journal_mode = WAL")
            except sqlite3.Error as error:
                raise OSError(str(error)) from error
