"""Running the judges for an activity, until they finish or the work is no longer wanted."""

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.shells import is_another_shell
from turnkeeper.core.errors import WrongShell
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
    """Run the checks on a commit that was made on `base`. Return None if they were ended early."""
    try:
        async with context.until_stopped(space, turn):
            runs = await run_checks(space.checks, commit, base, commands)
            if runs and not runs[-1].may_land and is_another_shell(context.settings, space.goal):
                await _refuse_if_shell_is_at_fault(context, space, runs[-1])
            return runs
    except Interrupted:
        return None


async def _refuse_if_shell_is_at_fault(context: ActivityContext, space: Workspace, failed: CheckRun) -> None:
    """Raise `WrongShell` unless a failure in another shell than the Goal's can be blamed on the work.

    A visitor blames nothing. A process that has taken the Goal over must be able to, so it tries the check on code
    that is known to pass.
    """
    goal = space.goal
    advice = f"Carry on from the shell that began the Goal, with: turnkeeper run --goal {goal.goal_id}"
    if context.is_visitor:
        raise WrongShell(f"The check {failed.verdict}, but in another shell than the Goal's. {advice}")
    head_has_passed = goal.head != goal.place.start or (goal.baseline is not None and goal.baseline.passed)
    if goal.branch and head_has_passed and failed.command == goal.spec.check and not failed.protected_change:
        await space.checks.reset(goal.head)
        if not (await space.checks.check(failed.command)).passed:
            raise WrongShell(f"In this shell, `{failed.command}` fails even without the Turn's work. {advice}")
