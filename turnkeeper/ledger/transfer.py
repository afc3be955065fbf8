"""`export` and `import`, which back a ledger up or move its Goals to another."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import sqlalchemy as sa

from turnkeeper.core.errors import BadInput
from turnkeeper.ledger import lines
from turnkeeper.ledger.ledger import Ledger
from turnkeeper.ledger.replay import Imported, replay
from turnkeeper.ledger.syncing import sync_to_disk

_BATCH = 1000


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """Create a file for an export, and delete it again if writing fails.

    It never replaces a file, which could be the only good backup. Only its owner can read it, because an export holds
    commands and tokens.
    """
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise BadInput(f"{path} cannot be made: {error.strerror}.") from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            sync_to_disk(descriptor)
    except BaseException:
        path.unlink()
        raise


def _batch(connection: sa.Connection, goal_id: str, first: int, last: int) -> list[str]:
    return list(lines.open_lines(connection, goal_id, first, min(last, first + _BATCH - 1)))


async def export(ledger: Ledger, positions: dict[str, int], file: BinaryIO) -> None:
    """Write each Goal's events, up to its number in `positions`.

    Events never change, so the result is consistent although no lock is held between batches.
    """
    held = lines.HEADER
    for goal_id, last in positions.items():
        for first in range(1, last + 1, _BATCH):
            batch: list[str] = await ledger.query(partial(_batch, goal_id=goal_id, first=first, last=last), [])
            for line in batch:
                file.write(lines.ended(held, more=True))
                held = line
    file.write(lines.ended(held, more=False))


async def import_file(ledger: Ledger, file: BinaryIO, name: str) -> Imported:
    """Import an export in one transaction, so that all of it is added or none."""
    return await ledger.transact(lambda transaction: replay(transaction, lines.records(file, name)), write=True)
