"""One Goal: start the Turns that the ledger calls for, and sleep when there are none."""

import asyncio
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError, WorkflowAlreadyStartedError

from turnkeeper.core.payloads import Agenda, GoalRef, Survey, TurnInput, TurnRef
from turnkeeper.workflows.turn import (
    HEARTBEAT_TIMEOUT_SECONDS,
    LEDGER_TIMEOUT,
    NO_DEADLINE,
    TurnWorkflow,
    retries,
    start_options,
)

with workflow.unsafe.imports_passed_through():
    from turnkeeper.settings import scaled

MAX_HISTORY_EVENTS = 500
# On a cluster a workflow moves between workers, and each move replays all of it.
MAX_SHARED_HISTORY_EVENTS = 100
# The key of a memo that replaces both limits. A memo is part of the history, so every replay sees the same limit.
HISTORY_LIMIT = "history_limit"
_LOOK_AGAIN_SECONDS = 1


@workflow.defn
class GoalWorkflow:
    def __init__(self) -> None:
        self._woken, self._wakes = False, 0
        self._running: dict[TurnRef, asyncio.Task[None]] = {}

    @workflow.signal
    def wake(self) -> None:
        """It carries nothing, so one that is lost or doubled does no harm."""
        self._woken, self._wakes = True, self._wakes + 1

    @workflow.run
    async def run(self, goal: GoalRef) -> str:
        while not self._history_is_full(goal):
            self._woken, wakes = False, self._wakes
            agenda = await self._survey(goal)
            workflow.set_current_details(f"Last Decision: **{agenda.action}**. See `turnkeeper status {goal.goal_id}`")
            for turn in agenda.start:
                self._running[turn] = asyncio.create_task(self._turn(TurnInput(goal, turn), agenda.searchable, wakes))
            if agenda.last:
                await workflow.wait_condition(lambda: not self._running)
                return agenda.action
            if agenda.judge:
                await self._verdict(goal)
                continue
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._woken, timeout=agenda.sleep_seconds)
        await workflow.wait_condition(lambda: not self._running)
        workflow.continue_as_new(goal)

    def _history_is_full(self, goal: GoalRef) -> bool:
        """Starting anew means waiting for every lane, so that is put off while any is busy."""
        usual = MAX_SHARED_HISTORY_EVENTS if goal.shared_queue else MAX_HISTORY_EVENTS
        most: int = workflow.memo_value(HISTORY_LIMIT, usual)
        return workflow.info().get_current_history_length() >= most * (8 if self._running else 1)

    async def _turn(self, order: TurnInput, searchable: bool, wakes: int) -> None:
        try:
            await workflow.execute_child_workflow(
                TurnWorkflow.run,
                order,
                **start_options(order, searchable),
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            )
        except ChildWorkflowError:  # It was terminated. The ledger will say what is left to do.
            await workflow.sleep(_LOOK_AGAIN_SECONDS)
        except WorkflowAlreadyStartedError:  # A client or the reconciler started it, and its end brings a wake-up.
            if workflow.patched("await-wake"):
                await workflow.wait_condition(lambda: self._wakes > wakes)
            else:
                await workflow.sleep(_LOOK_AGAIN_SECONDS)
        del self._running[order.turn]
        self._woken = True

    async def _survey(self, goal: GoalRef) -> Agenda:
        agenda: Agenda = await workflow.execute_local_activity(
            "survey",
            Survey(goal.goal_id, list(self._running)),
            result_type=Agenda,
            start_to_close_timeout=LEDGER_TIMEOUT,
            retry_policy=retries(),
        )
        return agenda

    async def _verdict(self, goal: GoalRef) -> None:
        await workflow.execute_activity(
            "verdict",
            goal.goal_id,
            start_to_close_timeout=NO_DEADLINE,
            heartbeat_timeout=scaled(HEARTBEAT_TIMEOUT_SECONDS),
            retry_policy=retries(),
        )
