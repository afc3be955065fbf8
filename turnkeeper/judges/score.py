"""Running the command of `--minimize` or `--maximize` on one commit, and reading its score.

Each side of a comparison has a tree of its own. The two are set up alike, and every run starts from a clean copy of the
commit with the protected paths at their baseline. So neither side gains from what an earlier run left, or from an edit
to the benchmark. `gains.py` decides how often to run, and `activities/score.py` when.
"""

import math
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from turnkeeper.core.models import CheckRun, Goal
from turnkeeper.core.patterns import matches
from turnkeeper.core.text import head
from turnkeeper.judges.check_scripts import scripts_of
from turnkeeper.judges.protected_paths import EarlierVersions, Guard
from turnkeeper.runner.output import Log
from turnkeeper.runner.processes import Shell
from turnkeeper.settings import Settings
from turnkeeper.workspace.check_tree import CheckTree
from turnkeeper.workspace.folder import Interrupted, SetupFailed
from turnkeeper.workspace.locks import locked
from turnkeeper.workspace.setup import MANIFESTS

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Digits inside a name, as in `p95` or `v1.2`, are no number. A unit may follow one, as in `12ms`.
_NUMBER = re.compile(
    r"(?<![\w.])[-+]?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:e[-+]?\d+)?|\.\d+|(?:nan|inf|infinity)\b)",
    re.IGNORECASE | re.ASCII,
)
# Above this, the square of a difference would not be finite.
_LARGEST_SCORE = 1e150
_KEPT_BYTES = 64 << 10


class NoScore(Exception):
    """A run gave no score. The message says why, as a sentence, and `output` is the end of what it printed."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


def score_in(text: str) -> float:
    """Return the last number in a command's output. Raise `ValueError` with a clause if it is missing or not finite."""
    if not (found := _NUMBER.findall(_COLOUR.sub("", text).replace("\N{MINUS SIGN}", "-"))):
        raise ValueError("printed no number")
    score = float(found[-1].replace(",", ""))
    if not math.isfinite(score) or abs(score) > _LARGEST_SCORE:
        raise ValueError(f"printed {head(found[-1], 40)}, which is not a finite score")
    return score


class ScoreTree(CheckTree):
    """The tree in which one side of a comparison is measured. Get one from `score_tree`."""

    # The end of what the last command printed to stdout or, if that was nothing, to stderr.
    printed = ""

    async def check(
        self, command: str, log_name: str = "check", shell: Shell | None = None, remark: str = ""
    ) -> CheckRun:
        """Run the scoring command. Its streams are kept apart, so that a late warning is not taken for the score."""
        if log_name != "check":
            return await super().check(command, log_name, shell, remark)
        stdout, stderr = bytearray(), bytearray()
        with Log(self.logs / "score.log") as log:

            def keep(stream: bytearray, chunk: bytes) -> None:
                log.write(chunk)
                stream.extend(chunk)
                del stream[:-_KEPT_BYTES]

            log.heading(f"{command}  # at {self.supplies.files[:10]}")
            ending = await self.shell.run(command, partial(keep, stderr), stdout=partial(keep, stdout))
        if ending == "interrupted":
            raise Interrupted
        self.printed = (stdout.strip() or stderr).decode(errors="replace")
        return CheckRun(command=command, exit_code=None if ending == "deadline" else ending, output=log.tail)


@asynccontextmanager
async def score_tree(settings: Settings, goal: Goal, side: int, logs: Path) -> AsyncIterator[ScoreTree]:
    """Lock and yield one of the Goal's two trees. Their paths are equally long, since even that can change a timing."""
    tree = ScoreTree(settings, goal, settings.score_tree(goal, side), logs)
    async with locked(tree.state / "git-input.lock") as lock:
        assert lock is not None
        tree.open(lock)
        if tree.is_in_use:
            await tree.shell.clear()
        yield tree


class Scorer:
    """Gives the score of `commit`, which was made on `base`, as often as it is asked."""

    def __init__(self, tree: ScoreTree, command: str, commit: str, base: str) -> None:
        self._tree, self._command, self._commit, self._base = tree, command, commit, base
        self._guarding: tuple[Guard, EarlierVersions] | None = None

    async def run(self) -> float:
        """Run the command once, on a clean copy. Raise `NoScore` if that gives none."""
        tree, command, commit = self._tree, self._command, self._commit
        try:
            await tree.reset(commit)
        except SetupFailed as failure:
            raise NoScore(f"The set-up {failure.run.verdict}.", failure.run.output) from None
        if self._guarding is None:
            await self._refuse_edited_scripts()
            guard = await Guard.load(tree, [command], self._base)
            self._guarding = guard, next(iter(await guard.earlier_versions(commit, self._base)), EarlierVersions())
        guard, baseline = self._guarding
        run = await guard.check_with(baseline, command, commit)
        if not run.passed:
            raise NoScore(f"The scoring command {run.verdict}.", run.output)
        try:
            return score_in(tree.printed)
        except ValueError as clause:
            raise NoScore(f"The scoring command `{command}` {clause}.", run.output) from None

    async def _refuse_edited_scripts(self) -> None:
        """Refuse a commit that edits what the command runs. A manifest may change, since dependencies are in it."""
        tree, store = self._tree, self._tree.branch.store
        if self._commit == self._base:
            return
        scripts, free = await scripts_of(tree, self._base, [self._command]), (*MANIFESTS, *tree.goal.spec.unprotect)
        changed = await store.changed_paths(self._base, self._commit)
        edited = [path for path in changed if path in scripts and not matches(free, path, tree.subfolder)]
        if edited:
            raise NoScore(
                f"The scoring command runs {head(', '.join(edited), 300)}, which is protected, and the Turn changed "
                "it. Only the owner can allow that, with --unprotect."
            )
