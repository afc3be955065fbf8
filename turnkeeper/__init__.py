"""Turnkeeper: durable Turns for long-running coding agents. Start with `connect`."""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from turnkeeper.client.goal import GoalHandle
    from turnkeeper.client.keeper import Keeper, connect
    from turnkeeper.client.plan_files import load_plan
    from turnkeeper.client.plugin import TurnkeeperPlugin
    from turnkeeper.client.turn import TurnHandle
    from turnkeeper.core.errors import Refusal
    from turnkeeper.core.result import TurnResult
    from turnkeeper.views.envelope import Decision, TurnEnvelope
    from turnkeeper.views.status import Status

__all__ = [
    "Decision",
    "GoalHandle",
    "Keeper",
    "Refusal",
    "Status",
    "TurnEnvelope",
    "TurnHandle",
    "TurnResult",
    "TurnkeeperPlugin",
    "connect",
    "load_plan",
]
_HOMES = {
    "client.goal": ["GoalHandle"],
    "client.keeper": ["Keeper", "connect"],
    "client.plan_files": ["load_plan"],
    "client.plugin": ["TurnkeeperPlugin"],
    "client.turn": ["TurnHandle"],
    "views.envelope": ["Decision", "TurnEnvelope"],
    "core.errors": ["Refusal"],
    "core.result": ["TurnResult"],
    "views.status": ["Status"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import on first use, so that `turnkeeper --help` does not wait for the SDK."""
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
