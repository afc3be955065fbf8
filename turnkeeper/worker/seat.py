"""Which processes of this home host a Goal. The kernel frees their locks when they die."""

import os
import time
from pathlib import Path

from turnkeeper.core.models import Goal
from turnkeeper.core.payloads import GoalRef
from turnkeeper.settings import Settings, scaled
from turnkeeper.workspace.locks import is_locked, is_shared, lock, locked, try_lock

SILENCE_SECONDS = 10


def _sign(settings: Settings, goal: GoalRef | None) -> Path:
    return settings.home / "hosts" / (goal.workflow_id if goal else "all")


def is_hosted(settings: Settings, goal: Goal) -> bool:
    return any(sign.exists() and is_shared(sign) for sign in (_sign(settings, goal.ref), _sign(settings, None)))


class Attendance:
    """This process's signs that it hosts a Goal, or with None that it is a standing worker."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._held: dict[GoalRef | None, int] = {}

    def enter(self, goal: GoalRef | None) -> None:
        self._settings.private("hosts")
        while goal not in self._held:  # It is only ever taken for the moment of a look.
            if (held := try_lock(_sign(self._settings, goal), shared=True)) is not None:
                self._held[goal] = held

    def leave(self, goal: GoalRef | None) -> None:
        if goal in self._held:
            os.close(self._held.pop(goal))


class Seat:
    """One process at a time hosts a Goal's agents. The rest watch, and take over if it dies or freezes."""

    def __init__(self, settings: Settings, goal: Goal) -> None:
        self._path = settings.make_goal_folder(goal) / "seat"
        self._held: int | None = None

    def is_taken(self) -> bool:
        silence = scaled(SILENCE_SECONDS).total_seconds()
        try:
            return is_locked(self._path) and time.time() - self._path.stat().st_mtime < silence
        except FileNotFoundError:
            return False

    async def take(self) -> bool:
        async with locked(self._path.with_suffix(".lock")):
            if not self.is_taken():
                self._path.unlink(missing_ok=True)  # A frozen holder keeps its lock, on a file with no name.
                self._held = await lock(self._path)
        return self.is_ours

    @property
    def is_ours(self) -> bool:
        return self._held is not None

    def show_life(self) -> None:
        if self._held is not None:
            os.utime(self._held)

    def leave(self) -> None:
        if self._held is not None:
            os.close(self._held)
            self._held = None
