"""What the SDK's handles share: the ledger, and Temporal once something needs it."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

lazy from temporalio.client import Client

from turnkeeper.activities.advance import advance_branch
from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.goal_checks import run_final_check
from turnkeeper.core.decision import awaits_final_check, has_checks_due
from turnkeeper.core.errors import BadInput, InsideTurn, LedgerFault, WrongShell
from turnkeeper.core.models import Goal
from turnkeeper.ledger.ledger import Ledger
from turnkeeper.runner.processes import is_under_a_supervisor
from turnkeeper.settings import INSIDE_TURN, Settings
from turnkeeper.workspace.git import repository_top
lazy from turnkeeper.worker.address import connect_config
lazy from turnkeeper.worker.connection import Connection
lazy from turnkeeper.worker.driving import ask_for_final_check
lazy from turnkeeper.worker.worker import Worker


def refuse_inside_turn() -> None:
    """Refuse a command that is the owner's alone, if an agent or a check is the caller."""
    if INSIDE_TURN in os.environ or is_under_a_supervisor():
        raise InsideTurn("Only the owner can do this, and this command is running inside a Turn.")


class Session:
    """One open connection of the SDK. `Keeper` and the handles that it gives out all hold the same one."""

    def __init__(self, settings: Settings, temporal: Client | None = None) -> None:
        self.temporal = temporal
        self.settings, self.ledger = settings, Ledger(settings.ledger)
        self.context = ActivityContext(settings, self.ledger)
        self._worker: Worker | None = None
        self._connecting = asyncio.Lock()

    async def goal_in(self, folder: Path) -> str:
        """Return the id of the Goal whose repository or folder holds `folder`. Refuse unless there is just one."""
        folder, settings = folder.resolve(), self.settings
        top = repository_top(folder)

        def is_here(goal: Goal) -> bool:
            place = goal.place
            if folder.is_relative_to(settings.goal_folder(goal)):
                return True
            if not settings.made_here(goal):
                return False
            return place.folder == folder or bool(top and (place.checkout or place.folder) == top)

        goals = await self.ledger.goals()
        here = [goal for goal in goals if is_here(goal)]
        here = here or [goal for goal in goals if is_here(await self.context.follow_repository(goal, folder))]
        names = [goal.goal_id for goal in here if not goal.cleared] or [goal.goal_id for goal in here]
        if len(names) != 1:
            listed = (
                f"{len(names)} Goals: {', '.join(names[:8])}" if names else "no Goal. List all with: turnkeeper status"
            )
            raise BadInput(f"Name the Goal. This folder has {listed}")
        return names[0]

    @property
    def is_cluster(self) -> bool:
        """Whether other hosts can reach both the ledger and Temporal."""
        if not self.settings.has_postgres:
            return False
        return bool(self.temporal or connect_config().get("target_host"))

    async def patiently[T](self, read: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """Repeat a read until PostgreSQL answers, so that a stream outlasts a restart of the database."""
        while self.settings.has_postgres:
            with suppress(LedgerFault):
                return await read(*arguments)
            await asyncio.sleep(1)
        return await read(*arguments)

    async def run_final_check(self, goal: Goal, *, as_visitor: bool = False) -> None:
        """Do what is due between Turns: move the branch over approved work, catch up, and run the final check."""
        await self.advance_branch(goal)
        if not await self.ledger.read(goal.goal_id, lambda state: awaits_final_check(state) or has_checks_due(state)):
            return
        if goal.place.queue:
            await ask_for_final_check(await self.worker(), goal)
        elif not self.is_elsewhere(goal):
            with suppress(WrongShell):  # The Goal's own next command runs it again.
                await run_final_check(replace(self.context, is_visitor=as_visitor), goal.goal_id)

    async def advance_branch(self, goal: Goal) -> None:
        """Move a Goal's branch over the work that has been approved. A cluster's workers do that for its Goals."""
        if goal.is_diverted and not (goal.place.queue or self.is_elsewhere(goal)):
            await advance_branch(self.context, goal.goal_id)

    def is_elsewhere(self, goal: Goal) -> bool:
        """Whether the Goal runs only on another machine. This one can then read and steer it, but not run it."""
        return self.settings.has_postgres and not goal.place.queue and not goal.place.folder.is_dir()

    async def worker(self) -> Worker:
        """Return this session's worker, connecting to Temporal the first time. It serves nothing until asked."""
        async with self._connecting:
            if self._worker is None:
                self._worker = Worker(self.context, await Connection.open(self.settings, self.temporal))
        return self._worker

    async def close(self, *, at_once: bool) -> None:
        try:
            if self._worker:
                await self._worker.close(at_once=at_once)
        finally:
            await self.context.forges.close()
            await self.ledger.close()
