"""A transport for the ACP SDK, over the stdin and stdout of a process that Turnkeeper's supervisor runs."""

import asyncio
import json
from contextlib import suppress
from typing import Any

import acp

_OWN_REQUEST_ID = "turnkeeper"


class Wire:
    """Carries the SDK's messages, and keeps the parts of them that agents use and the SDK does not know."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._inbox: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        self._own_replies: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        # The agent's latest reply, with the fields that the SDK drops.
        self.last_reply: dict[str, Any] = {}

    def take(self, line: bytes) -> None:
        """Accept a line that the agent has printed."""
        with suppress(ValueError, RecursionError):
            message = json.loads(line)
            if isinstance(result := message.get("result"), dict):
                self.last_reply = result
            (self._own_replies if message.get("id") == _OWN_REQUEST_ID else self._inbox).put_nowait(message)

    def end(self) -> None:
        """Tell whoever waits for a message that the agent has exited."""
        self._inbox.put_nowait(None)
        self._own_replies.put_nowait(None)

    async def request(self, method: str, params: dict[str, str]) -> None:
        """Call a method that the SDK lacks, and wait until it has succeeded."""
        await self.send({"jsonrpc": "2.0", "id": _OWN_REQUEST_ID, "method": method, "params": params})
        if (reply := await self._own_replies.get()) is None:
            raise ConnectionError
        if isinstance(error := reply.get("error"), dict):
            raise acp.RequestError(error.get("code", 0), str(error.get("message")))

    async def send(self, message: dict[str, Any]) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        return await self._inbox.get()

    async def close(self) -> None:
        self._writer.close()
