"""Reads the diff of a Turn, a Gate or a whole Goal, and makes it ready for a page."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass

from markupsafe import Markup

from turnkeeper.client.goal import GoalHandle
from turnkeeper.core import patches
from turnkeeper.core.errors import Delay, Refusal
from turnkeeper.core.patches import FilePatch, Line, Patch
from turnkeeper.web.markup import highlighted

_REMEMBERED = 50


@dataclass(frozen=True)
class Changes:
    """A shortened patch with each file's lines as HTML, or else the `fault` that kept it from being read."""

    patch: Patch
    files: list[tuple[FilePatch, list[tuple[Line, Markup]]]]
    fault: str = ""


def _prepare(text: str, max_lines: int, first: Collection[str]) -> Changes:
    patch = patches.shorten(text, max_lines, first)
    return Changes(patch, [(file, highlighted(file)) for file in patch.files])


class ChangeReader:
    """Remembers the latest diffs, because an open page asks for the same ones every second."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str | None, str, int], Changes] = {}

    async def read(
        self, goal: GoalHandle, name: str | None, version: str | None, max_lines: int, first: Collection[str] = ()
    ) -> Changes:
        """Read the diff that `GoalHandle.diff` gives for `name`. It is remembered if a `version` identifies it."""
        key = (goal.goal_id, name, version or "", max_lines)
        if known := self._known.get(key):
            return known
        try:
            text = await goal.diff(name, whole=True)
        except (Delay, Refusal, OSError) as fault:
            return Changes(Patch((), 0), [], str(fault))
        changes = await asyncio.to_thread(_prepare, text, max_lines, set(first))
        if version:
            self._known[key] = changes
        if len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]
        return changes
