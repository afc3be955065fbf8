"""One standing worker that watches 100 pull requests, on the tests' stand-in for GitHub.

The Goals are brought to their end through the rules, with one real commit each, and are published as a worker would.
Their pull requests are minutes old, and the cost falls as they age, because CI is asked about less often.
"""

import asyncio
import os
import shutil
import subprocess
import time
from pathlib import Path

import psutil
from github_stand_in import GitHub
from measuring import COMMAND, QUIET, repository, samples, sh, target
from rules import Rules

from turnkeeper.activities.publish import publish
from turnkeeper.core import steering

PULL_REQUESTS, COMMENTS = 100, 5
WATCH_SECONDS = 180
HOURLY_LIMIT = 5000


async def until(condition) -> None:
    while not condition():
        await asyncio.sleep(0.1)


async def finished_goal(keeper, repo: Path, goal_id: str) -> None:
    context, agent = keeper._session.context, f"date +%s.%N >> {repo.parent}/launches; date > repair"
    options = {"check": "judge", "agent_command": agent, "pr": True, "allow_write": [str(repo.parent)]}
    await keeper.create_goal(goal_id, goal_id=goal_id, folder=repo, **options)
    work = f"git switch -q turnkeeper/{goal_id} && touch {goal_id} && git add . && git commit -qm work"
    commit = sh(f"{work} && git rev-parse HEAD && git switch -q main", repo).strip()
    rules = Rules(repo, goal_id)
    rules.ledger = context.ledger
    await rules.land(commit)
    await rules.turn("no_followup")
    await rules.do(steering.start)
    assert await publish(context, goal_id)


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def counted(calls: list[tuple[str, int]]) -> int:
    """GitHub does not count a reply of 304 against the limit."""
    return sum(status != 304 for _, status in calls)


async def watch(keeper, github: GitHub, worker: psutil.Process, launches: Path) -> None:
    def polls() -> int:
        return sum(name == "git/get-ref" for name, _ in github.calls)

    async def launches_so_far() -> int:
        return sum(goal.usage.launches for goal in await keeper.goals())

    earlier_launches = await launches_so_far()
    await until(lambda: polls() >= 3)  # By then it has read each pull request, and tried each against the base.
    at_start, began, cpu = len(github.calls), time.monotonic(), cpu_seconds(worker)
    await asyncio.sleep(WATCH_SECONDS)
    seconds, calls = time.monotonic() - began, github.calls[at_start:]
    used = (cpu_seconds(worker) - cpu) / seconds
    target(f"A worker that watches {PULL_REQUESTS} pull requests", 100 * used, "% of a core", at_most=2)
    target("Its launches", await launches_so_far() - earlier_launches, "", at_most=0)
    first_hour = counted(github.calls[:at_start]) + counted(calls) * 3600 / seconds
    target("Its counted requests in an hour, with its start", first_hour, "", at_most=HOURLY_LIMIT / 5)
    print(f"In {seconds:.0f} s: {len(calls)} requests, of which {counted(calls)} counted. At its start: {at_start}.")
    for number in range(1, COMMENTS + 1):
        # Just after a poll is the worst moment for a comment.
        before = polls()
        await until(lambda before=before: polls() > before)
        await asyncio.sleep(1)
        launches.unlink(missing_ok=True)
        said = time.time()
        github.comment("reviewer", number, "One more thing")
        await until(lambda: launches.exists() and launches.read_text())
        samples["From a comment to its agent"].append(float(launches.read_text().split()[0]) - said)
        await until(lambda number=number: len(github.comments[number]) == 2)
        while (await keeper.goal(f"g{number}").should_run()).action != "terminal_no_followup":
            await asyncio.sleep(0.5)
    target("From a comment to its agent, at worst", max(samples["From a comment to its agent"]), "s", at_most=60)


async def run(keeper, root: Path) -> None:
    with GitHub(root / "forge") as github:
        os.environ.pop("GH_TOKEN", None)  # Your own token stays out of it.
        os.environ.update(github.env)
        (root / "bin").mkdir()
        (root / "bin/judge").symlink_to(shutil.which("true"))  # The name that `Rules` gives its check.
        os.environ["PATH"] += f"{os.pathsep}{root / 'bin'}"
        repo = repository(root)
        sh(f"git branch -m main && git push -q {github.git_dir} main && git remote add origin {github.git_url}", repo)
        for number in range(1, PULL_REQUESTS + 1):
            await finished_goal(keeper, repo, f"g{number}")
        await keeper.temporal_ui()  # Started here, the server is no child of the worker's.
        github.calls.clear()
        with subprocess.Popen([COMMAND, "worker"], **QUIET) as worker:
            try:
                await watch(keeper, github, psutil.Process(worker.pid), root / "launches")
            finally:
                worker.terminate()
