"""One process at a time hosts a Goal's agents. The rest watch, and take over if it dies or freezes."""

import os
import time

from turnkeeper.core.models import Goal
from turnkeeper.settings import Settings
from turnkeeper.workspace.locks import is_locked, lock, locked

SILENCE_SECONDS = 10


class Seat:
    def __init__(self, settings: Settings, goal: Goal) -> None:
        self._path = settings.make_goal_folder(goal) / "seat"
        self._held: int | None = None

    def is_taken(self) -> bool:
        try:
            return is_locked(self._path) and time.time() - self._path.stat().st_mtime < SILENCE_SECONDS
        except FileNotFoundError:
            return False

    async def take(self) -> bool:
        async with locked(self._path.with_suffix(".lock")):
            if not self.is_taken():
                self._path.unlink(missing_ok=True)  # A frozen holder keeps its lock, on a file with no name.
                self._held = await lock(self._path)
        return self._held is not None

    def show_life(self) -> None:
        if self._held is not None:
            os.utime(self._held)

    def leave(self) -> None:
        if self._held is not None:
            os.close(self._held)
            self._held = None
