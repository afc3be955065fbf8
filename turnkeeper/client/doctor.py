"""`doctor`: examines everything that a Goal will need, and says how to mend what is wrong.

Each examination is a function that yields a level, a message and a remedy for each thing that it finds.
"""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Literal

from turnkeeper import agents
from turnkeeper.activities.search_attributes import is_searchable
from turnkeeper.agents.adapter import Adapter, Login
from turnkeeper.agents.confinement import Boundary, why_not_own_sandbox
from turnkeeper.client.options import CONFIG_NAME, project_folder, read_config
from turnkeeper.client.session import Session
from turnkeeper.core.errors import BadInput, CannotRun, Delay, Refusal
from turnkeeper.core.models import Goal, Place
from turnkeeper.core.spec import GoalSpec
from turnkeeper.core.text import one_line
from turnkeeper.ledger import workers
from turnkeeper.ledger.ledger import open_database
from turnkeeper.runner import locations
from turnkeeper.runner.environment import environment
from turnkeeper.runner.hosts import USUAL_REGISTRIES, configured_registries
from turnkeeper.runner.processes import Shell
from turnkeeper.runner.programs import missing_program
from turnkeeper.runner.sandbox import mechanism, sandbox_for
from turnkeeper.settings import DEFAULT_QUEUE, Settings
from turnkeeper.workspace import git

_OLDEST_GIT = (2, 34)
# The first version of git that has `core.fsync`.
_DURABLE_GIT = (2, 36)
_LOW_DISK_BYTES = 1 << 30
Level = Literal["ok", "warning", "problem"]
_Found = AsyncIterator[tuple[Level, str, str]]


@dataclass(frozen=True)
class Finding:
    """One line of `doctor`'s report. `remedy` is empty if there is nothing to do."""

    subject: str
    level: Level
    message: str
    remedy: str


def _version_in(text: str) -> tuple[int, ...]:
    """Return the first version number in the text, or an empty tuple."""
    found = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


async def _git(session: Session, folder: Path) -> _Found:
    if not shutil.which("git"):
        yield "problem", "It is not on PATH.", "Install it, or work with --in-place."
        return
    version = await git.Git(folder)("version")
    if _version_in(version) < _OLDEST_GIT:
        yield "problem", f"{version} is too old.", f"Install {_dotted(_OLDEST_GIT)} or later."
        return
    if _version_in(version) < _DURABLE_GIT:
        remedy = f"{_dotted(_DURABLE_GIT)} or later syncs them to disk."
        yield "warning", f"{version} works, but a power cut can lose its latest commits.", remedy
    try:
        yield "ok", f"{version}, in {(await git.locate(folder)).checkout}", ""
    except Refusal as refusal:
        yield "warning", str(refusal), ""


async def _settings(session: Session, folder: Path) -> _Found:
    folder = project_folder(folder)
    if not (folder / CONFIG_NAME).is_file():
        yield "ok", f"There is no {CONFIG_NAME}. Write one with: turnkeeper init", ""
        return
    from_file = read_config(folder)
    agent = from_file.chosen_agent
    commands = (
        [from_file.setup]
        if from_file.setup
        else [from_file.check, from_file.done_when, agent.command if agent else None]
    )
    programs = [await missing_program(command, folder) for command in commands]
    if agent and agent.kind in agents.PROGRAMS and not shutil.which(agent.kind):
        programs.append(agent.kind)
    if missing := ", ".join(dict.fromkeys(filter(None, programs))):
        yield "problem", f"{CONFIG_NAME} needs {missing}, which is not on PATH.", "Install it, or mend the file."
    else:
        yield "ok", str(folder / CONFIG_NAME), ""


async def _agents(session: Session, folder: Path) -> _Found:
    settings, found = session.settings, {name: path for name in agents.PROGRAMS if (path := shutil.which(name))}
    if not found:
        yield (
            "warning",
            f"Neither {' nor '.join(agents.PROGRAMS)} is on PATH.",
            f"Install one, or use --agent {agents.GENERAL_PROTOCOL}:CMD or --agent-command.",
        )
    for name, path in found.items():
        scratch = settings.private("doctor")
        env = environment(settings, None, scratch, scratch / "no-overlay")
        shell = Shell(scratch, env, scratch / f"{name}.running", timedelta(seconds=30))
        async for finding in _agent(agents.ADAPTERS[name], path, shell):
            yield finding


async def _agent(adapter: Adapter, path: str, shell: Shell) -> _Found:
    """Examine one agent's version, its login and its sandbox. No model is called."""
    name, login, said = adapter.name, adapter.login, bytearray()
    if await shell.run([path, "--version"], lambda _: None, stdout=said.extend) != 0:
        yield "problem", f"{path} does not start.", "Install it again."
        return
    version = one_line(said.decode(errors="replace"), 60)
    if (numbers := _version_in(version)) and numbers < adapter.oldest_version:
        yield "problem", f"{name}: {version} is too old.", f"Install {_dotted(adapter.oldest_version)} or later."
        return
    if login is None:
        yield "ok", f"{name}: {version}", ""
    elif await _is_logged_in(adapter, login, path, shell):
        yield "ok", f"{name}: {version}, with a login or a key", ""
    else:
        ignored = "".join(f" It does not read {each}." for each in login.ignored_variables if shell.env.get(each))
        yield "warning", f"{name} is not logged in.{ignored}", f"Set {login.key_variables[0]}, or run: {login.command}"
    if adapter.own_sandbox:
        hosts = [*USUAL_REGISTRIES, *configured_registries(shell.env, [])]
        reason = await why_not_own_sandbox(adapter, path, (), shell, Boundary([str(shell.cwd)], [], hosts))
        where = f"Turnkeeper's sandbox, which does not limit hosts: {reason}" if reason else "its own sandbox"
        yield "ok", f"{name} runs in {where}.", ""


async def _is_logged_in(adapter: Adapter, login: Login, path: str, shell: Shell) -> bool:
    if any(map(shell.env.get, login.key_variables)):
        return True
    if login.status_arguments:
        return await shell.run([path, *login.status_arguments], lambda _: None) == 0
    return any(Path(file).exists() for file in locations.expand(adapter.footprint.credentials, shell.env))


async def _sandbox(session: Session, folder: Path) -> _Found:
    name, scratch = mechanism().name, session.settings.private("doctor")
    goal = Goal(
        goal_id="doctor", nonce="0", spec=GoalSpec(), place=Place(folder=scratch), file_fingerprint={}, head=None
    )
    policy = sandbox_for(session.settings, goal, write=[], read=[])
    shell, said = Shell(scratch, {}, scratch / "sandbox.running", timedelta(seconds=30), sandbox=policy), bytearray()
    if await shell.run(": > written", said.extend) != 0:
        raise CannotRun(f"{name} cannot run a command: {one_line(said.decode(errors='replace'))}")
    yield "ok", name, ""


async def _home(session: Session, folder: Path) -> _Found:
    home = session.settings.private("goals").parent
    free = shutil.disk_usage(home).free
    if not os.access(home, os.W_OK):
        yield "problem", f"{home} cannot be written to.", "Mend its owner, or set TURNKEEPER_HOME."
    else:
        is_low = free < _LOW_DISK_BYTES
        remedy = "Free some: turnkeeper goal remove GOAL" if is_low else ""
        yield "warning" if is_low else "ok", f"{home}, with {free / 2**30:.1f} GiB free", remedy


async def _ledger(session: Session, folder: Path) -> _Found:
    ledger = session.ledger
    await ledger.write_side_table("doctor", lambda connection: None)
    yield "ok", f"{ledger.database.name}; Goals: {len(await ledger.positions())}", ""


async def _server(session: Session, folder: Path) -> _Found:
    connection = (await session.worker()).connection
    address = connection.client.service_client.config.target_host
    ui = f"; UI at {connection.ui}" if connection.ui else ""
    yield "ok", f"{address}, namespace {connection.client.namespace}{ui}", ""
    if not connection.is_embedded and not await is_searchable(connection.client):
        yield "warning", "The UI cannot list stuck Turns.", "Run: turnkeeper register"
    if session.is_cluster or session.settings.queue:
        queue = session.settings.queue or DEFAULT_QUEUE
        for role in sorted(
            {"agents", "settlement"} - await workers.served_roles(session.ledger, session.settings, queue)
        ):
            yield "warning", f"No worker is polling {queue} for {role}.", "Start one with: turnkeeper worker"


_SUBJECTS: dict[str, tuple[Callable[[Session, Path], _Found], str]] = {
    "git": (_git, "Install it again."),
    "settings": (_settings, "Mend the file."),
    "agents": (_agents, "Mend the home first."),
    "sandbox": (_sandbox, "Use Linux 5.19 or later with Landlock on, or give --no-sandbox."),
    "home": (_home, "Mend its owner, or set TURNKEEPER_HOME."),
    "ledger": (_ledger, "Check TURNKEEPER_LEDGER, and that its database is up and writable."),
    "server": (_server, "Check TEMPORAL_ADDRESS. For the embedded server, run: turnkeeper down"),
}


def unset_malformed_variables() -> list[Finding]:
    """Report each of Turnkeeper's variables that it would refuse to start with, and unset it in this process.

    The `doctor` command calls this before it connects, so that it can examine everything else.
    """
    given = {name: os.environ.pop(name) for name in sorted(os.environ) if name.startswith("TURNKEEPER_")}
    findings = []
    for name, value in given.items():
        os.environ[name] = value
        try:
            open_database(Settings.from_environment().ledger)
        except BadInput as error:
            del os.environ[name]
            subject = "ledger" if name == "TURNKEEPER_LEDGER" else "settings"
            findings.append(Finding(subject, "problem", str(error), f"Mend or unset {name}."))
    return findings


async def examine(session: Session, folder: Path) -> list[Finding]:
    """Run all examinations at once. One that raises an error is reported as a problem, and the others go on."""

    async def one(subject: str) -> list[Finding]:
        (examination, remedy), findings = _SUBJECTS[subject], []
        try:
            async for found in examination(session, folder):
                findings.append(Finding(subject, *found))
        except (Refusal, Delay, OSError) as error:
            findings.append(Finding(subject, "problem", str(error), remedy))
        return findings

    return [finding for findings in await asyncio.gather(*map(one, _SUBJECTS)) for finding in findings]
