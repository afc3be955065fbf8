"""The owner's check commands as judges."""

from turnkeeper.core.errors import CannotRun
from turnkeeper.core.models import CheckRun
from turnkeeper.judges.protected_paths import Guard
from turnkeeper.runner.programs import missing_program
from turnkeeper.workspace.folder import Folder, SetupFailed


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
