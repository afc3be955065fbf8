"""Every command, SDK call, page and MCP tool, on a Goal of 10 Turns and on one of 10,000."""

import http.client
import json
import os
import subprocess
from urllib.parse import urlsplit

from mcp import Client, StdioServerParameters
from measuring import COMMAND, command, folder, median, name, new_goal, samples, target, timing

from turnkeeper.core import admission, execution, settlement
from turnkeeper.core.models import CheckRun
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import TurnResult

SIZES = {10: "10 Turns", 10_000: "10,000 Turns"}
COMMANDS = ["status G", "status G --json", "status", "report G", "todo list G", "todo add G more", "logs G", "stop G"]
COMMANDS += ["resume G", "stuck G", "audit G", "export --goal G"]
PAGES = ["", "goals/G", "goals/G/todos", "goals/G/turns", "goals/G/turns/5"]


async def fill(keeper, goal_id: str, turns: int):
    """Settled Turns, by the real rules but with no workflow, which would take a quarter of an hour."""
    result = TurnResult(outcome="done", summary="Did it.", usage={"input_tokens": 900, "cost_usd": 0.01})

    def one_turn(state, ref):
        admission.admit(state, ref, managed=False)
        execution.submit(state, ref, result, None)
        settlement.validate(state, ref, [CheckRun(command="true", exit_code=0)])
        settlement.write_back(state, ref, None)
        assert not settlement.spend(state, ref).remaining

    for number in range(turns):
        await keeper._session.ledger.change(goal_id, one_turn, TurnRef(goal_id, "filler", f"t{number}"))


def pages(goals):
    with subprocess.Popen([COMMAND, "ui", "--json"], stdout=subprocess.PIPE) as ui:
        link = urlsplit(json.loads(ui.stdout.readline())["url"])
        connection = http.client.HTTPConnection(link.netloc)
        for page in PAGES * 20:
            for size, goal in goals.items():
                with timing(f"Page `/{page}`, {size}"):
                    connection.request("GET", f"/{page.replace('G', goal.goal_id)}?{link.query}")
                    assert (response := connection.getresponse()).status == 200 and response.read()
        ui.terminate()


async def tools(goals):
    async with Client(
        StdioServerParameters(command=COMMAND, args=["mcp"], env=os.environ | {"TURNKEEPER_LOG_LEVEL": "error"})
    ) as client:
        for _ in range(30):
            for size, goal in goals.items():
                turn = {"turn_id": name()}
                calls = [("should_run", {}), ("should_run", turn), ("submit", {**turn, "outcome": "done"})]
                calls += [("settle", turn), ("status", {}), ("propose_todos", {"todos": [name()]})]
                for tool, arguments in calls:
                    with timing(f"MCP `{tool}`{', admitting' * (tool == 'should_run' and bool(arguments))}, {size}"):
                        assert not (await client.call_tool(tool, {"goal_id": goal.goal_id, **arguments})).is_error


async def run(keeper, root):
    goals = {}
    for turns, size in SIZES.items():
        goals[size] = await new_goal(keeper, folder(root), turns + 5, in_place=True)
        await fill(keeper, goals[size].goal_id, turns)
    for _ in range(10):
        with timing("`--help`"):
            command("--help")
    for line in COMMANDS * 3 + COMMANDS[:2] * 7:
        for size, goal in goals.items():
            with timing(f"`{line}`, {size}"):
                command(*line.replace("G", goal.goal_id).split())
    calls = {"should_run": {}, "status": {"todo_limit": 10}, "turns": {}, "todos": {}, "logs": {}, "usage_history": {}}
    for call, options in [*calls.items()] * 30:
        for size, goal in goals.items():
            with timing(f"SDK `{call}`, {size}"):
                await getattr(goal, call)(**options)
    pages(goals)
    await tools(goals)

    small, large = SIZES.values()
    for line in COMMANDS[:2]:
        ratio = median(f"`{line}`, {large}") / median(f"`{line}`, {small}")
        target(f"`{line}`, 10,000 Turns against 10", ratio, "times", at_most=1.2)
    target("Slowest page", max(median(page) for page in samples if page.startswith("Page")) * 1000, "ms", at_most=100)
    for tool in ("MCP `should_run`", "MCP `should_run`, admitting"):
        target(tool, median(f"{tool}, {large}") * 1000, "ms", at_most=10)
    target("`--help`", median("`--help`") * 1000, "ms", at_most=150)
