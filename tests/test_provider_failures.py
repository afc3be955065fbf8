"""Each failure of a provider has its class. The messages and codes are those in the programs' own sources."""

from datetime import UTC, datetime, timedelta

import pytest
from acp import RequestError

from turnkeeper.agents.claude import failures as claude
from turnkeeper.agents.claude.events import Event
from turnkeeper.agents.codex import failures as codex
from turnkeeper.agents.gemini import launcher as gemini


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("You've hit your usage limit for a model. Switch to another model now, or try again later.", "usage_limit"),
        ("Error running remote compact task: You've hit your usage limit. Try again later.", "usage_limit"),
        ("Your workspace is out of credits. Add credits to continue.", "needs_owner"),
        ("You hit your spend cap set in your workspace. Increase your spend cap to continue.", "needs_owner"),
        ("To use Codex with your ChatGPT plan, upgrade to Plus", "needs_owner"),
        ("unexpected status 404 Not Found: no such model", "needs_owner"),
        ("rate limit exceeded: Slow down.", "overload"),
        ("Error while reading the server response: connection reset", "overload"),
        ("Error running remote compact task: unexpected status 502 Bad Gateway", "overload"),
        ("Codex ran out of room in the model's context window.", "failed"),
        ("A message that only quotes: Quota exceeded", "unknown"),
    ],
)
def test_codex(message, kind):
    assert codex.classify(message).kind == kind


@pytest.mark.parametrize(
    ("error", "result", "kind"),
    [
        *((code, {}, "needs_owner") for code in ("oauth_org_not_allowed", "account_on_hold", "verification_required")),
        *((code, {}, "needs_owner") for code in ("cloud_credential_error", "model_not_found", "billing_error")),
        ("unknown", {"api_error_status": 400, "result": "You have reached your API usage limits."}, "needs_owner"),
        (None, {"startup_failure_reason": "cli_version_too_old"}, "needs_owner"),
        ("rate_limit", {}, "overload"),
        ("invalid_request", {"terminal_reason": "prompt_too_long"}, "failed"),
        ("a_code_of_a_later_version", {}, "unknown"),
    ],
)
def test_claude_code(error, result, kind):
    assert claude.classify(Event(type="result", **result), Event(type="assistant", error=error), None).kind == kind


@pytest.mark.parametrize(
    ("code", "message", "kind"),
    [
        (503, "The model is overloaded.", "overload"),
        (429, "Rate limit exceeded. Try again later.", "overload"),
        (429, "You have exhausted your daily quota on this model.", "usage_limit"),
        (429, "Your project has exceeded its spending cap.", "needs_owner"),
        (404, "Model not found", "needs_owner"),
        (-32000, "Authentication required.", "needs_owner"),
        (400, "Something else.", "unknown"),
    ],
)
def test_gemini_cli(code, message, kind):
    assert gemini.classify(RequestError(code, message)).kind == kind


def test_gemini_cli_is_parked_until_its_quota_resets():
    began = datetime.now(UTC)
    failure = gemini.classify(RequestError(429, "Your quota will reset after 2h3m4s."))
    assert began <= failure.retry_at - timedelta(hours=2, minutes=3, seconds=5) <= datetime.now(UTC)


@pytest.mark.extended
def test_an_agent_that_cannot_start_asks_the_owner_and_is_no_fault_of_the_todo(project):
    project.create("--agent", "acp:echo 'No such option' >&2; exit 2")
    status = project.run("--no-wait", code=3)
    assert "No such option" in status["gates"][0]["question"]
    assert [event["closure"] for event in project.events("TurnClosed")] == ["released"]
