"""Runs Claude Code, and reads its stream of events and its transcripts."""

import asyncio
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from turnkeeper.agents import stream
from turnkeeper.agents.accounts import stored_text
from turnkeeper.agents.claude import KEY_VARIABLES, sandbox
from turnkeeper.agents.claude.events import Event, Message, PermissionDenial, RateLimit
from turnkeeper.agents.claude.failures import classify
from turnkeeper.agents.launch import Launch
from turnkeeper.agents.transcripts import Transcripts
from turnkeeper.core.execution import Failure
from turnkeeper.core.models import Denial
from turnkeeper.core.result import TurnResult
from turnkeeper.core.text import one_line
from turnkeeper.runner.denials import denied_path

_OPTIONS = (
    *("-p", "--output-format", "stream-json", "--verbose", "--strict-mcp-config", "--disable-slash-commands"),
    *("--permission-mode", "acceptEdits", "--permission-prompts", "none"),
    *("--tools", "Bash,Read,Edit,Write,Glob,Grep,Agent"),
    # Only these events have each model call's real usage while the run goes on.
    "--include-partial-messages",
    # The repository's settings can hold hooks, which would run unasked, and the agent can edit them.
    *("--setting-sources", "user"),
)


def _config_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME", ""), ".claude"))


def account(env: Mapping[str, str]) -> str:
    """Return what tells this login from others."""
    file = Path(env.get("CLAUDE_CONFIG_DIR") or env.get("HOME", ""), ".claude.json")
    stored = "".join(stored_text(file, "oauthAccount", key) for key in ("accountUuid", "organizationUuid"))
    return next(filter(None, map(env.get, KEY_VARIABLES)), stored or str(file))


class _Run:
    """Follows one process, to meter its usage and to find its result.

    The stream has the main conversation's model calls. Those of subagents are in their transcripts. So is the cost of
    a process that was ended before its result.
    """

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self.finished = asyncio.Event()
        self.failure: Failure | None = None
        self.lacks_sandbox = False
        self._error: Event | None = None
        self._refusal: RateLimit | None = None
        self._call_id = ""
        self._transcripts: dict[str, list[Path]] = {}
        self.read_on = Transcripts(self._files, Event, self._handle_record).read_on

    def _files(self) -> list[Path]:
        session = self._launch.session.session_id if self._launch.session else ""
        if not self._transcripts.get(session) and re.fullmatch(r"[\w-]+", session):
            projects = _config_folder(self._launch.shell.env) / "projects"
            self._transcripts[session] = list(projects.glob(f"*/{session}.jsonl"))
        own = self._transcripts.get(session, [])
        return [*(path for each in own for path in each.with_suffix("").glob("subagents/**/*.jsonl")), *own]

    def _handle_record(self, path: Path, record: Event) -> None:
        if record.type == "cost-state":
            self._count_total(record)
        elif record.type == "assistant" and isinstance(record.message, Message) and "subagents" in path.parts:
            self._count(record.message)

    def handle(self, event: Event) -> None:
        launch, message = self._launch, event.message if isinstance(event.message, Message) else None
        if event.type == "system" and event.subtype == "init" and event.session_id:
            launch.join(event.session_id)
            launch.model = event.model
        elif event.type == "rate_limit_event" and (limit := event.rate_limit_info):
            self._refusal = limit if limit.status == "rejected" and not limit.is_using_overage else None
            launch.read_windows(limit.windows())
        elif event.type == "assistant" and event.error:
            self._error = event
        elif event.type == "assistant" and message:
            self._error = None
            self._count(message)
        elif event.type == "user" and message and isinstance(message.content, list):
            for block in message.content:
                launch.read_output(block.content if isinstance(block.content, str) else "")
        elif event.type == "stream_event" and (partial := event.event):
            self._call_id = partial.message.id if partial.message else self._call_id
            self._count(partial.message or Message(id=self._call_id, usage=partial.usage))
        elif event.type == "result":
            self._end(event)

    def _count(self, message: Message) -> None:
        if message.usage:
            self._launch.count_call(message.id, message.usage.usage())

    def _count_total(self, event: Event) -> None:
        if event.by_model or event.total_cost_usd:
            self._launch.count_total(event.total())

    def _end(self, result: Event) -> None:
        """Take a result. One with no answer is not final: a command that ends later can wake the model again."""
        launch = self._launch
        self.read_on()
        self._count_total(result)
        launch.deny(map(self._explain, result.permission_denials))
        self.lacks_sandbox = result.startup_failure_reason == "sandbox_required_unavailable"
        if result.is_error:
            self.failure = classify(result, self._error, self._refusal)
            if result.subtype == "error_max_budget_usd" and self._has_reached_max_cost():
                self.failure = replace(self.failure, kind="interrupted")
            self.finished.set()
        elif result.structured_output is None:
            self.failure = Failure("failed", "Claude Code ended with no result.", (result.result or "")[-2000:])
        else:
            launch.keep(json.dumps(result.structured_output))
            self.finished.set()

    def _has_reached_max_cost(self) -> bool:
        goal = self._launch.goal
        return bool(goal.spec.max_cost and ((goal.usage + self._launch.usage).cost_usd or 0) >= goal.spec.max_cost)

    def _explain(self, denied: PermissionDenial) -> Denial:
        """Describe a tool call that Claude Code's permission rules have refused."""
        given, access = denied.tool_input, self._launch.confinement.access
        if access and isinstance(path := given.get("file_path") or given.get("path"), str):
            writing = denied.tool_name in ("Edit", "Write")
            if denial := denied_path(self._launch.shell.cwd / path, access, writing=writing):
                return denial
        action = one_line(f"{denied.tool_name} {given.get('command') or given.get('file_path') or ''}", 200)
        return Denial(action=action, option=f"a permission rule for {denied.tool_name} in Claude Code's settings")


def _variables(launch: Launch) -> dict[str, str]:
    milliseconds = int(launch.shell.timeout.total_seconds() * 1000)
    return {
        "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
        # Otherwise a command is moved to the background after two minutes, and the run can end while it goes on.
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
        # A command that hangs leaves half the Turn's time in which to recover.
        "BASH_DEFAULT_TIMEOUT_MS": launch.shell.env.get("BASH_DEFAULT_TIMEOUT_MS", str(milliseconds // 2)),
        "BASH_MAX_TIMEOUT_MS": launch.shell.env.get("BASH_MAX_TIMEOUT_MS", str(milliseconds)),
    }


def _command(launch: Launch, session_id: str | None) -> list[str]:
    spec, schema = launch.goal.spec, json.dumps(launch.result_schema())
    argv = [launch.program(), *_OPTIONS, "--json-schema", schema]
    # With the repository's settings off, this is the way to have its CLAUDE.md read all the same.
    argv += ["--add-dir", *dict.fromkeys([str(launch.worktree), str(launch.shell.cwd)])]
    argv += ["--allowedTools", "Bash", "--settings", json.dumps(sandbox.settings(launch.confinement.boundary))]
    if spec.max_cost and not spec.price:
        argv += ["--max-budget-usd", f"{spec.max_cost - (launch.goal.usage.cost_usd or 0):f}"]
    argv += [*(["--model", launch.agent.model] if launch.agent.model else []), *launch.agent.arguments]
    return [*argv, *(["--resume", session_id] if session_id else [])]


async def run(launch: Launch) -> TurnResult | Failure:
    """Run Claude Code on the Turn's prompt, resuming the Todo's conversation if there is one."""

    async def attempt(session_id: str | None) -> TurnResult | Failure:
        events, in_own_sandbox = _Run(launch), launch.confinement.boundary is not None
        launch.refresh = events.read_on
        appendix = (sandbox.BRIEFING if in_own_sandbox else "") + launch.instructions("AGENTS.md", unless="CLAUDE.md")
        with launch.save_prompt(appendix).open("rb") as prompt:
            ending = await replace(launch.shell, env=launch.shell.env | _variables(launch)).run(
                _command(launch, session_id),
                launch.log.write,
                stdin=prompt.fileno(),
                stdout=stream.events(Event, events.handle, launch.log.write),
                finished=events.finished,
            )
        events.read_on()
        if in_own_sandbox and events.lacks_sandbox:
            launch.use_our_sandbox("its own does not start")
            return await attempt(session_id)
        return launch.read_result() or events.failure or launch.failure(ending, "unknown")

    return await launch.resuming(attempt)
