"""Runs Gemini CLI as an ACP agent, and meters it by its transcripts.

Over the protocol it reports usage only once a prompt has succeeded, and leaves out subagents and thinking. A
command's output comes as a terminal has wrapped it, which breaks up the paths in its errors.
"""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from acp import RequestError
from pydantic import AliasPath, AwareDatetime, Field

from turnkeeper.agents.acp import launcher as acp_launcher
from turnkeeper.agents.launch import Launch
from turnkeeper.agents.transcripts import Transcripts
from turnkeeper.core.execution import Failure
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.values import Count, Model

_VARIABLES = {
    # Its own sandbox is a container or a Seatbelt profile, and neither starts inside Turnkeeper's.
    "GEMINI_SANDBOX": "false",
    # In a trusted folder it would run the repository's hooks, and take its key from the project's `.env`.
    "GEMINI_CLI_TRUST_WORKSPACE": "false",
}
# The status alone does not tell these apart. The words are those that `classifyGoogleError` in its source goes by.
_NEEDS_OWNER = re.compile(
    r"API key (not valid|expired)|API_KEY_INVALID|spending cap|limit:\s*0(?![\d.])|billing account"
)
_USAGE_LIMIT = re.compile(r"exhausted your (daily quota|capacity)|quota will reset|Suggested retry after \d{3,}")
_RESET = re.compile(r"(?:reset|retry) after (?:(\d{1,3})h)?(?:(\d{1,2})m)?(?:(\d{1,6})[.\d]*s)?")


class _Tokens(Model):
    total: Count
    cached: Count = 0
    output: Count = 0
    thoughts: Count = 0

    def usage(self) -> Usage:
        output = min(self.output + self.thoughts, self.total)
        return Usage(input_tokens=self.total - output, cached_input_tokens=self.cached, output_tokens=output)


class _Part(Model):
    output: str = Field("", validation_alias=AliasPath("functionResponse", "response", "output"))


class _Message(Model):
    """One model call, or what its tools gave back. It is written again each time that it changes."""

    id: str
    timestamp: AwareDatetime
    tokens: _Tokens | None = None
    content: list[_Part] | str = ""
    model: str | None = None


def classify(error: RequestError) -> Failure:
    """Class an error, whose code is the provider's HTTP status."""
    failure, message = acp_launcher.classify(error), str(error)
    if _NEEDS_OWNER.search(message):
        return replace(failure, kind="needs_owner")
    if _USAGE_LIMIT.search(message):
        return replace(failure, kind="usage_limit", retry_at=_reset_time(message))
    return failure


def _reset_time(message: str) -> datetime | None:
    if not ((found := _RESET.search(message)) and any(found.groups())):
        return None
    hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return datetime.now(UTC) + timedelta(hours=hours, minutes=minutes, seconds=seconds + 1)


def _follow_transcripts(launch: Launch) -> Transcripts[_Message]:
    env, began = launch.shell.env, datetime.now(UTC)
    projects = Path(env.get("GEMINI_CLI_HOME") or env.get("HOME", ""), ".gemini/tmp")

    def files() -> list[Path]:
        session = launch.session.session_id if launch.session else ""
        if not re.fullmatch(r"[\w-]+", session):
            return []
        return [*projects.glob(f"*/chats/session-*-{session[:8]}.jsonl"), *projects.glob(f"*/chats/{session}/*.jsonl")]

    def handle(path: Path, message: _Message) -> None:
        if message.timestamp < began:  # Resuming a conversation can write its earlier messages again.
            return
        if message.tokens:
            launch.count_call(message.id, message.tokens.usage())
        if message.model and path.parent.name == "chats":
            launch.model = message.model
        for part in message.content if isinstance(message.content, list) else []:
            launch.read_output(part.output)

    return Transcripts(files, _Message, handle)


async def run(launch: Launch) -> TurnResult | Failure:
    """Run `gemini --acp` on the Turn's prompt, resuming the Todo's conversation if there is one."""
    agent = launch.agent
    command = [launch.program(), "--acp", *(["--model", agent.model] if agent.model else []), *agent.arguments]
    launch.shell = replace(launch.shell, env=launch.shell.env | _VARIABLES)
    launch.refresh = _follow_transcripts(launch).read_on
    # It reads no instructions from a folder that it does not trust.
    instructions = launch.instructions("GEMINI.md", "AGENTS.md")
    return await acp_launcher.talk_to(launch, acp_launcher.Program(command, appendix=instructions, classify=classify))
