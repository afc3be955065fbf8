"""The SDK's front door."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Unpack

from turnkeeper.client import options as opts
from turnkeeper.client.creation import create
from turnkeeper.client.goal import GoalHandle
from turnkeeper.client.session import Session, refuse_inside_turn
from turnkeeper.core.errors import UnknownGoal
from turnkeeper.core.spec import Options
from turnkeeper.core.status import Status
from turnkeeper.core.values import checked_id, parse
from turnkeeper.ledger.audit import AuditReport, audit_goal
from turnkeeper.settings import Settings
from turnkeeper.workspace import functions


@asynccontextmanager
async def connect(*, home: str | Path | None = None, ledger: str | None = None) -> AsyncIterator["Keeper"]:
    """Open Turnkeeper, by the environment's settings unless these are given.

    On the way out, a step that this process has begun is finished; after an exception it is ended,
    and runs again later.
    """
    session, at_once = Session(Settings.from_environment(home, ledger)), True
    try:
        yield Keeper(session)
        at_once = False
    finally:
        await session.close(at_once=at_once)


class Keeper:
    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def home(self) -> Path:
        return self._session.settings.home

    def goal(self, goal_id: str) -> GoalHandle:
        return GoalHandle(self._session, checked_id("Goal", goal_id))

    async def create_goal(
        self,
        objective: str | None = None,
        *,
        goal_id: str | None = None,
        todos: Sequence[str] = (),
        plan: str | Path | None = None,
        folder: str | Path = ".",
        require_agent: bool = False,
        **options: Unpack[opts.GoalOptions],
    ) -> GoalHandle:
        """Create a Goal, or give an existing one these options. Nothing runs."""
        refuse_inside_turn()
        code = {option: value for option, value in options.items() if callable(value)}
        names = {option: functions.name_of(function, option) for option, function in code.items()}
        named = {
            "objective": objective,
            "goal": goal_id,
            "todo": todos or None,
            "plan": plan and str(plan),
            **options,
            **names,
        }
        given = parse(Options, {name: value for name, value in named.items() if value is not None}, "Bad option")
        goal = await create(self._session, given, Path(folder), to_run=require_agent)
        for option, function in code.items():
            functions.register(goal.goal_id, names[option], function)
        return goal

    async def goals(self) -> list[Status]:
        """Every Goal, without its Todos."""
        return [await self.goal(goal_id).status(todo_limit=0) for goal_id in await self._session.ledger.positions()]

    async def audit(self, goal_id: str | None = None) -> AuditReport:
        """Check one Goal's history, or every Goal's, against the receipt contract."""
        ledger, report = self._session.ledger, AuditReport()
        goal_ids = list(await ledger.positions())
        if goal_id is not None and goal_id not in goal_ids:
            raise UnknownGoal(goal_id)
        for each in [goal_id] if goal_id else goal_ids:
            await ledger.query(partial(audit_goal, goal_id=each, report=report), report)
        return report

    async def temporal_ui(self) -> str | None:
        """The embedded server's UI, which this starts if need be. None on a server of your own."""
        return (await self._session.runtime()).ui

    async def serve(self, drain: asyncio.Event | None = None) -> None:
        """Be a standing worker for every Goal, until `drain` is set and the running Turns have finished."""
        from turnkeeper.worker.standing import serve_all

        refuse_inside_turn()
        await serve_all(await self._session.runtime(), drain or asyncio.Event())

    async def down(self) -> bool:
        """Stop the embedded server, and say whether it was up. Nothing is lost."""
        from turnkeeper.worker.server import EmbeddedServer

        refuse_inside_turn()
        return await EmbeddedServer(self._session.settings).stop()
