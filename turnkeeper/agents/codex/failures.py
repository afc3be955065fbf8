"""The classes of Codex's failures. Its `turn.failed` event has no code, only a message.

The messages are those of `codex-rs/protocol/src/error.rs` in Codex's source.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from turnkeeper.core.execution import Failure, FailureKind

# The first pattern that matches the start of a message gives its class.
_CLASSES: dict[FailureKind, tuple[str, ...]] = {
    "usage_limit": ("You.ve hit your usage limit",),
    "needs_owner": (
        "unexpected status 40[1-4]",
        "Quota exceeded",
        "Your workspace is out of credits",
        "You hit your spend cap",
        "To use Codex with your ChatGPT plan",
        "Missing environment variable",
        "Your (access token|authentication session) could not be refreshed",
        r"\{.*(model_not_found|model is not supported)",
    ),
    "overload": (
        "exceeded retry limit",
        "rate limit exceeded",
        "Selected model is at capacity",
        "We.re currently experiencing high demand",
        "stream disconnected",
        "Connection failed",
        "Error while reading the server response",
        "request timed out",
        r"unexpected status (408|429|5\d\d)",
    ),
    "failed": ("Codex ran out of room", "shared rollout token budget exhausted", "Image poisoning"),
}
# Compacting a conversation is a model call too, which fails in the same ways.
_WHILE_COMPACTING = re.compile(r"Error running (remote )?compact task: ")


def classify(message: str) -> Failure:
    """Turn the message of a `turn.failed` event into a `Failure` of the right kind."""
    cause = _WHILE_COMPACTING.sub("", message)
    matching = (kind for kind, starts in _CLASSES.items() if re.match("|".join(starts), cause, re.DOTALL))
    kind: FailureKind = next(matching, "unknown")
    retry_at = reset_time(cause, datetime.now().astimezone()) if kind == "usage_limit" else None
    return Failure(kind, f"Codex failed: {message}", retry_at=retry_at)


def reset_time(message: str, now: datetime) -> datetime | None:
    """Find in a usage-limit message when the limit resets.

    Codex writes local time, and leaves out the date if it is today. It drops the seconds, so a minute is added.
    """
    found = re.search(r"again at (?:(\w{3}) (\d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", message)
    if found is None:
        return None
    day = " ".join(found.groups()[:3]) if found[1] else f"{now:%b %d %Y}"
    with suppress(ValueError):
        return datetime.strptime(f"{day} {found[4]}", "%b %d %Y %I:%M %p").astimezone() + timedelta(minutes=1)
    return None
