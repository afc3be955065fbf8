"""What every benchmark shares: samples, targets, and Goals that are checked to have really settled."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from temporalio.client import Client

COMMAND = str(Path(sys.executable).with_name("turnkeeper"))
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
UNLIMITED = {"quota": "1000000/24h", "max_launches": 10**6}
samples: dict[str, list[float]] = defaultdict(list)
targets: list[str] = []


def median(name: str) -> float:
    return statistics.median(samples[name])


def target(measure: str, figure: float, unit: str, *, at_most: float | None = None, at_least: float | None = None):
    met = figure <= at_most if at_most is not None else figure >= at_least
    bound = f"at most {at_most:g}" if at_most is not None else f"at least {at_least:g}"
    targets.append(f"| {measure} | {figure:.3g} {unit} | {bound} | {'met' if met else '**missed**'} |")


@contextmanager
def timing(name: str):
    began = time.perf_counter()
    yield
    samples[name].append(time.perf_counter() - began)


def gaps(times: list[float]) -> list[float]:
    return [later - earlier for earlier, later in pairwise(times)]


def name() -> str:
    return uuid.uuid4().hex[:12]


def command(*arguments, stdin: str = "", check: bool = True, **env) -> str:
    done = subprocess.run([COMMAND, *arguments], input=stdin, text=True, capture_output=True, env=os.environ | env)
    assert not (check and done.returncode), done.stderr
    return done.stdout


def sh(script: str, folder: Path) -> str:
    return subprocess.run(script, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


def folder(root: Path) -> Path:
    (made := root / name()).mkdir()
    return made


def repository(root: Path, files: int = 0) -> Path:
    repo = folder(root)
    for number in range(files):
        (path := repo / f"src/p{number // 2500}/m{number // 50}/f{number}.py").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n")
    identity = "git config user.name b && git config user.email b@example.invalid && git config gc.auto 0"
    sh(f"git init -q && {identity} && touch file && git add . && git commit -qm start && git gc -q", repo)
    return repo


def server() -> dict:
    return json.loads(Path(os.environ["TURNKEEPER_HOME"], "temporal/server.json").read_text())


async def temporal(keeper) -> Client:
    await keeper.temporal_ui()
    return await Client.connect(f"127.0.0.1:{server()['port']}")


async def new_goal(keeper, where: Path, turns: int, **options):
    todos = [f"Item {number}" for number in range(turns)]
    return await keeper.create_goal(name(), todos=todos, folder=where, **{"check": "true", **UNLIMITED, **options})


async def debit_times(goal, turns: int) -> list[float]:
    """Of its work Turns, once the Goal is seen to have ended with one debit for each, and one for its replan."""
    assert (await goal.should_run()).action == "terminal_no_followup"
    (now := asyncio.Event()).set()
    times = [entry.at.timestamp() async for entry in goal.events(until=now) if entry.kind == "QuotaSpent"]
    assert len(times) == turns + 1
    return times[:-1]


async def turn_times(keeper, where: Path, turns: int, **options) -> list[float]:
    """The time from each debit to the next."""
    await (goal := await new_goal(keeper, where, turns, **options)).run()
    if branch := (await goal.should_run()).branch:
        assert int(sh(f"git rev-list --count HEAD..{branch}", where)) == turns
    return gaps(await debit_times(goal, turns))
