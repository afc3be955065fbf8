"""Whether any process is there to do a Goal's work. It asks the ledger and the home, and not Temporal,
which goes on listing a dead worker for minutes."""

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core.models import Goal
from turnkeeper.core.payloads import Role
from turnkeeper.ledger import board
from turnkeeper.settings import DEFAULT_QUEUE
from turnkeeper.worker.seat import is_hosted


async def absence(context: ActivityContext, goal: Goal, roles: set[Role]) -> str | None:
    """What to tell the owner if one of these roles is not served."""
    queue = goal.place.queue
    if roles and queue:
        missing = sorted(roles - await board.served_roles(context.ledger, queue))
        options = f" --queue {queue}" * (queue != DEFAULT_QUEUE or not context.settings.has_postgres)
        advice = f"Start one with: turnkeeper worker{options}"
        return f"No worker is polling {queue} for {' or '.join(missing)}. {advice}" if missing else None
    if roles and context.settings.can_host(goal) and not is_hosted(context.settings, goal):
        command = f"run --goal {goal.goal_id}" if goal.spec.chosen_agent else "worker"
        return f"No worker is running this Goal. Carry on with: turnkeeper {command}"
    return None
