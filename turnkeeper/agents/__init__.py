"""One module for each kind of agent. Each has `async def run(launch) -> TurnResult | Failure`."""

from dataclasses import replace
from importlib import import_module

from turnkeeper.agents.launch import Launch
from turnkeeper.agents.state import STATE
from turnkeeper.core.errors import CannotRun
from turnkeeper.core.execution import Failure
from turnkeeper.core.result import TurnResult


async def run(launch: Launch) -> TurnResult | Failure:
    if sandbox := launch.shell.sandbox:
        launch.shell = replace(launch.shell, sandbox=sandbox.for_agent(launch.folder, STATE))
    try:
        report: TurnResult | Failure = await import_module(f"{__name__}.{launch.agent.kind}").run(launch)
    except CannotRun as error:  # This machine has no sandbox, or no supervisor. Another try would not help.
        return Failure("needs_owner", str(error))
    return report
