"""Telling the owner that no worker is there to do a Goal's work. It needs only the ledger, and not Temporal."""

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core.models import Goal
from turnkeeper.core.payloads import Role
from turnkeeper.ledger.workers import home_goals, served_roles
from turnkeeper.settings import DEFAULT_QUEUE


async def missing_worker(context: ActivityContext, goal: Goal, roles: set[Role]) -> str | None:
    """Return what to tell the owner if no live worker has one of these roles for the Goal, or else None."""
    settings, queue = context.settings, goal.place.queue
    if not roles or not (queue or settings.can_host(goal)):
        return None
    subjects = [queue] if queue else [goal.ref.workflow_id, home_goals()]
    served = await served_roles(context.ledger, settings, *subjects)
    if not (missing := sorted(role for role in roles if role not in served)):
        return None
    if not queue:
        command = f"run --goal {goal.goal_id}" if goal.spec.chosen_agent else "worker"
        return f"No worker is running this Goal. Carry on with: turnkeeper {command}"
    command = "turnkeeper worker"
    if len(missing) == 1:
        command += f" --role {missing[0]}"
    if queue != DEFAULT_QUEUE or not settings.has_postgres:
        command += f" --queue {queue}"
    return f"No worker is polling {queue} for {' or '.join(missing)}. Start one with: {command}"
