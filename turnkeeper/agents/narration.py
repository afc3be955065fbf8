"""Turns an agent's log into lines for a person to read."""

import json
from collections.abc import Iterator

from turnkeeper.agents import ADAPTERS
from turnkeeper.agents.adapter import LoggedEvent


def narrate(text: str) -> Iterator[str]:
    """Yield what the agent said and did. A line that no adapter recognises is yielded unchanged."""
    for line in text.replace("\r\n", "\n").split("\n"):
        try:
            told = _tell(json.loads(line)) if line.startswith("{") else None
        except ValueError, RecursionError, AttributeError, KeyError, TypeError:
            told = None
        # A progress bar redraws its line, and the last drawing is the one that stands.
        yield from filter(str.strip, [line.rstrip("\r").rpartition("\r")[2]] if told is None else map(str, told))


def _tell(event: LoggedEvent) -> list[object] | None:
    """Ask each adapter in turn, because one log can hold the launches of several agents."""
    for adapter in ADAPTERS.values():
        if adapter.narrate and (lines := adapter.narrate(event)) is not None:
            return lines
    return None
