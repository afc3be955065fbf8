"""Sixteen Goals at once on each ledger, and a thousand that wait."""

import asyncio
import os
import statistics
import subprocess
from unittest.mock import patch

import bare
import psutil
from cluster import Postgres
from measuring import COMMAND, QUIET, debit_times, folder, name, new_goal, samples, target, temporal

import turnkeeper

GOALS, TURNS, ROUNDS, WAITING = 16, 12, 3, 1000


def rate(times):
    """Over the middle three fifths, while every Goal is running."""
    middle = sorted(times)[len(times) // 5 : -len(times) // 5]
    return (len(middle) - 1) / (middle[-1] - middle[0])


async def sixteen(root, ledger):
    with patch.dict(os.environ, TURNKEEPER_TASK_QUEUE=name()):
        async with turnkeeper.connect(ledger=ledger) as keeper:
            options = {"agent_command": "true", "in_place": True}
            goals = [await new_goal(keeper, folder(root), TURNS, **options) for _ in range(GOALS)]
            serving = asyncio.create_task(keeper.serve(drain := asyncio.Event(), max_agents=GOALS))
            for goal in goals:
                await goal.start()
            for goal in goals:
                await goal.wait()
            drain.set()
            await serving
            assert (await keeper.audit()).ok
            return rate([at for goal in goals for at in await debit_times(goal, TURNS)])


async def thousand(root, ledger, queue):
    with patch.dict(os.environ, TURNKEEPER_LEDGER=ledger, TURNKEEPER_TASK_QUEUE=queue):
        async with turnkeeper.connect() as keeper:
            for number in range(WAITING):  # Half wait for their Quota, and half for a time.
                quota = {"quota": "0/1h"} if number % 2 else {}
                goal = await new_goal(keeper, root, 1, agent_command="true", in_place=True, **quota)
                await goal.edit_todo("todo-1", not_before="1d")
                await (goal.run(wait=False) if queue else goal.start())  # Each of a queue's gets a workflow.
        with subprocess.Popen([COMMAND, "worker"], **QUIET) as worker:
            process = psutil.Process(worker.pid)
            while process.cpu_percent(5) > 10:
                pass
            cpu, memory = process.cpu_percent(60), process.memory_info().rss / 1e6
            worker.terminate()
    kind = "on PostgreSQL, with a workflow each" if queue else "of one machine, on SQLite"
    target(f"1,000 waiting Goals {kind}: CPU", cpu, "% of a core", at_most=2)
    target("The same: memory", memory, "MB", at_most=300)


async def run(keeper, root):
    client = await temporal(keeper)
    with Postgres(root / "postgres") as postgres:
        kinds = {
            "SQLite": lambda: f"sqlite:///{root}/{name()}.db",
            "the file ledger": lambda: f"file://{root}/{name()}",
            "PostgreSQL": postgres.database,
        }
        for kind, new_ledger in kinds.items():
            shares = []
            for _ in range(ROUNDS):
                floor, ours = rate(await bare.debit_times(client, TURNS, GOALS)), await sixteen(root, new_ledger())
                samples["Between debits of 16 bare Goals"].append(1 / floor)
                samples[f"Between debits of 16 Goals, on {kind}"].append(1 / ours)
                shares.append(100 * ours / floor)
            target(f"Turns a second with 16 Goals, on {kind}", statistics.median(shares), "% of bare", at_least=70)
        await thousand(folder(root), postgres.database(), name())
        await thousand(folder(root), kinds["SQLite"](), "")
