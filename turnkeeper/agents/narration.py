"""An agent's log as lines for a person. Codex, Claude Code and ACP agents log JSON events."""

import json
from collections.abc import Iterator
from typing import Any

_SILENT = ("thread.started", "turn.started", "turn.completed", "stream_event", "system", "user", "rate_limit_event")


def narrate(text: str) -> Iterator[str]:
    """What is said and done. A line that is no known event comes as it is."""
    for line in text.replace("\r\n", "\n").split("\n"):
        try:
            told = _tell(json.loads(line)) if line.startswith("{") else None
        except (ValueError, RecursionError, AttributeError, KeyError, TypeError):
            told = None
        # A progress bar redraws its line, and the last drawing is the one that stands.
        yield from filter(str.strip, [line.rstrip("\r").rpartition("\r")[2]] if told is None else map(str, told))


def _tell(event: dict[str, Any]) -> list[object] | None:
    kind = event.get("type", "")
    if "jsonrpc" in event:
        update = event.get("params", {}).get("update", {})
        return [update["title"]] if update.get("title") else []
    if kind.startswith("item."):
        return _codex_item(kind, event["item"])
    if kind == "assistant":
        return [_claude_block(block) for block in event["message"]["content"]]
    if kind == "result" and "subtype" in event:
        return [event.get("result") or event["subtype"]] if event.get("is_error") else []
    return [] if kind in _SILENT else None


def _codex_item(kind: str, item: dict[str, Any]) -> list[object]:
    if item["type"] == "command_execution":
        return [f"$ {item['command']}"] if kind == "item.started" else []
    if kind != "item.completed":
        return []
    return [f"Edit {change['path']}" for change in item.get("changes", [])] or [
        item.get("text") or item.get("message", "")
    ]


def _claude_block(block: dict[str, Any]) -> object:
    if block["type"] != "tool_use":
        return block.get("text", "")
    given = block["input"]
    if "command" in given:
        return f"$ {given['command']}"
    return f"{block['name']} {given.get('file_path') or given.get('pattern') or given.get('summary') or ''}"
