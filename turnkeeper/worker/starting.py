"""Starting and waking workflows. Each function is safe to repeat, from any number of processes."""

from typing import Any

from temporalio.client import Client, WorkflowHandle
from temporalio.common import SearchAttributePair, TypedSearchAttributes, WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from turnkeeper.activities.search_attributes import GOAL, is_searchable
from turnkeeper.core.payloads import BackgroundJob, GoalRef, TurnInput
from turnkeeper.settings import history_limit
from turnkeeper.workflows.background import BackgroundWorkflow
from turnkeeper.workflows.goal import HISTORY_LIMIT, GoalWorkflow
from turnkeeper.workflows.start_options import turn_options
from turnkeeper.workflows.timeouts import workflow_task_timeout
from turnkeeper.workflows.turn import TurnWorkflow

Handle = WorkflowHandle[Any, Any]

_JOB_SUMMARIES = {
    "poll_waits": "Wait",
    "send_notices": "Notifications",
    "verdict": "Final check",
    "advance_branch": "Approved work",
    "publish": "Pull request",
    "clear_quiet_run": "Clearing",
}


async def _attributes(client: Client, goal: GoalRef) -> TypedSearchAttributes:
    return TypedSearchAttributes([SearchAttributePair(GOAL, goal.goal_id)] if await is_searchable(client) else [])


async def wake_goal(client: Client, goal: GoalRef) -> Handle:
    """Have the Goal's workflow look at the ledger, starting it if it is not running."""
    return await client.start_workflow(
        GoalWorkflow.run,
        goal,
        id=goal.workflow_id,
        task_queue=goal.queue("goal"),
        task_timeout=workflow_task_timeout(),
        static_summary=f"Goal `{goal.goal_id}`",
        search_attributes=await _attributes(client, goal),
        memo={HISTORY_LIMIT: limit} if (limit := history_limit()) else None,
        start_signal="wake",
    )


async def wake_goal_if_running(client: Client, goal: GoalRef) -> None:
    try:
        await client.get_workflow_handle(goal.workflow_id).signal(GoalWorkflow.wake)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise


async def start_turn(client: Client, input: TurnInput) -> Handle:
    return await client.start_workflow(
        TurnWorkflow.run,
        input,
        **turn_options(input, searchable=await is_searchable(client)),
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
    )


async def start_background_job(client: Client, goal: GoalRef, job: BackgroundJob) -> Handle:
    subject = f"`{job.todo_id}` in Goal" if job.todo_id else "Goal"
    return await client.start_workflow(
        BackgroundWorkflow.run,
        job,
        id=":".join(filter(None, [goal.workflow_id, job.kind, job.todo_id])),
        # The final check runs the owner's tests, so it counts against the slots for checks.
        task_queue=goal.queue("settlement" if job.kind == "verdict" else "background"),
        task_timeout=workflow_task_timeout(),
        static_summary=f"{_JOB_SUMMARIES[job.kind]} of {subject} `{goal.goal_id}`",
        search_attributes=await _attributes(client, goal),
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
    )
