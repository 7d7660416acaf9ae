"""The journal's SQLite file: making it, knowing it from other files, and sharing it safely."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Lock, local
from typing import Any

from likeminded.core.errors import DataError
from likeminded.storage.addresses import Address, as_path
from likeminded.storage.atomic import locked, replacing

LOCK_SECONDS = 10.0
"""How long to wait for another process."""

ROWS_AT_ONCE = 2_000
"""In one statement that writes."""

_APPLICATION, _VERSION = int.from_bytes(b"LMjn"), 1
_TRY_SECONDS = 0.05


class JournalError(DataError):
    """A journal that cannot be opened, read or written."""


class JournalFile:
    """The open file, with a connection for each thread. Every fault is a `JournalError`."""

    def __init__(self, path: Path) -> None:
        _check_local(path)
        self.path, self._real = path, Path(os.path.realpath(path))
        self._own, self._connections = local(), list[sqlite3.Connection]()
        self._turn = Lock()  # Threads queue here. SQLite would have them sleep and try again.
        self._check_header()
        self._inode = self._real.stat().st_ino

    def close(self) -> None:
        with self._turn:
            while self._connections:
                self._connections.pop().close()

    def insert(self, table: str, rows: Sequence[tuple[Any, ...]], conflict: str = "ABORT") -> int:
        """Add rows, and count those that went in."""
        before = self._connection.total_changes
        for start in range(0, len(rows), ROWS_AT_ONCE):
            some = rows[start : start + ROWS_AT_ONCE]
            places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            cells = (cell for row in some for cell in row)
            self.rows(f"INSERT OR {conflict} INTO {table} VALUES {places}", *cells)
        return self._connection.total_changes - before

    def empty_log(self) -> None:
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
    def taking_turns(self) -> Iterator[None]:
        """As `writing`, with as long a pause afterwards. SQLite has no queue: those who wait only retry."""
        with self.writing():
            start = time.monotonic()
            yield
        time.sleep(time.monotonic() - start)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction, which is on the disk if the block ends without an error."""
        with self._turn:
            self.rows("BEGIN IMMEDIATE")
            try:
                yield
                self.rows("COMMIT")
            except BaseException:
                with suppress(sqlite3.Error):
                    self._connection.rollback()
                raise
        with self._explained():  # SQLite goes on writing to a file that has lost its name.
            if not self._real.exists() or self._real.stat().st_ino != self._inode:
                raise JournalError(f"{self.path} was moved or deleted while in use. Start again to go on")

    def rows(self, query: str, *values: object) -> list[Any]:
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


def _check_local(path: Path) -> None:
    if isinstance(path := as_path(path), Address):
        raise JournalError(
            f"{path} is in an object store, and a journal needs a local disk. Choose a file there"
        )


def _is_vacant(path: Path) -> bool:
    return not os.path.exists(path) or (path.is_file() and not path.stat().st_size)  # noqa: PTH110


def create_if_vacant(path: Path, script: str) -> None:
    """In place of a missing or empty file, make a journal by this SQL, whole or not at all.

    Only its owner may read it, and SQLite gives its side files the same permissions.
    """
    _check_local(path)
    if not _is_vacant(path):
        return
    with locked(path):
        if not _is_vacant(path):  # Another process was quicker.
            return
        if (log := Path(f"{os.path.realpath(path)}-wal")).exists():
            raise JournalError(f"{log} is left of an earlier journal. Put {path} back, or delete that too")
        header = f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {_VERSION};"
        with replacing(path, private=True) as draft:
            try:
                with closing(sqlite3.connect(draft)) as connection:
                    connection.executescript(f"BEGIN; {header} {script} COMMIT; PRAGMA journal_mode = WAL")
            except sqlite3.Error as error:
                raise OSError(str(error)) from error
