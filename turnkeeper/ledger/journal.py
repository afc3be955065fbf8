"""`file:///FOLDER`, the plain-text ledger. `events.jsonl` is the record, and `index.db` is a SQLite cache of it.

Every transaction holds the folder's lock. It first replays into the index whatever the file has gained. It then runs as
on SQLite, and appends its events to the file before the index commits. So a crash leaves at worst an index that is
behind, or a last transaction that is only partly written ("torn"). The next transaction repairs both.
"""

import fcntl
import logging
import os
import shutil
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import sqlalchemy as sa

from turnkeeper.core.errors import LedgerFault, Refusal, Unavailable
from turnkeeper.ledger import lines
from turnkeeper.ledger.database import Transaction
from turnkeeper.ledger.replay import replay
from turnkeeper.ledger.sqlite import BUSY_SECONDS, Sqlite
from turnkeeper.ledger.syncing import sync_to_disk
from turnkeeper.ledger.tables import goals, metadata


@dataclass
class _Cursor:
    """How much of the file the index holds, with a checksum and a modification time by which an edit is noticed."""

    size: int = 0
    lines: int = 0
    checksum: int = 0
    modified: int = 0

    def advance(self, data: bytes) -> None:
        self.size += len(data)
        self.lines += data.count(b"\n")
        self.checksum = zlib.crc32(data, self.checksum)

    def read_to(self, file: BinaryIO, end: int) -> None:
        file.seek(self.size)
        while data := file.read(min(1 << 20, end - self.size)):
            self.advance(data)

    def save(self, connection: sa.Connection, file: BinaryIO) -> None:
        self.modified = os.fstat(file.fileno()).st_mtime_ns
        connection.exec_driver_sql("REPLACE INTO cursor VALUES (1, ?, ?, ?, ?)", astuple(self))


class Journal(Sqlite):
    """The SQLite ledger, used as the index of a file of events."""

    # The index can afford to lose its last commits in a power cut. WAL is safe here, under the folder's lock.
    pragmas = ("journal_mode=WAL", "synchronous=NORMAL")

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "index.db")
        self._file = folder / "events.jsonl"
        self.name = str(self._file)
        self._index_inode: int | None = None

    def is_absent(self) -> bool:
        return not self._file.exists() and super().is_absent()

    def is_gone(self) -> bool:
        return not self._file.exists() and super().is_gone()

    def connect(self) -> sa.Connection:
        """Open the index. One that is corrupt is deleted, to be rebuilt from the file."""
        if not self.path.exists():
            self._remove_index()
        try:
            connection = super().connect()
        except sa.exc.DBAPIError as error:
            if getattr(error.orig, "sqlite_errorcode", None) not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise
            self._remove_index()
            connection = super().connect()
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS cursor (id PRIMARY KEY, size, lines, checksum, time)")
        self._index_inode = self.path.stat().st_ino
        return connection

    def _remove_index(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)

    def run[T](self, work: Callable[[Transaction], T], *, write: bool, first_lock: str = "") -> T:
        appended: list[T] = []

        def work_and_append(transaction: Transaction) -> T:
            cursor, stat = _read_cursor(transaction.connection), os.fstat(file.fileno())
            if (stat.st_size, stat.st_mtime_ns) != (cursor.size, cursor.modified):
                self._catch_up(transaction.connection, file, cursor)
                transaction.connection.commit()
                self.begin(transaction.connection, write=write)
                cursor = _read_cursor(transaction.connection)
            answer = work(transaction)
            if transaction.extended:
                self._append(transaction, file, cursor)
                appended.append(answer)
                cursor.save(transaction.connection, file)
            return answer

        try:
            with self._locked() as file:
                return super().run(work_and_append, write=write)
        except LedgerFault:
            if appended:  # The file has it, so it has happened. The index catches up later.
                return appended[0]
            raise
        except OSError as error:
            raise LedgerFault(f"The ledger {self.name} failed: {error.strerror}") from error

    @contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        """Lock the folder and open the file of events, which is created if the ledger is new."""
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(self._file.parent, os.O_RDONLY)
        try:
            self._lock(folder)
            if self._connections and (not self.path.exists() or self.path.stat().st_ino != self._index_inode):
                self.close()
            if not self._file.exists():
                if self.path.exists():
                    raise Unavailable(f"{self._file} is gone. Put it back, or delete {self.path} to start afresh.")
                self._file.touch(mode=0o600)
                sync_to_disk(folder)
            with self._file.open("r+b") as file:
                yield file
        finally:
            os.close(folder)

    def _lock(self, folder: int) -> None:
        deadline = time.monotonic() + BUSY_SECONDS
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.001)
        raise LedgerFault(f"The ledger {self.name} is locked by another process. Is one suspended?")

    def _catch_up(self, connection: sa.Connection, file: BinaryIO, cursor: _Cursor) -> None:
        """Make the index agree with a file that has changed.

        If the file has only grown, its new events are replayed. If it was edited or replaced, the index is rebuilt. If
        it breaks off in a part that the index holds, the lost events are written again from the index.
        """
        (start := _Cursor()).read_to(file, cursor.size)
        is_intact = (start.size, start.checksum) == (cursor.size, cursor.checksum)
        start = start if is_intact else _Cursor()
        transaction, last = Transaction(connection), dict[str, int]()

        def noting(records: Iterator[lines.Record]) -> Iterator[lines.Record]:
            for record in records:
                last[record.goal_id] = record.entry.seq
                yield record

        try:
            file.seek(start.size)
            end = lines.end_of_whole(file, self.name, start.lines + 1)
            # A crash tears only what was never acknowledged. This is damage, and the index has what is lost.
            is_damaged = not is_intact and end < file.tell() < cursor.size
            if not (is_intact or is_damaged):  # It was edited, or put back from a copy.
                for table in reversed(metadata.sorted_tables):
                    connection.execute(table.delete())
            file.seek(start.size)
            replay(transaction, noting(lines.records(file, self.name, start.lines + 1, end)))
        except Refusal as damage:
            raise Unavailable(str(damage)) from None
        self._set_torn_end_aside(file, end)
        start.read_to(file, os.fstat(file.fileno()).st_size)
        if is_damaged:
            known = {goal: last.get(goal, 0) for goal in connection.scalars(sa.select(goals.c.goal_id)).all()}
            self._append(Transaction(connection, extended=known), file, start)
        start.save(connection, file)

    def _set_torn_end_aside(self, file: BinaryIO, end: int) -> None:
        """Move what follows the last whole transaction to a `torn-*.txt` file.

        It was never acknowledged to a caller.
        """
        if file.seek(0, os.SEEK_END) > end:
            file.seek(end)
            aside = self._file.with_name(f"torn-{os.fstat(file.fileno()).st_mtime_ns}.txt")
            aside.touch(mode=0o600)
            with aside.open("wb") as copy:
                shutil.copyfileobj(file, copy)
            file.truncate(end)
            logging.getLogger("turnkeeper").warning(f"{self.name} broke off. Its torn end is now {aside}")
        if end and os.pread(file.fileno(), 1, end - 1) != b"\n":
            os.pwrite(file.fileno(), b"\n", end)
        sync_to_disk(file.fileno())  # A writer that was killed may not have got this far.

    def _append(self, transaction: Transaction, file: BinaryIO, cursor: _Cursor) -> None:
        """Append the transaction's events to the file and sync it. On any error, cut the file back to where it was."""
        start, descriptor = cursor.size, file.fileno()
        news = (lines.open_lines(transaction.connection, goal, seq + 1) for goal, seq in transaction.extended.items())
        try:
            for line in lines.together(chain([] if start else [lines.HEADER], *news)):
                while line:
                    written = os.pwrite(descriptor, line, cursor.size)
                    cursor.advance(line[:written])
                    line = line[written:]
            sync_to_disk(descriptor)
        except BaseException:
            with suppress(OSError):
                os.ftruncate(descriptor, start)
            raise


def _read_cursor(connection: sa.Connection) -> _Cursor:
    return _Cursor(*connection.exec_driver_sql("SELECT size, lines, checksum, time FROM cursor").first() or ())
