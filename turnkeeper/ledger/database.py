"""What every kind of ledger has in common: connections, transactions, and migrating the schema."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa
lazy from alembic import command
lazy from alembic.config import Config
lazy from alembic.util import CommandError

from turnkeeper.core.errors import LedgerFault, Unavailable
from turnkeeper.core.text import one_line
from turnkeeper.ledger.tables import REVISION, metadata

_FOREIGN = "The ledger's database holds another program's tables. Give it one of its own."


@dataclass
class Transaction:
    """An open transaction, with the means to take locks in it."""

    connection: sa.Connection
    # Takes the lock with this name, which keeps other writers out until the transaction ends.
    lock: Callable[[str], object] = lambda name: None
    # Each Goal that has gained events, with the number of its last event before them.
    extended: dict[str, int] = field(default_factory=dict)


class Database(ABC):
    """One kind of ledger. A subclass says how to connect, and how to begin a transaction."""

    # The ledger's address as messages show it, with no password.
    name: str
    threads = 1

    def __init__(self) -> None:
        self._connections: dict[int, sa.Connection] = {}

    @abstractmethod
    def connect(self) -> sa.Connection: ...

    @abstractmethod
    def begin(self, connection: sa.Connection, *, write: bool, first_lock: str = "") -> Transaction:
        """Begin a transaction. `first_lock` names a lock to take with it, which saves a round trip."""

    def is_absent(self) -> bool:
        """Say whether the ledger does not exist yet, so that a read need not create it."""
        return False

    def is_gone(self) -> bool:
        """Say whether the ledger was deleted while this process had it open."""
        return False

    def run[T](self, work: Callable[[Transaction], T], *, write: bool, first_lock: str = "") -> T:
        """Run `work` in one transaction on this thread's connection. A database error becomes a `LedgerFault`."""
        try:
            with self._commit_or_roll_back(self._connect_and_begin(write, first_lock)) as transaction:
                return work(transaction)
        except sa.exc.DBAPIError as error:
            raise LedgerFault(f"The ledger {self.name} failed: {one_line(str(error.orig), 300)}") from error

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def _connect_and_begin(self, write: bool, first_lock: str) -> Transaction:
        """Begin a transaction on this thread's connection. If there is no live one, connect and migrate first."""
        thread = threading.get_ident()
        if (connection := self._connections.get(thread)) and not connection.invalidated:
            try:
                return self.begin(connection, write=write, first_lock=first_lock)
            except sa.exc.DBAPIError as error:
                if not error.connection_invalidated:  # Otherwise the server has been restarted since its last use.
                    connection.rollback()
                    raise
        connection = self.connect()
        try:
            self._bring_up_to_date(connection)
        except BaseException:
            connection.close()
            raise
        self._connections[thread] = connection
        return self.begin(connection, write=write, first_lock=first_lock)

    @contextmanager
    def _commit_or_roll_back(self, transaction: Transaction) -> Iterator[Transaction]:
        try:
            yield transaction
            transaction.connection.commit()
        except BaseException:
            with suppress(sa.exc.DBAPIError):
                transaction.connection.rollback()
            raise

    def _bring_up_to_date(self, connection: sa.Connection) -> None:
        with self._commit_or_roll_back(self.begin(connection, write=False)):
            found = _revision(connection)
        if found != REVISION:
            with self._commit_or_roll_back(self.begin(connection, write=True)) as transaction:
                transaction.lock("schema")
                _migrate(connection)


def refuse_newer(found: str, what: str) -> None:
    """Refuse a ledger or an export whose format is newer than this release reads."""
    if found.isdecimal() and len(found) == len(REVISION) and found > REVISION:
        raise Unavailable(f"{what} has format {one_line(found)}, and this Turnkeeper reads {REVISION}. Upgrade it.")


def _revision(connection: sa.Connection) -> str:
    if not sa.inspect(connection).has_table("alembic_version"):
        return ""
    return str(connection.scalar(sa.text("SELECT version_num FROM alembic_version")) or "")


_migrating = threading.Lock()  # Alembic keeps its context in globals.


def _migrate(connection: sa.Connection) -> None:
    """Bring an older schema up to date, or create the present one in an empty database."""
    refuse_newer(found := _revision(connection), "The ledger")
    if found == REVISION:
        return
    if found:
        upgrade(connection)
        return
    if metadata.tables.keys() & sa.inspect(connection).get_table_names():
        raise Unavailable(_FOREIGN)
    metadata.create_all(connection, checkfirst=False)
    connection.execute(sa.text("CREATE TABLE IF NOT EXISTS alembic_version (version_num VARCHAR(32) PRIMARY KEY)"))
    connection.execute(sa.text("INSERT INTO alembic_version VALUES (:format)"), {"format": REVISION})


def upgrade(connection: sa.Connection) -> None:
    """Run the Alembic migrations that the database lacks, inside the caller's transaction."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        with _migrating:
            command.upgrade(config, "head")
    except CommandError:
        raise Unavailable(_FOREIGN) from None
