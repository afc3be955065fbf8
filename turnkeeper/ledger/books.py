"""`Books` on SQL: rows are read when a rule asks for them, and written together at the end."""

from collections.abc import Collection
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar

import sqlalchemy as sa

from turnkeeper.core import projection
from turnkeeper.core.errors import UnknownGate, UnknownTodo, UnknownTurn
from turnkeeper.core.events import Event, StepEvent
from turnkeeper.core.models import Gate, Goal, Todo, TodoState, Turn
from turnkeeper.ledger.tables import events, gates, goals, todos, turns

Row = Turn | Todo | Gate
R = TypeVar("R", Turn, Todo, Gate)
_TABLES: dict[type[Row], tuple[sa.Table, str]] = {
    Turn: (turns, "effect_id"),
    Todo: (todos, "todo_id"),
    Gate: (gates, "gate_id"),
}
_ALL = 2**62
_p = sa.bindparam


def _select(column: sa.ColumnElement[Any], table: sa.Table, *where: sa.ColumnElement[bool]) -> sa.Select[Any]:
    return sa.select(column).select_from(table).where(table.c.goal_id == _p("goal"), *where)


def _bodies(table: sa.Table, *where: sa.ColumnElement[bool]) -> sa.Select[Any]:
    return _select(table.c.body, table, *where)


# Built once: making a statement costs more than running it.
_GOAL = sa.select(goals.c.seq, goals.c.body).where(goals.c.goal_id == _p("goal")).with_for_update()
_TURN = _bodies(turns, turns.c.agent_id == _p("agent"), turns.c.turn_id == _p("turn"))
_LATEST = _bodies(turns).order_by(turns.c.number.desc()).limit(_p("limit"))
_UNFINISHED = _bodies(turns, turns.c.holds > "")
_OPEN_GATES = _bodies(gates, gates.c.is_open)
_TODOS = _bodies(todos).order_by(todos.c.number).limit(_p("limit"))
_IN_STATE = _bodies(todos, todos.c.state == _p("state")).limit(_p("limit"))
_OPEN = _IN_STATE.order_by(todos.c.rank, todos.c.number)
_CLOSED = _IN_STATE.order_by(todos.c.rank.desc(), todos.c.number.desc())
_DUE = _OPEN.where(todos.c.not_before <= _p("now"))
_NEXT_TIME = _select(sa.func.min(todos.c.not_before), todos, todos.c.state == "ready", todos.c.not_before > _p("now"))
_TITLED = _bodies(todos, todos.c.title.in_(_p("titles", expanding=True)))
_DEBITS = _select(sa.func.count(), turns, turns.c.charged_at > _p("start"))
_DEBIT = (
    _select(turns.c.charged_at, turns, turns.c.charged_at > _p("start"))
    .order_by(turns.c.charged_at)
    .limit(1)
    .offset(_p("index"))
)


@cache
def _by_id(table: sa.Table, key: str) -> sa.Select[Any]:
    return _bodies(table, table.c[key] == _p("id"))


@cache
def _update(table: sa.Table, key: str) -> sa.Update:
    return table.update().where(table.c.goal_id == _p("goal"), table.c[key] == _p("id"))


@cache
def _insert(table: sa.Table) -> sa.Insert:
    return table.insert()


def _columns(row: Row) -> dict[str, object]:
    match row:
        case Turn(charged_at=charged_at):
            return {
                "holds": (row.todo_id or row.obligation_id) if row.remaining else None,
                "charged_at": charged_at and charged_at.timestamp(),
            }
        case Todo():
            return {
                "state": row.state,
                "rank": row.priority if row.status == "open" else 0,
                "not_before": row.attempts.not_before.timestamp() if row.attempts.not_before else 0,
            }
        case Gate():
            return {"is_open": row.answer is None}


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


class SqlBooks:
    goal: Goal

    def __init__(self, connection: sa.Connection, goal_id: str, now: datetime) -> None:
        self._connection, self._goal_id, self.now = connection, goal_id, now
        self._events: list[Event] = []
        self._rows: dict[tuple[type[Row], str], Any] = {}
        self._stored: set[tuple[type[Row], str]] = set()
        self._changed: dict[tuple[type[Row], str], Row] = {}
        self._searched: set[type[Row]] = set()
        found = connection.execute(_GOAL, {"goal": goal_id}).first()
        self.exists = found is not None
        self._seq: int = found.seq if found else 0
        if found:
            self.goal = Goal.model_validate_json(found.body)

    def record(self, event: Event) -> None:
        projection.apply(self, event)
        self._events.append(event)

    def put(self, row: Row) -> None:
        key = (type(row), getattr(row, _TABLES[type(row)][1]))
        self._rows[key] = self._changed[key] = row

    def turn(self, effect_id: str) -> Turn:
        return self._get(Turn, effect_id, UnknownTurn)

    def todo(self, todo_id: str) -> Todo:
        return self._get(Todo, todo_id, UnknownTodo)

    def gate(self, gate_id: str) -> Gate:
        return self._get(Gate, gate_id, UnknownGate)

    def find_turn(self, agent_id: str, turn_id: str) -> Turn | None:
        known = [turn for turn in self._known(Turn) if (turn.agent_id, turn.turn_id) == (agent_id, turn_id)]
        return next(iter(known or self._load(Turn, _TURN, agent=agent_id, turn=turn_id)), None)

    def turns(self, limit: int) -> list[Turn]:
        return self._load(Turn, _LATEST, limit=limit)

    def unfinished(self) -> list[Turn]:
        found = [turn for turn in self._known(Turn, _UNFINISHED) if turn.remaining]
        return sorted(found, key=lambda turn: turn.number)

    def open_gates(self) -> list[Gate]:
        found = [gate for gate in self._known(Gate, _OPEN_GATES) if gate.answer is None]
        return sorted(found, key=lambda gate: (len(gate.gate_id), gate.gate_id))

    def todos(self, state: TodoState | None = None, limit: int | None = None) -> list[Todo]:
        query = _TODOS if state is None else _CLOSED if state in ("done", "skipped") else _OPEN
        return self._load(Todo, query, state=state, limit=_ALL if limit is None else limit)

    def titled(self, titles: Collection[str]) -> list[Todo]:
        wanted, batch = list(titles), 10_000  # A statement takes only so many parameters.
        batches = (wanted[start : start + batch] for start in range(0, len(wanted), batch))
        return [todo for some in batches for todo in self._load(Todo, _TITLED, titles=some)]

    def next_todo(self, held: Collection[str]) -> Todo | None:
        due = self._load(Todo, _DUE, state="ready", now=self.now.timestamp(), limit=len(held) + 1)
        return next((todo for todo in due if todo.todo_id not in held), None)

    def next_todo_time(self) -> datetime | None:
        found = self._run(_NEXT_TIME, now=self.now.timestamp()).scalar()
        return moment(found) if found else None

    def debits_since(self, start: datetime) -> int:
        return int(self._run(_DEBITS, start=start.timestamp()).scalar_one())

    def debit_time(self, start: datetime, index: int) -> datetime | None:
        found = self._run(_DEBIT, start=start.timestamp(), index=index).scalar()
        return moment(found) if found else None

    def _run(self, query: sa.Select[Any], **values: object) -> sa.Result[Any]:
        return self._connection.execute(query, {"goal": self._goal_id, **values})

    def _load(self, kind: type[R], query: sa.Select[Any], **values: object) -> list[R]:
        """Each row is one object for the whole transaction, however it was found."""
        rows = []
        for body in self._run(query, **values).scalars().all():
            row = kind.model_validate_json(body)
            key = (kind, getattr(row, _TABLES[kind][1]))
            self._stored.add(key)
            rows.append(self._rows.setdefault(key, row))
        return rows

    def _known(self, kind: type[R], search: sa.Select[Any] | None = None) -> list[R]:
        if search is not None and kind not in self._searched:
            self._searched.add(kind)
            self._load(kind, search)
        return [row for row in self._rows.values() if type(row) is kind]

    def _get(self, kind: type[R], row_id: str, unknown: type[Exception]) -> R:
        if (kind, row_id) not in self._rows and not self._load(kind, _by_id(*_TABLES[kind]), id=row_id):
            raise unknown(f"Goal {self._goal_id} has no {kind.__name__} {row_id!r}.")
        row: R = self._rows[kind, row_id]
        return row

    def flush(self) -> None:
        if not self._events:
            return
        execute, goal_id = self._connection.execute, self._goal_id
        goal = {"seq": self._seq + len(self._events), "body": self.goal.model_dump_json()}
        if self.exists:
            execute(_update(goals, "goal_id"), {"goal": goal_id, "id": goal_id, **goal})
        else:
            execute(_insert(goals), {"goal_id": goal_id, **goal})
        execute(_insert(events), [self._event_row(*pair) for pair in enumerate(self._events, self._seq + 1)])
        # Updates go first, so that an ended Turn frees its Todo before a new Turn takes it.
        new: dict[sa.Table, list[dict[str, object]]] = {}
        for (kind, row_id), row in self._changed.items():
            table, key = _TABLES[kind]
            values = {**_columns(row), "body": row.model_dump_json()}
            if (kind, row_id) in self._stored:
                execute(_update(table, key), {"goal": goal_id, "id": row_id, **values})
            else:
                fixed = {name: value for name, value in row if name in table.c}
                new.setdefault(table, []).append({"goal_id": goal_id, **fixed, **values})
        for table, rows in new.items():
            execute(_insert(table), rows)

    def _event_row(self, seq: int, event: Event) -> dict[str, object]:
        receipt = event if isinstance(event, StepEvent) else None
        return {
            "goal_id": self._goal_id,
            "seq": seq,
            "at": self.now.timestamp(),
            "kind": type(event).__name__,
            "effect_id": receipt and receipt.effect_id,
            "step": receipt and receipt.step,
            "body": event.model_dump_json(),
        }
