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
from turnkeeper.client.options import CONFIG_NAME, project_folder, read_config
from turnkeeper.client.session import Session
from turnkeeper.core.errors import Delay, Refusal
from turnkeeper.core.text import one_line
from turnkeeper.ledger import workers
from turnkeeper.runner.environment import environment
from turnkeeper.runner.processes import Shell
from turnkeeper.runner.programs import missing_program
from turnkeeper.runner.sandbox import mechanism
from turnkeeper.settings import DEFAULT_QUEUE
from turnkeeper.workspace import git

# The first version of git that has `core.fsync`, which makes commits durable.
_GIT = (2, 36)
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


async def _git(session: Session, folder: Path) -> _Found:
    if not shutil.which("git"):
        yield "problem", "It is not on PATH.", "Install it, or work with --in-place."
        return
    version = await git.Git(folder)("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _GIT:
        yield "problem", f"{version} is too old.", "Install {}.{} or later.".format(*_GIT)
        return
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
        scratch, login, said = settings.private("doctor"), agents.ADAPTERS[name].login, bytearray()
        env = environment(settings, None, scratch, scratch / "no-overlay")
        shell = Shell(scratch, env, scratch / f"{name}.running", timedelta(seconds=20))
        if await shell.run([path, "--version"], lambda _: None, stdout=said.extend) != 0:
            yield "problem", f"{path} does not start.", "Install it again."
            continue
        version = f"{name}: {one_line(said.decode(errors='replace'), 60)}"
        if login is None:
            yield "ok", version, ""
        elif (
            any(key in env for key in login.key_variables)
            or await shell.run([path, *login.status_arguments], lambda _: None) == 0
        ):
            yield "ok", f"{version}, with a login or a key", ""
        else:
            yield "warning", f"{name} is not logged in.", f"Run: {login.command}"


async def _sandbox(session: Session, folder: Path) -> _Found:
    yield "ok", mechanism().name, ""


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
