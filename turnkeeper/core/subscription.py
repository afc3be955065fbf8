"""Pacing a Goal by the windows of a subscription, so that some of it is left for its owner.

A provider tells a running agent how much of each window, such as five hours or a week, the account has used. The Goal
records that as a `WindowReading`. Every Goal that is logged in to the same account goes by the latest reading, whoever
took it. Use within a window never goes down, so a reading holds until the window resets.
"""

from collections.abc import Iterable
from datetime import timedelta

from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Window, WindowReading
from turnkeeper.core.spec import GoalSpec

# Two reports of one window can differ a little in when it resets.
_SAME_RESET = timedelta(minutes=2)


def merged(earlier: Iterable[Window], later: Iterable[Window]) -> list[Window]:
    """Combine two readings. Model calls overlap, so of two reports of the same window the fuller is the newer."""
    windows = {window.name: window for window in earlier}
    for window in later:
        known = windows.get(window.name)
        is_same = known and abs(known.resets_at - window.resets_at) < _SAME_RESET
        if not (known and is_same and known.used_percent >= window.used_percent):
            windows[window.name] = window
    return list(windows.values())


def updated(state: GoalState, kind: str, windows: Iterable[Window]) -> list[Window]:
    """Return the account's windows with a new reading merged in."""
    reading = _binding_reading(state, kind)
    return merged(current_windows(state, kind) if reading else [], windows)


def _reading(state: GoalState, kind: str) -> WindowReading | None:
    account = state.goal.accounts.get(kind)
    return state.window_reading(account) if account else None


def _binding_reading(state: GoalState, kind: str) -> WindowReading | None:
    """Return the reading, unless the owner has resumed the Goal since. They may have changed their plan or login."""
    reading = _reading(state, kind)
    return None if reading and state.goal.woken_at and reading.at <= state.goal.woken_at else reading


def current_windows(state: GoalState, kind: str) -> list[Window]:
    """Return the windows of the account that this kind of agent uses, apart from those that have reset since."""
    reading = _reading(state, kind)
    return [window for window in reading.windows if window.resets_at > state.now] if reading else []


def ceiling(spec: GoalSpec) -> float | None:
    """Return the percentage of a window at which launches stop, or None if the Goal may run on into paid overage."""
    if spec.leave is not None:
        return 100 - spec.leave
    return None if spec.max_cost else 100


def _window_at(state: GoalState, kind: str, percent: float | None) -> Window | None:
    """Return the window that is used at least this far. Of several, return the one that resets last."""
    if percent is None or (reading := _binding_reading(state, kind)) is None:
        return None
    full = [window for window in reading.windows if window.used_percent >= percent and window.resets_at > state.now]
    return max(full, key=lambda window: window.resets_at, default=None)


def blocking_window(state: GoalState, kind: str) -> Window | None:
    """Return the window whose reset this kind of agent must wait for, or None if it may be launched."""
    return _window_at(state, kind, ceiling(state.goal.spec))


def overage_window(state: GoalState, kind: str) -> Window | None:
    """Return a window that is used up, so that any more work would be paid for, unless the Goal has `--max-cost`."""
    return _window_at(state, kind, None if state.goal.spec.max_cost else 100)


def explain(spec: GoalSpec, kind: str, window: Window) -> str:
    """Say why the window holds the agent up."""
    used = f"The {window.name} window of {kind} is {window.used_percent:.0f}% used"
    if spec.leave is not None:
        return f"{used}, and --leave is {spec.leave:g}%."
    return f"{used}. Only a Goal with --max-cost runs on into paid overage."
