"""Finding out whether a command's program exists, without running it."""

import asyncio
import os
import re
import shlex
import shutil
from pathlib import Path


def program_of(command: str) -> str | None:
    """Return the program that a command line starts with, or None if that cannot be told without running it."""
    try:
        words = [word for word in shlex.split(command, comments=True) if not re.match(r"\w+=", word)]
    except ValueError:
        return None
    if not words or re.search(r"PATH=|\$\(|`|\(\)", command):
        return None
    program = os.path.expandvars(os.path.expanduser(words[0]))  # noqa: PTH111
    return program if re.fullmatch(r"[\w./+@ -]+", program) else None


async def missing_program(command: str | None, cwd: Path, env: dict[str, str] | None = None) -> str | None:
    """Return the program that a command starts with, if PATH lacks it.

    A program that is given by its path is never reported, since an agent may yet write it.
    """
    program = program_of(command or "")
    if not program or "/" in program or shutil.which(program, path=(env or os.environ).get("PATH")):
        return None
    return None if await can_run(program, cwd, env) else program


async def can_run(program: str, cwd: Path, env: dict[str, str] | None = None) -> bool:
    """Whether a shell would find the program. A real shell is asked, because it knows its keywords and built-ins."""
    lookup = 'case $1 in */*) test -f "$1" && test -x "$1";; *) command -v -- "$1" >/dev/null;; esac'
    shell = await asyncio.create_subprocess_exec("/bin/sh", "-c", lookup, "sh", program, cwd=cwd, env=env)
    return await shell.wait() == 0
