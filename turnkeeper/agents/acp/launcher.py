"""Runs an agent that speaks the Agent Client Protocol, and talks to it through the protocol's official SDK."""

import asyncio
import json
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import cast

import acp
from acp import schema
from acp.client.connection import ClientSideConnection
from pydantic import ValidationError

from turnkeeper.agents import stream
from turnkeeper.agents.acp import opencode
from turnkeeper.agents.acp.client import Client, tokens_of
from turnkeeper.agents.acp.wire import Wire
from turnkeeper.agents.launch import REMINDER, Launch
from turnkeeper.core.execution import Failure, FailureKind
from turnkeeper.core.result import TurnResult, Usage

_EXAMPLE = '{"outcome": "done", "summary": "...", "todos": [{"title": "..."}]}'
# The protocol's own error codes, and the HTTP statuses that some agents pass on in their place.
_CLASSES: dict[int, FailureKind] = {
    -32000: "needs_owner",
    -32003: "usage_limit",
    -32004: "overload",
    **dict.fromkeys((401, 402, 403, 404), "needs_owner"),
    **dict.fromkeys((408, 429, 499, *range(500, 600)), "overload"),
}

_MAX_REFUSALS = 5
_REFUSED = "That was refused, and will be again. Go on without it, or report blocked."

_Opened = schema.NewSessionResponse | schema.ResumeSessionResponse | schema.LoadSessionResponse


def classify(error: acp.RequestError) -> Failure:
    """Class an error by its JSON-RPC code."""
    return Failure(_CLASSES.get(error.code, "unknown"), f"The agent failed: {error} (code {error.code})")


@dataclass(frozen=True)
class Program:
    """An ACP agent's command, and what is particular to that agent."""

    command: str | list[str]
    # The model to choose through the protocol.
    model: str | None = None
    # Text to add to the prompt.
    appendix: str = ""
    classify: Callable[[acp.RequestError], Failure] = classify


def _how_to_report(launch: Launch) -> str:
    example = launch.form.example if launch.is_review else _EXAMPLE
    return f"End your last message with one JSON object, such as\n{example}"


def result_in(answer: str, key: str = "outcome") -> str | None:
    """Return the last JSON object in a message that has this key, or None."""
    for start in reversed([found.start() for found in re.finditer(r'\{\s*"', answer)][-500:]):
        with suppress(ValueError, RecursionError):
            value, _ = json.JSONDecoder().raw_decode(answer, start)
            if key in value:
                return json.dumps(value)
    return None


async def _open_session(launch: Launch, agent: ClientSideConnection, earlier: str | None) -> tuple[str, _Opened]:
    """Go on with the earlier session if the agent can, and otherwise begin one."""
    wishes = schema.ClientCapabilities.model_validate({"session": {"tokenUsage": {}}})
    greeting, cwd = await agent.initialize(acp.PROTOCOL_VERSION, wishes), str(launch.shell.cwd)
    if greeting.agent_info and greeting.agent_info.name == opencode.NAME:
        launch.refresh = partial(opencode.count_usage, launch)
    able = greeting.agent_capabilities
    if earlier and able and able.session_capabilities and able.session_capabilities.resume:
        return earlier, await agent.resume_session(session_id=earlier, cwd=cwd, mcp_servers=[])
    if earlier and able and able.load_session:
        return earlier, await agent.load_session(session_id=earlier, cwd=cwd, mcp_servers=[])
    opened = await agent.new_session(cwd=cwd, mcp_servers=[])
    return opened.session_id, opened


async def _converse(launch: Launch, program: Program, wire: Wire, earlier: str | None) -> Failure | None:
    """Open or resume a session, send the prompt and save the result. Return None if that all went well."""
    client = Client(launch)
    async with acp.connect_to_agent(cast(acp.Client, client), wire, use_unstable_protocol=True) as agent:
        session_id, opened = await _open_session(launch, agent, earlier)
        launch.join(session_id)
        option = next((option for option in opened.config_options or [] if option.category == "model"), None)
        if program.model and option:
            await agent.set_config_option(config_id=option.id, session_id=session_id, value=program.model)
        elif program.model and "models" in wire.last_reply:  # An earlier draft of the protocol, which is still in use.
            await wire.request("session/set_model", {"sessionId": session_id, "modelId": program.model})
        elif program.model:
            return Failure("needs_owner", "The agent offers no choice of model, so --model cannot be used.")
        launch.model = program.model or (str(option.current_value) if option else None)
        client.prompted = True
        prompt = launch.save_prompt(program.appendix + _how_to_report(launch)).read_text(encoding="utf-8")
        reminders, refusals, replied = [REMINDER], [_REFUSED] * _MAX_REFUSALS, Usage()
        while True:
            client.answer, client.has_refused = "", False
            block = schema.TextContentBlock(type="text", text=prompt)
            reply = await agent.prompt(session_id=session_id, prompt=[block])
            with suppress(ValidationError):
                replied += tokens_of(schema.Usage.model_validate(wire.last_reply.get("usage")))
                launch.count(replied)
            if reply.stop_reason != "end_turn":
                return Failure("failed", f"The agent stopped early: {reply.stop_reason}.")
            if result := result_in(client.answer, "findings" if launch.is_review else "outcome"):
                launch.keep(result)
                return None
            # Agents also end their turn in mid-work, when a permission is refused or the provider's stream breaks.
            if not (follow_ups := refusals if client.has_refused else reminders):
                return Failure("unknown", "The agent gave no result, though it was asked again.", client.answer[-2000:])
            prompt = f"{follow_ups.pop()}\n{_how_to_report(launch)}"


async def talk_to(launch: Launch, program: Program) -> TurnResult | Failure:
    """Start the program, and hold one conversation with it over its stdin and stdout."""

    async def attempt(session_id: str | None) -> TurnResult | Failure:
        ours, theirs = socket.socketpair()
        wire, finished = Wire((await asyncio.open_connection(sock=ours))[1]), asyncio.Event()
        talk = asyncio.ensure_future(_converse(launch, program, wire, session_id))
        talk.add_done_callback(lambda _: finished.set())
        try:
            with theirs:
                stdout = stream.lines(wire.take, launch.log.write)
                ending = await launch.shell.run(
                    program.command, launch.log.write, stdin=theirs.fileno(), stdout=stdout, finished=finished
                )
            wire.end()
            launch.refresh()
            return await talk or launch.read_result() or launch.failure(ending)
        except acp.RequestError as error:
            return program.classify(error)
        except ValidationError as error:
            return Failure("unknown", f"The agent does not speak the protocol: {error}")
        except ConnectionError:
            return launch.failure(ending, "unknown")
        finally:
            talk.cancel()
            await wire.close()

    return await launch.resuming(attempt)


async def run(launch: Launch) -> TurnResult | Failure:
    """Run the command of `--agent acp:CMD`."""
    return await talk_to(launch, Program(launch.command_line(), launch.agent.model))
