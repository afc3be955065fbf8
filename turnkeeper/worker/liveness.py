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


async def missing_standing_worker(context: ActivityContext, template: Goal) -> str | None:
    """Return what to tell the owner if no standing worker is there to run a routine's Goals, or else None."""
    settings, place, roles = context.settings, template.place, set[Role](["agents", "settlement"])
    if place.queue:
        return await missing_worker(context, template, roles)
    if settings.made_here(template) and not place.folder.is_dir():
        return f"Its folder, {place.folder}, is gone. Remove the routine, and add it where that is now."
    if settings.can_host(template) and not roles <= await served_roles(context.ledger, settings, home_goals()):
        return "No worker is there to run this routine. Start one with: turnkeeper worker"
    return None
