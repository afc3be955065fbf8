"""Codex's own sandbox, set up as a permission profile."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from turnkeeper.agents.confinement import Boundary
from turnkeeper.agents.launch import Launch
from turnkeeper.core.text import one_line, tail
from turnkeeper.runner.processes import Shell

_PROFILE = "turnkeeper"
_CHOOSES_SANDBOX = re.compile(r"-s(?:$|=|read|work|danger)|--sandbox|--dangerously-bypass-approvals|--yolo")
_TURNS_SANDBOX_OFF = re.compile(r"danger-full-access|--dangerously-bypass-approvals|--yolo")
# Test suites need sockets of both kinds. Python's `multiprocessing` uses a Unix one.
_ORDINARY_WORK = """
import socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
socket.socket(socket.AF_UNIX)
"""
_PROBE_TIMEOUT = timedelta(seconds=30)


def _table(entries: dict[str, str]) -> str:
    """Write an inline table of TOML, whose strings are written as JSON's are."""
    pairs = (f"{json.dumps(key, ensure_ascii=False)}={json.dumps(value)}" for key, value in entries.items())
    return "{" + ",".join(pairs) + "}"


def _profile(boundary: Boundary) -> list[str]:
    """Return the options that define the profile."""
    # Codex keeps the `.git` of a writable folder read-only, unless it is named too.
    repositories = [f"{path}/.git" for path in boundary.writable if Path(path, ".git/HEAD").is_file()]
    paths = {":root": "read"} | dict.fromkeys(boundary.hidden, "deny")
    paths |= dict.fromkeys([*boundary.writable, *repositories], "write")
    # `allow_local_binding` also lets an allowed name resolve to a private address, as a company's registry does.
    network = "enabled=true,allow_local_binding=true,dangerously_allow_all_unix_sockets=true"
    domains = _table(dict.fromkeys(boundary.hosts, "allow"))
    profile = f"permissions.{_PROFILE}={{filesystem={_table(paths)},network={{{network},domains={domains}}}}}"
    return ["--enable", "network_proxy", "-c", profile]


async def probe(program: str, arguments: Sequence[str], shell: Shell, boundary: Boundary) -> str | None:
    """Run a command in the sandbox. Where that cannot start, every command would fail, yet Codex would exit with 0."""
    if any(map(_TURNS_SANDBOX_OFF.search, arguments)):
        return "--agent-arg turns its own off"
    command = [program, "sandbox", *_profile(boundary), "--permission-profile", _PROFILE, "-C", str(shell.cwd), "--"]
    said = bytearray()
    ending = await replace(shell, timeout=_PROBE_TIMEOUT).run(
        [*command, sys.executable, "-ISc", _ORDINARY_WORK], said.extend
    )
    last_line = said.decode(errors="replace").strip().rpartition("\n")[2]
    return None if ending == 0 else f"its own does not work here ({one_line(tail(last_line, 200), 200) or ending})"


def options(launch: Launch) -> list[str]:
    """Return the options that set up Codex's sandbox, or turn it off. The owner's own choice of one stands."""
    if any(map(_CHOOSES_SANDBOX.match, launch.agent.arguments)):
        return []
    if boundary := launch.confinement.boundary:
        return [*_profile(boundary), "-c", f'default_permissions="{_PROFILE}"']
    return ["--sandbox", "danger-full-access"]
