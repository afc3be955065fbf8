"""What workers pin up for other hosts to read: that they are alive, and the tails of logs.

Neither is a fact of a Goal, so neither is an event or part of an export.
"""

from collections.abc import Collection, Mapping
from datetime import timedelta

import sqlalchemy as sa

from turnkeeper.core.payloads import Role
from turnkeeper.ledger.ledger import Ledger
from turnkeeper.ledger.tables import tails, workers
from turnkeeper.runner.output import Tail

PULSE = timedelta(seconds=2)
SILENCE = 4 * PULSE
KEPT_TURNS, TAIL_BYTES = 500, 32 << 10


async def show_life(ledger: Ledger, worker_id: str, queue: str, roles: Collection[Role]) -> None:
    """With no roles, the worker signs off."""
    now = ledger.clock()

    def write(connection: sa.Connection) -> None:
        long_gone = workers.c.seen_at < (now - timedelta(days=1)).timestamp()
        connection.execute(workers.delete().where((workers.c.worker_id == worker_id) | long_gone))
        for role in roles:
            row = {"worker_id": worker_id, "role": role, "queue": queue, "seen_at": now.timestamp()}
            connection.execute(workers.insert(), row)

    await ledger.write_side_table("workers", write)


async def served_roles(ledger: Ledger, queue: str) -> set[str]:
    alive = workers.c.seen_at > (ledger.clock() - SILENCE).timestamp()
    query = sa.select(workers.c.role).where(workers.c.queue == queue, alive)
    return await ledger.query(lambda connection: set(connection.scalars(query)), set())


async def pin_tails(ledger: Ledger, goal_id: str, number: int, texts: Mapping[str, Tail]) -> None:
    def write(connection: sa.Connection) -> None:
        replaced = (tails.c.number == number) & tails.c.name.in_(texts)
        connection.execute(
            tails.delete().where(tails.c.goal_id == goal_id, replaced | (tails.c.number <= number - KEPT_TURNS))
        )
        rows = [{"goal_id": goal_id, "number": number, "name": name, **vars(tail)} for name, tail in texts.items()]
        connection.execute(tails.insert(), rows)

    await ledger.write_side_table(f"tails {goal_id}", write)


async def read_tails(ledger: Ledger, goal_id: str, number: int) -> dict[str, Tail]:
    query = tails.select().where(tails.c.goal_id == goal_id, tails.c.number == number)
    return await ledger.query(lambda c: {row.name: Tail(row.data, row.size) for row in c.execute(query)}, {})


async def drop_tails(ledger: Ledger, goal_id: str) -> None:
    await ledger.write_side_table(
        f"tails {goal_id}", lambda c: c.execute(tails.delete().where(tails.c.goal_id == goal_id))
    )
