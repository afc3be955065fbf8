"""Turnkeeper: durable Turns for long-running coding agents. Start with `connect`."""

# Lazy, so that `turnkeeper --help` does not wait for the SDK.
lazy from turnkeeper.client.goal import GoalHandle
lazy from turnkeeper.client.keeper import Keeper, connect
lazy from turnkeeper.client.plan_files import load_plan
lazy from turnkeeper.client.plugin import TurnkeeperPlugin
lazy from turnkeeper.client.turn import TurnHandle
lazy from turnkeeper.core.errors import Refusal
lazy from turnkeeper.core.result import TurnResult
lazy from turnkeeper.views.envelope import Decision, TurnEnvelope
lazy from turnkeeper.views.status import Status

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
