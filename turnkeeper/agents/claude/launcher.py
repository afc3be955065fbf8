"""Runs Claude Code, and reads its stream of events.

It may edit the workspace and run the Goal's checks. In the sandbox it may also add and remove dependencies.
"""

import asyncio
import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

from pydantic import Field, JsonValue

from turnkeeper.agents import stream
from turnkeeper.agents.launch import Launch, read_result
from turnkeeper.core.execution import Failure
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.values import Count, Model, Money
from turnkeeper.runner.functions import is_function
from turnkeeper.views.prompt import CHECK_COMMAND

_OPTIONS = (
    *("-p", "--output-format", "stream-json", "--verbose", "--strict-mcp-config", "--disable-slash-commands"),
    *("--permission-mode", "acceptEdits", "--permission-prompts", "none", "--tools", "Bash,Read,Edit,Write,Glob,Grep"),
    # Only these events have each model call's real usage while the run goes on.
    "--include-partial-messages",
    # The repository's settings can hold hooks, which would run unasked, and the agent can edit them.
    *("--setting-sources", "user"),
)
# Checks see only what the commit holds and its lock file installs, so the agent must be able to change both.
_DECLARING = [
    *("git add", "uv add", "uv remove", "uv init", "uv lock", "poetry add", "poetry remove", "poetry lock"),
    *("npm install", "npm uninstall", "npm init", "pnpm add", "pnpm remove", "pnpm install", "yarn add", "yarn remove"),
]
_MAX_RULES_CHARACTERS = 32_000


class _CallUsage(Model):
    input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    output_tokens: Count | None = None

    def usage(self) -> Usage:
        inputs = (self.input_tokens, self.cache_read_input_tokens, self.cache_creation_input_tokens)
        return Usage(input_tokens=sum(count or 0 for count in inputs), output_tokens=self.output_tokens or 0)


class _ModelUsage(_CallUsage):
    input_tokens: Count | None = Field(None, alias="inputTokens")
    cache_read_input_tokens: Count | None = Field(None, alias="cacheReadInputTokens")
    cache_creation_input_tokens: Count | None = Field(None, alias="cacheCreationInputTokens")
    output_tokens: Count | None = Field(None, alias="outputTokens")


class _Message(Model):
    id: str = ""
    usage: _CallUsage | None = None


class _Partial(Model):
    message: _Message | None = None
    usage: _CallUsage | None = None


class _RateLimit(Model):
    status: str
    resets_at: Annotated[float, Field(gt=0, lt=10**11)] | None = Field(None, alias="resetsAt")


class _Event(Model):
    type: str
    subtype: str = ""
    session_id: str | None = None
    message: _Message | None = None
    event: _Partial | None = None
    rate_limit_info: _RateLimit | None = None
    error: str | None = None
    api_error: str | None = None
    is_error: bool = False
    result: str | None = None
    errors: list[str] = Field(default_factory=list)
    structured_output: JsonValue = None
    total_cost_usd: Money | None = None
    by_model: dict[str, _ModelUsage] = Field(default_factory=dict, alias="modelUsage")


class _Run:
    """Follows the events of one process, to meter its usage and to find its result.

    Failures are classified by the events' typed fields and never by text, which a tool's output could imitate.
    """

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self.finished = asyncio.Event()
        self.failure: Failure | None = None
        self._error: _Event | None = None
        self._limit: _RateLimit | None = None
        self._call_id, self._call, self._earlier_calls = "", Usage(), Usage()

    def handle(self, event: _Event) -> None:
        if event.type == "system" and event.subtype == "init" and event.session_id:
            self._launch.join(event.session_id)
        elif event.type == "rate_limit_event" and event.rate_limit_info:
            self._limit = event.rate_limit_info if event.rate_limit_info.status == "rejected" else None
        elif event.type == "assistant" and event.error:
            self._error = event
        elif event.type == "assistant" and event.message:
            self._count(event.message)
        elif event.type == "stream_event" and event.event:
            self._count(event.event.message or _Message(id=self._call_id, usage=event.event.usage))
        elif event.type == "result":
            self._end(event)

    def _count(self, message: _Message) -> None:
        """Add up usage by model call. Several events repeat the running total of the same call."""
        if message.usage is None:
            return
        if message.id != self._call_id:
            self._call_id, self._call, self._earlier_calls = message.id, Usage(), self._earlier_calls + self._call
        self._call |= message.usage.usage()
        self._launch.count(self._earlier_calls + self._call)

    def _end(self, result: _Event) -> None:
        if result.by_model or result.total_cost_usd:
            cost = Usage(cost_usd=result.total_cost_usd)
            self._launch.count_total(sum((model.usage() for model in result.by_model.values()), cost))
        if result.is_error:
            self.failure = self._classify(result)
        elif result.structured_output is None:
            self.failure = Failure("failed", "Claude Code ended with no result.", (result.result or "")[-2000:])
        else:
            self._launch.keep(json.dumps(result.structured_output))
        self.finished.set()

    def _classify(self, result: _Event) -> Failure:
        reason = f"Claude Code failed: {result.result or ' '.join(result.errors) or result.subtype}"
        error = self._error.error if self._error else None
        goal = self._launch.goal
        spent = (goal.usage + self._launch.usage).cost_usd or 0
        if result.subtype == "error_max_budget_usd" and goal.spec.max_cost and spent >= goal.spec.max_cost:
            return Failure("interrupted", reason)
        if self._error and error == "rate_limit" and (self._limit or self._error.api_error == "usage_limit_reached"):
            reset = self._limit and self._limit.resets_at
            return Failure("usage_limit", reason, retry_at=datetime.fromtimestamp(reset, UTC) if reset else None)
        if error in ("authentication_failed", "billing_error"):
            return Failure("needs_owner", reason)
        return Failure("overload" if error in ("rate_limit", "server_error", "overloaded") else "failed", reason)


def _allow_checks(launch: Launch) -> list[str]:
    """Return the `--allowedTools` rules: `turnkeeper-check`, and each simple check command with any arguments."""
    decision = launch.decision
    checks = [check for check in decision.checks() if not is_function(check)]
    everything = [*checks, decision.done_when or ""]
    parts = {part.strip() for check in everything for part in check.split("&&")}
    plain = sorted(part for part in parts if re.fullmatch(r"[\w ./=:@+-]+", part) and not is_function(part))
    # `acceptEdits` covers `rm` and `cp` but not `mv`. All three stay confined to the workspace.
    plain += _DECLARING if launch.shell.sandbox else []
    return [f"Bash({rule})" for rule in (CHECK_COMMAND, "mv *", *plain, *(f"{part} *" for part in plain))]


def _appendix(launch: Launch) -> str:
    """Return the text of each AGENTS.md that has no CLAUDE.md beside it, to be added to the prompt."""
    text = ""
    for folder in dict.fromkeys([launch.worktree, launch.shell.cwd]):
        if (rules := folder / "AGENTS.md").is_file() and not (folder / "CLAUDE.md").exists():
            with rules.open(encoding="utf-8-sig", errors="replace") as file:
                text += f"\n\n## The repository's AGENTS.md\n\n{file.read(_MAX_RULES_CHARACTERS)}"
    return text


async def run(launch: Launch) -> TurnResult | Failure:
    """Run Claude Code on the Turn's prompt, resuming the Todo's conversation if there is one."""
    spec, schema = launch.goal.spec, json.dumps(stream.result_schema(launch.decision.todo is None))
    argv = [launch.program(), *_OPTIONS, "--json-schema", schema, "--allowedTools", *_allow_checks(launch)]
    # With the repository's settings off, this is the way to have its CLAUDE.md read all the same.
    argv += ["--add-dir", *dict.fromkeys([str(launch.worktree), str(launch.shell.cwd)])]
    env = {"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}
    if spec.max_cost and not spec.price:
        argv += ["--max-budget-usd", f"{spec.max_cost - (launch.goal.usage.cost_usd or 0):f}"]
    argv += [*(["--model", launch.agent.model] if launch.agent.model else []), *launch.agent.arguments]
    shell = replace(launch.shell, env=launch.shell.env | env)

    async def attempt(session_id: str | None) -> TurnResult | Failure:
        events = _Run(launch)
        with launch.save_prompt(_appendix(launch)).open("rb") as prompt:
            ending = await shell.run(
                [*argv, *(["--resume", session_id] if session_id else [])],
                launch.log.write,
                stdin=prompt.fileno(),
                stdout=stream.events(_Event, events.handle, launch.log.write),
                finished=events.finished,
            )
        return events.failure or read_result(launch.result_path) or launch.failure(ending)

    return await launch.resuming(attempt)
