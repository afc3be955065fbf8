"""One module for each kind of agent. Each has `async def run(launch) -> TurnResult | Failure`."""

from importlib import import_module

from turnkeeper.agents.launch import Launch
from turnkeeper.core.execution import Failure
from turnkeeper.core.result import TurnResult


async def run(launch: Launch) -> TurnResult | Failure:
    report: TurnResult | Failure = await import_module(f"{__name__}.{launch.agent.kind}").run(launch)
    return report
