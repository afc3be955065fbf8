"""What Turnkeeper adds to an agent's own time. Run it with `make bench`; docs/benchmarks.md has the method."""

import asyncio
import json
import os
import shlex
import signal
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

ROUNDS, TURNS = 25, 20
COMMAND = str(Path(sys.executable).with_name("turnkeeper"))
QUIET = subprocess.DEVNULL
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


def server_killed(folder: Path) -> float:
    """From a SIGKILL of the server, in the middle of a Goal of quick Turns, to the tenth launch after it."""
    launches = folder / uuid.uuid4().hex
    launches.touch()
    options = [f"--agent-command=echo >> {shlex.quote(str(launches))}", "--check=true", "--in-place", "--no-replan"]
    todos = [f"--todo={number}" for number in range(40)]
    run = subprocess.Popen([COMMAND, "run", launches.name, *todos, *options], stdout=QUIET, stderr=QUIET)
    while launches.stat().st_size < 10:
        time.sleep(0.01)
    os.kill(json.loads((folder / "home/temporal/server.json").read_text())["pid"], signal.SIGKILL)
    began = time.time()
    while launches.stat().st_size < 20:
        time.sleep(0.01)
    taken = time.time() - began
    assert run.wait() == 0
    return taken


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
        timed("`--help`", "--help")
    for number in range(50):
        began = time.perf_counter()
        await goal.should_run(f"s{number}")
        asked = time.perf_counter()
        assert (await goal.turn(f"s{number}").submit({"outcome": "done"})).action == "settled"
        samples["SDK `should_run`, admitting"].append(asked - began)
        samples["SDK `submit`"].append(time.perf_counter() - asked)
    return len(envelope.encode())


async def large_plan(keeper: turnkeeper.Keeper, root: Path) -> None:
    for size in (10, 10_000):
        needs = [[n // 2, n - 7] for n in range(size)]
        stories = [
            {"id": n, "title": f"Story {n}", "passes": False, "dependsOn": [m for m in needs[n] if 0 <= m < n]}
            for n in range(size)
        ]
        (root / "prd.json").write_text(json.dumps({"userStories": stories}))
        (root / "tasks.md").write_text("".join(f"- [ ] T{n:05} Do (depends on T{n // 2:05})\n" for n in range(1, size)))
        for plan in ("prd.json", "tasks.md") * 3:
            name = uuid.uuid4().hex
            options = ["--goal", name, "--plan", str(root / plan), "--check=true"]
            timed(f"`goal create --plan {plan}`, {size:,} Todos", "goal", "create", *options)
            timed(f"`status`, {size:,} Todos", "status", name)
        for _ in range(200):
            began = time.perf_counter()
            assert (await keeper.goal(name).should_run()).action == "run"
            samples[f"SDK `should_run`, {size:,} Todos"].append(time.perf_counter() - began)


def parallel(lanes: int) -> float:
    todos = [f"--todo={number}" for number in range(32)]
    agent = 'sleep 2; touch "$(date +%N)"'
    began = time.time()
    command(
        "run", uuid.uuid4().hex, *todos, "--agent-command", agent, "--check=true", "--no-replan", f"--parallel={lanes}"
    )
    return time.time() - began


def reactions(folder: Path) -> None:
    """From the end of an owner's command to its effect on a Goal that another process is running."""
    for _ in range(3):
        name, stamp = uuid.uuid4().hex, folder / uuid.uuid4().hex
        options = ["--goal", name, "--check=true", f"--agent-command=touch {shlex.quote(str(stamp))}; exec sleep 99"]
        command("goal", "create", name, *options, "--quota=0/1h")
        run = subprocess.Popen([COMMAND, "run", "--goal", name], stdout=QUIET, stderr=QUIET)
        time.sleep(2)
        command("goal", "create", "--goal", name, "--quota=1/1h")
        began = time.time()
        while not stamp.exists():
            time.sleep(0.005)
        samples["A raised Quota to the launch"].append(stamp.stat().st_mtime - began)
        command("stop", name)
        began = time.time()
        run.wait()
        samples["`stop` to the end of the agent and of `run`"].append(time.time() - began)


async def main(root: Path, long_goal: int) -> None:
    os.environ["TURNKEEPER_HOME"] = str(root / "home")
    (plain := root / "plain").mkdir()
    os.chdir(repo := repository(root / "repo"))
    samples["`run` to first launch, server down"] = [first_launch(root) for _ in range(3)]
    for point in ("before:execute", "after:writeback"):
        samples[f"`run` again after SIGKILL {point}"] = [resume(point) for _ in range(3)]
    samples["SIGKILL of the server to ten more Turns"] = [server_killed(root) for _ in range(3)]
    async with turnkeeper.connect() as keeper:
        await keeper.temporal_ui()
        port = json.loads((root / "home/temporal/server.json").read_text())["port"]
        client = await Client.connect(f"127.0.0.1:{port}")
        ratios = []
        for _ in range(ROUNDS):  # Back to back, because a shared machine's speed drifts from second to second.
            floor = await bare_turns(client)
            ours = await our_turns(keeper, plain, agent_command="true", in_place=True)
            ratios.append(statistics.median(ours) / statistics.median(floor))
            samples["Bare workflow"] += floor
            samples["Turn, in place"] += ours
            samples["Turn, with worktree and commit"] += await our_turns(keeper, repo, agent_command="echo >> file")
        await large_plan(keeper, root)
        reactions(root)
        for lanes in (1, 8):
            samples[f"32 agents of 2 s, `--parallel {lanes}`"] = [parallel(lanes)]
        envelope_bytes = await self_driven(keeper, plain)
        if long_goal:
            times = await our_turns(keeper, plain, long_goal, agent_command="true", in_place=True)
            samples["Turns 50 to 150 of a long Goal"], samples[f"The last 100 of {long_goal}"] = (
                times[50:150],
                times[-100:],
            )
        assert (await keeper.audit()).ok
    print("| Measure | Median, ms | p99, ms | Samples |\n|---|--:|--:|--:|")
    for name, values in samples.items():
        worst = sorted(values)[int(len(values) * 0.99)]
        print(f"| {name} | {statistics.median(values) * 1000:.1f} | {worst * 1000:.1f} | {len(values)} |")
    low, middle, high = statistics.quantiles(ratios)
    print(
        f"\nRound by round, an in-place Turn takes {middle:.2f} times the bare one (quartiles {low:.2f}, {high:.2f})."
    )
    print(f"A TurnEnvelope is {envelope_bytes} bytes.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        try:
            asyncio.run(main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 0))
        finally:
            command("down")
