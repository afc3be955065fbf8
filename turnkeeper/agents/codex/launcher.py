"""Runs the Codex CLI and reads its events. It runs in its own sandbox where that works, and otherwise in ours."""

import asyncio
import json
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from turnkeeper.agents import stream
from turnkeeper.agents.launch import Launch, read_result
from turnkeeper.core.execution import Failure
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.values import Model
from turnkeeper.runner.processes import Shell
from turnkeeper.runner.sandbox import allowed_writes
from turnkeeper.views.prompt import CHECK_COMMAND

_SETTINGS = (
    "approval_policy=never",
    "features.unbounded_connection_retries=false",
    # This hides the API key from the commands that the model runs.
    "shell_environment_policy.ignore_default_excludes=false",
)
_CHOOSES_SANDBOX = re.compile(r"-s$|--sandbox|--dangerously-bypass-approvals|--yolo")
_TURNS_SANDBOX_OFF = re.compile(r"danger-full-access|--dangerously-bypass-approvals|--yolo")
# A `turn.failed` event has no code, only one of these messages.
_USAGE_LIMIT = re.compile(r"You.ve hit your usage limit")
_NEEDS_OWNER = re.compile(
    r"unexpected status 40[123]|Quota exceeded|Missing environment variable|Your access token could not be refreshed"
)
_OVERLOAD = re.compile(
    r"exceeded retry limit|Selected model is at capacity|We.re currently experiencing high demand"
    r"|stream disconnected|Connection failed|unexpected status (429|5\d\d)"
)


class _Part(Model):
    type: str = ""
    text: str = ""
    message: str = ""


class _Event(Model):
    type: str
    thread_id: str | None = None
    item: _Part | None = None
    error: _Part | None = None
    usage: Usage | None = None


class _Payload(Model):
    usage: Usage


class _Record(Model):
    type: str
    payload: _Payload


class _SessionFile:
    """Meters a running launch by following Codex's session file.

    Codex's event stream gives usage only when a run succeeds, but the file has it after every model call. The file's
    format is not a public interface, so lines that cannot be read are ignored.
    """

    def __init__(self, launch: Launch) -> None:
        env = launch.shell.env
        self._launch, self._used = launch, Usage()
        self._folder = Path(env.get("CODEX_HOME") or Path(env.get("HOME", ""), ".codex"), "sessions")
        self._feed = stream.events(_Record, self._count)
        self._paths: dict[str, Path] = {}
        self._offsets = {path: path.stat().st_size} if (path := self._path()) else {}

    def _path(self) -> Path | None:
        thread = self._launch.session.session_id if self._launch.session else ""
        if thread not in self._paths and re.fullmatch(r"[\w-]+", thread):
            for path in self._folder.glob(f"*/*/*/rollout-*-{thread}.jsonl"):
                self._paths[thread] = path
        return self._paths.get(thread)

    def _count(self, record: _Record) -> None:
        if record.type == "token_usage_record":
            self._used += record.payload.usage
            self._launch.count(self._used)

    def read_on(self) -> None:
        """Count the usage in whatever has been appended since the last call."""
        if path := self._path():
            with suppress(OSError), path.open("rb") as file:
                file.seek(self._offsets.get(path, 0))
                while chunk := file.read(1 << 20):
                    self._feed(chunk)
                self._offsets[path] = file.tell()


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


def classify(message: str) -> Failure:
    """Turn the message of a `turn.failed` event into a `Failure` of the right kind."""
    reason = f"Codex failed: {message}"
    if _USAGE_LIMIT.match(message):
        return Failure("usage_limit", reason, retry_at=reset_time(message, datetime.now().astimezone()))
    if _NEEDS_OWNER.match(message):
        return Failure("needs_owner", reason)
    return Failure("overload" if _OVERLOAD.match(message) else "failed", reason)


async def _choose_sandbox(launch: Launch) -> tuple[Shell, list[str]]:
    """Return the shell to run Codex in, and its options. It gets one sandbox, as its own cannot start inside ours."""
    arguments, unconfined = launch.agent.arguments, replace(launch.shell, sandbox=None)
    if any(map(_CHOOSES_SANDBOX.match, arguments)):
        return launch.shell if any(map(_TURNS_SANDBOX_OFF.search, arguments)) else unconfined, []
    # Where user namespaces are off, each of the model's commands would fail, and Codex would still exit with 0.
    probe = [launch.program(), "sandbox", "--", "/bin/sh", "-c", ":"]
    if await unconfined.run(probe, lambda _: None, stdout=lambda _: None) != 0:
        return launch.shell, ["--sandbox", "danger-full-access"]
    extra = allowed_writes(launch.goal.spec, launch.goal.place)
    return unconfined, ["--sandbox", "workspace-write", *(word for path in extra for word in ("--add-dir", path))]


def _where_the_check_is(launch: Launch) -> str:
    """Give the check command's full path, because Codex may use a login shell that resets PATH."""
    return f"If `{CHECK_COMMAND}` is not found, it is {launch.folder / 'bin' / CHECK_COMMAND}"


async def run(launch: Launch) -> TurnResult | Failure:
    """Run `codex exec` on the Turn's prompt, resuming the Todo's conversation if there is one."""
    schema = launch.save("schema.json", json.dumps(stream.result_schema(launch.decision.todo is None)))
    argv = [launch.program(), "exec", "--json", "--skip-git-repo-check", "--output-schema", str(schema)]
    argv += ["-C", str(launch.shell.cwd), *(word for setting in _SETTINGS for word in ("-c", setting))]
    shell, sandbox_options = await _choose_sandbox(launch)
    argv += sandbox_options
    argv += [*(["--model", launch.agent.model] if launch.agent.model else []), *launch.agent.arguments]
    launch.refresh = _SessionFile(launch).read_on

    async def attempt(thread: str | None) -> TurnResult | Failure:
        finished, answer, failure = asyncio.Event(), "", None

        def handle(event: _Event) -> None:
            nonlocal answer, failure
            if event.type == "thread.started" and event.thread_id:
                launch.join(event.thread_id)
            elif event.type == "item.completed" and event.item and event.item.type == "agent_message":
                answer = event.item.text
            elif event.type == "turn.completed":
                launch.refresh()
                if event.usage:
                    launch.count_total(event.usage)
                launch.keep(answer)
                finished.set()
            elif event.type == "turn.failed":
                failure = classify(event.error.message if event.error else "")
                finished.set()

        with launch.save_prompt(_where_the_check_is(launch)).open("rb") as prompt:
            ending = await shell.run(
                [*argv, *(["resume", thread] if thread else []), "-"],
                launch.log.write,
                stdin=prompt.fileno(),
                stdout=stream.events(_Event, handle, launch.log.write),
                finished=finished,
            )
        launch.refresh()
        return failure or read_result(launch.result_path) or launch.failure(ending)

    return await launch.resuming(attempt)
