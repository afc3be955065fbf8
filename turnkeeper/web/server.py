"""Serves the web pages on loopback, to requests that have the token."""

import asyncio
import re
import secrets
import socket
from collections.abc import Callable
from contextlib import nullcontext

import uvicorn
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnkeeper.client.keeper import Keeper
from turnkeeper.client.session import refuse_inside_turn
from turnkeeper.core.errors import BadInput
from turnkeeper.web.pages import Pages

_MAX_BODY_BYTES = 2 << 20
_POLICY = (
    "default-src 'none'; style-src 'nonce-{0}'; script-src 'nonce-{0}'; connect-src 'self'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)


def _refusal(request: Request, token: str) -> str | None:
    """Return why a request is refused, or None if it is allowed.

    The token is in each link and not in a cookie, because a browser would send a cookie to every port of this machine.
    """
    host = request.headers.get("host", "")
    if not re.fullmatch(r"(127\.0\.0\.1|localhost)(:\d+)?", host):
        return "This page answers only to 127.0.0.1 and localhost."
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return "This page takes no request from another origin."
    if not secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
        return "This link has expired, or has no token. Open the one that turnkeeper ui printed last."
    if int(request.headers.get("content-length", 0)) > _MAX_BODY_BYTES:
        return "That is too long."
    return None


def guarded(app: ASGIApp, token: str) -> ASGIApp:
    """Wrap an app so that it answers only allowed requests, and so that every response has the security headers."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        nonce = scope["nonce"] = secrets.token_urlsafe(16)

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = _POLICY.format(nonce)
                headers.update({"Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff"})
                headers["Cache-Control"] = "no-store"
            await send(message)

        refusal = _refusal(Request(scope), token)
        await (PlainTextResponse(refusal, 403) if refusal else app)(scope, receive, send_with_policy)

    return guard


async def serve(keeper: Keeper, port: int, announce: Callable[[str], None], over: asyncio.Event) -> None:
    """Serve the pages until `over` is set. `announce` is called with the link, which holds a new token."""
    refuse_inside_turn()
    await keeper.goal_ids()  # A ledger that cannot be opened is an error at once.
    token = secrets.token_urlsafe(24)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInput(f"Port {port} cannot be used: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    app = guarded(Pages(keeper, token).app, token)
    config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None, access_log=False, proxy_headers=False)
    server = uvicorn.Server(config)
    server.capture_signals = nullcontext  # type: ignore[assignment,method-assign]
    serving = asyncio.create_task(server.serve([listener]))
    announce(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}")
    try:
        await over.wait()
    finally:
        server.should_exit = True
        await serving
