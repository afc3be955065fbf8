"""`Ledger`, through which everything reads and changes a Goal.

A change is one transaction: lock the Goal, let a rule decide, then append its events and update the tables together.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Concatenate
from urllib.parse import unquote

import sqlalchemy as sa

from turnkeeper.core.admission import expire_leases
from turnkeeper.core.errors import BadInput, UnknownGoal
from turnkeeper.core.events import KINDS, Entry, Event, GoalCreated
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal
from turnkeeper.core.notices import queue_notices
from turnkeeper.ledger.database import Database, Transaction, refuse_newer
from turnkeeper.ledger.goal_state import SqlGoalState, moment
from turnkeeper.ledger.statements import FORMAT
from turnkeeper.ledger.tables import events, goals
from turnkeeper.settings import POSTGRES_SCHEMES
lazy from turnkeeper.ledger.journal import Journal
lazy from turnkeeper.ledger.postgres import Postgres
lazy from turnkeeper.ledger.sqlite import Sqlite

_GOALS = sa.select(goals.c.body).order_by(goals.c.goal_id)
_CHANGE_COUNTER = sa.select(sa.func.sum(goals.c.seq), FORMAT)
_ENTRIES = (
    sa.select(events.c.seq, events.c.at, events.c.kind, events.c.body)
    .where(events.c.goal_id == sa.bindparam("goal"), events.c.seq > sa.bindparam("after"))
    .order_by(events.c.seq)
    .limit(1000)
)


def open_database(url: str) -> Database:
    """Open the kind of ledger that the URL names. Only that kind's driver is imported, to keep start-up fast."""
    scheme, _, rest = url.strip().partition("://")
    if scheme in POSTGRES_SCHEMES:
        return Postgres(url.strip())
    if scheme == "file" and rest.startswith("/"):
        return Journal(Path(unquote(rest)))
    if scheme == "sqlite" and rest.startswith("/") and rest not in ("/", "/:memory:"):
        return Sqlite(Path(rest[1:]).expanduser().absolute())
    # The address is not repeated, because it may hold a password.
    raise BadInput("TURNKEEPER_LEDGER must have the form sqlite:///PATH, postgresql://HOST/DATABASE or file:///FOLDER.")


class Ledger:
    """An asynchronous interface to one ledger. Each transaction runs on one of its own threads."""

    def __init__(self, url: str, clock: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self.database, self.clock = open_database(url), clock
        # On threads, so that waiting for a database lock never stalls the event loop and its heartbeats.
        self._threads = ThreadPoolExecutor(self.database.threads, thread_name_prefix="ledger")

    async def change[**P, T](
        self, goal_id: str, rule: Callable[Concatenate[GoalState, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call a rule on the locked Goal, and store what it records. If the rule raises, nothing is written."""
        return await self._apply(goal_id, lambda state: rule(state, *args, **kwargs), write=True)

    async def read[**P, T](
        self, goal_id: str, rule: Callable[Concatenate[GoalState, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call a rule on the Goal, and discard whatever it records."""
        return await self._apply(goal_id, lambda state: rule(state, *args, **kwargs), write=False)

    async def create[T](self, created: GoalCreated, rule: Callable[[GoalState], T]) -> T:
        """Create the Goal unless it exists, and call a rule on it, in one transaction."""
        return await self._apply(created.goal_id, rule, write=True, created=created)

    async def goal(self, goal_id: str) -> Goal:
        return await self.read(goal_id, lambda state: state.goal)

    async def positions(self) -> dict[str, int]:
        """Return the id of every Goal, with the number of its latest event."""
        query = sa.select(goals.c.goal_id, goals.c.seq).order_by(goals.c.goal_id)
        return await self.query(lambda connection: {row[0]: row[1] for row in connection.execute(query)}, {})

    async def position(self, goal_id: str) -> int:
        """Return the number of the Goal's latest event."""
        query = sa.select(goals.c.seq).where(goals.c.goal_id == goal_id)
        if not (seq := await self.query(lambda connection: connection.scalar(query), None)):
            raise UnknownGoal(goal_id)
        return int(seq)

    async def position_before(self, goal_id: str, time: datetime) -> int:
        """Return the number of the Goal's last event before this time, or 0. It reads only the events since then."""
        earlier = sa.select(events.c.seq).where(events.c.goal_id == goal_id, events.c.at < time.timestamp())
        query = earlier.order_by(events.c.seq.desc()).limit(1)
        return int(await self.query(lambda connection: connection.scalar(query), None) or 0)

    async def goals(self) -> list[Goal]:
        """Return every Goal, without the templates of routines."""
        bodies = await self.query(lambda connection: list(connection.scalars(_GOALS)), list[str]())
        return [goal for goal in map(Goal.model_validate_json, bodies) if goal.routine is None]

    async def change_counter(self) -> int:
        """Return a number that changes whenever any Goal does. It is cheap enough to poll."""
        found: Sequence[Any] = await self.query(lambda connection: connection.execute(_CHANGE_COUNTER).one(), (0, ""))
        refuse_newer(found[1], "The ledger")
        return int(found[0] or 0)

    async def entries(self, goal_id: str, after: int = 0, *kinds: type[Event]) -> list[Entry]:
        """Return up to a thousand of the Goal's events after the number `after`, of these kinds or of all."""
        values = {"goal": goal_id, "after": after}
        query = _ENTRIES.where(events.c.kind.in_([kind.__name__ for kind in kinds])) if kinds else _ENTRIES
        rows: list[Any] = await self.query(lambda connection: list(connection.execute(query, values)), [])
        return [Entry(seq, moment(at), KINDS[name].model_validate_json(body)) for seq, at, name, body in rows]

    async def query[T](self, reader: Callable[[sa.Connection], T], if_absent: T) -> T:
        """Run SQL that only reads. If the ledger does not exist yet, return `if_absent` and do not create it."""
        if self.database.is_absent():
            return if_absent
        return await self.transact(lambda transaction: reader(transaction.connection), write=False)

    async def write_side_table(self, name: str, writer: Callable[[sa.Connection], object]) -> None:
        """Write to a table that is not derived from events, under a lock with this name."""

        def locked(transaction: Transaction) -> None:
            transaction.lock(name)
            writer(transaction.connection)

        await self.transact(locked, write=True, first_lock=name)

    async def transact[T](self, work: Callable[[Transaction], T], *, write: bool, first_lock: str = "") -> T:
        """Run `work` in one transaction, off the event loop."""
        return await asyncio.wrap_future(
            self._threads.submit(self.database.run, work, write=write, first_lock=first_lock)
        )

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown)
        self.database.close()

    async def _apply[T](
        self, goal_id: str, rule: Callable[[GoalState], T], *, write: bool, created: GoalCreated | None = None
    ) -> T:
        def apply_in(transaction: Transaction) -> T:
            state = SqlGoalState(transaction, goal_id, self.clock)
            if not state.exists:
                if created is None:
                    raise UnknownGoal(goal_id)
                state.record(created)
            expire_leases(state)
            answer = rule(state)
            if write:
                queue_notices(state, state.recorded)
                state.flush()
            return answer

        if created is None and self.database.is_absent():
            raise UnknownGoal(goal_id)
        return await self.transact(apply_in, write=write, first_lock=f"goal {goal_id}")
