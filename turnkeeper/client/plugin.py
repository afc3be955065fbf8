"""Turnkeeper inside a Temporal worker that the program already runs."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from temporalio.plugin import SimplePlugin
from temporalio.worker import Worker, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from turnkeeper.activities.definitions import Activities
from turnkeeper.client.keeper import DEFAULT_MAX_AGENTS
from turnkeeper.client.session import Session
from turnkeeper.core.payloads import Role
from turnkeeper.settings import Settings
from turnkeeper.worker.pollers import WORKFLOWS
from turnkeeper.worker.standing_worker import serve, until_first


def _passing_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    """Let Temporal's workflow sandbox use Turnkeeper's modules as they are, instead of importing them for each run."""
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    return replace(runner, restrictions=runner.restrictions.with_passthrough_modules("turnkeeper"))


class TurnkeeperPlugin(SimplePlugin):
    """Makes a worker serve the Goals whose `TURNKEEPER_TASK_QUEUE` is its task queue. One plugin serves one worker.

    Agents and waits get task queues of their own beside it, so that settlement never waits behind them.
    """

    def __init__(
        self, *, max_agents: int = DEFAULT_MAX_AGENTS, home: str | Path | None = None, ledger: str | None = None
    ) -> None:
        self._session = Session(Settings.from_environment(home, ledger))
        # The program's own worker polls for settlement and sets its limit, so this 1 only names the role.
        self._slots: dict[Role, int] = {"settlement": 1, **({"agents": max_agents} if max_agents else {})}
        self._activities = Activities(self._session.context)
        super().__init__(
            "turnkeeper",
            workflows=WORKFLOWS,
            activities=self._activities.for_role("settlement"),
            workflow_runner=_passing_through,
        )

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        context, queue = self._session.context, worker.task_queue
        other_roles = serve(context, worker.client, queue, self._slots, asyncio.Event(), is_plugin=True)
        try:
            await until_first(next(worker), other_roles)
        finally:
            await self._end_steps()
            await self._session.close(at_once=True)

    async def _end_steps(self) -> None:
        """End the steps that the program's worker began. Its shutdown cancels only the attempts that wait for them."""
        running = self._activities.running
        while steps := list(running):
            for step in steps:
                running.end(step)
            await asyncio.sleep(0.02)
