"""What one command may read and write, and the protocol of the mechanisms that enforce it.

Paths here are strings with their links resolved. Hundreds are compared before each command, and `pathlib` would
take several milliseconds over that.
"""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol


def is_within(path: str, folder: str) -> bool:
    """Whether the path is the folder itself or lies beneath it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def beneath(folder: str, paths: Iterable[str]) -> list[str]:
    """Return those of the paths that lie beneath the folder, not counting the folder itself."""
    prefix = folder.rstrip("/") + "/"
    return [path for path in paths if path.startswith(prefix) and path != folder]


@dataclass(frozen=True)
class Access:
    """The paths that one command may read and write. Each path stands for all that is beneath it.

    By default a file can be read and not written.
    """

    # These can be read and written, with no exception inside them.
    writable: frozenset[str]
    # True for a path that can be read, and False for a hidden one. The entry nearest to a file decides.
    readable: Mapping[str, bool]

    def can_write(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self.writable)

    def can_read(self, path: str) -> bool:
        nearest = max((folder for folder in self.readable if is_within(path, folder)), key=len, default=None)
        return nearest is None or self.readable[nearest] or self.can_write(path)


@dataclass(frozen=True)
class Command:
    """A program with its arguments and environment, as the supervisor starts it."""

    argv: list[str]
    env: dict[str, str]
    # The descriptor of a Landlock ruleset, which the supervisor applies between fork and exec.
    ruleset: int | None = None


class Mechanism(Protocol):
    """One way to enforce an `Access`. Its constructor raises `NoSandbox` where it cannot work."""

    @property
    def name(self) -> str:
        """The name that `turnkeeper doctor` prints."""

    def confine(self, command: Command, access: Access) -> AbstractContextManager[Command]:
        """Yield the confined command to start in this one's place. It stays valid until the context ends."""


class NoSandbox(Exception):
    """This machine lacks the mechanism. The message says why."""
