"""The environment's settings, and where things are in the state folder."""

import math
import os
import signal
import socket
import sys
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from platformdirs.unix import Unix

from turnkeeper.core.errors import BadInput
from turnkeeper.core.models import SETTLEMENT, Goal
from turnkeeper.core.values import checked_id

# Set for every agent, check and set-up command. It holds the path of their workspace's lock.
INSIDE_TURN = "TURNKEEPER_INSIDE_TURN"
POSTGRES_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
DEFAULT_QUEUE = "turnkeeper"


def _number(name: str, least: float, most: float) -> float | None:
    """Read a number from an environment variable, or None if it is not set."""
    if not (text := os.environ.get(name, "").strip()):
        return None
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not least <= number <= most:
        raise BadInput(f"{name} is {text!r}; it takes a number from {least:g} to {most:g}.")
    return number


def _default_home() -> Path:
    """Return `~/.local/state/turnkeeper`, on macOS too, unless a home is already in the usual place there.

    Workspaces are in the home, and the space in "Application Support" breaks builds, as in a Makefile's `$(CURDIR)`.
    """
    usual_on_macos = Path("~/Library/Application Support/turnkeeper").expanduser()
    if sys.platform == "darwin" and usual_on_macos.is_dir():
        return usual_on_macos
    return Unix("turnkeeper").user_state_path


def scaled(seconds: float) -> timedelta:
    """Multiply a timeout or a wait of the workers by TURNKEEPER_TIME_SCALE, with which tests shorten them.

    Workflows may call it, because Temporal does not compare timeouts or retry policies when it replays a history.
    """
    return timedelta(seconds=seconds * (_number("TURNKEEPER_TIME_SCALE", 0.1, 10) or 1))


def history_limit() -> int | None:
    """Read TURNKEEPER_HISTORY_LIMIT: the number of events at which a Goal's workflow continues as new."""
    limit = _number("TURNKEEPER_HISTORY_LIMIT", 20, 5000)
    return int(limit) if limit else None


@dataclass(frozen=True)
class Settings:
    """Where this process keeps its state, and the path of each of a Goal's folders in it."""

    # The state folder, and the URL of the ledger.
    home: Path
    ledger: str
    # For tests: the step before or after which the process kills itself.
    crash_at: str | None
    # The task queue of a cluster's workers.
    queue: str | None
    temporal_ui: str | None

    @classmethod
    def from_environment(cls, home: str | Path | None = None, ledger: str | None = None) -> Settings:
        chosen = home or os.environ.get("TURNKEEPER_HOME") or _default_home()
        folder = Path(chosen).expanduser().resolve()
        crash_at = os.environ.get("TURNKEEPER_CRASH_AT") or None
        steps = ("execute", *SETTLEMENT)
        points = [f"{when}:{step}" for when in ("before", "after") for step in steps]
        if crash_at and crash_at not in [*points, "after:score", "after:review"]:
            raise BadInput(
                f"TURNKEEPER_CRASH_AT is {crash_at!r}; it takes before:STEP or after:STEP, "
                f"where STEP is one of {', '.join(steps)}, or after:score or after:review."
            )
        # Both are read where they are used. A bad value is refused here, before it can fail a workflow.
        scaled(1)
        history_limit()
        url = ledger or os.environ.get("TURNKEEPER_LEDGER") or f"sqlite:///{folder / 'ledger.db'}"
        queue, ui = (os.environ.get(f"TURNKEEPER_{name}", "").strip() for name in ("TASK_QUEUE", "TEMPORAL_UI"))
        if ui and not ui.startswith(("http://", "https://")):
            raise BadInput("TURNKEEPER_TEMPORAL_UI must begin with http:// or https://.")
        return cls(folder, url, crash_at, checked_id("task queue", queue) if queue else None, ui.rstrip("/") or None)

    def crash_if_at(self, point: str) -> None:
        """Send this process a real SIGKILL, if `TURNKEEPER_CRASH_AT` names this point."""
        if point == self.crash_at:
            os.kill(os.getpid(), signal.SIGKILL)

    @property
    def has_postgres(self) -> bool:
        return self.ledger.strip().partition("://")[0] in POSTGRES_SCHEMES

    def can_host(self, goal: Goal) -> bool:
        """Whether a Goal that has no task queue of workers is this machine's to run."""
        place = goal.place
        return place.queue is None and self.made_here(goal) and place.folder.is_dir()

    def made_here(self, goal: Goal) -> bool:
        """Whether this machine created the Goal. Only PostgreSQL is shared, so only there does the host name count."""
        return not self.has_postgres or goal.place.host in (None, socket.gethostname())

    def environment(self) -> dict[str, str]:
        """Return the environment for another Turnkeeper process that is to use this home and ledger."""
        return {**os.environ, "TURNKEEPER_HOME": str(self.home), "TURNKEEPER_LEDGER": self.ledger}

    def private(self, name: str) -> Path:
        """Create and return a folder in the home that only this user can enter, even if the home is open to others."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.home / name).mkdir(mode=0o700, exist_ok=True)
        return self.home / name

    def goal_folder(self, goal: Goal) -> Path:
        return self.home / "goals" / f"{goal.goal_id}-{goal.nonce}"

    def make_goal_folder(self, goal: Goal) -> Path:
        self.private("goals")
        (folder := self.goal_folder(goal)).mkdir(exist_ok=True)
        return folder

    def shared_folder(self, goal: Goal) -> Path:
        """Return the folder for files that all homes must share for this Goal.

        It is the Goal's folder in the home that created it, or in this home if that one cannot be written to.
        """
        first = replace(self, home=goal.place.home or self.home).goal_folder(goal)
        return first if os.access(first, os.W_OK) else self.goal_folder(goal)

    def baseline_folder(self, goal: Goal) -> Path:
        """Return the folder for the copies of the Goal's protected files that git does not hold."""
        return self.shared_folder(goal) / "protected"

    def turn_folder(self, goal: Goal, number: int) -> Path:
        return self.goal_folder(goal) / "turns" / str(number)

    def workspace_root(self, goal: Goal, workspace_number: int) -> Path:
        return self.goal_folder(goal) / f"work-{workspace_number}"

    def check_tree(self, goal: Goal, workspace_number: int) -> Path:
        return self.goal_folder(goal) / f"check-{workspace_number}"

    def review_copy(self, goal: Goal, workspace_number: int) -> Path:
        return self.goal_folder(goal) / f"review-{workspace_number}"

    def review_folder(self, goal: Goal, number: int) -> Path:
        """Return the folder for a reviewer's prompt and verdict. Unlike the Turn's own, no author can write to it."""
        return self.goal_folder(goal) / "reviews" / str(number)

    def score_tree(self, goal: Goal, side: int) -> Path:
        return self.goal_folder(goal) / f"score-{side}"

    def ignored_folder(self, goal: Goal, todo_id: str) -> Path:
        """Return the folder for the ignored files of a Todo's latest attempt."""
        return self.goal_folder(goal) / "ignored" / todo_id

    def left_out_folder(self, goal: Goal) -> Path:
        """Return the folder for the files that screening has kept out of snapshots, by Todo."""
        return self.goal_folder(goal) / "left-out"

    def workspace(self, goal: Goal, workspace_number: int) -> Path:
        """Return the folder in which a Turn's agent runs."""
        place = goal.place
        if place.checkout is None:
            return place.folder
        return self.workspace_root(goal, workspace_number) / place.folder.relative_to(place.checkout)
