"""Starting workflows. Each is safe to repeat, from any number of processes."""

from typing import Any

from temporalio.client import Client, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy

from turnkeeper.activities.search_attributes import is_searchable
from turnkeeper.core.payloads import BackgroundJob, GoalRef, TurnInput
from turnkeeper.settings import history_limit, scaled
from turnkeeper.workflows.background import BackgroundWorkflow
from turnkeeper.workflows.goal import HISTORY_LIMIT, GoalWorkflow
from turnkeeper.workflows.labels import of_goal
from turnkeeper.workflows.turn import TASK_TIMEOUT_SECONDS, TurnWorkflow, start_options

Handle = WorkflowHandle[Any, Any]


async def wake_goal(client: Client, goal: GoalRef) -> Handle:
    return await client.start_workflow(
        GoalWorkflow.run,
        goal,
        id=goal.workflow_id,
        task_queue=goal.queue("goal"),
        task_timeout=scaled(TASK_TIMEOUT_SECONDS),
        static_summary=f"Goal `{goal.goal_id}`",
        search_attributes=of_goal(goal.goal_id, await is_searchable(client)),
        memo={HISTORY_LIMIT: limit} if (limit := history_limit()) else None,
        start_signal="wake",
    )


async def start_turn(client: Client, order: TurnInput) -> Handle:
    return await client.start_workflow(
        TurnWorkflow.run,
        order,
        **start_options(order, await is_searchable(client)),
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
    )


async def start_background_job(client: Client, goal: GoalRef, errand: BackgroundJob) -> Handle:
    return await client.start_workflow(
        BackgroundWorkflow.run,
        errand,
        id=f"{goal.workflow_id}:{errand.kind}",
        task_queue=goal.queue("goal"),
        task_timeout=scaled(TASK_TIMEOUT_SECONDS),
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
    )
