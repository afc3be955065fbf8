"""Opening the database and bringing its schema up to date. All that is particular to SQLite is here."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from turnkeeper.core.errors import BadInput, Unavailable
from turnkeeper.ledger.tables import REVISION

BUSY_SECONDS = 60


def ledger_path(url: str) -> Path:
    path = url.removeprefix("sqlite:///")
    if path in (url, "", ":memory:"):
        # The address is not repeated, because it may hold a password.
        raise BadInput("TURNKEEPER_LEDGER must have the form sqlite:///PATH.")
    return Path(path).expanduser().absolute()


def connect(path: Path) -> sa.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        poolclass=sa.NullPool,
        connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
    )
    connection = engine.connect()
    # Older SQLite is reported to corrupt a WAL database, rarely, when several processes write.
    journal = "WAL" if sqlite3.sqlite_version_info >= (3, 51, 3) else "PERSIST"
    for pragma in (f"journal_mode={journal}", "synchronous=FULL", "foreign_keys=ON"):
        connection.exec_driver_sql(f"PRAGMA {pragma}")
    with transaction(connection, write=False):
        current = _revision(connection) == REVISION
    if not current:
        with transaction(connection, write=True):
            migrate(connection)
    return connection


@contextmanager
def transaction(connection: sa.Connection, *, write: bool) -> Iterator[None]:
    """A write takes the lock first, so that what a rule has read is still true when it commits."""
    try:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
        yield
        connection.commit()
    except BaseException:
        connection.rollback()
        raise


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return revision


def migrate(connection: sa.Connection) -> None:
    # Alembic takes longer to import than most commands take to run.
    from alembic import command
    from alembic.config import Config

    if (found := _revision(connection)) and found > REVISION:
        raise Unavailable(f"The ledger has format {found}, and this Turnkeeper reads {REVISION}. Upgrade it.")
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")
