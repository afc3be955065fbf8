"""`GoalState`, through which a rule reads a Goal and records events. The ledger implements it on SQL."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Protocol

from turnkeeper.core.agent_choice import AgentKinds
from turnkeeper.core.errors import UnknownTurn
from turnkeeper.core.events import Event
from turnkeeper.core.models import Attempts, Gate, Goal, Todo, TodoState, Turn, WindowReading
from turnkeeper.core.payloads import TurnInput, TurnRef
from turnkeeper.core.routine_models import Routine
from turnkeeper.core.spec import Quota


class Debits(Protocol):
    """The charges that count against a Quota, by time."""

    def debits_since(self, start: datetime) -> int:
        """Count the debits after `start` that were not refunded."""

    def debit_time(self, start: datetime, index: int) -> datetime | None:
        """Return the time of the debit at this index among those after `start`, counting from the oldest."""


class PoolState(Debits, Protocol):
    """A Quota that several Goals share."""

    quota: Quota

    def reserved_by_others(self) -> int:
        """Count the reservations that the pool's other Goals hold."""

    def served_earlier(self, than: datetime) -> int:
        """Count the other Goals that may want a slot and had their last one before this time, or never."""


class GoalState(Debits, Protocol):
    """One Goal at one moment, inside one transaction.

    A recorded event shows at once in `goal`, in whatever is looked up by id, and in `unfinished`, `open_gates` and
    `waiting_on`. The other searches select rows as they were when the transaction began.
    """

    goal: Goal
    now: datetime
    agent_kinds: AgentKinds

    @property
    def last_seq(self) -> int:
        """The number of the Goal's latest event, counting those that this transaction has recorded."""

    def record(self, event: Event) -> None:
        """Apply the event, and add it to the Goal's history if the transaction commits."""

    def put(self, row: Turn | Todo | Gate) -> None:
        """Mark a new or changed row to be stored. Only the projection calls this."""

    def turn(self, effect_id: str) -> Turn: ...

    def todo(self, todo_id: str) -> Todo: ...

    def gate(self, gate_id: str) -> Gate: ...

    def find_turn(self, agent_id: str, turn_id: str) -> Turn | None: ...

    def turns(self, limit: int) -> list[Turn]:
        """Return the latest Turns, newest first."""

    def numbered(self, numbers: Sequence[int]) -> list[Turn]:
        """Return the Turns with these numbers, in the order given. Unknown numbers are passed over."""

    def turns_with_id(self, turn_id: str) -> list[Turn]:
        """Return the Turns with this id. Each agent has its own ids, so there can be several."""

    def turns_at(self, todo_ids: Collection[str]) -> list[Turn]:
        """Return the Turns of these Todos, oldest first. It reads the id of every Turn, so no rule should call it."""

    def unfinished(self) -> list[Turn]:
        """Return the Turns that are neither settled nor closed, oldest first."""

    def open_gates(self) -> list[Gate]: ...

    def todos(self, todo_state: TodoState | None = None, limit: int | None = None) -> list[Todo]:
        """Return the Todos in one state, or all of them in order of position.

        Within a state, open Todos come in the order in which they would run, and closed ones newest first.
        """

    def titled(self, titles: Collection[str]) -> list[Todo]: ...

    def waiting_on(self, todo_id: str) -> list[Todo]:
        """Return the Todos whose `waits_on` is this one."""

    def pool(self, name: str) -> PoolState | None: ...

    def size_pool(self, name: str, quota: Quota) -> None:
        """Set a pool's Quota. Only the projection calls this."""

    def routine(self, name: str) -> Routine | None: ...

    def runs_of(self, routine: str, served_since: datetime) -> list[Goal]:
        """Return the Goals that a routine has made and that have admitted a Turn since then, this one included."""

    def window_reading(self, account: str) -> WindowReading | None:
        """Return the latest reading that any Goal has taken of this account's windows."""

    def put_window_reading(self, account: str, reading: WindowReading) -> None:
        """Replace this Goal's reading of the account. Only the projection calls this."""

    def next_todo(self, held: Collection[str]) -> Todo | None:
        """Return the first ready Todo whose time has come, apart from those in `held`."""

    def next_todo_time(self) -> datetime | None:
        """Return the next time at which a ready Todo becomes due."""


def ref_of(goal: Goal, turn: Turn) -> TurnRef:
    return TurnRef(goal.goal_id, turn.agent_id, turn.turn_id)


def turn_input_of(goal: Goal, turn: Turn) -> TurnInput:
    return TurnInput(goal.ref, ref_of(goal, turn))


def turn_of(state: GoalState, ref: TurnRef) -> Turn:
    """Return the Turn that `ref` names, or refuse with `UnknownTurn`."""
    turn = state.find_turn(ref.agent_id, ref.turn_id)
    if turn is None:
        raise UnknownTurn(
            f"Goal {ref.goal_id} has admitted no Turn {ref.turn_id!r} for agent {ref.agent_id!r}. "
            f"Ask first: turnkeeper quota should-run {ref.options}"
        )
    return turn


def attempts_of(state: GoalState, todo_id: str | None) -> Attempts:
    """Return what earlier Turns left for this Todo or, with no `todo_id`, for the next replan."""
    return state.todo(todo_id).attempts if todo_id else state.goal.replan
