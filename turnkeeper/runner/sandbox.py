"""What a sandboxed command may read and write."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from turnkeeper.core.models import Goal
from turnkeeper.settings import Settings


@dataclass(frozen=True)
class Policy:
    write: tuple[Path, ...]
    read: tuple[Path, ...]


def sandbox_for(settings: Settings, goal: Goal, *, write: Sequence[Path], read: Sequence[Path]) -> Policy | None:
    """Return the policy for a Goal's commands, or None with `--no-sandbox`.

    `write` is the command's own tree and virtualenv. `read` is what it needs from inside Turnkeeper's home.
    """
    return None if goal.spec.no_sandbox else Policy(tuple(write), tuple(read))
