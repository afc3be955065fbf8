"""A routine's caps: what all of its Goals together may use in a rolling window.

All that a Goal has ever used counts, until a whole window has passed since its last Turn began. That can only count too
much, and it needs one row for each Goal. A cap holds back the next Turn of every Goal of the routine, repairs included.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.routine_models import Routine
from turnkeeper.core.values import format_duration


@dataclass(frozen=True)
class CapUse:
    """How much of one cap is used, and when the oldest Goal that counts stops counting."""

    option: str
    used: Decimal
    allowed: Decimal
    window: timedelta
    frees_at: datetime

    @property
    def is_full(self) -> bool:
        return self.used >= self.allowed

    @property
    def text(self) -> str:
        is_cost = self.option == "--cap-cost"
        amounts = f"${self.used:.2f} of ${self.allowed:.2f}" if is_cost else f"{self.used} of {self.allowed} launches"
        is_whole_days = not self.window % timedelta(days=1)
        return f"{amounts} in {f'{self.window.days}d' if is_whole_days else format_duration(self.window)}"


def uses(state: GoalState, routine: Routine) -> list[CapUse]:
    """Return the use of each cap. `state` is the routine's own, or that of one of its Goals."""

    def use(option: str, allowed: Decimal, window: timedelta) -> CapUse:
        goals = state.runs_of(routine.name, state.now - window)
        # A Turn that is admitted counts as a launch already, so that Turns which start together cannot all fit.
        amounts = [
            (goal.usage.cost_usd or 0) if option == "--cap-cost" else max(goal.launches, goal.turns) for goal in goals
        ]
        oldest = min((goal.served_at for goal in goals if goal.served_at), default=state.now)
        return CapUse(option, Decimal(sum(amounts)), allowed, window, oldest + window)

    launches, cost = routine.spec.cap_launches, routine.spec.cap_cost
    found = [use("--cap-launches", Decimal(launches.allowed), launches.window)]
    return [*found, use("--cap-cost", cost.allowed, cost.window)] if cost else found


def reached(state: GoalState, routine: Routine) -> tuple[str, datetime] | None:
    """If a cap is reached, return the message for it, and when to look again."""
    for use in uses(state, routine):
        if use.is_full:
            advice = f"Raise it with: turnkeeper routine add {routine.name} {use.option} N/TIME"
            return f"The routine {routine.name} has used {use.text}. {advice}", use.frees_at
    return None
