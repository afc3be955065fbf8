"""One Turn: admit, execute, validate, writeback, quota_spend."""

from datetime import timedelta
from typing import TypedDict

from temporalio import workflow
from temporalio.common import RetryPolicy, TypedSearchAttributes

from turnkeeper.core.payloads import Admission, StepInput, TurnInput
from turnkeeper.workflows.labels import STEP_SUMMARIES, Labels, of_goal, turn_summary

with workflow.unsafe.imports_passed_through():
    from turnkeeper.settings import scaled

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.2, 5
# A dead worker's workflow task is handed to another after this long.
TASK_TIMEOUT_SECONDS = 4
# Commands have their own deadlines. A dead worker is noticed by its heartbeat.
NO_DEADLINE = timedelta(days=3650)
LEDGER_TIMEOUT = timedelta(minutes=2)
HEARTBEAT_TIMEOUT_SECONDS = 5
# Longer, because a false alarm here runs a paid agent again.
AGENT_HEARTBEAT_TIMEOUT_SECONDS = 10


def retries() -> RetryPolicy:
    """Retry without end, at gaps that double up to a few seconds."""
    return RetryPolicy(initial_interval=scaled(FIRST_RETRY_SECONDS), maximum_interval=scaled(LONGEST_RETRY_SECONDS))


@workflow.defn
class TurnWorkflow:
    @workflow.init
    def __init__(self, order: TurnInput) -> None:
        self._labels = Labels(order.turn)

    @workflow.run
    async def run(self, order: TurnInput) -> str:
        admission: Admission = await workflow.execute_local_activity(
            "admit", order.turn, result_type=Admission, start_to_close_timeout=LEDGER_TIMEOUT, retry_policy=retries()
        )
        action = admission.action  # With no steps, this is where terminal stop is applied.
        for step in admission.steps:
            action = await self._step(step, order, admission.effect_id)
            if action != "settle":
                break  # The Turn settled, closed or is held. A held Turn goes on in a later run.
        return action

    async def _step(self, step: str, order: TurnInput, effect_id: str | None) -> str:
        is_agent = step == "execute"
        self._labels.enter(step, effect_id)
        answer = await workflow.execute_activity(
            step,
            StepInput(order.turn, effect_id),
            activity_id=step,
            summary=STEP_SUMMARIES[step],
            task_queue=order.goal.queue("agents" if is_agent else "settlement"),
            start_to_close_timeout=NO_DEADLINE,
            heartbeat_timeout=scaled(AGENT_HEARTBEAT_TIMEOUT_SECONDS if is_agent else HEARTBEAT_TIMEOUT_SECONDS),
            retry_policy=retries(),
        )
        return str(answer)  # An operator who completes the activity by hand can answer anything.

    @workflow.signal
    def stuck(self, stuck: bool) -> None:
        """From whoever has seen a step keep failing. The next step clears it."""
        self._labels.flag(stuck=stuck)


class StartOptions(TypedDict):
    id: str
    task_queue: str
    task_timeout: timedelta
    static_summary: str
    search_attributes: TypedSearchAttributes


def start_options(order: TurnInput, searchable: bool) -> StartOptions:
    """The same whether its Goal starts it or a client does."""
    return StartOptions(
        id=order.workflow_id,
        task_queue=order.goal.queue("settlement"),
        task_timeout=scaled(TASK_TIMEOUT_SECONDS),
        static_summary=turn_summary(order.turn),
        search_attributes=of_goal(order.turn.goal_id, searchable),
    )
