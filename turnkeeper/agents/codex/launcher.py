"""Runs the Codex CLI, and reads its stream of events."""

import asyncio
import base64
import json
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from turnkeeper.agents import stream
from turnkeeper.agents.accounts import stored_text
from turnkeeper.agents.codex import sandbox
from turnkeeper.agents.codex.failures import classify
from turnkeeper.agents.codex.sessions import Sessions, codex_home
from turnkeeper.agents.launch import REMINDER, Launch
from turnkeeper.core.execution import Failure
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.values import Model

_KEY_VARIABLE = "CODEX_API_KEY"
_SETTINGS = (
    "approval_policy=never",
    "features.unbounded_connection_retries=false",
    # A login shell's profile can reset PATH, which would lose the virtualenv and `turnkeeper-check`.
    "allow_login_shell=false",
)
# No setting lifts this, short of a rule that would also take the command out of Codex's sandbox.
_BRIEFING = "Codex refuses `rm -f` and `rm -rf`, wherever they point. Delete this folder's files with `rm` or `rm -r`."


class _Part(Model):
    type: str = ""
    text: str = ""
    message: str = ""
    aggregated_output: str = ""


class _Event(Model):
    type: str
    thread_id: str | None = None
    item: _Part | None = None
    error: _Part | None = None
    usage: Usage | None = None


def account(env: Mapping[str, str]) -> str:
    """Return what tells this login from others. A workspace's members share its id, but each has their own windows."""
    file, user = codex_home(env) / "auth.json", ""
    with suppress(ValueError, LookupError, TypeError):
        claims = stored_text(file, "tokens", "id_token").split(".")[1]
        user = json.loads(base64.urlsafe_b64decode(claims + "=="))["sub"]
    return env.get(_KEY_VARIABLE) or f"{stored_text(file, 'tokens', 'account_id')}{user}" or str(file)


def _hide_keys(env: Mapping[str, str]) -> list[str]:
    """Return settings that empty Codex's own keys for its commands. The project's secrets stay, as its tests need."""
    names = [_KEY_VARIABLE]
    with suppress(OSError, ValueError, LookupError, TypeError):
        config = tomllib.loads((codex_home(env) / "config.toml").read_text(encoding="utf-8-sig"))
        names.append(str(config["model_providers"][config["model_provider"]]["env_key"]))
    return [f'shell_environment_policy.set.{name}=""' for name in names if name in env]


class _Run:
    """Follows the events of one process, to find its result."""

    def __init__(self, launch: Launch, sessions: Sessions) -> None:
        self._launch, self._sessions = launch, sessions
        self._answer = ""
        self.finished = asyncio.Event()
        self.failure: Failure | None = None

    def handle(self, event: _Event) -> None:
        launch = self._launch
        if event.type == "thread.started" and event.thread_id:
            launch.join(event.thread_id)
        elif event.type == "item.completed" and event.item and event.item.type != "error":
            launch.has_worked = True
            launch.read_output(event.item.aggregated_output)
            if event.item.type == "agent_message":
                self._answer = event.item.text
        elif event.type == "turn.completed":
            self._sessions.read_on()
            if event.usage and not self._sessions.used.tokens:  # This total leaves out subagents.
                launch.count_total(event.usage)
            launch.keep(self._answer)
            self.finished.set()
        elif event.type == "turn.failed":
            self.failure = classify(event.error.message if event.error else "")
            self.finished.set()


async def run(launch: Launch) -> TurnResult | Failure:
    """Run `codex exec` on the Turn's prompt, resuming the Todo's conversation if there is one."""
    agent, sessions = launch.agent, Sessions(launch)
    # With no session files, subagents could not be counted, and there is no conversation to go back to.
    is_ephemeral = "--ephemeral" in agent.arguments
    settings = [*_SETTINGS, *_hide_keys(launch.shell.env), *(["agents.enabled=false"] if is_ephemeral else [])]
    schema = launch.save("schema.json", json.dumps(launch.result_schema()))
    argv = [launch.program(), "exec", "--json", "--skip-git-repo-check", "--output-schema", str(schema)]
    argv += ["-C", str(launch.shell.cwd), *(word for setting in settings for word in ("-c", setting))]
    argv += [*sandbox.options(launch), *(["--model", agent.model] if agent.model else []), *agent.arguments]
    launch.refresh = sessions.read_on

    async def ask(thread: str | None, prompt: Path) -> TurnResult | Failure:
        events = _Run(launch, sessions)
        with prompt.open("rb") as stdin:
            ending = await launch.shell.run(
                [*argv, *(["resume", thread] if thread else []), "-"],
                launch.log.write,
                stdin=stdin.fileno(),
                stdout=stream.events(_Event, events.handle, launch.log.write),
                finished=events.finished,
            )
        sessions.read_on()
        return events.failure or launch.read_result() or launch.failure(ending, "unknown")

    async def attempt(thread: str | None) -> TurnResult | Failure:
        report = await ask(thread, launch.save_prompt(_BRIEFING))
        if isinstance(launch.read_result(), Failure) and launch.session and not is_ephemeral:
            launch.result_path.unlink()
            return await ask(launch.session.session_id, launch.save("reminder.md", REMINDER))
        return report

    return await launch.resuming(attempt)
