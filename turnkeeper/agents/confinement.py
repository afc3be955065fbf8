"""Which sandbox an agent's commands run in, what the prompt says of it, and what it has denied.

Some agents bring a sandbox of their own, which unlike Turnkeeper's also limits the network. The two do not nest, so an
agent gets one of them. It gets its own, set up with Turnkeeper's paths and a list of hosts, if a probe before the
launch shows that it works here. Otherwise the whole agent runs in Turnkeeper's.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from turnkeeper.agents.adapter import Adapter
from turnkeeper.core.models import Denial, Goal
from turnkeeper.runner import denials, hosts
from turnkeeper.runner.access import Access, Command, beneath
from turnkeeper.runner.processes import Shell

# The agents' settings take these characters in a path for a pattern, and have no way to escape them.
_PATTERN_CHARACTER = re.compile(r"[*?\[\]{}]")
# The paths go on a command line, twice over, and Linux limits one argument to 128 KiB.
_MAX_PATH_CHARACTERS = 40_000

_ALLOWED = """\
## What you may run

You may run any shell command without asking: git in this folder, single tests, formatters, a server on loopback, and
the project's package manager."""
_PATH_LIMITS = """\
A sandbox lets commands write only to this folder, `$TMPDIR` and package caches, and hides the owner's credentials."""
_HOST_LIMITS = """\
Each command has a loopback of its own, so start a server and its client in the same command. Of other hosts, commands
can reach only: {hosts}."""
_WHEN_DENIED = """\
If the sandbox denies something that you need, do not work around it. Report blocked, and name the path or host."""


@dataclass(frozen=True)
class Boundary:
    """Turnkeeper's policy in the plain form that an agent's own sandbox takes. All other paths can only be read."""

    writable: list[str]
    hidden: list[str]
    hosts: list[str]


class OwnSandbox(Protocol):
    """The module that `Adapter.own_sandbox` names."""

    async def probe(self, program: str, arguments: Sequence[str], shell: Shell, boundary: Boundary) -> str | None:
        """Return why the agent's own sandbox cannot be used with these arguments, or None. It calls no model."""


@dataclass(frozen=True)
class Confinement:
    """How one launch is confined."""

    # The shell in which to start the agent. It has Turnkeeper's sandbox, unless the agent's own takes its place.
    shell: Shell
    # What the agent's commands may read and write. None means that the Goal has `--no-sandbox`.
    access: Access | None = None
    hosts: Sequence[str] = ()
    # What the agent's own sandbox is to enforce, if it is the one in use.
    boundary: Boundary | None = None
    # Why an agent that has a sandbox of its own runs in Turnkeeper's.
    reason: str | None = None

    @property
    def briefing(self) -> str:
        """The section of the prompt that says what is allowed."""
        if self.access is None:
            return _ALLOWED
        network = [_HOST_LIMITS.format(hosts=", ".join(self.hosts))] if self.boundary else []
        return "\n".join([_ALLOWED, _PATH_LIMITS, *network, _WHEN_DENIED])

    def denials_in(self, output: str) -> Iterator[Denial]:
        """Yield what a command's output shows that the sandbox has denied to it."""
        output = output[-denials.SEARCHED_BYTES :]
        if self.access:
            yield from denials.denied_paths(output, self.access, self.shell.cwd)
        if self.boundary:
            yield from denials.denied_hosts(output, self.boundary.hosts)


def in_our_sandbox(shell: Shell, goal: Goal, folder: Path, reason: str | None = None) -> Confinement:
    """Confine a whole agent by Turnkeeper's sandbox, if the Goal has one. `folder` is for the agent's result."""
    allowed = hosts.allowed_hosts(goal, shell.env)
    if shell.sandbox is None:
        return Confinement(shell, hosts=allowed)
    policy = shell.sandbox.for_agent(folder)
    access, _ = policy.resolve(Command([], shell.env), shell.cwd)
    return Confinement(replace(shell, sandbox=policy), access, allowed, reason=reason)


async def confine(
    adapter: Adapter, program: str, arguments: Sequence[str], shell: Shell, goal: Goal, folder: Path
) -> Confinement:
    """Choose the sandbox for a launch. `shell` has the policy of the tree in which the agent is to work."""
    if shell.sandbox is None or adapter.own_sandbox is None:
        return in_our_sandbox(shell, goal, folder)
    if goal.spec.in_place:
        return in_our_sandbox(shell, goal, folder, "its own would put placeholder files in your folder")
    # The agent itself runs outside its sandbox, so its commands need none of its state, and cannot read its login.
    access, variables = shell.sandbox.resolve(Command([], shell.env), shell.cwd)
    boundary = Boundary(
        writable=sorted(path for path in access.writable if not path.startswith("/dev/")),
        hidden=sorted(_hidden_paths(access, os.path.realpath(shell.sandbox.settings.goal_folder(goal)))),
        hosts=hosts.allowed_hosts(goal, shell.env),
    )
    unconfined = replace(shell, env=shell.env | variables, sandbox=None)
    if reason := await why_not_own_sandbox(adapter, program, arguments, unconfined, boundary):
        return in_our_sandbox(shell, goal, folder, reason)
    return Confinement(unconfined, access, boundary.hosts, boundary)


async def why_not_own_sandbox(
    adapter: Adapter, program: str, arguments: Sequence[str], shell: Shell, boundary: Boundary
) -> str | None:
    """Return why the agent's own sandbox cannot enforce the boundary and still allow ordinary work, or None."""
    assert adapter.own_sandbox
    paths = "".join([*boundary.writable, *boundary.hidden])
    if host := next((host for host in boundary.hosts if host == "*" or hosts.is_local(host)), None):
        return f"its own cannot allow the host {host}"
    if _PATTERN_CHARACTER.search(paths) or not paths.isprintable() or len(paths) > _MAX_PATH_CHARACTERS:
        return "its own cannot be given these paths"
    return await cast(OwnSandbox, import_module(adapter.own_sandbox)).probe(program, arguments, shell, boundary)


def _hidden_paths(access: Access, goal_folder: str) -> Iterator[str]:
    """Yield paths that cover all that is hidden, and have nothing readable inside them.

    The agents' sandboxes cannot all show one part of a hidden folder, so the siblings of that part are hidden instead.
    The Goal's own folder is shown whole, because it has an entry for every Turn.
    """
    shown = {goal_folder, *access.writable, *(path for path, readable in access.readable.items() if readable)}

    def cover(path: str) -> Iterator[str]:
        if path in shown or access.can_write(path):
            return
        if not beneath(path, shown):
            yield path
            return
        with suppress(OSError), os.scandir(path) as entries:
            for entry in [entry.path for entry in entries if not entry.is_symlink()]:
                yield from cover(entry)

    yield from {each for path, readable in access.readable.items() if not readable for each in cover(path)}
