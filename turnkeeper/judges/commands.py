"""The judges that run the owner's commands: set-up, and each check."""

from dataclasses import dataclass

from turnkeeper.core.errors import CannotRun
from turnkeeper.core.models import CheckRun
from turnkeeper.judges.judge import Candidate, Judge, run_judges
from turnkeeper.judges.protected_paths import Guard
from turnkeeper.runner.programs import missing_program
from turnkeeper.workspace.folder import Folder, SetupFailed

_COMMAND_NOT_FOUND = 127


async def run_checks(tree: Folder, commit: str | None, base: str | None, commands: list[str]) -> list[CheckRun]:
    """Judge a commit that was made on `base` by each check command, until one fails."""
    checks: list[Judge] = [CheckCommand(command, commands) for command in commands]
    # Each check starts with set-up. With no check, set-up judges alone: if it broke, no later Turn could start.
    return await run_judges(checks or [Setup()], Candidate(tree, commit, base))


class Setup:
    """Puts a clean copy of the commit in the tree, and fails work with which the set-up command fails."""

    async def judge(self, candidate: Candidate) -> CheckRun | None:
        try:
            await candidate.tree.reset(candidate.commit)
        except SetupFailed as failure:
            if candidate.base != candidate.commit:
                await self._require_working_base(candidate)
            return failure.run
        return None

    async def _require_working_base(self, candidate: Candidate) -> None:
        """Raise `CannotRun` if set-up also fails without the work. The machine or the network is then at fault."""
        try:
            await candidate.tree.reset(candidate.base)
        except SetupFailed as failure:
            raise CannotRun(f"On this worker, before the Turn's changes: {failure}") from None


@dataclass(frozen=True)
class CheckCommand:
    """Runs one check on a clean copy of the commit.

    If the work changes protected paths, such as tests, the check must pass a second time with those changes undone.
    """

    command: str
    # Every check of this work. The scripts that any of them runs are protected paths.
    all_commands: list[str]

    async def judge(self, candidate: Candidate) -> CheckRun:
        tree, commit = candidate.tree, candidate.commit
        if failure := await Setup().judge(candidate):
            return failure
        guard = await Guard.load(tree, self.all_commands, candidate.base)
        changed = await guard.changed_paths(commit)
        run = await tree.check(self.command)
        if run.exit_code == _COMMAND_NOT_FOUND:
            await self._require_program(tree)
        if not (run.passed and changed):
            return run
        if failure := await Setup().judge(candidate):  # The first run may have left files behind.
            return failure
        strict = await guard.check_with_baseline(changed, self.command, commit)
        if strict.passed:
            return run
        return strict.model_copy(update={"protected_change": await guard.describe(changed, commit)})

    async def _require_program(self, tree: Folder) -> None:
        """Raise `CannotRun` if this worker lacks a program that the check had before the first Turn.

        The worker's shell is then at fault and not the work. On a cluster, another host may have the program.
        """
        command, spec, baseline = self.command, tree.goal.spec, tree.goal.baseline
        if baseline and baseline.exit_code == _COMMAND_NOT_FOUND:
            was_runnable = False
        elif tree.goal.place.queue:
            was_runnable = command in (spec.check, spec.done_when)
        else:
            was_runnable = command == spec.check and not tree.setup_command
        if was_runnable and (lost := await missing_program(command, tree.folder, tree.shell.env)):
            raise CannotRun(f"The check needs {lost!r}, which is not on this worker's PATH.")
