"""Keeping one Goal's workflows true to the ledger: wake what sleeps, and start again what is lost."""

import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

import psutil
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.definitions import STUCK_ATTEMPT
from turnkeeper.activities.search_attributes import flag
from turnkeeper.core import settlement
from turnkeeper.core.agenda import agenda, awaiting_work
from turnkeeper.core.goal_state import GoalState, ref_of, turn_input_of
from turnkeeper.core.models import Goal, Turn
from turnkeeper.core.payloads import Agenda
from turnkeeper.logs import log
from turnkeeper.worker.attendance import absence
from turnkeeper.worker.starting import start_turn, wake_goal
from turnkeeper.worker.stuck import diagnose, running
from turnkeeper.workflows.labels import STUCK

INSPECT_SECONDS = 3
_LONGEST_GAP_SECONDS = 20
_BEHIND_SECONDS, _DEAF_SECONDS = 1, 15
# A healthy Turn gets its search attributes once one step has lasted this long.
_LABEL_SECONDS = 15


@dataclass(frozen=True)
class Look:
    goal: Goal
    # The Turns that need a workflow, and what the Goal's own would do if it looked now.
    loose: list[Turn]
    agenda: Agenda


def look_at(state: GoalState, *, wait: bool = True, draining: bool = False) -> Look:
    """Ask it without writing."""
    goal, loose = state.goal.model_copy(), awaiting_work(state)
    return Look(goal, loose, agenda(state, [ref_of(goal, turn) for turn in loose], wait=wait, draining=draining))


class Reconciler:
    def __init__(self, context: ActivityContext, client: Client) -> None:
        self._context, self._client = context, client
        self._news: object = None
        self._woken_at: float | None = None
        self._due, self._patience, self._grace = 0.0, _DEAF_SECONDS, _BEHIND_SECONDS
        self._inspections: dict[object, tuple[float, float]] = {}

    async def wake(self, look: Look) -> None:
        """Once, and only for what is still there at a second look: between two Turns the workflow needs no telling."""
        goal, todo, now = look.goal, look.agenda, time.monotonic()
        has_news = todo.start or todo.judge or todo.last
        news = (todo.start, todo.last, goal.turns, goal.frontier_version) if has_news else None
        if news is None or news != self._news:
            self._news, self._woken_at, self._due = news, None, now
            self._patience, self._grace = _DEAF_SECONDS, _BEHIND_SECONDS
            return
        if now < self._due:
            return
        workflow = await running(self._client, goal.ref.workflow_id)
        if workflow is None:
            if not todo.last:
                await wake_goal(self._client, goal.ref)
        elif workflow.task_queue == goal.ref.queue("goal") and _is_behind(workflow):
            # Signals would only add to what overloaded workers have to do.
            self._due, self._grace = now + self._grace, min(2 * self._grace, _DEAF_SECONDS)
            return
        elif self._woken_at is None or datetime.now(UTC) < workflow.start_time + timedelta(seconds=_DEAF_SECONDS):
            await self._tell(workflow, "wake")
        elif not (todo.judge or (todo.last and look.loose)):
            # It cannot be replayed, or waits for a child that was reset. It holds no facts, so it is replaced.
            await self._tell(workflow, "terminate")
            self._woken_at, self._patience = None, self._patience * 2
            return
        self._woken_at, self._due = now, now + self._patience

    async def _tell(self, workflow: WorkflowExecutionDescription, order: Literal["wake", "terminate"]) -> None:
        handle = self._client.get_workflow_handle(workflow.id, run_id=workflow.run_id)
        with suppress(RPCError):  # It has ended meanwhile.
            if order == "wake":
                await handle.signal("wake")
            else:
                await handle.terminate(reason="It did not act on the ledger, so it is started anew.")

    @property
    def seconds_to_wake(self) -> float | None:
        """How soon to look again, if the workflow has yet to be told of something."""
        return max(0, self._due - time.monotonic()) if self._news is not None and self._woken_at is None else None

    async def inspect(self, look: Look) -> float | None:
        """See that each Turn has a workflow, and that the UI knows whether it is stuck. Says when to again.

        One that has just moved on is not asked about. Most steps that last are healthy, so each is asked about less
        and less often.
        """
        now, known = time.monotonic(), self._inspections
        self._inspections = {}
        for turn in look.loose:
            key = turn.effect_id, turn.step, turn.delay
            first = now + INSPECT_SECONDS - _seconds_at_step(turn), INSPECT_SECONDS
            due, gap = self._inspections[key] = known.get(key, first)
            if due <= now:
                await self._inspect(look.goal, turn)
                self._inspections[key] = now + gap, min(2 * gap, _LONGEST_GAP_SECONDS)
        return min((due - now for due, _ in self._inspections.values()), default=None)

    async def _inspect(self, goal: Goal, turn: Turn) -> None:
        context, order = self._context, turn_input_of(goal, turn)
        workflow = await running(self._client, order.workflow_id)
        goal, turn = await context.goal_and_turn(order.turn)  # Afterwards, because it may have ended meanwhile.
        if goal.stop_reason or not turn.remaining:
            return
        if workflow is None:
            log.info("starting a Turn's workflow again", effect_id=turn.effect_id)
            await start_turn(self._client, order)
            return
        await hasten(self._client, goal, turn, workflow)
        no_worker = await absence(context, goal, {"settlement" if turn.result else "agents"})
        trouble = diagnose(goal, turn, workflow, no_worker)
        if trouble and trouble.cause == "workflow_failing":
            await context.ledger.change(goal.goal_id, settlement.record_delay, order.turn, trouble.last_error)
            return
        shown = workflow.typed_search_attributes.get(STUCK)
        if bool(trouble) != shown and (trouble or shown or _seconds_at_step(turn) > _LABEL_SECONDS):
            await flag(self._client, order.workflow_id, stuck=bool(trouble))


def _seconds_at_step(turn: Turn) -> float:
    began = turn.metered_at if turn.result else turn.admitted_at or turn.metered_at
    return max(0, (datetime.now(UTC) - max([began, *(receipt.at for receipt in turn.receipts)])).total_seconds())


def _is_behind(workflow: WorkflowExecutionDescription) -> bool:
    """Whether it has a task that a worker is yet to finish, and may well."""
    raw = workflow.raw_description
    return raw.HasField("pending_workflow_task") and raw.pending_workflow_task.attempt < STUCK_ATTEMPT


def _is_dead(identity: str) -> bool:
    """Whether the worker that Temporal names `pid@host` was a process on this host that has ended."""
    pid, _, host = identity.partition("@")
    if host != socket.gethostname() or not pid.isdecimal():
        return False
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    return True


async def hasten(client: Client, goal: Goal, turn: Turn, workflow: WorkflowExecutionDescription) -> None:
    """Spare a Turn the wait for a dead worker's heartbeat, or for a host of agents that it no longer needs."""
    for pending in workflow.raw_description.pending_activities:
        activity = client.get_async_activity_handle(
            workflow_id=workflow.id, run_id=workflow.run_id, activity_id=pending.activity_id
        )
        started = pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        with suppress(RPCError):  # It has moved on meanwhile.
            # A cluster's containers can share a host name and not see each other's processes.
            if started and goal.place.queue is None and _is_dead(pending.last_worker_identity):
                await activity.fail(ApplicationError("The worker died.", type="worker_died"))
                started = False
            if not started and pending.activity_id == "execute" and turn.result:
                await activity.complete("settle")
