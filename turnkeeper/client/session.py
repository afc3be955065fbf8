"""What the SDK's handles share: the ledger, and Temporal once something needs it."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.goal_checks import run_final_check
from turnkeeper.core.decision import awaits_final_check
from turnkeeper.core.errors import BadInput, InsideTurn, LedgerFault
from turnkeeper.core.models import Goal
from turnkeeper.ledger.ledger import Ledger
from turnkeeper.runner.processes import is_under_a_supervisor
from turnkeeper.settings import INSIDE_TURN, Settings
from turnkeeper.workspace.git import repository_top

if TYPE_CHECKING:
    from temporalio.client import Client

    from turnkeeper.worker.connection import Runtime

T = TypeVar("T")


def refuse_inside_turn() -> None:
    if INSIDE_TURN in os.environ or is_under_a_supervisor():
        raise InsideTurn("Only the owner can do this, and this command is running inside a Turn.")


class Session:
    def __init__(self, settings: Settings, temporal: "Client | None" = None) -> None:
        self.temporal = temporal
        self.settings, self.ledger = settings, Ledger(settings.ledger)
        self.context = ActivityContext(settings, self.ledger)
        self._runtime: Runtime | None = None
        self._connecting = asyncio.Lock()

    async def goal_in(self, folder: Path) -> str:
        """The id of the one Goal of the repository, or of the in-place folder, that `folder` is in."""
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
        from turnkeeper.worker.address import connect_config

        return bool(self.temporal or connect_config().get("target_host"))

    async def patiently(self, read: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """For a stream that is to outlast a restart of PostgreSQL."""
        while self.settings.has_postgres:
            with suppress(LedgerFault):
                return await read(*arguments)
            await asyncio.sleep(1)
        return await read(*arguments)

    async def run_final_check(self, goal: Goal) -> None:
        """Have `--done-when` judge a Goal that does not replan, if it is due to."""
        if not goal.spec.no_replan or not await self.ledger.read(goal.goal_id, awaits_final_check):
            return
        if goal.place.queue:
            from turnkeeper.worker.turns import ask_for_final_check

            await ask_for_final_check(await self.runtime(), goal)
        elif not self.is_elsewhere(goal):
            await run_final_check(self.context, goal.goal_id)

    def is_elsewhere(self, goal: Goal) -> bool:
        """Whether it is another machine's own Goal, which this one can read and steer but not run."""
        return self.settings.has_postgres and not goal.place.queue and not goal.place.folder.is_dir()

    async def runtime(self) -> "Runtime":
        async with self._connecting:
            if self._runtime is None:
                # Imported here, because reads need only the ledger and Temporal's SDK is slow to load.
                from turnkeeper.worker.connection import Runtime

                runtime = Runtime(self.context)
                try:
                    await runtime.connect(self.temporal)
                except BaseException:
                    await runtime.close(at_once=True)
                    raise
                self._runtime = runtime
        return self._runtime

    async def close(self, *, at_once: bool) -> None:
        try:
            if self._runtime:
                await self._runtime.close(at_once=at_once)
        finally:
            await self.ledger.close()
