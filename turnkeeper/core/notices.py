"""Queueing notifications of a Gate, a halt or the Goal's end.

Each is recorded in the same transaction as its cause, so a crash cannot lose it. A worker sends it afterwards.
"""

from turnkeeper.core import events as ev
from turnkeeper.core.decision import decide, found_nothing, has_checks_due, how_to_answer
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.text import one_line


def queue_notices(state: GoalState, recorded: list[ev.Event]) -> None:
    """Queue the notifications that the `recorded` events call for. The ledger calls this after every change."""
    goal = state.goal
    if not goal.spec.notify or not recorded:
        return
    for gate in [state.gate(event.gate_id) for event in recorded if isinstance(event, ev.GateOpened)]:
        text = f"{one_line(gate.question, 1000)} {how_to_answer(goal.goal_id, gate.gate_id, gate.asks_for_approval)}"
        state.record(ev.NoticeQueued(kind="gate", text=text))
    if state.unfinished() or goal.stop_reason or has_checks_due(state) or found_nothing(state):
        return
    ruling = decide(state)
    rest = ruling.action if ruling.action in ("halted", "terminal_no_followup") else None
    if rest != goal.announced:
        state.record(ev.RestAnnounced(action=rest))
        if rest:
            state.record(ev.NoticeQueued(kind="halted" if rest == "halted" else "ended", text=ruling.reason))


def record_delivery(state: GoalState, seq: int, delivered: bool) -> None:
    """Record a try at sending the notification with this event number, unless that is already known."""
    if seq > (state.goal.notices_sent if delivered else state.goal.notices_tried):
        state.record(ev.NoticeTried(seq=seq, delivered=delivered))
