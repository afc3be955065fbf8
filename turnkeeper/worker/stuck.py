"""Stuck Turns: telling one from a slow one, reporting it, and trying it again at once."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflowservice.v1 import ResetActivityRequest
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.failures import STUCK_ATTEMPT
from turnkeeper.activities.search_attributes import STUCK, flag
from turnkeeper.core import settlement
from turnkeeper.core.goal_state import ref_of
from turnkeeper.core.models import Goal, Turn
from turnkeeper.core.payloads import Role, TurnInput
from turnkeeper.core.review import needs_agents_worker
from turnkeeper.core.text import one_line
from turnkeeper.ledger.workers import has_exited
from turnkeeper.worker.liveness import missing_worker
from turnkeeper.worker.starting import start_turn

Cause = Literal["no_worker", "no_workflow", "workflow_failing", "paused", "step_failing"]
_WORKFLOW_FAILING = "Its workflow task keeps failing or timing out. The Temporal UI has the error."
_PAUSED = "Its activity is paused in Temporal."
_STARTED = PendingActivityState.PENDING_ACTIVITY_STATE_STARTED


@dataclass(frozen=True)
class Trouble:
    """Why a Turn is not getting on, and since when, if that is known."""

    cause: Cause
    attempts: int
    last_error: str
    since: datetime | None


@dataclass(frozen=True)
class StuckTurn:
    """One entry of `turnkeeper stuck`."""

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
    # The workflow's page in the Temporal UI. None if that address is unknown, or the workflow is not running.
    link: str | None


async def describe_if_running(client: Client, workflow_id: str) -> WorkflowExecutionDescription | None:
    try:
        found = await client.get_workflow_handle(workflow_id).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None
    return found if found.status == WorkflowExecutionStatus.RUNNING else None


def is_executing(workflow: WorkflowExecutionDescription) -> bool:
    """Whether a worker has taken the workflow's activity."""
    return any(pending.state == _STARTED for pending in workflow.raw_description.pending_activities)


def roles_needed_by(goal: Goal, turn: Turn) -> set[Role]:
    return {"settlement"} if turn.result and not needs_agents_worker(goal, turn) else {"settlement", "agents"}


def _delays_seen_only_in_temporal(turn: Turn) -> dict[Cause, str]:
    """Return the delays that no step is running to record, so that the reconciler has to."""
    return {
        "workflow_failing": _WORKFLOW_FAILING,
        "paused": f"{_PAUSED} Let it go on with: turnkeeper stuck --retry {turn.effect_id}",
    }


def _latest(*times: Timestamp) -> datetime | None:
    return max((time.ToDatetime(UTC) for time in times if time.seconds), default=None)


def diagnose(
    goal: Goal, turn: Turn, workflow: WorkflowExecutionDescription | None, no_worker: str | None
) -> Trouble | None:
    """Return what holds the Turn up, or None while it is getting on, however slowly."""
    delay = None if turn.delay in _delays_seen_only_in_temporal(turn).values() else turn.delay
    if workflow is None:
        cause: Cause = "no_worker" if no_worker else "no_workflow"
        return Trouble(cause, 0, delay or "It has no running workflow.", turn.delayed_at)
    task = workflow.raw_description.pending_workflow_task
    pending = next(iter(workflow.raw_description.pending_activities), None)
    attempts, error = (pending.attempt, one_line(pending.last_failure.message, 600)) if pending else (0, "")
    last_sign = _latest(task.original_scheduled_time, task.scheduled_time)
    if pending:
        last_sign = _latest(pending.scheduled_time, pending.last_started_time, pending.last_heartbeat_time)
    since = turn.delayed_at or last_sign
    # A cluster's worker that drains polls for nothing new, and goes on with what it has.
    if no_worker and not (goal.place.queue and is_executing(workflow)):
        return Trouble("no_worker", attempts, delay or error, since)
    if task.attempt >= STUCK_ATTEMPT - 1:
        return Trouble("workflow_failing", task.attempt, _WORKFLOW_FAILING, since)
    if pending and pending.paused:
        return Trouble("paused", attempts, _PAUSED, _latest(pending.pause_info.pause_time))
    is_in_line = pending and pending.last_failure.application_failure_info.type == "superseded"
    keeps_failing = attempts >= STUCK_ATTEMPT and not is_in_line and not is_executing(workflow)
    return Trouble("step_failing", attempts, delay or error, since) if delay or keeps_failing else None


async def report(
    context: ActivityContext, client: Client, goal: Goal, turn: Turn, workflow: WorkflowExecutionDescription
) -> None:
    """Make `status` and the Temporal UI's search attribute agree on whether the Turn is stuck."""
    trouble = diagnose(goal, turn, workflow, await missing_worker(context, goal, roles_needed_by(goal, turn)))
    delays = _delays_seen_only_in_temporal(turn)
    delay = delays.get(trouble.cause, "") if trouble else ""
    if delay != turn.delay and (delay or turn.delay in delays.values()):
        await context.ledger.change(goal.goal_id, settlement.record_delay, ref_of(goal, turn), delay)
    is_flagged = bool(workflow.typed_search_attributes.get(STUCK))
    if bool(trouble) != is_flagged and not (trouble and trouble.cause == "workflow_failing"):
        await flag(client, workflow.id, stuck=bool(trouble))


async def skip_needless_waits(
    context: ActivityContext, client: Client, turn: Turn, workflow: WorkflowExecutionDescription
) -> None:
    """End two waits that are known to be in vain.

    An attempt whose worker process has exited is failed at once, instead of at its heartbeat timeout. And an `execute`
    whose result is already stored is completed, so that settling the Turn needs no worker for agents.
    """
    for pending in workflow.raw_description.pending_activities:
        activity = client.get_async_activity_handle(
            workflow_id=workflow.id, run_id=workflow.run_id, activity_id=pending.activity_id
        )
        is_running = pending.state == _STARTED
        with suppress(RPCError):  # It has moved on meanwhile.
            if is_running and has_exited(context.settings, pending.last_worker_identity):
                await activity.fail(ApplicationError("The worker died.", type="worker_died"))
                is_running = False
            if not (is_running or pending.paused) and pending.activity_id == "execute" and turn.result:
                await activity.complete("settle")


async def end_stranded_workflows(client: Client, goal: Goal) -> None:
    """Terminate the workflows that a Goal left on its own task queues when it moved to a cluster.

    No worker polls those queues any more, and the workflows' ids would keep new ones from starting on the cluster's.
    """
    own_queues = f"{goal.ref.workflow_id}:"
    async for found in client.list_workflows(f"TaskQueue STARTS_WITH '{own_queues}' AND ExecutionStatus = 'Running'"):
        try:
            await client.get_workflow_handle(found.id, run_id=found.run_id).terminate(reason="The Goal has moved.")
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # Another worker was first.
                raise


async def retry(client: Client, input: TurnInput) -> None:
    """For an operator: skip the wait before the next attempt, and replace a workflow that cannot be replayed."""
    workflow = await describe_if_running(client, input.workflow_id)
    with suppress(RPCError):  # It has moved on meanwhile.
        if workflow and workflow.raw_description.pending_workflow_task.attempt > 1:
            await client.get_workflow_handle(input.workflow_id).terminate(reason="turnkeeper stuck --retry")
            workflow = None
        for pending in workflow.raw_description.pending_activities if workflow and not is_executing(workflow) else []:
            execution = WorkflowExecution(workflow_id=input.workflow_id)
            request = ResetActivityRequest(namespace=client.namespace, execution=execution, id=pending.activity_id)
            await client.workflow_service.reset_activity(request)
    if workflow is None:
        await start_turn(client, input)
