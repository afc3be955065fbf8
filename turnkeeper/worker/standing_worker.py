"""`turnkeeper worker`: a standing worker for a cluster's queue and for this machine's Goals, until it is drained."""

import asyncio
import time
from collections.abc import Awaitable, Mapping
from contextlib import nullcontext

from temporalio.api.workflowservice.v1 import GetSystemInfoRequest
from temporalio.client import Client
from temporalio.service import RPCError

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core.agenda import Outlook, outlook
from turnkeeper.core.errors import LedgerFault
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal
from turnkeeper.core.payloads import Role
from turnkeeper.ledger.workers import ANNOUNCE_SECONDS, SILENCE_SECONDS, Duty, first_with, home_goals, locked_by_others
from turnkeeper.logs import log
from turnkeeper.worker.connection import Connection, reporting_runtime
from turnkeeper.worker.goal_watcher import NEVER, GoalWatcher
from turnkeeper.worker.interceptors import ActivityInterceptor
from turnkeeper.worker.local_goals import LocalGoals
from turnkeeper.worker.monitor import Facts, Monitor
from turnkeeper.worker.pull_request_watcher import PullRequestWatcher
from turnkeeper.worker.schedules import keep_schedule
from turnkeeper.worker.server import free_port
from turnkeeper.worker.worker import ALL_ROLES, Worker
from turnkeeper.workspace.clearing import clear

_BACKGROUND_SLOTS = 100


async def until_first(*work: Awaitable[object]) -> None:
    """Run these together until one returns or raises, and then cancel the rest."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def serve(
    context: ActivityContext,
    client: Client | None,
    queue: str | None,
    slots: Mapping[Role, int],
    drain: asyncio.Event,
    *,
    listen: str | None = None,
    is_plugin: bool = False,
) -> None:
    """Serve until `drain` is set and what is running has finished. With no `queue`, serve only this machine's Goals.

    `slots` has the limit of each role to take, `agents` or `settlement`. A plugin runs beside a program's own Temporal
    worker, which polls for settlement, and it leaves this machine's Goals alone.
    """
    await context.ledger.change_counter()  # A ledger that cannot be opened is an error at once.
    monitor = Monitor(sdk_metrics=f"127.0.0.1:{free_port()}" if listen and not client else None)
    runtime = None if client else reporting_runtime(monitor.sdk_metrics)
    connection = await Connection.open(context.settings, client, runtime)
    worker = Worker(context, connection, [ActivityInterceptor(monitor.measuring)])
    try:
        with monitor.listening(listen) if listen else nullcontext():
            await _Service(worker, monitor, queue, slots, is_plugin).run(drain)
    finally:
        await worker.close(at_once=True)


class _Service:
    """The loops of a standing worker: until the drain, two visit the Goals and the forges. One checks its health."""

    def __init__(
        self, worker: Worker, monitor: Monitor, queue: str | None, slots: Mapping[Role, int], is_plugin: bool
    ) -> None:
        self._worker, self._context, self._monitor, self._queue = worker, worker.context, monitor, queue
        self._duties, self._settles = {Duty(queue, role) for role in slots if queue}, "settlement" in slots
        self._local: LocalGoals | None = None
        if self._settles and not is_plugin:
            self._local = LocalGoals(worker, ALL_ROLES if "agents" in slots else {"settlement", "background"})
            self._duties |= {Duty(home_goals(), role) for role in slots}
        if queue:
            all_slots: dict[Role, int] = {**slots, "background": _BACKGROUND_SLOTS} if self._settles else {**slots}
            worker.serve_queue(queue, all_slots, polled_elsewhere=["settlement"] if is_plugin else [])
        self._pull_requests = PullRequestWatcher(self._context, self._to_watch)
        worker.start_loops()

    async def run(self, drain: asyncio.Event) -> None:
        await until_first(self._check_health(drain), self._work_then_drain(drain))

    async def _work_then_drain(self, drain: asyncio.Event) -> None:
        worker = self._worker
        await until_first(drain.wait(), GoalWatcher(self._context.ledger, self._visit).run(), self._pull_requests.run())
        self._monitor.unready, worker.standing_duties = "draining", set()
        await worker.announce()
        # Agents first, so that a lone worker can still settle what they finish.
        await asyncio.gather(
            worker.stop_serving(self._queue or "", ["agents"]), *([self._local.drain()] if self._local else [])
        )
        await worker.stop_serving_all(at_once=False)

    async def _visit(self, goal_id: str) -> float:
        """Update one Goal's metrics, clear its folders if it was removed, and serve it if it is this machine's.

        For a routine's template, keep its Schedule instead.
        """

        def look(state: GoalState) -> tuple[Facts, Outlook]:
            return Facts.of(state), outlook(state)

        facts, now = await self._context.ledger.read(goal_id, look)
        goal, settings = now.goal, self._context.settings
        if goal.cleared:
            await clear(settings, goal)
        is_local = self._local and settings.can_host(goal)
        is_served = is_local or (self._settles and self._queue and goal.place.queue == self._queue)
        if is_served and not goal.routine:
            self._monitor.facts[goal_id] = facts
            self._pull_requests.update(goal)
        else:
            self._monitor.facts.pop(goal_id, None)
            self._pull_requests.forget(goal_id)
        seconds = await self._local.visit(now) if self._local else NEVER
        if is_served and goal.routine:
            seconds = min(seconds, await keep_schedule(self._context, self._worker.client, goal))
        return seconds

    async def _to_watch(self, goals: list[Goal]) -> list[Goal]:
        """Return the Goals whose forges this worker is to ask. One worker asks for all, and a `run` for its own."""
        ledger, settings, me = self._context.ledger, self._context.settings, self._context.worker_id
        duties = {goal.place.queue: Duty(goal.place.queue or home_goals(), "settlement") for goal in goals}
        mine = [queue for queue, duty in duties.items() if await first_with(ledger, settings, duty) in (None, me)]
        driven = await locked_by_others(ledger, settings, [goal.ref.workflow_id for goal in goals], me)
        return [goal for goal in goals if goal.place.queue in mine and goal.ref.workflow_id not in driven]

    async def _check_health(self, drain: asyncio.Event) -> None:
        """Keep `/readyz` up to date, and offer to take work only while both servers answer."""
        worker, monitor = self._worker, self._monitor
        while True:
            await worker.check()
            try:
                async with asyncio.timeout(SILENCE_SECONDS):
                    await worker.client.workflow_service.get_system_info(GetSystemInfoRequest())
                    await self._context.ledger.change_counter()
                trouble = None
            except (RPCError, LedgerFault, TimeoutError) as error:
                trouble = {RPCError: "no Temporal", LedgerFault: "no ledger"}.get(type(error), "no answer")
                if trouble != monitor.unready:
                    log.warning("not ready", cause=trouble, reason=str(error))
            unready = "draining" if drain.is_set() else trouble
            if (duties := set() if unready else self._duties) != worker.standing_duties:
                worker.standing_duties = duties
                await worker.announce()
            monitor.unready, monitor.checked_at = "draining" if drain.is_set() else trouble, time.monotonic()
            await asyncio.sleep(ANNOUNCE_SECONDS)
