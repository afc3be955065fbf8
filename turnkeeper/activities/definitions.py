"""The Temporal activities. Each calls a plain function of this package, with heartbeats and logging around it."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

import structlog
from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetStickyTaskQueueRequest
from temporalio.service import RPCError

from turnkeeper.activities import failures, owner_commands
from turnkeeper.activities.admit import admit
from turnkeeper.activities.advance import advance_branch
from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.execute import execute
from turnkeeper.activities.goal_checks import run_final_check
from turnkeeper.activities.quota_spend import quota_spend
from turnkeeper.activities.running import RunningSteps
from turnkeeper.activities.search_attributes import is_searchable
from turnkeeper.activities.validate import validate
from turnkeeper.activities.writeback import writeback
from turnkeeper.core import steering
from turnkeeper.core.agenda import agenda
from turnkeeper.core.errors import CannotRun, UnknownGoal, WrongShell
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Turn
from turnkeeper.core.payloads import Admission, Agenda, Role, StepInput, Survey, TurnRef
from turnkeeper.logs import log
lazy from turnkeeper.activities.fire_routine import clear_quiet_run, fire_routine
lazy from turnkeeper.activities.publish import publish


class StepKey(NamedTuple):
    """What the attempts at one step have in common: its task queue, its name, and the Turn or Todo that it is for."""

    task_queue: str
    name: str
    subject: str


class Activities:
    """The activities of one worker, for one set of task queues."""

    def __init__(self, context: ActivityContext) -> None:
        self.context, self.running = context, RunningSteps[StepKey]()

    def for_role(self, role: Role) -> list[Callable[..., object]]:
        """Return the activities that a task queue of this role accepts. Only the one for agents launches authors."""
        if role == "agents":
            return [self.execute, self.validate]
        of_turns = self.admit, self.validate, self.writeback, self.quota_spend
        of_jobs = self.send_notices, self.poll_waits, self.advance_branch, self.publish
        return [*of_turns, self.survey, self.final_check, *of_jobs, self.fire_routine, self.clear_quiet_run]

    @activity.defn
    async def admit(self, ref: TurnRef) -> Admission:
        async with failures.translated(self.context, ref.goal_id):
            admission = await self.context.ledger.change(ref.goal_id, _if_own_goal(partial(admit, ref=ref)))
        names = {"goal": ref.goal_id, "turn": ref.turn_id, "effect_id": admission.effect_id}
        log.info("step ended", step="admit", action=admission.action, **names)
        return admission

    @activity.defn
    async def execute(self, input: StepInput) -> str:
        return await self._run_step(execute, input)

    @activity.defn
    async def validate(self, input: StepInput) -> str:
        return await self._run_step(validate, input)

    @activity.defn
    async def writeback(self, input: StepInput) -> str:
        return await self._run_step(writeback, input)

    @activity.defn
    async def quota_spend(self, input: StepInput) -> str:
        return await self._run_step(quota_spend, input)

    @activity.defn
    async def survey(self, survey: Survey) -> Agenda:
        async with failures.translated(self.context, survey.goal_id):
            found = await self.context.ledger.read(
                survey.goal_id, _if_own_goal(partial(agenda, running=survey.running))
            )
        return replace(found, searchable=await is_searchable(activity.client()))

    @activity.defn(name="verdict")
    async def final_check(self, goal_id: str) -> None:
        async with failures.translated(self.context, goal_id):
            try:
                await self._wait_for(goal_id, partial(run_final_check, self.context, goal_id))
            except (CannotRun, WrongShell) as error:
                await self.context.ledger.change(goal_id, steering.stop, str(error))

    @activity.defn
    async def send_notices(self, goal_id: str) -> None:
        async with failures.translated(self.context, goal_id):
            all_sent = await self._wait_for(goal_id, partial(owner_commands.send_notices, self.context, goal_id))
        if not all_sent:
            raise failures.not_yet("A notification could not be sent.")

    @activity.defn
    async def poll_waits(self, goal_id: str, todo_id: str | None = None) -> None:
        poll = partial(owner_commands.poll_waits, self.context, goal_id, todo_id, patiently=True)
        async with failures.translated(self.context, goal_id):
            still_waiting = await self._wait_for(f"{goal_id}:{todo_id}", poll)
        if still_waiting:
            raise failures.not_yet("The Todo's --wait-for command has not succeeded yet.")

    @activity.defn
    async def advance_branch(self, goal_id: str) -> None:
        async with failures.translated(self.context, goal_id):
            has_moved = await self._wait_for(goal_id, partial(advance_branch, self.context, goal_id))
        if not has_moved:
            raise failures.not_yet("The Goal's branch cannot move yet. `turnkeeper status` says why.")

    @activity.defn
    async def publish(self, goal_id: str) -> None:
        async with failures.translated(self.context, goal_id):
            is_current = await self._wait_for(goal_id, partial(publish, self.context, goal_id))
        if not is_current:
            raise failures.not_yet("The pull request cannot be updated yet. `turnkeeper status` says why.")

    @activity.defn
    async def fire_routine(self, routine_id: str) -> None:
        async with failures.translated(self.context, routine_id):
            await self._wait_for(routine_id, partial(fire_routine, self.context, routine_id))

    @activity.defn
    async def clear_quiet_run(self, goal_id: str) -> None:
        async with failures.translated(self.context, goal_id):
            await self._wait_for(goal_id, partial(clear_quiet_run, self.context, goal_id))

    async def _run_step(
        self, step: Callable[[ActivityContext, TurnRef], Coroutine[Any, Any, Turn]], input: StepInput
    ) -> str:
        """Run one step of a Turn, and return its outcome for the workflow."""
        ref, name, started = input.turn, activity.info().activity_type, time.monotonic()
        names = {"goal": ref.goal_id, "turn": ref.turn_id, "effect_id": input.effect_id, "step": name}
        with structlog.contextvars.bound_contextvars(**names):
            async with failures.translated(self.context, ref.goal_id, ref):
                turn = await self._wait_for(str(input.effect_id), partial(step, self.context, ref))
            await _leave_earlier_worker()
            outcome = _outcome(turn, name)
            log.info("step ended", action=outcome.partition(":")[0], ms=round((time.monotonic() - started) * 1000))
        return outcome

    async def _wait_for[T](self, subject: str, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Start the work, or join an earlier attempt's, and send heartbeats until it ends."""
        info = activity.info()
        key, heartbeats = StepKey(info.task_queue, info.activity_type, subject), asyncio.create_task(_send_heartbeats())
        try:
            return await self.running.start_or_join(key, work)
        except asyncio.CancelledError:
            if (why := activity.cancellation_details()) and why.paused:
                self.running.end(key)  # An operator who pauses an agent wants it to stop spending.
            raise
        finally:
            heartbeats.cancel()


async def _send_heartbeats() -> None:
    timeout = activity.info().heartbeat_timeout
    while timeout:
        await asyncio.sleep(timeout.total_seconds() / 2)
        activity.heartbeat()


def _if_own_goal[T](rule: Callable[[GoalState], T]) -> Callable[[GoalState], T]:
    """Make a rule refuse a workflow that another ledger has left on this queue, even for a Goal of the same name."""
    workflow_id = activity.info().workflow_id or ""

    def checked(state: GoalState) -> T:
        if workflow_id.partition(":")[0] != state.goal.ref.workflow_id:
            raise UnknownGoal(workflow_id)
        return rule(state)

    return checked


def _outcome(turn: Turn, step: str) -> str:
    """Return `settle` if the Turn goes on to its next step, and otherwise `settled`, `paused` or `closed: REASON`.

    The reason is in fixed words, because the ledger's own can quote a user or an agent, and histories hold neither.
    """
    if not turn.ending:
        return "settled" if turn.has_ended else "paused" if step == turn.phase else "settle"
    if turn.ending.closure != "failed":
        return f"closed: {turn.ending.closure} at {step}, uncharged"
    if step == "execute":
        return "closed: the agent failed"
    return "closed: the check failed" if turn.checked_by else "closed: the agent's claim was refused"


async def _leave_earlier_worker() -> None:
    """After a retry, detach the Turn's and the Goal's workflows from the worker that has them cached.

    That worker may be dead, and Temporal would offer it the next task of each and wait.
    """
    info, client = activity.info(), activity.client()
    if info.attempt > 1 and info.workflow_id:
        for workflow_id in (info.workflow_id, info.workflow_id.partition(":")[0]):
            execution = WorkflowExecution(workflow_id=workflow_id)
            with suppress(RPCError):  # The Goal may have no workflow.
                await client.workflow_service.reset_sticky_task_queue(
                    ResetStickyTaskQueueRequest(namespace=client.namespace, execution=execution),
                    timeout=timedelta(seconds=1),
                )
