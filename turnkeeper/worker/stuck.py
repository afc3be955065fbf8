"""Which Turns are stuck, why, and trying one again at once."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflowservice.v1 import ResetActivityRequest
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from turnkeeper.activities.definitions import STUCK_ATTEMPT
from turnkeeper.core.models import Goal, Turn
from turnkeeper.core.payloads import TurnInput
from turnkeeper.core.text import one_line
from turnkeeper.worker.starting import start_turn

Cause = Literal["no_worker", "no_workflow", "workflow_failing", "paused", "step_failing"]
WORKFLOW_FAILING = "Its workflow task keeps failing or timing out. The Temporal UI has the error."


@dataclass(frozen=True)
class Trouble:
    cause: Cause
    attempts: int
    last_error: str


@dataclass(frozen=True)
class StuckTurn:
    goal_id: str
    # None for a Goal that has no worker to admit its next Turn.
    effect_id: str | None
    step: str
    cause: Cause
    attempts: int
    last_error: str
    no_worker: str | None
    since: datetime | None
    workflow_id: str
    link: str | None


async def running(client: Client, workflow_id: str) -> WorkflowExecutionDescription | None:
    try:
        found = await client.get_workflow_handle(workflow_id).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None
    return found if found.status == WorkflowExecutionStatus.RUNNING else None


def is_executing(workflow: WorkflowExecutionDescription) -> bool:
    started = PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
    return any(pending.state == started for pending in workflow.raw_description.pending_activities)


def diagnose(
    goal: Goal, turn: Turn, workflow: WorkflowExecutionDescription | None, no_worker: str | None
) -> Trouble | None:
    """None while the Turn is getting on, however slowly."""
    if workflow is None:
        reason = turn.delay or "It has no running workflow."
        return Trouble("no_worker" if no_worker else "no_workflow", 0, reason)
    pending = next(iter(workflow.raw_description.pending_activities), None)
    attempts, error = (pending.attempt, one_line(pending.last_failure.message, 600)) if pending else (0, "")
    # A cluster's worker that drains polls for nothing new, and goes on with what it has.
    if no_worker and not (goal.place.queue and is_executing(workflow)):
        return Trouble("no_worker", attempts, turn.delay or error)
    if (tries := workflow.raw_description.pending_workflow_task.attempt) >= STUCK_ATTEMPT - 1:
        return Trouble("workflow_failing", tries, WORKFLOW_FAILING)
    if pending and pending.paused:
        return Trouble("paused", attempts, error or "Its activity was paused in Temporal.")
    is_in_line = pending and pending.last_failure.application_failure_info.type == "superseded"
    keeps_failing = attempts >= STUCK_ATTEMPT and not is_in_line and not is_executing(workflow)
    return Trouble("step_failing", attempts, turn.delay or error) if turn.delay or keeps_failing else None


async def retry(client: Client, order: TurnInput) -> None:
    """Skip the wait before the next attempt. A step that is running is left to run."""
    workflow = await running(client, order.workflow_id)
    with suppress(RPCError):  # It has moved on meanwhile.
        if workflow and workflow.raw_description.pending_workflow_task.attempt > 1:
            await client.get_workflow_handle(order.workflow_id).terminate(reason="turnkeeper stuck --retry")
            workflow = None
        for pending in workflow.raw_description.pending_activities if workflow and not is_executing(workflow) else []:
            execution = WorkflowExecution(workflow_id=order.workflow_id)
            request = ResetActivityRequest(namespace=client.namespace, execution=execution, id=pending.activity_id)
            await client.workflow_service.reset_activity(request)
    if workflow is None:
        await start_turn(client, order)
