"""Runs an agent that speaks the Agent Client Protocol, and talks to it through the protocol's official SDK."""

import asyncio
import json
import re
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema
from pydantic import ValidationError

from turnkeeper.agents import stream
from turnkeeper.agents.launch import Launch, read_result
from turnkeeper.core.execution import Failure
from turnkeeper.core.result import TurnResult, Usage

_HOW_TO_REPORT = """\
End your last message with one JSON object, such as
{"outcome": "done", "summary": "...", "todos": [{"title": "..."}]}"""
_MAX_ANSWER_CHARACTERS = 200_000
_AUTHENTICATION, _QUOTA, _OVERLOADED, _GEMINI_RATE_LIMIT = -32000, -32003, -32004, 429


class _Wire:
    """A transport for the ACP SDK, over the stdin and stdout of a process that Turnkeeper's supervisor runs."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self.inbox: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        # Agents put it in their reply to the prompt, and the SDK drops it.
        self.reply_usage: object = None

    def take(self, line: bytes) -> None:
        with suppress(ValueError, RecursionError):
            message = json.loads(line)
            if isinstance(result := message.get("result"), dict):
                self.reply_usage = result.get("usage")
            self.inbox.put_nowait(message)

    async def send(self, message: dict[str, Any]) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        return await self.inbox.get()

    async def close(self) -> None:
        self._writer.close()


def _tokens(counts: schema.Usage | schema.CumulativeUsage) -> Usage:
    output = counts.output_tokens or 0
    return Usage(input_tokens=max(0, counts.total_tokens - output), output_tokens=output)


class _Client:
    """Handles the agent's calls to us: updates on its progress, and requests for permission."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._streamed = launch, Usage()
        self.answer = ""
        # Loading a session replays its history, which is neither an answer nor new usage.
        self.prompted = False

    async def session_update(self, session_id: str, update: object, **_: object) -> None:
        launch = self._launch
        match update if self.prompted else None:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self.answer = (self.answer + text)[-_MAX_ANSWER_CHARACTERS:]
            case schema.ToolCallStart():
                self.answer = ""
            case schema.SessionUpdateTokenUsage(usage=counts):
                self._streamed += _tokens(counts)
                launch.count(self._streamed)
            case schema.UsageUpdate(cost=cost, cumulative_usage=counts) if launch.session:
                total = _tokens(counts) if counts else launch.session.total
                # Agents report 0 for a model whose price they do not know.
                dollars = str(cost.amount) if cost and cost.currency == "USD" and cost.amount > 0 else None
                launch.count_total(Usage.model_validate({**dict(total), "cost_usd": dollars}))

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: object
    ) -> schema.RequestPermissionResponse:
        """Allow a tool call once, unless it fetches, switches mode or names a path outside the workspace."""
        cwd, root = self._launch.shell.cwd, self._launch.worktree
        inside = all(Path(cwd, place.path).resolve().is_relative_to(root) for place in tool_call.locations or [])
        wanted = "allow_once" if inside and tool_call.kind not in ("fetch", "switch_mode") else "reject_once"
        for option in options:
            if option.kind == wanted:
                chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


def result_in(answer: str) -> str | None:
    """Return the last JSON object in a message that has the key `outcome`, or None."""
    for start in reversed([found.start() for found in re.finditer(r'\{\s*"', answer)][-500:]):
        with suppress(ValueError, RecursionError):
            value, _ = json.JSONDecoder().raw_decode(answer, start)
            if "outcome" in value:
                return json.dumps(value)
    return None


def _classify(error: acp.RequestError) -> Failure:
    reason = f"The agent failed: {error} (code {error.code})"
    if error.code == _AUTHENTICATION:
        return Failure("needs_owner", reason)
    if error.code == _QUOTA:
        return Failure("usage_limit", reason)
    return Failure("overload" if error.code in (_OVERLOADED, _GEMINI_RATE_LIMIT) else "failed", reason)


async def _converse(launch: Launch, wire: _Wire, earlier: str | None) -> Failure | None:
    """Open or resume a session, send the prompt and save the result. Return None if that all went well."""
    client, cwd = _Client(launch), str(launch.shell.cwd)
    async with acp.connect_to_agent(cast(acp.Client, client), wire, use_unstable_protocol=True) as agent:
        wishes = schema.ClientCapabilities.model_validate({"session": {"tokenUsage": {}}})
        able = (await agent.initialize(acp.PROTOCOL_VERSION, wishes)).agent_capabilities
        opened: schema.ResumeSessionResponse | schema.LoadSessionResponse | schema.NewSessionResponse
        if earlier and able and able.session_capabilities and able.session_capabilities.resume:
            session_id, opened = earlier, await agent.resume_session(session_id=earlier, cwd=cwd, mcp_servers=[])
        elif earlier and able and able.load_session:
            session_id, opened = earlier, await agent.load_session(session_id=earlier, cwd=cwd, mcp_servers=[])
        else:
            opened = await agent.new_session(cwd=cwd, mcp_servers=[])
            session_id = opened.session_id
        launch.join(session_id)
        if model := launch.agent.model:
            option = next((option for option in opened.config_options or [] if option.category == "model"), None)
            if option is None:
                return Failure("needs_owner", "The agent offers no choice of model, so --model cannot be used.")
            await agent.set_config_option(config_id=option.id, session_id=session_id, value=model)
        client.prompted = True
        prompt = launch.save_prompt(_HOW_TO_REPORT).read_text(encoding="utf-8")
        reply = await agent.prompt(session_id=session_id, prompt=[schema.TextContentBlock(type="text", text=prompt)])
    with suppress(ValidationError):
        launch.count(_tokens(schema.Usage.model_validate(wire.reply_usage)))
    if reply.stop_reason != "end_turn":
        return Failure("failed", f"The agent stopped early: {reply.stop_reason}.")
    launch.keep(result_in(client.answer) or launch.default_claim().model_dump_json())
    return None


async def run(launch: Launch) -> TurnResult | Failure:
    """Start the agent's command, and hold one conversation with it over its stdin and stdout."""

    async def attempt(session_id: str | None) -> TurnResult | Failure:
        ours, theirs = socket.socketpair()
        wire, finished = _Wire((await asyncio.open_connection(sock=ours))[1]), asyncio.Event()
        talk = asyncio.ensure_future(_converse(launch, wire, session_id))
        talk.add_done_callback(lambda _: finished.set())
        try:
            with theirs:
                stdout = stream.lines(wire.take, launch.log.write)
                ending = await launch.shell.run(
                    launch.command_line(), launch.log.write, stdin=theirs.fileno(), stdout=stdout, finished=finished
                )
            wire.inbox.put_nowait(None)
            return await talk or read_result(launch.result_path) or launch.failure(ending)
        except acp.RequestError as error:
            return _classify(error)
        except ValidationError as error:
            return Failure("failed", f"The agent does not speak the protocol: {error}")
        except ConnectionError:
            return launch.failure(ending)
        finally:
            talk.cancel()
            await wire.close()

    return await launch.resuming(attempt)
