"""A routine as `routine list`, `status` and the page show it."""

from datetime import datetime
from pathlib import Path

from turnkeeper.core import routine_caps, routines
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.routine_models import RoutineState
from turnkeeper.core.text import one_line
from turnkeeper.core.values import Model

_MAX_PASSED_OVER = 10


class RoutineStatus(Model):
    """A routine at one moment."""

    name: str
    state: RoutineState
    every: str | None
    label: str | None
    objective: str | None
    folder: Path
    task_queue: str | None
    # The id of its Schedule in Temporal.
    schedule_id: str
    # In the past while it is overdue.
    next_due: datetime | None
    runs: int
    latest_goal: str | None
    # How much of each cap is used, in words.
    caps: list[str]
    # The latest issues that have its label and start nothing, each with the reason.
    passed_over: dict[int, str]
    trouble: str | None
    # What its latest Goal is doing, what keeps the next from starting, and whether no worker is there to start it.
    latest_state: str | None = None
    held: str | None = None
    no_worker: str | None = None

    @classmethod
    def of(cls, state: GoalState) -> RoutineStatus:
        template, routine = state.goal, routines.of(state.goal)
        reasons = [(number, seen.passed_over) for number, seen in routine.issues.items() if seen.passed_over]
        return cls(
            name=routine.name,
            state=routine.state,
            every=routine.spec.every,
            label=routine.spec.label,
            objective=routine.spec.objective,
            folder=template.place.folder,
            task_queue=template.place.queue,
            schedule_id=template.ref.workflow_id,
            next_due=routines.next_time(routine),
            runs=routine.runs,
            latest_goal=routine.latest.goal_id if routine.latest else None,
            caps=[use.text for use in routine_caps.uses(state, routine)],
            passed_over=dict(reasons[-_MAX_PASSED_OVER:]),
            trouble=routine.trouble,
        )

    @property
    def trigger(self) -> str:
        return f"every {self.every}" if self.every else f"issues labelled {one_line(self.label or '')}"

    @property
    def needs(self) -> str | None:
        """What the owner must see to for the routine to fire, if anything."""
        return self.no_worker or self.trouble if self.state == "active" else None

    @property
    def headline(self) -> str:
        """The one line that matters most: what the routine needs, or else when it fires."""
        if self.state != "active":
            return f"Carry on with: turnkeeper routine resume {self.name}" if self.state == "paused" else "Removed."
        due = f"Next due {self.next_due.astimezone():%Y-%m-%d %H:%M %Z}." if self.next_due else "It waits for an issue."
        return self.needs or self.held or due
