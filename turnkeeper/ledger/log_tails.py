"""The ends of Turns' logs, which workers copy to the ledger so that other hosts can read them.

They are not facts of a Goal, so they are neither events nor part of an export.
"""

from collections.abc import Mapping

import sqlalchemy as sa

from turnkeeper.ledger.ledger import Ledger
from turnkeeper.ledger.tables import tails
from turnkeeper.runner.output import Tail

KEPT_TURNS, TAIL_BYTES = 500, 32 << 10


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
