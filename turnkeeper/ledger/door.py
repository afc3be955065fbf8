"""The one door: lock the Goal, let a rule decide, then append its events and update the tables together."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from turnkeeper.core.admission import expire_leases
from turnkeeper.core.books import Books
from turnkeeper.core.errors import LedgerFault, UnknownGoal
from turnkeeper.core.events import KINDS, Entry, Event, GoalCreated
from turnkeeper.core.models import Goal
from turnkeeper.core.notices import queue_notices
from turnkeeper.ledger import database
from turnkeeper.ledger.books import SqlBooks, moment
from turnkeeper.ledger.tables import events, goals

P = ParamSpec("P")
T = TypeVar("T")

_ENTRIES = (
    sa.select(events.c.seq, events.c.at, events.c.kind, events.c.body)
    .where(events.c.goal_id == sa.bindparam("goal"), events.c.seq > sa.bindparam("after"))
    .order_by(events.c.seq)
    .limit(1000)
)


class Ledger:
    def __init__(self, url: str, clock: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self.path = database.ledger_path(url)
        self._clock = clock
        self._connection: sa.Connection | None = None
        # One thread: waiting for a lock never stalls heartbeats, and this process never queues behind itself.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="ledger")

    async def change(
        self, goal_id: str, rule: Callable[Concatenate[Books, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Apply a rule. If it raises, nothing is written."""
        return await self._apply(goal_id, lambda books: rule(books, *args, **kwargs), write=True)

    async def read(
        self, goal_id: str, rule: Callable[Concatenate[Books, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Ask a rule, and write nothing whatever it records."""
        return await self._apply(goal_id, lambda books: rule(books, *args, **kwargs), write=False)

    async def create(self, created: GoalCreated, rule: Callable[[Books], T]) -> T:
        """Apply a rule to a Goal that is created first, unless someone else just has."""
        return await self._apply(created.goal_id, rule, write=True, created=created)

    async def goal(self, goal_id: str) -> Goal:
        return await self.read(goal_id, lambda books: books.goal)

    async def positions(self) -> dict[str, int]:
        """Every Goal, with the number of its latest event."""
        query = sa.select(goals.c.goal_id, goals.c.seq).order_by(goals.c.goal_id)
        return await self.query(lambda connection: {row[0]: row[1] for row in connection.execute(query)}, {})

    async def entries(self, goal_id: str, after: int = 0, kind: type[Event] | None = None) -> list[Entry]:
        """The next events of a Goal, up to a thousand."""
        values = {"goal": goal_id, "after": after}
        query = _ENTRIES.where(events.c.kind == kind.__name__) if kind else _ENTRIES
        rows: list[Any] = await self.query(lambda connection: list(connection.execute(query, values)), [])
        return [Entry(seq, moment(at), KINDS[name].model_validate_json(body)) for seq, at, name, body in rows]

    async def query(self, reader: Callable[[sa.Connection], T], if_absent: T) -> T:
        return if_absent if self._is_absent() else await self._transact(reader, write=False)

    async def close(self) -> None:
        if self._connection:
            await asyncio.wrap_future(self._thread.submit(self._connection.close))
        self._thread.shutdown()

    def _is_absent(self) -> bool:
        return self._connection is None and not self.path.exists()

    async def _apply(
        self, goal_id: str, rule: Callable[[Books], T], *, write: bool, created: GoalCreated | None = None
    ) -> T:
        def through_the_door(connection: sa.Connection) -> T:
            books = SqlBooks(connection, goal_id, self._clock())
            if not books.exists:
                if created is None:
                    raise UnknownGoal(goal_id)
                books.record(created)
            expire_leases(books)
            answer = rule(books)
            if write:
                queue_notices(books, books.recorded)
                books.flush()
            return answer

        if created is None and self._is_absent():
            raise UnknownGoal(goal_id)
        return await self._transact(through_the_door, write=write)

    async def _transact(self, work: Callable[[sa.Connection], T], *, write: bool) -> T:
        def in_thread() -> T:
            try:
                self._connection = self._connection or database.connect(self.path)
                with database.transaction(self._connection, write=write):
                    return work(self._connection)
            except sa.exc.DatabaseError as error:
                raise LedgerFault(f"The ledger {self.path} failed: {error.orig}") from error

        return await asyncio.wrap_future(self._thread.submit(in_thread))
