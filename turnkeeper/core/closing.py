"""Closing a Turn uncharged, and opening the Gates that can follow from that."""

from datetime import datetime, timedelta

from turnkeeper.core import events as ev
from turnkeeper.core.goal_state import GoalState, attempts_of
from turnkeeper.core.models import CheckRun, Closure, HeldWork, Objection, ProtectedChange, Snapshot, Turn
from turnkeeper.core.screening import advice
from turnkeeper.core.text import one_line

FIRST_WAIT = timedelta(minutes=1)
LONGEST_BACKOFF = timedelta(hours=1)


def close(
    state: GoalState,
    turn: Turn,
    closure: Closure,
    reason: str,
    *,
    feedback: str = "",
    snapshot: Snapshot | None = None,
    not_before: datetime | None = None,
    held: HeldWork | None = None,
) -> None:
    """End the Turn uncharged. `feedback` goes into the next prompt, and only `failed` counts against the Todo."""
    event = ev.TurnClosed(
        effect_id=turn.effect_id,
        closure=closure,
        reason=one_line(reason, 600),
        feedback=feedback,
        draft=snapshot,
        not_before=not_before,
        held=held,
    )
    state.record(event)
    if turn.todo_id:
        ask_if_stalled(state, turn.todo_id)


def fail(state: GoalState, turn: Turn, reason: str, output: str = "", snapshot: Snapshot | None = None) -> None:
    """Close the Turn as failed, with the reason and the check's output as feedback for the next attempt."""
    feedback = "\n".join(filter(None, [one_line(reason, 600), output.strip(), advice(turn.screening)]))
    close(state, turn, "failed", reason, feedback=feedback, snapshot=snapshot)


def postpone(state: GoalState, turn: Turn, asked: datetime | None) -> None:
    """Release a Turn whose agent asked to wait. Each wait lasts longer, so an agent cannot poll at the owner's cost."""
    waits = attempts_of(state, turn.todo_id).waits
    until = max(asked or state.now, state.now + backoff(FIRST_WAIT, waits))
    close(state, turn, "released", f"The agent waits until {until:%Y-%m-%d %H:%M %Z}.", not_before=until)


def backoff(first: timedelta, earlier_tries: int) -> timedelta:
    """Return `first`, doubled for each earlier try, up to `LONGEST_BACKOFF`."""
    return min(first * (1 << min(earlier_tries, 16)), LONGEST_BACKOFF)


def open_gate(
    state: GoalState,
    todo_id: str | None,
    question: str,
    protected_change: ProtectedChange | None = None,
    held: HeldWork | None = None,
) -> None:
    """Put a question to the owner. It blocks the Todo or, with no `todo_id`, the whole Goal."""
    gate_id = f"gate-{state.goal.gates + 1}"
    state.record(
        ev.GateOpened(gate_id=gate_id, todo_id=todo_id, question=question, weakening=protected_change, held=held)
    )


def objection_to(run: CheckRun) -> Objection:
    """Return the question for a check that passes only with changes to protected paths."""
    verb = "are" if run.protected_change and len(run.protected_change.paths) > 1 else "is"
    question = f"The check {run.verdict}, which {verb} protected. Do you approve?"
    return Objection(question=question, protected_change=run.protected_change, check=run.command)


def ask_about_landed_work(state: GoalState, turn: Turn) -> None:
    """Open the Gate of work that has just landed on the unapproved branch. It blocks nothing but the Goal's end."""
    assert turn.objection
    opened = ev.GateOpened(
        gate_id=f"gate-{state.goal.gates + 1}",
        todo_id=turn.todo_id,
        question=turn.objection.question,
        weakening=turn.objection.protected_change,
        landed=turn.landing,
        landed_by=turn.effect_id,
        check=turn.objection.check,
    )
    state.record(opened)


def ask_for_approval(state: GoalState, todo_id: str | None, run: CheckRun, held: HeldWork | None) -> None:
    """Open a Gate for a protected change that no branch can hold, such as one in place. Its work is held meanwhile."""
    open_gate(state, todo_id, objection_to(run).question, run.protected_change, held)


def ask_if_stalled(state: GoalState, todo_id: str) -> None:
    """Open a Gate for a stalled Todo if the Goal has `--no-replan`, since no replan will deal with it."""
    todo = state.todo(todo_id)
    if state.goal.has_no_replans and todo.state == "stalled":
        last = one_line(todo.attempts.feedback or todo.attempts.progress, 400)
        question = f"{todo_id} is not done after {todo.attempts.turns} Turns. How should it go on? Last: {last}"
        open_gate(state, todo_id, question)
