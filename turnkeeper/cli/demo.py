"""`demo`: a whole Goal in a scratch repository, with a scripted agent and a real SIGKILL."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
lazy import asyncio

from turnkeeper.cli import demo_agent
from turnkeeper.cli.output import Json, call, report
from turnkeeper.cli.run import progress_printer
from turnkeeper.core.errors import Refusal
lazy from turnkeeper.cli.event_lines import printing_events
lazy from turnkeeper.client.goal import GoalHandle
lazy from turnkeeper.client.keeper import Keeper
lazy from turnkeeper.workspace.git import Git

_CHECK = """\
import sys

import calc

for name, arguments, expected in [("add", (2, 3), 5), ("mean", ([1, 2],), 1.5), ("clamp", (9, 0, 5), 5)]:
    if "--all" in sys.argv or hasattr(calc, name):
        got = getattr(calc, name)(*arguments)
        if got != expected:
            sys.exit(f"{name}{arguments} gave {got}, not {expected}")
"""


def _expect(holds: object, what: str) -> None:
    if not holds:
        raise Refusal(f"The demo went wrong: expected {what}.")


async def _make_goal(keeper: Keeper) -> GoalHandle:
    """Create a small repository in the home, and a Goal in it for the scripted agent."""
    keeper.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="demo-", dir=keeper.home))
    (folder / "calc.py").write_text('"""A small calculator."""\n')
    (folder / "check.py").write_text(_CHECK)
    git = Git(folder, ("-c", "user.name=Turnkeeper demo", "-c", "user.email=turnkeeper@localhost"))
    await git("init", "-q")
    await git("add", "--force", ".")
    await git("commit", "-q", "--no-gpg-sign", "-m", "Start the calculator")
    check = shlex.join([sys.executable, "check.py"])
    return await keeper.create_goal(
        "Finish the calculator",
        goal_id=folder.name,
        folder=folder,
        todos=list(demo_agent.EDITS),
        agent_command=shlex.join([sys.executable, "-I", demo_agent.__file__]),
        check=check,
        done_when=f"{check} --all",
    )


async def _turnkeeper(*arguments: str, crash_at: str = "") -> int:
    """Run the real command in a process of its own."""
    env = {**os.environ, "TURNKEEPER_CRASH_AT": crash_at, "TURNKEEPER_LOG_LEVEL": "error"}
    command = [sys.executable, "-Pm", "turnkeeper", *arguments]
    return await (await asyncio.create_subprocess_exec(*command, env=env, stdout=subprocess.DEVNULL)).wait()


async def _run_scenes(goal: GoalHandle, tell: Callable[[str], None]) -> None:
    """Run the Goal three times: past a failed check, into a SIGKILL, and to its end. Verify each outcome."""

    async def scene(title: str, *arguments: str, crash_at: str = "") -> int:
        tell(f"\n{title}")
        async with printing_events(goal, tell):
            return await _turnkeeper("run", "--goal", goal.goal_id, *arguments, crash_at=crash_at)

    await scene("1. Three Todos. One Turn claims done, fails the check and does not land.", "--max-launches=4")
    status = await goal.status()
    _expect((status.todo_counts["done"], status.quota.spent) == (3, 3), "three Todos done for three debits")

    title = "2. The last Turn finds nothing left to do. Its worker gets SIGKILL between writeback and spend."
    ending = await scene(title, "--max-launches=100", crash_at="after:writeback")
    _expect(ending == -signal.SIGKILL, "the worker to be killed")
    owed = await goal.should_run()
    assert owed.settlement
    _expect(owed.settlement.remaining == ["quota_spend"], "the spend to be owed")
    tell(f"The worker is dead. The Decision is {owed.action}, not terminal: {owed.reason}")
    tell(f"effect_id {owed.settlement.effect_id}; debits so far: {owed.quota.spent}")

    ending = await scene("3. Run it again. The Turn resumes at quota_spend, and no agent is launched.")
    after = await goal.status()
    _expect((ending, after.quota.spent, after.usage.launches) == (0, 4, 5), "one more debit and no launch")
    tell(f"One debit for that Turn; debits now: {after.quota.spent}")
    tell(f"\n4. The next Turn applies terminal stop, and costs nothing: {after.action}")


def demo(as_json: Json = False) -> None:
    """Watch a scripted agent fail a check, and a killed worker resume. It needs no key and no model."""

    async def work(keeper: Keeper) -> None:
        ui = await keeper.temporal_ui()
        goal = await _make_goal(keeper)
        tell = progress_printer(as_json, goal.goal_id)
        tell("The agent in this demo is a script. Temporal, git, the ledger and the crash are real.")
        await _run_scenes(goal, tell)
        _expect((await keeper.audit(goal.goal_id)).ok, "a sound ledger")
        status = await goal.status()
        lines = ["\nThe audit finds the ledger sound. Look around:", f"  turnkeeper status {goal.goal_id}"]
        lines.append(f"  git -C {shlex.quote(str(status.folder))} log -p {status.branch}")
        if ui:
            lines.append(f"  Temporal UI: {ui}")
        report(as_json, status, "\n".join(lines))

    call(work, logs=True)
