"""Replaying events that were recorded elsewhere: in an export, or in a file ledger's `events.jsonl`."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from turnkeeper.core.errors import BadInput, Conflict, Inconsistent
from turnkeeper.core.events import KINDS, GoalCreated
from turnkeeper.core.values import checked_id
from turnkeeper.ledger.database import Transaction
from turnkeeper.ledger.goal_state import SqlGoalState
from turnkeeper.ledger.lines import Record
from turnkeeper.ledger.tables import events

_BATCH = 2000
_STORED = sa.select(events.c.kind, events.c.body).where(
    events.c.goal_id == sa.bindparam("goal"), events.c.seq == sa.bindparam("seq")
)


@dataclass(frozen=True)
class Imported:
    """How many Goals a replay met, and how many events it added."""

    goals: int
    events: int
    # Events that the ledger had before.
    known: int


def replay(transaction: Transaction, records: Iterable[Record]) -> Imported:
    """Append each event to its Goal. One that the ledger has already is passed over, or refused if it differs."""
    pending: dict[str, SqlGoalState] = {}
    goals, added, known = set(), 0, 0

    def flush() -> None:
        while pending:
            pending.popitem()[1].flush()

    for record in records:
        goal_id, entry = record.goal_id, record.entry
        if (state := pending.get(goal_id)) and state.seq < entry.seq <= state.last_seq:
            flush()  # The input has this event twice, as two exports joined together do.
        if goal_id not in pending:
            pending[goal_id] = SqlGoalState(transaction, checked_id("Goal", goal_id), datetime.now)
        state = pending[goal_id]
        goals.add(goal_id)
        if entry.seq <= state.seq:
            stored = transaction.connection.execute(_STORED, {"goal": goal_id, "seq": entry.seq}).first()
            if not stored or KINDS[stored.kind].model_validate_json(stored.body) != entry.event:
                raise Conflict(f"{record.where} differs from event {entry.seq} of the ledger's own Goal {goal_id}.")
            known += 1
            continue
        _append(state, record)
        added += 1
        if added % _BATCH == 0:
            flush()
    flush()
    return Imported(len(goals), added, known)


def _append(state: SqlGoalState, record: Record) -> None:
    """Apply one event, or refuse it with its line number if it cannot follow the Goal's history so far."""
    seq, event = state.last_seq + 1, record.entry.event
    if record.entry.seq != seq:
        raise BadInput(f"{record.where} is event {record.entry.seq} of Goal {record.goal_id}, but {seq} is next.")
    try:
        if isinstance(event, GoalCreated):
            checked_id("Goal's nonce", event.nonce)
        if isinstance(event, GoalCreated) != (seq == 1):
            raise BadInput("A Goal begins with GoalCreated.")
        state.replay(record.entry)
        if state.goal.goal_id != record.goal_id:
            raise BadInput(f"It creates Goal {state.goal.goal_id!r}.")
    except (BadInput, Inconsistent, AssertionError) as error:
        raise BadInput(f"{record.where} does not fit the events of Goal {record.goal_id} before it. {error}") from None
