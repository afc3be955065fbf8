"""The steps as Temporal activities. Heartbeats, logging and the translation of errors are here, once."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta

import structlog
from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetStickyTaskQueueRequest
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from turnkeeper.activities import owner_commands
from turnkeeper.activities.admit import admit
from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.execute import execute
from turnkeeper.activities.goal_checks import run_final_check
from turnkeeper.activities.quota_spend import quota_spend
from turnkeeper.activities.search_attributes import flag, is_searchable
from turnkeeper.activities.validate import validate
from turnkeeper.activities.writeback import writeback
from turnkeeper.core import settlement, steering
from turnkeeper.core.agenda import agenda
from turnkeeper.core.errors import CannotRun, Delay, LedgerFault, Refusal, Superseded, UnknownGoal
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Turn
from turnkeeper.core.payloads import Admission, Agenda, Role, StepInput, Survey, TurnRef
from turnkeeper.logs import log
from turnkeeper.settings import scaled
from turnkeeper.workspace.folder import Interrupted

_HEARTBEAT_SECONDS = 0.5
# A step that has come to this attempt counts as stuck.
STUCK_ATTEMPT = 4


def _not_yet(reason: str) -> ApplicationError:
    return ApplicationError(reason, type="not_yet", category=ApplicationErrorCategory.BENIGN)


async def _leave_earlier_worker() -> None:
    """After a retry, the worker that has the Turn's and the Goal's workflows cached may be dead.

    Temporal would offer it the next task of each, and wait.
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


@contextmanager
def _for_this_ledger() -> Iterator[Callable[[GoalState], GoalState]]:
    """Fail a workflow that another ledger has left on this queue, even for a Goal of the same name."""
    workflow_id = activity.info().workflow_id or ""

    def own(state: GoalState) -> GoalState:
        if workflow_id.partition(":")[0] != state.goal.ref.workflow_id:
            raise UnknownGoal(workflow_id)
        return state

    try:
        yield own
    except UnknownGoal as error:
        raise ApplicationError("This worker's ledger has no such Goal.", type=error.code, non_retryable=True) from None


@dataclass
class Activities:
    context: ActivityContext
    # How the process that hosts the Goal's workflow wants it driven.
    wait: bool = True
    drain: asyncio.Event = field(default_factory=asyncio.Event)
    running: set[asyncio.Task[object]] = field(default_factory=set)

    def for_role(self, role: Role) -> list[Callable[..., object]]:
        work: dict[Role, list[Callable[..., object]]] = {
            "goal": [self.survey, self.verdict, self.send_notices, self.poll_waits],
            "agents": [self.execute],
            "settlement": [self.admit, self.validate, self.writeback, self.quota_spend],
        }
        return work[role]

    @activity.defn
    async def survey(self, survey: Survey) -> Agenda:
        with _for_this_ledger() as own:
            found = await self.context.ledger.read(
                survey.goal_id, lambda state: self.agenda(own(state), survey.running)
            )
        return replace(found, searchable=await is_searchable(activity.client()))

    def agenda(self, state: GoalState, running: list[TurnRef]) -> Agenda:
        return agenda(state, running, wait=self.wait, draining=self.drain.is_set())

    @activity.defn
    async def verdict(self, goal_id: str) -> None:
        async with self._alive():
            try:
                await run_final_check(self.context, goal_id)
            except CannotRun as error:
                await self.context.ledger.change(goal_id, steering.stop, str(error))

    @activity.defn
    async def send_notices(self, goal_id: str) -> None:
        async with self._alive():
            if not await owner_commands.send_notices(self.context, goal_id):
                raise _not_yet("A notification could not be sent.")

    @activity.defn
    async def poll_waits(self, goal_id: str) -> None:
        async with self._alive():
            await owner_commands.poll_once(self.context, goal_id, patiently=True)
            if await self.context.ledger.read(goal_id, owner_commands.has_waits):
                raise _not_yet("A Todo is still waiting.")

    @activity.defn
    async def admit(self, ref: TurnRef) -> Admission:
        with _for_this_ledger() as own:
            admission = await self.context.ledger.change(ref.goal_id, lambda state: admit(own(state), ref))
        names = {"goal": ref.goal_id, "turn": ref.turn_id, "effect_id": admission.effect_id}
        log.info("step ended", step="admit", action=admission.action, **names)
        return admission

    @activity.defn
    async def execute(self, order: StepInput) -> str:
        return await self._step(execute, order)

    @activity.defn
    async def validate(self, order: StepInput) -> str:
        return await self._step(validate, order)

    @activity.defn
    async def writeback(self, order: StepInput) -> str:
        return await self._step(writeback, order)

    @activity.defn
    async def quota_spend(self, order: StepInput) -> str:
        return await self._step(quota_spend, order)

    async def _step(self, step: Callable[[ActivityContext, TurnRef], Awaitable[Turn]], order: StepInput) -> str:
        """Run a step, and say what the Turn is now: `settle` to go on, else `settled`, `closed` or `paused`."""
        ref, name, started = order.turn, step.__name__, time.monotonic()
        names = {"goal": ref.goal_id, "turn": ref.turn_id, "effect_id": order.effect_id, "step": name}
        with structlog.contextvars.bound_contextvars(**names):
            async with self._alive(), self._translated(ref):
                turn = await step(self.context, ref)
                await _leave_earlier_worker()
            if not turn.remaining:
                action = "closed" if turn.ending else "settled"
            else:
                action = "paused" if name in turn.remaining else "settle"
            log.info("step ended", action=action, ms=round((time.monotonic() - started) * 1000))
        return action

    @asynccontextmanager
    async def _alive(self) -> AsyncIterator[None]:
        async def beat() -> None:
            while True:
                await asyncio.sleep(scaled(_HEARTBEAT_SECONDS).total_seconds())
                activity.heartbeat()

        task, heart = asyncio.current_task(), asyncio.create_task(beat())
        assert task
        self.running.add(task)
        try:
            yield
        finally:
            heart.cancel()
            self.running.discard(task)

    @asynccontextmanager
    async def _translated(self, ref: TurnRef) -> AsyncIterator[None]:
        ledger = self.context.ledger
        try:
            yield
        except (Superseded, Interrupted) as overtaken:
            raise ApplicationError(str(overtaken), type="superseded") from None
        except (Delay, CannotRun, OSError) as fault:
            # A passing fault: Temporal retries it, and `status` says why meanwhile.
            if (info := activity.info()).attempt == 1:
                log.warning("step will be retried", reason=str(fault))
            elif info.attempt.bit_count() == 1 and info.attempt >= STUCK_ATTEMPT and info.workflow_id:
                await flag(activity.client(), info.workflow_id, stuck=True)  # This needs no ledger.
            with suppress(LedgerFault):
                await ledger.change(ref.goal_id, settlement.record_delay, ref, str(fault))
            raise
        except Refusal as refusal:
            raise ApplicationError(str(refusal), type=refusal.code, non_retryable=True) from None
        except Exception as bug:
            # Trying again could launch a paid agent each time, to no end.
            log.exception("stopping the Goal")
            await ledger.change(ref.goal_id, steering.stop, f"Turnkeeper met a fault of its own: {bug!r}.")
            raise ApplicationError(repr(bug), type="bug", non_retryable=True) from bug
