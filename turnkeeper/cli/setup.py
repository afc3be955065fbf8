"""`init` and `doctor`, and the two servers: `ui` and `mcp`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turnkeeper.cli.output import Json, call, report, table

if TYPE_CHECKING:
    from turnkeeper.client.keeper import Keeper


def init(as_json: Json = False) -> None:
    """Write a turnkeeper.toml with a check that suits this project."""
    made = call(lambda keeper: keeper.init())
    check = f"Its check is: {made.check}" if made.check else "No tests were found, so set `check` in it."
    report(as_json, made, f'Wrote {made.path}\n{check}\nNext: turnkeeper run "What you want done"')


def doctor(as_json: Json = False) -> None:
    """Examine git, the agents, the server and the ledger, and say how to mend each."""
    findings = call(lambda keeper: keeper.doctor(Path()), logs=True)
    ok = all(finding.level != "problem" for finding in findings)
    rows = table([[f.level, f.subject, f"{f.message} {f.remedy}".strip()] for f in findings])
    report(as_json, {"ok": ok, "findings": findings}, "\n".join(rows))
    raise typer.Exit(0 if ok else 1)


def ui(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="[default: any free one]")] = 0,
    as_json: Json = False,
) -> None:
    """Serve a page, on loopback, from which to watch and steer every Goal."""
    from turnkeeper.cli.signals import until_signalled
    from turnkeeper.web.server import serve

    def announce(link: str) -> None:
        report(as_json, {"url": link}, f"Open {link}\nThe link is the key, so keep it to yourself. Ctrl-C ends it.")

    async def work(keeper: "Keeper") -> None:
        await until_signalled(lambda over: serve(keeper, port, announce, over), lambda: None, sigterm_drains=True)

    call(work, logs=True)


def mcp() -> None:
    """Serve MCP on stdin and stdout, so that an interactive agent can drive a Goal's Turns."""
    from turnkeeper.mcp.server import server_for

    call(lambda keeper: server_for(keeper).run_stdio_async(), logs=True)
