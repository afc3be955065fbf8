"""The interface of a judge, with real commands in a folder and no worker."""

import pytest

from turnkeeper.core.models import CheckRun
from turnkeeper.judges.commands import CheckCommand
from turnkeeper.judges.judge import Candidate, run_judges
from turnkeeper.settings import Settings
from turnkeeper.workspace.workspace import Workspace


class NoStubs:
    """A kind of judge that Turnkeeper does not have."""

    async def judge(self, candidate):
        is_stub = "NotImplementedError" in (candidate.tree.folder / "work.py").read_text()
        return CheckRun(command="no stubs", exit_code=1, output="work.py is a stub.") if is_stub else None


@pytest.fixture
async def judged(rules, tmp_path):
    """Gives each finding on a `work.py`, with the new judge between two checks."""
    await rules.configure()
    space = Workspace(Settings.from_environment(tmp_path / "home"), await rules.ledger.goal("g"), 1, tmp_path / "logs")

    async def findings(source):
        (space.folder / "work.py").write_text(source)
        commands = ["test -s work.py", "echo costly"]
        cheap, costly = (CheckCommand(command, commands) for command in commands)
        runs = await run_judges([cheap, NoStubs(), costly], Candidate(space, None, None))
        return [(run.command, run.passed) for run in runs]

    return findings


async def test_work_that_a_new_judge_passes_goes_on_to_the_next(judged):
    assert await judged("answer = 42") == [("test -s work.py", True), ("echo costly", True)]


async def test_work_that_a_new_judge_fails_never_reaches_the_next(judged):
    assert await judged("raise NotImplementedError") == [("test -s work.py", True), ("no stubs", False)]
