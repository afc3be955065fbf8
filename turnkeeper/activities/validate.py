"""`validate`: let the owner's checks judge the snapshot."""

from turnkeeper.activities.site import Site
from turnkeeper.core import settlement
from turnkeeper.core.books import Books, turn_of
from turnkeeper.core.errors import CannotRun
from turnkeeper.core.models import CheckRun, Goal, Turn
from turnkeeper.core.refs import TurnRef
from turnkeeper.workspace.guard import Guard
from turnkeeper.workspace.workspace import Interrupted, SetupFailed, Workspace, missing_program


async def validate(site: Site, ref: TurnRef) -> Turn:
    def what_to_run(books: Books) -> tuple[Goal, Turn, list[str]]:
        turn = turn_of(books, ref)
        sound = settlement.is_due(books, turn, "validate") and not settlement.is_lost_anyway(books, turn)
        return books.goal, turn, settlement.checks_for(books, turn) if sound else []

    goal, turn, commands = await site.ledger.read(ref.goal_id, what_to_run)
    runs: list[CheckRun] | None = []
    if commands:
        async with site.workspace(goal, turn) as space:
            runs = await judge(site, space, turn.draft.commit if turn.draft else turn.base, commands, turn)
    if runs is None:
        return turn
    return await site.ledger.change(ref.goal_id, settlement.validate, ref, runs)


async def judge(
    site: Site, space: Workspace, commit: str | None, commands: list[str], turn: Turn | None = None
) -> list[CheckRun] | None:
    """Run the checks until one fails, each on a clean copy of the commit. None if they were ended early."""
    runs = []
    try:
        async with site.until_stopped(space, turn):
            if space.worktree and (space.goal.place.queue or (turn and not space.worktree.exists)):
                await _catch_up(space, commit, commands, turn)
            for command in commands:
                runs.append(await _check(space, commands, commit, command))
                if not runs[-1].passed:
                    break
    except Interrupted:
        return None
    except SetupFailed as failure:  # It had to run again, on this Turn's files, which may be what broke it.
        runs.append(failure.run)
    return runs


async def _catch_up(space: Workspace, commit: str | None, commands: list[str], turn: Turn | None) -> None:
    """The agent may have worked in another home, and what it installed there did not come with its commit."""
    assert space.worktree
    if turn and turn.base and not (space.worktree.exists and space.marked("setup")):
        try:
            await space.reset(turn.base)  # The baseline of ignored files must not come from the Turn's own set-up.
        except SetupFailed as failure:
            raise CannotRun(f"On this worker, before the Turn's changes: {failure}") from None
        await Guard.over(space, commands)
    if space.goal.spec.setup:
        await space.reset(commit)
        try:
            await space.run_setup()
        except SetupFailed:  # It may be one that cannot be run twice.
            recipe = space.marked("setup") or ""
            space.mark("setup", "")  # If this fails too, the next Turn here begins from its base.
            await space.worktree.git("clean", "-ffdxq")
            await space.run_setup()
            space.mark("setup", recipe)


async def _check(space: Workspace, commands: list[str], commit: str | None, command: str) -> CheckRun:
    """While protected paths differ from their baseline, a check must also pass with that put back."""
    await space.reset(commit)
    guard = await Guard.over(space, commands)
    changed = await guard.differences(commit)
    run = await space.check(command)
    # It could be run before the first Turn, so if it cannot now, this shell is at fault and not the work.
    # On a cluster, the host that ran the agent may have what this one lacks.
    spec = space.goal.spec
    was_runnable = (
        command in (spec.check, spec.done_when) if space.goal.place.queue else command == spec.check and not spec.setup
    )
    if (
        run.exit_code == 127
        and was_runnable
        and (lost := await missing_program(command, space.folder, space.shell.env))
    ):
        raise CannotRun(f"The check needs {lost!r}, which is not on this worker's PATH.")
    if not (run.passed and changed):
        return run
    await space.reset(commit)
    strict = await guard.check_strictly(changed, command)
    if strict.passed:
        return run
    return strict.model_copy(update={"weakening": await guard.describe(changed, commit)})
