"""Telling which account an agent is logged in to, so that Goals on one account share the reading of its windows."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from turnkeeper.agents import ADAPTERS
from turnkeeper.core.agent_choice import AgentChoice


def accounts_of(agents: Iterable[AgentChoice], env: Mapping[str, str]) -> dict[str, str]:
    """Return a digest of the account for each kind of agent that reports windows. A digest gives no secret away."""
    accounts = {}
    for kind in dict.fromkeys(agent.kind for agent in agents):
        if (adapter := ADAPTERS.get(kind)) and adapter.reports_windows:
            identity = import_module(adapter.launcher).account(env)
            accounts[kind] = hashlib.sha256(f"{kind} {identity!a}".encode()).hexdigest()[:16]
    return accounts


def stored_text(file: Path, *keys: str) -> str:
    """Return the string that the keys lead to in a JSON file, or "" if there is none."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        value = json.loads(file.read_bytes())
        for key in keys:
            value = value[key]
        if isinstance(value, str):
            return value
    return ""
