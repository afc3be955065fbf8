"""`sqlite:///PATH`, the default ledger."""

import os
import sqlite3
from pathlib import Path

import sqlalchemy as sa

from turnkeeper.core.errors import InsideTurn
from turnkeeper.ledger.database import Database, Transaction
from turnkeeper.settings import INSIDE_TURN

BUSY_SECONDS = 60


def _refuse_if_hidden(path: Path) -> None:
    """Refuse clearly if a Turn's sandbox hides the ledger. SQLite would only say that it cannot open the file."""
    try:
        # Through SQLite, because closing any other descriptor of the file would drop this process's locks on it.
        sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True).close()
    except sqlite3.OperationalError:
        if path.exists():
            raise InsideTurn("This command is running inside a Turn, whose sandbox hides the ledger.") from None


class Sqlite(Database):
    """A ledger in one SQLite file. A writer locks the whole database, so locks by name are not needed."""

    # Older SQLite is reported to corrupt a WAL database, rarely, when several processes write.
    pragmas = (f"journal_mode={'WAL' if sqlite3.sqlite_version_info >= (3, 51, 3) else 'PERSIST'}", "synchronous=FULL")

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.name = path, str(path)
        if INSIDE_TURN in os.environ:
            _refuse_if_hidden(path)

    def is_absent(self) -> bool:
        return not self._connections and not self.path.exists()

    def is_gone(self) -> bool:
        return bool(self._connections) and not self.path.exists()

    def connect(self) -> sa.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(mode=0o600)
        connection = sa.create_engine(
            sa.URL.create("sqlite", database=str(self.path)),
            poolclass=sa.NullPool,
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None, "check_same_thread": False},
        ).connect()
        # `fullfsync` is for macOS, where a plain sync does not survive a power cut.
        for pragma in (*self.pragmas, "foreign_keys=ON", "fullfsync=ON"):
            connection.exec_driver_sql(f"PRAGMA {pragma}")
        return connection

    def begin(self, connection: sa.Connection, *, write: bool, first_lock: str = "") -> Transaction:
        """Begin a transaction.

        A writer takes the lock first, so that what a rule reads is still true when it commits.
        """
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
        return Transaction(connection)
