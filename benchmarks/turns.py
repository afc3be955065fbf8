"""What Turnkeeper adds to an agent's own time. Run it with `make bench`; docs/benchmarks.md has the method."""

import asyncio
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import bare
from temporalio.client import Client
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

import turnkeeper
from turnkeeper.core.events import QuotaSpent

ROUNDS, TURNS = 5, 40
COMMAND = str(Path(sys.executable).with_name("turnkeeper"))
UNLIMITED = {"quota": "1000000/24h", "max_launches": 10**6}
samples: dict[str, list[float]] = defaultdict(list)


def gaps(times: list[float]) -> list[float]:
    return [later - earlier for earlier, later in pairwise(times)]


def command(*arguments: str, stdin: str = "", check: bool = True) -> str:
    return subprocess.run([COMMAND, *arguments], input=stdin, text=True, capture_output=True, check=check).stdout


def repository(folder: Path) -> Path:
    folder.mkdir()
    start = "git init -q && git -c user.name=b -c user.email=b@example.invalid commit -q --allow-empty -m start"
    subprocess.run(start, shell=True, cwd=folder, check=True)
    return folder


async def bare_turns(client: Client) -> list[float]:
    queue = uuid.uuid4().hex
    runner = SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules("bare"))
    workflows = [bare.BareGoal, bare.BareTurn]
    bare.settled_at.clear()
    async with Worker(client, task_queue=queue, workflows=workflows, activities=[bare.step], workflow_runner=runner):
        await client.execute_workflow(bare.BareGoal.run, TURNS, id=queue, task_queue=queue)
    return gaps(bare.settled_at)


async def our_turns(keeper: turnkeeper.Keeper, folder: Path, turns: int = TURNS, **options) -> list[float]:
    """The time from each debit to the next, in a Goal that is then checked to have really settled."""
    todos = [f"Item {number}" for number in range(turns)]
    goal = await keeper.create_goal(uuid.uuid4().hex, todos=todos, folder=folder, check="true", **UNLIMITED, **options)
    assert (await goal.run()).action == "terminal_no_followup"
    (now := asyncio.Event()).set()
    debits = [entry.at.timestamp() async for entry in goal.events(until=now) if isinstance(entry.event, QuotaSpent)]
    assert len(debits) == turns + 1
    return gaps(debits[:-1])


def first_launch(folder: Path) -> float:
    """From typing `run`, with no server up, to the agent's start."""
    command("down")
    stamp = folder / uuid.uuid4().hex
    began = time.time()
    agent = f"touch {shlex.quote(str(stamp))}"
    command("run", stamp.name, "--agent-command", agent, "--check=true", "--max-launches=1", check=False)
    return stamp.stat().st_mtime - began


def resume(point: str) -> float:
    """From typing `run` again after a SIGKILL, to the end of the Goal."""
    arguments = ["run", uuid.uuid4().hex, "--agent-command=true", "--check=true", "--in-place", "--no-replan"]
    subprocess.run([COMMAND, *arguments], env=os.environ | {"TURNKEEPER_CRASH_AT": point}, capture_output=True)
    began = time.time()
    command(*arguments)
    return time.time() - began


def timed(name: str, *arguments: str, stdin: str = "") -> str:
    began = time.perf_counter()
    output = command(*arguments, stdin=stdin)
    samples[name].append(time.perf_counter() - began)
    return output


async def self_driven(keeper: turnkeeper.Keeper, folder: Path) -> int:
    todos = [f"Item {number}" for number in range(100)]
    goal = await keeper.create_goal("Self-driven", todos=todos, folder=folder, check="true", in_place=True)
    for number in range(10):
        identity = ["--goal-id", goal.goal_id, "--agent-id", "a", "--turn-instance-id", f"t{number}"]
        envelope = timed("`quota should-run`", "quota", "should-run", *identity, "--turn-envelope")
        timed("`turn submit`", "turn", "submit", *identity, "--result=-", stdin='{"outcome": "done"}')
        timed("`status`", "status", goal.goal_id)
        timed("`--help`", "--help")
    for number in range(50):
        began = time.perf_counter()
        await goal.should_run(f"s{number}")
        asked = time.perf_counter()
        assert (await goal.turn(f"s{number}").submit({"outcome": "done"})).action == "settled"
        samples["SDK `should_run`, admitting"].append(asked - began)
        samples["SDK `submit`"].append(time.perf_counter() - asked)
    return len(envelope.encode())


async def main(root: Path, long_goal: int) -> None:
    os.environ["TURNKEEPER_HOME"] = str(root / "home")
    os.chdir(repo := repository(root / "repo"))
    samples["`run` to first launch, server down"] = [first_launch(root) for _ in range(3)]
    for point in ("before:execute", "after:writeback"):
        samples[f"`run` again after SIGKILL {point}"] = [resume(point) for _ in range(3)]
    async with turnkeeper.connect() as keeper:
        await keeper.temporal_ui()
        port = json.loads((root / "home/temporal/server.json").read_text())["port"]
        client = await Client.connect(f"127.0.0.1:{port}")
        for _ in range(ROUNDS):  # In turn, so that a busy moment costs all of them alike.
            samples["Bare workflow"] += await bare_turns(client)
            samples["Turn, in place"] += await our_turns(keeper, root, agent_command="true", in_place=True)
            samples["Turn, with worktree and commit"] += await our_turns(keeper, repo, agent_command="echo >> file")
        envelope_bytes = await self_driven(keeper, root)
        if long_goal:
            times = await our_turns(keeper, root, long_goal, agent_command="true", in_place=True)
            samples["Turns 50 to 150 of a long Goal"], samples[f"The last 100 of {long_goal}"] = (
                times[50:150],
                times[-100:],
            )
        assert (await keeper.audit()).ok
    print("| Measure | Median, ms | p99, ms | Samples |\n|---|--:|--:|--:|")
    for name, values in samples.items():
        worst = sorted(values)[int(len(values) * 0.99)]
        print(f"| {name} | {statistics.median(values) * 1000:.1f} | {worst * 1000:.1f} | {len(values)} |")
    ratio = statistics.median(samples["Turn, in place"]) / statistics.median(samples["Bare workflow"])
    print(f"\nAn in-place Turn takes {ratio:.2f} times the bare workflow. A TurnEnvelope is {envelope_bytes} bytes.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        try:
            asyncio.run(main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 0))
        finally:
            command("down")
