"""`validate`: let the owner's checks judge the snapshot."""

from turnkeeper.activities.checkout_changes import noticing_writes
from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import settlement
from turnkeeper.core.errors import CannotRun
from turnkeeper.core.goal_state import GoalState, turn_of
from turnkeeper.core.models import CheckRun, Goal, Turn
from turnkeeper.core.payloads import TurnRef
from turnkeeper.runner.programs import missing_program
from turnkeeper.workspace.folder import Folder, Interrupted, SetupFailed
from turnkeeper.workspace.guard import Guard
from turnkeeper.workspace.workspace import Workspace


async def validate(context: ActivityContext, ref: TurnRef) -> Turn:
    def what_to_run(state: GoalState) -> tuple[Goal, Turn, list[str], bool]:
        turn = turn_of(state, ref)
        sound = settlement.is_due(state, turn, "validate") and not settlement.is_lost_anyway(state, turn)
        has_commit = bool(sound and turn.snapshot and turn.result and turn.result.lands_files)
        return state.goal, turn, settlement.checks_for(state, turn) if sound else [], has_commit

    goal, turn, commands, has_commit = await context.ledger.read(ref.goal_id, what_to_run)
    runs: list[CheckRun] | None = []
    if commands or has_commit:
        assert turn.result
        async with context.workspace(goal, turn) as space, noticing_writes(context, ref, goal):
            if goal.branch and turn.result.outcome == "no_followup":
                await space.check_tree.remove()
            runs = await judge(
                context, space, turn.snapshot.commit if turn.snapshot else turn.base, turn.base, commands, turn
            )
    if runs is None:
        return turn
    return await context.ledger.change(ref.goal_id, settlement.validate, ref, runs)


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


async def run_checks(tree: Folder, commit: str | None, base: str | None, commands: list[str]) -> list[CheckRun]:
    """Run the checks until one fails, each on a clean copy of the commit."""
    runs = []
    try:
        if not commands:  # A commit that breaks set-up must not land either, or no later Turn could start.
            await tree.reset(commit)
        for command in commands:
            runs.append(await _check(tree, commands, commit, base, command))
            if not runs[-1].passed:
                break
    except SetupFailed as failure:
        if base != commit:
            await _refuse_broken_setup(tree, base)
        runs.append(failure.run)
    return runs


async def _refuse_broken_setup(tree: Folder, base: str | None) -> None:
    """If set-up also fails without the Turn's changes, the machine or the network is at fault and not the work."""
    try:
        await tree.reset(base)
    except SetupFailed as failure:
        raise CannotRun(f"On this worker, before the Turn's changes: {failure}") from None


async def _check(tree: Folder, commands: list[str], commit: str | None, base: str | None, command: str) -> CheckRun:
    """While protected paths differ from their baseline, a check must also pass with that put back."""
    await tree.reset(commit)
    guard = await Guard.over(tree, commands, base)
    changed = await guard.differences(commit)
    run = await tree.check(command)
    # It could be run before the first Turn, so if it cannot now, this shell is at fault and not the work.
    # On a cluster, the host that ran the agent may have what this one lacks.
    spec, baseline = tree.goal.spec, tree.goal.baseline
    if baseline and baseline.exit_code == 127:
        was_runnable = False
    elif tree.goal.place.queue:
        was_runnable = command in (spec.check, spec.done_when)
    else:
        was_runnable = command == spec.check and not tree.setup_command
    if run.exit_code == 127 and was_runnable and (lost := await missing_program(command, tree.folder, tree.shell.env)):
        raise CannotRun(f"The check needs {lost!r}, which is not on this worker's PATH.")
    if not (run.passed and changed):
        return run
    await tree.reset(commit)
    strict = await guard.check_strictly(changed, command, commit)
    if strict.passed:
        return run
    return strict.model_copy(update={"protected_change": await guard.describe(changed, commit)})
