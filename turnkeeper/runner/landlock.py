"""The sandbox on Linux: Landlock, which needs neither privileges nor user namespaces.

A Landlock ruleset is an allow-list, and a right on a folder holds for all that is beneath it. So a path is hidden
by allowing each of its siblings, and each sibling of the folders that lead to it. Listing folders is left
unrestricted, because a right to list `/` would reach the hidden folders anyway.

The ruleset is built here, and its descriptor is sent to the supervisor, whose child applies it.
"""

import ctypes
import os
import re
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice

from turnkeeper.core.errors import CannotRun
from turnkeeper.runner.access import Access, Command, NoSandbox, beneath

# From linux/landlock.h. The numbers of these system calls are the same on every architecture.
_CREATE_RULESET, _ADD_RULE = 444, 445
_ASK_VERSION, _PATH_BENEATH = 1, 1
_WRITE_FILE, _READ_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 2, 1 << 13, 1 << 14
_MAKE_AND_REMOVE = 0b1_1111_1111 << 4
_FILE_RIGHTS = _READ_FILE | _WRITE_FILE | _TRUNCATE

# Each rule takes microseconds, and nothing bounds what other programs leave in /tmp.
_MAX_SHARED_ENTRIES = 300

_syscall = ctypes.CDLL(None, use_errno=True).syscall


def kernel_version() -> int:
    """Return the version of the kernel's Landlock interface."""
    version: int = _syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)
    if version < 0:
        raise NoSandbox(f"the kernel does not offer Landlock ({os.strerror(ctypes.get_errno())})")
    return version


class Landlock:
    """The `Mechanism` for Linux. It uses whichever rights the running kernel's Landlock has."""

    def __init__(self) -> None:
        version = kernel_version()
        if version < 2:
            # Compilers and package managers do this all the time, so sound work would fail its checks.
            raise NoSandbox("before Linux 5.19, Landlock forbids moving any file to another folder")
        self._rights = _READ_FILE | _WRITE_FILE | _MAKE_AND_REMOVE | _REFER
        self.name = f"Landlock, version {version}"
        if version >= 3:
            self._rights |= _TRUNCATE
        else:
            self.name += ", which cannot stop truncate(2)"

    @contextmanager
    def confine(self, command: Command, access: Access) -> Iterator[Command]:
        ruleset = _checked(_syscall(_CREATE_RULESET, struct.pack("=Q", self._rights), ctypes.c_size_t(8), 0))
        try:
            for path in access.writable:
                with suppress(OSError):
                    is_folder = stat.S_ISDIR(os.lstat(path).st_mode)
                    _allow(ruleset, path, self._rights if is_folder else self._rights & _FILE_RIGHTS)
            for path in _readable_paths(access, command):
                _allow(ruleset, path, _READ_FILE)
            yield replace(command, ruleset=ruleset)
        finally:
            os.close(ruleset)


def _checked(result: int) -> int:
    if result < 0:
        raise CannotRun(f"Landlock failed ({os.strerror(ctypes.get_errno())}). To go without it, give --no-sandbox.")
    return result


def _allow(ruleset: int, path: str, rights: int) -> None:
    """Add a rule. A path that has gone, or that cannot take one, stays denied."""
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    _syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    os.close(descriptor)


def _readable_paths(access: Access, command: Command) -> Iterator[str]:
    """Yield paths that together cover all that can be read, and nothing that is hidden."""

    def cover(folder: str, hidden: list[str]) -> Iterator[str]:
        if not (inside := beneath(folder, hidden)):
            yield folder
            return
        prefix = folder.rstrip("/") + "/"
        on_the_way = {path[len(prefix) :].partition("/")[0] for path in inside}
        yield from (prefix + name for name in _entries(folder, command) if name not in on_the_way)
        for name in on_the_way:
            if prefix + name not in inside:
                yield from cover(prefix + name, inside)

    hidden = [path for path, readable in access.readable.items() if not readable]
    for root, readable in {"/": True, **access.readable}.items():
        if readable:
            yield from cover(root, hidden)


def _entries(folder: str, command: Command) -> list[str]:
    """List a folder. Of a crowded shared one, such as /tmp, list only what the command or its environment names."""
    try:
        if not os.lstat(folder).st_mode & stat.S_ISVTX:
            return os.listdir(folder)  # noqa: PTH208
        with os.scandir(folder) as entries:
            names = [entry.name for entry in islice(entries, _MAX_SHARED_ENTRIES + 1)]
        if len(names) <= _MAX_SHARED_ENTRIES:
            return names
    except OSError:  # Such as a /home that can be entered and not listed.
        pass
    mentions = "\n".join([*command.argv, *command.env.values()])
    return list(set(re.findall(re.escape(folder) + r"""/([^/\s:;'"]+)""", mentions)) - {".", ".."})
