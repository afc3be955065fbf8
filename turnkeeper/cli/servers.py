"""`ui` and `mcp`: the commands that serve the web page and the MCP tools."""

from typing import Annotated

import typer

from turnkeeper.cli.output import Json, call, report
lazy from turnkeeper.cli.signals import until_signalled
lazy from turnkeeper.client.keeper import Keeper
lazy from turnkeeper.mcp.server import server_for
lazy from turnkeeper.web.server import serve


def ui(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="[default: any free one]")] = 0,
    as_json: Json = False,
) -> None:
    """Serve a page, on loopback, from which to watch and steer every Goal."""

    def announce(link: str) -> None:
        report(as_json, {"url": link}, f"Open {link}\nThe link is the key, so keep it to yourself. Ctrl-C ends it.")

    async def work(keeper: Keeper) -> None:
        await until_signalled(lambda over: serve(keeper, port, announce, over), lambda: None, sigterm_drains=True)

    call(work, logs=True)


def mcp() -> None:
    """Serve MCP on stdin and stdout, so that an interactive agent can drive a Goal's Turns."""
    call(lambda keeper: server_for(keeper).run_stdio_async(), logs=True)
