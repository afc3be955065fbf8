"""The judges that run the owner's commands: set-up, and each check."""

from dataclasses import dataclass
from functools import partial

from turnkeeper.core.errors import CannotRun
from turnkeeper.core.models import CheckRun
from turnkeeper.judges.judge import Candidate, Judge, run_judges
from turnkeeper.judges.protected_paths import EarlierVersions, Guard
from turnkeeper.judges.reruns import Repeat, run_once, run_until_sure
from turnkeeper.runner.programs import missing_program
from turnkeeper.workspace.folder import Folder, SetupFailed

_COMMAND_NOT_FOUND = 127


async def run_checks(
    tree: Folder, commit: str | None, base: str | None, commands: list[str], repeat: Repeat = run_until_sure
) -> list[CheckRun]:
    """Judge a commit that was made on `base` by each check command, until one fails."""
    checks: list[Judge] = [CheckCommand(command, commands, repeat) for command in commands]
    # Each check starts with set-up. With no check, set-up judges alone: if it broke, no later Turn could start.
    judges = checks or [Setup()]
    if commit != base and (final_check := tree.goal.spec.final_check) and final_check not in commands:
        judges.append(FinalCheckGuard(final_check, commands, repeat))
    return await run_judges(judges, Candidate(tree, commit, base))


class Setup:
    """Puts a clean copy of the commit in the tree, and fails work with which the set-up command fails."""

    async def judge(self, candidate: Candidate) -> CheckRun | None:
        failed = await self._failure_of(candidate)
        if failed and candidate.base != candidate.commit:
            await self._require_working_base(candidate)
            return await self._failure_of(candidate)  # An outage may have ended between those two runs.
        return failed

    async def _failure_of(self, candidate: Candidate) -> CheckRun | None:
        try:
            await candidate.tree.reset(candidate.commit)
        except SetupFailed as failure:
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

    If protected paths, such as tests, differ from their baseline, the check must also pass with that put back.
    """

    command: str
    # Every check of this work. The scripts that any of them runs are protected paths.
    all_commands: list[str]
    repeat: Repeat = run_until_sure

    async def judge(self, candidate: Candidate) -> CheckRun | None:
        if failure := await Setup().judge(candidate):
            return failure
        guard = await Guard.load(candidate.tree, self.all_commands, candidate.base)
        return await self._run(candidate, guard, await guard.earlier_versions(candidate.commit, candidate.base))

    async def _run(
        self, candidate: Candidate, guard: Guard, earlier: list[EarlierVersions], run: CheckRun | None = None
    ) -> CheckRun:
        """Run the check as submitted in the clean tree, unless `run` has, and then with the earlier versions."""
        tree, is_clean, remark = candidate.tree, run is None, ""

        async def attempt(versions: EarlierVersions | None = None) -> CheckRun:
            nonlocal is_clean, remark
            if not is_clean and (failure := await Setup().judge(candidate)):
                return failure
            is_clean = False
            if versions:
                return await guard.check_with(versions, self.command, candidate.commit)
            submitted = await tree.check(self.command, remark=remark)
            remark = "again, in case the failure was a flake"
            if submitted.exit_code == _COMMAND_NOT_FOUND:
                await self._require_program(tree)
            return submitted

        run = run or await self.repeat(tree, attempt)
        for versions in earlier if run.passed else []:
            strict = await self.repeat(tree, partial(attempt, versions))
            if not strict.passed:
                change = await guard.describe(earlier, candidate.commit, candidate.base)
                return strict.model_copy(update={"protected_change": change, "flakes": run.flakes})
            run.flakes += strict.flakes
        return run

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


class FinalCheckGuard(CheckCommand):
    """Keeps work that games `--done-when` off the branch, although that check need not pass until the end.

    It runs the check only while protected paths may have been weakened, and objects only if that makes it pass.
    """

    async def judge(self, candidate: Candidate) -> CheckRun | None:
        guard = await Guard.load(candidate.tree, self.all_commands, candidate.base)
        earlier = await guard.earlier_versions(candidate.commit, candidate.base)
        if not any([await guard.may_weaken(versions, candidate.commit) for versions in earlier]):
            return None
        if failure := await Setup().judge(candidate):
            return failure
        if not (first := await run_once(candidate.tree, partial(candidate.tree.check, self.command))).passed:
            return None
        run = await self._run(candidate, guard, earlier, first)
        return run.model_copy(update={"is_extra": True}) if run.protected_change else None
