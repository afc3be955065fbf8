"""Running the judges for an activity, until they finish or the work is no longer wanted."""

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core.models import CheckRun, Turn
from turnkeeper.judges.commands import run_checks
from turnkeeper.workspace.folder import Interrupted
from turnkeeper.workspace.workspace import Workspace


async def judge(
    context: ActivityContext,
    space: Workspace,
    commit: str | None,
    base: str | None,
    commands: list[str],
    turn: Turn | None = None,
) -> list[CheckRun] | None:
    """Run the checks on a commit that was made on `base`. None if they were ended early."""
    try:
        async with context.until_stopped(space, turn):
            return await run_checks(space.checks, commit, base, commands)
    except Interrupted:
        return None
