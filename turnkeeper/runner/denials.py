"""Naming the option that would have let a failed command through.

The kernel does not say what it denied, so this reads the command's own error messages. A hint is given only for a
path that the sandbox denies and that the owner could use without it.
"""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from turnkeeper.runner.access import Access

SEARCHED_BYTES = 32 << 10
_MAX_HINTS = 3
_DENIAL = re.compile(r"permission denied|operation not permitted|EACCES|EPERM|AccessDenied", re.IGNORECASE)
# A quoted name, or a bare one that begins as a path does. The program's name before the first colon is neither.
_PATH = re.compile(r"""(?<!\w)['"`\u2018]([^'"`\u2019\\]+)\\?['"`\u2019]|(?<![\w/.])((?:\.\./|/)[^\s:,'"\\()]+)""")
_PROGRAM = re.compile(r"^\S+: (line )?(\d+: )?(?=.*: )")
# Rust programs print the cause a few lines below the path.
_CAUSE_LINES = 4
_CANNOT_EXECUTE = 126


def hint(output: str, exit_code: int, access: Access, cwd: Path) -> str:
    """Return lines to add to a failed command's output, or nothing if the sandbox was not the cause."""
    options = [_option(Path(os.path.realpath(cwd / name)), access) for name in _denied_names(output)]
    if exit_code == _CANNOT_EXECUTE:  # The shell's message is the same for a file that only lacks its x bit.
        options = [option for option in options if option and option.startswith("--allow-read")]
    lines = [
        f"Turnkeeper's sandbox denied that. If the command needs it, the owner can give: {option}\n"
        for option in dict.fromkeys(filter(None, options))
    ]
    return "\n" + "".join(lines[:_MAX_HINTS]) if lines else ""


def _denied_names(output: str) -> Iterator[str]:
    """Yield the paths that the output's "permission denied" messages name."""
    lines = output.replace("\0", "").splitlines()
    for number, line in enumerate(lines):
        if _DENIAL.search(line):
            above = lines[max(0, number - _CAUSE_LINES) : number] if "os error" in line else []
            for text in (line, *reversed(above)):
                if found := _PATH.findall(_PROGRAM.sub("", text)):
                    yield from (quoted or bare for quoted, bare in found)
                    break


def _option(path: Path, access: Access) -> str | None:
    """Return the option that would give access to the path, or None if it is not the sandbox that denies it."""
    if os.access(path, os.R_OK) and not access.can_read(str(path)):
        return f"--allow-read {shlex.quote(str(path))}"
    existing = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if access.can_write(str(path)) or not os.access(existing, os.W_OK):
        return None
    # Allowing a folder allows all that is in it, so one that holds something hidden is never suggested.
    holds_hidden = any(not shown and Path(other).is_relative_to(existing) for other, shown in access.readable.items())
    if holds_hidden or existing == Path.home():
        existing = existing.joinpath(*path.relative_to(existing).parts[:1])
    return f"--allow-write {shlex.quote(str(existing))}"
