"""The classes of Claude Code's failures, by the values that the Agent SDK's `sdk.d.ts` lists.

Only Claude Code's own result and error events are read, and never a tool's output, which could imitate them.
"""

import re

from turnkeeper.agents.claude.events import Event, RateLimit
from turnkeeper.core.execution import Failure, FailureKind

_BY_ERROR: dict[str | None, FailureKind] = {
    "authentication_failed": "needs_owner",
    "oauth_org_not_allowed": "needs_owner",
    "account_on_hold": "needs_owner",
    "verification_required": "needs_owner",
    "billing_error": "needs_owner",
    "cloud_credential_error": "needs_owner",
    "model_not_found": "needs_owner",
    "rate_limit": "overload",
    "overloaded": "overload",
    "server_error": "overload",
    "max_output_tokens": "failed",
}
_BY_TERMINAL_REASON: dict[str | None, FailureKind] = {
    "prompt_too_long": "failed",
    "blocking_limit": "failed",
    "image_error": "failed",
    "five_hour_line_reached": "usage_limit",
}
# The API refuses with a plain 400 once the spending limit that the owner has set is reached.
_SPENDING_LIMIT = re.compile(r"(usage|spend|spending) limit", re.IGNORECASE)


def classify(result: Event, error: Event | None, limit: RateLimit | None) -> Failure:
    """Class a result that is an error, by the API error and the refusal by a subscription that came before it."""
    text = result.result or " ".join(result.errors) or result.subtype
    reason, code = f"Claude Code failed: {text}", error.error if error else None
    if error and code == "rate_limit" and (limit or error.api_error == "usage_limit_reached"):
        return Failure("usage_limit", reason, retry_at=limit.resets_at if limit else None)
    if result.startup_failure_reason not in (None, "resume_target_not_found", "session_held_by_background"):
        return Failure("needs_owner", reason)
    if result.api_error_status == 400 and _SPENDING_LIMIT.search(text):
        return Failure("needs_owner", reason)
    return Failure(_BY_ERROR.get(code) or _BY_TERMINAL_REASON.get(result.terminal_reason, "unknown"), reason)
