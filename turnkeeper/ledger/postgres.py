"""`postgresql://…`, the ledger that several machines can share."""

import hashlib
import re

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from turnkeeper.core.errors import BadInput
from turnkeeper.ledger.database import Database, Transaction

# A host that vanishes is noticed within half a minute, and not after TCP's own quarter of an hour.
_DEFAULTS = {
    "application_name": "turnkeeper",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
# Whatever the server's defaults: a writer sees all that was committed before it got its lock, and a frozen
# writer loses that lock.
_BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '15s'"
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"


class Postgres(Database):
    """A ledger in a PostgreSQL database. Writers lock one Goal or pool at a time, and readers take no lock."""

    # Several, so that waiting for one Goal's lock does not hold up the others.
    threads = 4

    def __init__(self, url: str) -> None:
        super().__init__()
        address = "postgresql://" + (rest := url.partition("://")[2])
        try:
            # libpq would take the rest of such a password for the host, and print it.
            if re.match(r"[^/?]*[@:][^?]*/[^?]*@|[^/?]*@[^?]*@|[^/@]*:[^/@=]*\?[^=]*@", rest):
                raise psycopg.ProgrammingError
            given = conninfo_to_dict(address)
        except psycopg.ProgrammingError:
            raise BadInput(
                "TURNKEEPER_LEDGER is not a valid postgresql://USER:PASSWORD@HOST:PORT/DATABASE address. "
                "In a password, write @ as %40, / as %2F, ? as %3F and % as %25."
            ) from None
        self.name = f"postgresql://{given.get('host', '')}/{given.get('dbname', '')}"
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            poolclass=sa.NullPool,
            isolation_level="AUTOCOMMIT",
            use_native_hstore=False,
            # Behind PgBouncer the next transaction may get another connection, which lacks our prepared statements.
            connect_args={**_DEFAULTS, **given, "client_encoding": "utf8", "prepare_threshold": None},
        )

    def connect(self) -> sa.Connection:
        return self._engine.connect()

    def begin(self, connection: sa.Connection, *, write: bool, first_lock: str = "") -> Transaction:
        if not write:
            connection.exec_driver_sql(_BEGIN_READ)
            return Transaction(connection)
        connection.exec_driver_sql(f"{_BEGIN_WRITE}; {_lock_statement(first_lock)}" if first_lock else _BEGIN_WRITE)
        return Transaction(
            connection, lambda name: name == first_lock or connection.exec_driver_sql(_lock_statement(name))
        )


def _lock_statement(name: str) -> str:
    """Return the SQL that locks this name. It is an advisory lock, since the Goal or pool may have no row yet."""
    return f"SELECT pg_advisory_xact_lock({int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])})"
