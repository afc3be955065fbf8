"""A Goal's Turns as the owner sees them, and finding one by the name that the owner types."""

import re
from datetime import datetime
from typing import Literal

from turnkeeper.core.errors import UnknownTurn
from turnkeeper.core.events import Entry, GateAnswered
from turnkeeper.core.findings import Review
from turnkeeper.core.goal_state import GoalState, turn_input_of
from turnkeeper.core.models import Gate, Receipt, Totals, Turn
from turnkeeper.core.values import Model
from turnkeeper.views.envelope import Outcome

_PLOTTED = 60


class TurnRecord(Model):
    """One Turn, unfinished or ended, with its Receipts and what it used."""

    number: int
    effect_id: str
    agent_id: str
    turn_instance_id: str
    workflow_id: str
    todo_id: str | None
    title: str
    # The step that it is at. None once it has ended, and then `outcome` is set.
    step: str | None
    delay: str | None
    outcome: Outcome | None
    reason: str
    summary: str
    admitted_at: datetime | None
    used: Totals
    checked_by: list[str]
    receipts: list[Receipt]
    review: Review | None

    @property
    def label(self) -> str:
        """What came of the Turn, in a word."""
        if self.outcome is None:
            return "running"
        if self.outcome.status == "released" and self.outcome.claim == "blocked":
            return "asked"
        return "landed" if self.outcome.commit else self.outcome.status

    @classmethod
    def of(cls, state: GoalState, turn: Turn) -> TurnRecord:
        return cls(
            **dict(turn),
            turn_instance_id=turn.turn_id,
            workflow_id=turn_input_of(state.goal, turn).workflow_id,
            title=state.todo(turn.todo_id).title if turn.todo_id else "Replan",
            step=turn.step,
            outcome=Outcome.of(turn) if turn.has_ended else None,
            reason=turn.ending.reason if turn.ending else "",
            summary=turn.result.summary if turn.result else "",
        )


class AnswerRecord(Model):
    """The owner's decision at one Gate."""

    at: datetime
    gate_id: str
    todo_id: str | None
    label: Literal["answered", "approved", "refused"]
    question: str
    # The owner's words. An approval has none.
    answer: str


def answers(state: GoalState, entries: list[Entry]) -> list[AnswerRecord]:
    """Return the owner's decisions among these events. A Gate that went away with its Todo is not one."""
    found = []
    for entry in entries:
        if isinstance(event := entry.event, GateAnswered) and not event.moot:
            gate = state.gate(event.gate_id)
            label = "approved" if event.approved else "refused" if gate.asks_for_approval else "answered"
            facts = {"at": entry.at, "label": label, "answer": "" if event.approved else event.answer}
            found.append(AnswerRecord.model_validate(dict(gate) | facts))
    return found


def timeline(state: GoalState, limit: int, before: int | None) -> list[TurnRecord]:
    """Return up to `limit` Turns, newest first. With `before`, start below that Turn number."""
    newest = state.goal.turns if before is None else min(before - 1, state.goal.turns)
    return [TurnRecord.of(state, turn) for turn in state.numbered(range(newest, max(0, newest - limit), -1))]


def turns_named(state: GoalState, name: str) -> list[Turn]:
    """Find Turns by number, `effect_id` or Turn id. Several agents can have used the same Turn id."""
    if ":" in name:
        return [state.turn(name)]
    found = state.numbered([int(name)]) if name.isdecimal() and len(name) < 10 else []
    if not (found := found or state.turns_with_id(name)):
        raise UnknownTurn(f"Goal {state.goal.goal_id} has no Turn {name!r}.")
    return found


def turn_or_gate(state: GoalState, name: str) -> Turn | Gate:
    """Find the Gate with this id, or else the first Turn with this name."""
    is_gate = re.fullmatch(r"gate-\d+", name) and not state.turns_with_id(name)
    return state.gate(name) if is_gate else turns_named(state, name)[0]


def usage_history(state: GoalState) -> dict[int, Totals]:
    """Return the Goal's running totals for a chart, at an even sample of its Turns, keyed by Turn number."""
    last = state.goal.turns
    numbers = sorted({-(-last * index // _PLOTTED) for index in range(1, _PLOTTED + 1)})
    history, highest = {0: Totals()}, Totals()
    for turn in state.numbered(numbers):
        highest = max(highest, turn.goal_used, key=lambda totals: (totals.launches, totals.agent_seconds))
        history[turn.number] = highest  # Turns that run at once do not end in order.
    return history | {last: state.goal.used}
