"""The workflow of one Goal: ask the ledger which Turns to start, start them, and sleep until something happens.

It wakes when one of its Turns ends, when a timer fires, or when the reconciler signals that the ledger was changed
from outside. It holds no facts, so a new run can always take the place of an old one.
"""

import asyncio
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError, FailureError, WorkflowAlreadyStartedError

from turnkeeper.core.payloads import Agenda, GoalRef, Survey, TurnInput, TurnRef
from turnkeeper.workflows import timeouts
from turnkeeper.workflows.start_options import turn_options
from turnkeeper.workflows.turn import TurnWorkflow

with workflow.unsafe.imports_passed_through():
    from turnkeeper.activities.definitions import Activities

_MAX_HISTORY_EVENTS = 500
# On a cluster a workflow moves between workers, and each move replays all of it.
_MAX_SHARED_HISTORY_EVENTS = 100
# The key of a memo that replaces both limits. A memo is part of the history, so every replay sees the same limit.
HISTORY_LIMIT = "history_limit"
_PAUSE_AFTER_FAILURE_SECONDS = 1


# A run that this release cannot replay fails, instead of hanging. The reconciler then starts a new one.
@workflow.defn(failure_exception_types=[workflow.NondeterminismError])
class GoalWorkflow:
    def __init__(self) -> None:
        self._running: dict[TurnRef, asyncio.Task[None]] = {}
        # Whether there is a reason to survey the ledger again, and how many `wake` signals have come.
        self._must_look, self._wakes = False, 0

    @workflow.signal
    def wake(self) -> None:
        """Ask the workflow to look at the ledger again. It carries nothing, so one too many does no harm."""
        self._must_look, self._wakes = True, self._wakes + 1

    @workflow.run
    async def run(self, goal: GoalRef) -> str:
        while not self._history_is_full(goal):
            self._must_look, wakes = False, self._wakes
            agenda = await self._survey(goal)
            for turn in agenda.start:
                self._running[turn] = asyncio.create_task(self._run_turn(TurnInput(goal, turn), agenda, wakes))
            if agenda.last:  # The Goal has ended, halted or been stopped.
                if await self._turns_end_before_next_wake(wakes):
                    return agenda.action
            elif agenda.judge:
                await self._run_final_check(goal)
            else:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._must_look, timeout=agenda.sleep_seconds)
        # Running Turns are left to go on. The next run finds them in the ledger.
        workflow.continue_as_new(goal)

    async def _turns_end_before_next_wake(self, wakes: int) -> bool:
        """Wait for the running Turns. Return False if a wake comes first, because the Goal may have work again."""
        await workflow.wait_condition(lambda: not self._running or self._wakes > wakes)
        return self._wakes == wakes

    def _history_is_full(self, goal: GoalRef) -> bool:
        usual = _MAX_SHARED_HISTORY_EVENTS if goal.shared_queue else _MAX_HISTORY_EVENTS
        most: int = workflow.memo_value(HISTORY_LIMIT, usual)
        # A new run spends some events on finding each running Turn, and must have room for more than that.
        return workflow.info().get_current_history_length() >= most + 20 * len(self._running)

    async def _survey(self, goal: GoalRef) -> Agenda:
        """Ask the ledger what to do next. `core/agenda.py` has the rule that answers."""
        agenda = await workflow.execute_local_activity_method(
            Activities.survey,
            Survey(goal.goal_id, list(self._running)),
            start_to_close_timeout=timeouts.LEDGER_TIMEOUT,
            retry_policy=timeouts.step_retries(),
        )
        workflow.set_current_details(f"Last Decision: **{agenda.action}**. See `turnkeeper status {goal.goal_id}`")
        return agenda

    async def _run_turn(self, input: TurnInput, agenda: Agenda, wakes: int) -> None:
        """Run one Turn as a child workflow, and have the ledger surveyed again once it has ended."""
        try:
            await workflow.execute_child_workflow(
                TurnWorkflow.run,
                input,
                **turn_options(input, searchable=agenda.searchable, is_terminal_stop=agenda.last),
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            )
        except WorkflowAlreadyStartedError:  # An earlier run of this workflow started it, or a client did.
            with suppress(FailureError):  # It has just ended.
                await workflow.get_external_workflow_handle(input.workflow_id).signal(TurnWorkflow.wake_goal_at_end)
                await workflow.wait_condition(lambda: self._wakes > wakes)
        except ChildWorkflowError:  # It failed or was terminated. The ledger will say what is left to do.
            await workflow.sleep(_PAUSE_AFTER_FAILURE_SECONDS)
        del self._running[input.turn]
        self._must_look = True

    async def _run_final_check(self, goal: GoalRef) -> None:
        await workflow.execute_activity_method(
            Activities.final_check,
            goal.goal_id,
            summary="The final check judges the Goal",
            start_to_close_timeout=timeouts.NO_DEADLINE,
            heartbeat_timeout=timeouts.heartbeat_timeout(),
            retry_policy=timeouts.step_retries(),
        )
