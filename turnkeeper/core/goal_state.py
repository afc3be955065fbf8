"""The facts that a rule may read, and the one way in which it may change them."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Protocol

from turnkeeper.core.agent_choice import AgentKinds
from turnkeeper.core.errors import UnknownTurn
from turnkeeper.core.events import Event
from turnkeeper.core.models import Attempts, Gate, Goal, Todo, TodoState, Turn
from turnkeeper.core.payloads import TurnInput, TurnRef
from turnkeeper.core.spec import Quota


class Debits(Protocol):
    def debits_since(self, start: datetime) -> int: ...

    def debit_time(self, start: datetime, index: int) -> datetime | None:
        """The time of one debit after `start`, counting from the oldest."""


class PoolState(Debits, Protocol):
    """A Quota that several Goals share."""

    quota: Quota

    def reserved_by_others(self) -> int: ...

    def served_earlier(self, than: datetime) -> int:
        """How many other Goals that may want a slot had their last one before then, or never."""


class GoalState(Debits, Protocol):
    """One Goal at one moment, inside one transaction.

    `record` takes effect at once on the Goal, on whatever is looked up by id, and on `unfinished`
    and `open_gates`. The other searches see the transaction's starting point.
    """

    goal: Goal
    now: datetime
    agent_kinds: AgentKinds

    @property
    def last_seq(self) -> int:
        """The number of the Goal's latest event, counting those that this transaction has recorded."""

    def record(self, event: Event) -> None: ...

    def put(self, row: Turn | Todo | Gate) -> None:
        """Keep a new or changed row. Only the projection calls this."""

    def turn(self, effect_id: str) -> Turn: ...

    def todo(self, todo_id: str) -> Todo: ...

    def gate(self, gate_id: str) -> Gate: ...

    def find_turn(self, agent_id: str, turn_id: str) -> Turn | None: ...

    def turns(self, limit: int) -> list[Turn]:
        """The latest Turns, newest first."""

    def numbered(self, numbers: Sequence[int]) -> list[Turn]:
        """Those of them that exist, in that order."""

    def turns_with_id(self, turn_id: str) -> list[Turn]: ...

    def unfinished(self) -> list[Turn]: ...

    def open_gates(self) -> list[Gate]: ...

    def todos(self, todo_state: TodoState | None = None, limit: int | None = None) -> list[Todo]:
        """Open ones come in the order in which they would run, and closed ones newest first."""

    def titled(self, titles: Collection[str]) -> list[Todo]: ...

    def waiting_on(self, todo_id: str) -> list[Todo]:
        """Those whose `waits_on` it is, as of this very moment."""

    def pool(self, name: str) -> PoolState | None: ...

    def size_pool(self, name: str, quota: Quota) -> None:
        """Only the projection calls this."""

    def next_todo(self, held: Collection[str]) -> Todo | None:
        """The first ready Todo whose time has come."""

    def next_todo_time(self) -> datetime | None:
        """When the next ready Todo's time comes."""


def ref_of(goal: Goal, turn: Turn) -> TurnRef:
    return TurnRef(goal.goal_id, turn.agent_id, turn.turn_id)


def turn_input_of(goal: Goal, turn: Turn) -> TurnInput:
    return TurnInput(goal.ref, ref_of(goal, turn))


def turn_of(state: GoalState, ref: TurnRef) -> Turn:
    turn = state.find_turn(ref.agent_id, ref.turn_id)
    if turn is None:
        raise UnknownTurn(
            f"Goal {ref.goal_id} has admitted no Turn {ref.turn_id!r} for agent {ref.agent_id!r}. "
            f"Ask first: turnkeeper quota should-run {ref.options}"
        )
    return turn


def attempts_of(state: GoalState, todo_id: str | None) -> Attempts:
    return state.todo(todo_id).attempts if todo_id else state.goal.replan
