"""`turnkeeper-check`: the command with which a running agent finds out whether its work would pass the checks.

A check that the agent runs itself sees ignored files, its own installs and its own git. So in a git Goal the command
asks the worker, which takes a snapshot and runs the checks in the check tree. It asks by opening a named pipe for
reading, which every sandbox allows. The worker answers with the exit code on one line, and then the text to print.
"""

import asyncio
import os
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from turnkeeper.activities.context import ActivityContext, watching
from turnkeeper.activities.snapshots import snapshot_workspace
from turnkeeper.core.errors import Delay, Refusal
from turnkeeper.core.models import Turn
from turnkeeper.core.screening import advice
from turnkeeper.judges.commands import run_checks
from turnkeeper.judges.reruns import run_once
from turnkeeper.masking import mask
from turnkeeper.runner.functions import is_function
from turnkeeper.views.envelope import Decision
from turnkeeper.views.prompt import CHECK_COMMAND
from turnkeeper.workspace.folder import Interrupted
from turnkeeper.workspace.workspace import Workspace


def _write_command(folder: Path, body: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CHECK_COMMAND).write_bytes(os.fsencode(f"#!/bin/sh\n{body}\n"))
    (folder / CHECK_COMMAND).chmod(0o700)


@asynccontextmanager
async def offering_checks(
    context: ActivityContext, space: Workspace, turn: Turn, decision: Decision
) -> AsyncIterator[Path]:
    """Answer `turnkeeper-check` while the agent runs. Yield the folder that holds the command, for the agent's PATH."""
    commands, folder = decision.checks(), space.logs / "bin"
    if space.tree is None:  # In place, the agent's folder is the one that is checked.
        lines = [f"/bin/sh -c -- {shlex.quote(command)} || exit" for command in commands if not is_function(command)]
        _write_command(folder, "\n".join([f"cd {shlex.quote(str(space.folder))}", *lines]))
        yield folder
        return
    pipe = folder / "verdict"
    _write_command(folder, f'{{ read -r status; cat; exit "${{status:-1}}"; }} < {shlex.quote(str(pipe))}')
    _replace_pipe(pipe)
    space.check_tree.interrupt = agent_has_ended = asyncio.Event()

    async def answer_if_asked() -> bool:
        if (asker := _accept(pipe)) is not None:
            try:
                passed, text = await _check_workspace(context, space, turn, commands)
                with suppress(OSError):  # The command has stopped waiting.
                    os.write(asker, f"{0 if passed else 1}\n{mask(text)}\n".encode(errors="replace"))
            finally:
                os.close(asker)
        return False  # Whatever the checks say, the agent goes on.

    try:
        async with watching(space, answer_if_asked):
            try:
                yield folder
            finally:
                agent_has_ended.set()  # This ends a check that is still running, which `watching` then waits for.
    finally:
        space.check_tree.interrupt = space.interrupt
        pipe.unlink(missing_ok=True)


def _replace_pipe(pipe: Path) -> None:
    """Put a new named pipe at the path in one step. A reader of the old one keeps it."""
    (new := pipe.with_suffix(".new")).unlink(missing_ok=True)
    os.mkfifo(new, 0o600)
    new.replace(pipe)


def _accept(pipe: Path) -> int | None:
    """Return a descriptor to write the answer to if the command is waiting at the pipe, and otherwise None.

    The pipe is then replaced, so that the next caller never reads this one's answer.
    """
    try:
        asker = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return None
    _replace_pipe(pipe)
    return asker


async def _check_workspace(
    context: ActivityContext, space: Workspace, turn: Turn, commands: list[str]
) -> tuple[bool, str]:
    """Snapshot the workspace and run the checks on that. Return whether they passed, and the text for the agent."""
    try:
        taken = await snapshot_workspace(context, space, turn, None)
        if taken.screening.flaw:
            return False, taken.screening.flaw
        runs = await run_checks(
            space.check_tree, taken.snapshot.commit if taken.snapshot else turn.base, turn.base, commands, run_once
        )
    except (Interrupted, Refusal, Delay, OSError) as error:
        return False, f"The checks could not be run just now. {error}"
    if not runs or runs[-1].may_land:
        doubts = [f"But {run.verdict}, so the owner will have to approve that." for run in runs if not run.passed]
        return True, "\n".join(["The checks pass.", *doubts[:1], advice(taken.screening)]).strip()
    return False, f"{runs[-1].output}\nThe check {runs[-1].verdict}.\n{advice(taken.screening)}".strip()
