"""Finding what a sandbox has denied to a command, and naming the option that would let it through.

The kernel does not say what it denied, so this reads the command's own error messages. A path counts only if the
sandbox denies it and the owner could use it without the sandbox.
"""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from turnkeeper.core.models import Denial
from turnkeeper.core.text import one_line
from turnkeeper.runner import hosts
from turnkeeper.runner.access import Access

SEARCHED_BYTES = 32 << 10
_MAX_HINTS = 3
_MAX_PATH_CHARACTERS = 1000
_DENIAL = re.compile(
    r"permission denied|operation not permitted|read-only file system|EACCES|EPERM|EROFS|AccessDenied", re.IGNORECASE
)
# A sandbox that is made of mounts shows a hidden folder as an empty one.
_MISSING = re.compile(r"no such file or directory", re.IGNORECASE)
# How the proxies of the agents' own sandboxes refuse a host.
_REFUSED_HOST = re.compile(
    r"""(?:deny network-outbound |Network access to "(?:\w+://)?|"status":"blocked","host":")([\w.-]{1,253})""",
    re.ASCII,
)
# A quoted name, or a bare one that begins as a path does. The program's name before the first colon is neither.
_PATH = re.compile(r"""(?<!\w)['"`\u2018]([^'"`\u2019\\]+)\\?['"`\u2019]|(?<![\w/.])((?:\.\./|/)[^\s:,'"\\()]+)""")
_PROGRAM = re.compile(r"^\S+: (line )?(\d+: )?(?=.*: )")
# Rust programs print the cause a few lines below the path.
_CAUSE_LINES = 4
_CANNOT_EXECUTE = 126


def hint(output: str, exit_code: int, access: Access, cwd: Path) -> str:
    """Return lines to add to a failed command's output, or nothing if the sandbox was not the cause."""
    options = [denial.option for denial in denied_paths(output, access, cwd)]
    if exit_code == _CANNOT_EXECUTE:  # The shell's message is the same for a file that only lacks its x bit.
        options = [option for option in options if option.startswith("--allow-read")]
    lines = [
        f"Turnkeeper's sandbox denied that. If the command needs it, the owner can give: {option}\n"
        for option in dict.fromkeys(options)
    ]
    return "\n" + "".join(lines[:_MAX_HINTS]) if lines else ""


def denied_paths(output: str, access: Access, cwd: Path) -> Iterator[Denial]:
    """Yield a denial for each path that the output's error messages name, and that the sandbox does deny."""
    for pattern in (_DENIAL, _MISSING):
        for name in _names_in(output, pattern):
            if denial := denied_path(cwd / name, access, writing=pattern is _DENIAL):
                yield denial


def denied_hosts(output: str, allowed: list[str]) -> Iterator[Denial]:
    """Yield a denial for each host that a sandbox's proxy says it has refused."""
    yield from (denied_host(host) for host in _REFUSED_HOST.findall(output) if not hosts.is_allowed(host, allowed))


def denied_host(host: str) -> Denial:
    return Denial(action=f"reaching {host}", option=f"--allow-host {host}")


def _names_in(output: str, message: re.Pattern[str]) -> Iterator[str]:
    """Yield the paths that the lines with this error message name."""
    lines = output.replace("\0", "").splitlines()
    for number, line in enumerate(lines):
        if message.search(line):
            above = lines[max(0, number - _CAUSE_LINES) : number] if "os error" in line else []
            for text in (line, *reversed(above)):
                if found := _PATH.findall(_PROGRAM.sub("", text)):
                    yield from (quoted or bare for quoted, bare in found)
                    break


def denied_path(given: Path, access: Access, *, writing: bool) -> Denial | None:
    """Return the denial that reading the path, or writing to it, meets. Return None if the sandbox allows that."""
    if len(str(given)) > _MAX_PATH_CHARACTERS or "\0" in str(given):
        return None
    path = Path(os.path.realpath(given))
    name = one_line(str(path), _MAX_PATH_CHARACTERS)
    if os.access(path, os.R_OK) and not access.can_read(str(path)):
        return Denial(action=f"reading {name}", option=f"--allow-read {shlex.quote(str(path))}")
    existing = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not writing or access.can_write(str(path)) or not os.access(existing, os.W_OK):
        return None
    # Allowing a folder allows all that is in it, so one that holds something hidden is never suggested.
    holds_hidden = any(not shown and Path(other).is_relative_to(existing) for other, shown in access.readable.items())
    if holds_hidden or existing == Path.home():
        existing = existing.joinpath(*path.relative_to(existing).parts[:1])
    return Denial(action=f"writing to {name}", option=f"--allow-write {shlex.quote(str(existing))}")
