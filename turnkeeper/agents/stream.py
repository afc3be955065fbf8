"""Helpers for agents that print one JSON event on each line."""

from collections.abc import Callable

from pydantic import BaseModel, ValidationError

from turnkeeper.core.result import REPLAN_CLAIMS, WORK_CLAIMS
from turnkeeper.runner.processes import Sink

MAX_LINE_BYTES = 8 << 20


def lines(handle: Callable[[bytes], None], log: Sink | None = None) -> Sink:
    """Return a sink that calls `handle` with each line that starts a JSON object. A very long line is cut short."""
    pending = bytearray()

    def feed(chunk: bytes) -> None:
        if log:
            log(chunk)
        *ended, rest = chunk.split(b"\n")
        for part in ended:
            line = bytes(pending + part) if pending else part
            pending.clear()
            if line.startswith(b"{"):
                handle(line)
        if len(pending) < MAX_LINE_BYTES:
            pending.extend(rest)

    return feed


def events[E: BaseModel](model: type[E], handle: Callable[[E], None], log: Sink | None = None) -> Sink:
    """Return a sink that parses each line as `model` and calls `handle`. Lines that do not fit are ignored."""

    def read(line: bytes) -> None:
        try:
            event = model.model_validate_json(line)
        except ValidationError:
            return
        handle(event)

    return lines(read, log)


def _record(**properties: object) -> dict[str, object]:
    """Return the JSON Schema of an object, in strict form: every property is required, and no others are allowed."""
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


def review_schema() -> dict[str, object]:
    """Return the JSON Schema of a reviewer's result."""
    finding = _record(
        path={"type": "string"},
        line={"type": ["integer", "null"]},
        severity={"type": "string", "enum": ["error", "note"]},
        text={"type": "string"},
    )
    return _record(findings={"type": "array", "items": finding})


def result_schema(is_replan: bool) -> dict[str, object]:
    """Return the JSON Schema of a Turn's result."""
    text, maybe_text = {"type": "string"}, {"type": ["string", "null"]}
    todo = _record(title=text, detail=text, priority={"type": ["integer", "null"]})
    return _record(
        outcome={"type": "string", "enum": REPLAN_CLAIMS if is_replan else WORK_CLAIMS},
        summary=text,
        commit_message=maybe_text,
        learned={"type": "array", "items": text},
        todos={"type": "array", "items": todo},
        skip={"type": "array", "items": text},
        question=maybe_text,
        retry_at={**maybe_text, "description": "An RFC 3339 time with its offset, for the outcome wait."},
    )
