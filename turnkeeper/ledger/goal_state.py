"""`GoalState` on SQL. Rows are read when a rule asks for them, and written together by `flush`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

import sqlalchemy as sa

from turnkeeper import agents
from turnkeeper.core import projection
from turnkeeper.core.agent_choice import AgentKinds
from turnkeeper.core.errors import UnknownGate, UnknownTodo, UnknownTurn
from turnkeeper.core.events import Entry, Event, StepEvent
from turnkeeper.core.models import Gate, Goal, Todo, TodoState, Turn, WindowReading
from turnkeeper.core.routine_models import Routine, routine_id
from turnkeeper.core.spec import Quota
from turnkeeper.ledger import statements as sql
from turnkeeper.ledger.database import Transaction, refuse_newer
from turnkeeper.ledger.masking import masked
from turnkeeper.ledger.tables import events, gates, goals, pools, todos, turns, window_readings

Row = Turn | Todo | Gate
_TABLES: dict[type[Row], tuple[sa.Table, str]] = {
    Turn: (turns, "effect_id"),
    Todo: (todos, "todo_id"),
    Gate: (gates, "gate_id"),
}
# The columns that are set when a row is inserted, and never change.
_FIXED_COLUMNS: dict[type[Row], tuple[str, ...]] = {Turn: ("number", "agent_id", "turn_id", "pool"), Todo: (), Gate: ()}
_ALL = 2**31 - 1


def _columns(row: Row) -> dict[str, object]:
    """Return the columns that are derived from a row's model, for searches and constraints."""
    match row:
        case Turn():
            return {
                "holds": None if row.has_ended else row.todo_id or row.obligation_id,
                "charged_at": _timestamp(row.charged_at),
                "lease_until": _timestamp(row.pool_claim_ends),
            }
        case Todo():
            return {
                "state": row.state,
                "rank": row.priority if row.status == "open" else 0,
                "position": row.position,
                "not_before": _timestamp(row.due_at) or 0,
                "waits_on": row.waits_on,
                "title": row.title,
            }
        case Gate():
            return {"is_open": row.answer is None}


def _timestamp(time: datetime | None) -> float | None:
    return time.timestamp() if time else None


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


class _Debits:
    """Counts debits with the pair of statements in `_debits`: a Goal's own, or in `_Pool` a whole pool's."""

    _run: Callable[..., sa.Result[Any]]
    _debits = sql.DEBITS

    def debits_since(self, start: datetime) -> int:
        return int(self._run(self._debits[0], start=start.timestamp()).scalar_one())

    def debit_time(self, start: datetime, index: int) -> datetime | None:
        found = self._run(self._debits[1], start=start.timestamp(), index=index).scalar()
        return moment(found) if found else None


class _Pool(_Debits):
    _debits = sql.POOL_DEBITS

    def __init__(self, run: Callable[..., sa.Result[Any]], quota: Quota) -> None:
        self._run, self.quota = run, quota

    def reserved_by_others(self) -> int:
        return int(self._run(sql.POOL_RESERVED).scalar_one())

    def served_earlier(self, than: datetime) -> int:
        return int(self._run(sql.SERVED_EARLIER, than=than.timestamp()).scalar_one())


class SqlGoalState(_Debits):
    """One Goal inside one transaction. Making it takes the Goal's lock. `GoalState` describes its methods."""

    agent_kinds: AgentKinds = agents.ADAPTERS

    goal: Goal

    def __init__(self, transaction: Transaction, goal_id: str, clock: Callable[[], datetime]) -> None:
        self._transaction, self._goal_id, connection = transaction, goal_id, transaction.connection
        self.recorded: list[Event] = []
        self._times: list[float] = []
        self._rows: dict[tuple[type[Row], str], Any] = {}
        self._stored: set[tuple[type[Row], str]] = set()
        self._changed: dict[tuple[type[Row], str], Row] = {}
        self._has_read_gates = False
        self._blocked: dict[str | None, dict[str, Todo]] = defaultdict(dict)
        self._pool_sizes: dict[str, tuple[Quota, float]] = {}
        self._readings: dict[str, WindowReading | None] = {}
        self._new_readings: dict[str, WindowReading] = {}
        self._locked_pools: set[str] = set()
        self._is_replay = False
        self._run = lambda query, **values: connection.execute(query, {"goal": goal_id, **values})
        transaction.lock(f"goal {goal_id}")
        self.exists, self.seq = False, 0
        found = self._run(sql.OPENING).all()
        for seq, body, revision in found:
            if seq is not None:
                refuse_newer(revision, "The ledger")
                self.exists, self.seq, self.goal = True, seq, Goal.model_validate_json(body)
        self._parse_rows(Turn, (body for seq, body, _ in found if seq is None))
        if self.exists and (pool := self.goal.spec.pool_name):
            # Another Goal counts the pool's debits and then its reservations. A spend must not fall between the two.
            self._lock_pool(pool)
        # Read the clock after the locks are held. A time from before a long wait could renew a lease that has expired.
        self.now = clock()

    @property
    def last_seq(self) -> int:
        return self.seq + len(self.recorded)

    def record(self, event: Event) -> None:
        if not self._is_replay:  # What is already history must be read back exactly.
            event = masked(event)
        projection.apply(self, event)
        self.recorded.append(event)
        self._times.append(self.now.timestamp())

    def replay(self, entry: Entry) -> None:
        """Record an event from a stored history, unchanged and with its original time."""
        self.now, self._is_replay = entry.at, True
        self.record(entry.event)

    def put(self, row: Row) -> None:
        key = (type(row), getattr(row, _TABLES[type(row)][1]))
        self._rows[key] = self._changed[key] = row
        if isinstance(row, Todo):
            self._blocked[row.waits_on][row.todo_id] = row

    def turn(self, effect_id: str) -> Turn:
        return self._get(Turn, effect_id, UnknownTurn)

    def todo(self, todo_id: str) -> Todo:
        return self._get(Todo, todo_id, UnknownTodo)

    def gate(self, gate_id: str) -> Gate:
        return self._get(Gate, gate_id, UnknownGate)

    def find_turn(self, agent_id: str, turn_id: str) -> Turn | None:
        known = [turn for turn in self._loaded(Turn) if (turn.agent_id, turn.turn_id) == (agent_id, turn_id)]
        return next(iter(known or self._load(Turn, sql.TURN, agent=agent_id, turn=turn_id)), None)

    def turns(self, limit: int) -> list[Turn]:
        return self._load(Turn, sql.LATEST, limit=limit)

    def numbered(self, numbers: Sequence[int]) -> list[Turn]:
        found = {turn.number: turn for turn in self._load_among(Turn, sql.NUMBERED, list(numbers))}
        return [found[number] for number in numbers if number in found]

    def turns_with_id(self, turn_id: str) -> list[Turn]:
        return self._load(Turn, sql.WITH_ID, turn=turn_id)

    def turns_at(self, todo_ids: Collection[str]) -> list[Turn]:
        ids = self._run(sql.EFFECT_IDS).scalars().all()
        wanted = [effect_id for effect_id in ids if effect_id.split(":")[2] in todo_ids]
        return sorted(self._load_among(Turn, sql.WITH_EFFECT_IDS, wanted), key=lambda turn: turn.number)

    def unfinished(self) -> list[Turn]:
        found = [turn for turn in self._loaded(Turn) if not turn.has_ended]
        return sorted(found, key=lambda turn: turn.number)

    def open_gates(self) -> list[Gate]:
        if self.goal.gates and not self._has_read_gates:
            self._has_read_gates = True
            self._load(Gate, sql.OPEN_GATES)
        found = [gate for gate in self._loaded(Gate) if gate.answer is None]
        return sorted(found, key=lambda gate: (len(gate.gate_id), gate.gate_id))

    def todos(self, state: TodoState | None = None, limit: int | None = None) -> list[Todo]:
        query = sql.TODOS if state is None else sql.CLOSED if state in ("done", "skipped") else sql.OPEN
        return self._load(Todo, query, state=state, limit=_ALL if limit is None else limit)

    def titled(self, titles: Collection[str]) -> list[Todo]:
        return self._load_among(Todo, sql.TITLED, list(titles))

    def next_todo(self, held: Collection[str]) -> Todo | None:
        due = self._load(Todo, sql.DUE, state="ready", now=self.now.timestamp(), limit=len(held) + 1)
        return next((todo for todo in due if todo.todo_id not in held), None)

    def next_todo_time(self) -> datetime | None:
        found = self._run(sql.NEXT_TIME, now=self.now.timestamp()).scalar()
        return moment(found) if found else None

    def waiting_on(self, todo_id: str) -> list[Todo]:
        found = {todo.todo_id: todo for todo in self._load(Todo, sql.WAITING_ON, id=todo_id)} | self._blocked[todo_id]
        return [todo for todo in found.values() if todo.waits_on == todo_id]

    def pool(self, name: str) -> _Pool | None:
        self._lock_pool(name)
        run = partial(self._run, pool=name, now=self.now.timestamp())
        size = self._pool_sizes.get(name) or run(sql.POOL).first()
        return _Pool(run, Quota.model_validate(size[0])) if size else None

    def size_pool(self, name: str, quota: Quota) -> None:
        self._lock_pool(name)
        self._pool_sizes[name] = quota, self.now.timestamp()

    def routine(self, name: str) -> Routine | None:
        body = self._run(sql.GOAL, id=routine_id(name)).scalar()
        return Goal.model_validate_json(body).routine if body else None

    def runs_of(self, routine: str, served_since: datetime) -> list[Goal]:
        self._transaction.lock(f"cap {routine}")  # Otherwise two of its Goals could both take what is left.
        bodies = self._run(sql.SERVED_SINCE, pattern=f"{routine}.%", since=served_since.timestamp()).scalars()
        goals = [self.goal, *map(Goal.model_validate_json, bodies)]
        return [goal for goal in goals if goal.made_by == routine and goal.served_at and goal.served_at > served_since]

    def window_reading(self, account: str) -> WindowReading | None:
        if account not in self._readings:
            body = self._run(sql.LATEST_READING, account=account).scalar()
            self._readings[account] = WindowReading.model_validate_json(body) if body else None
        return self._readings[account]

    def put_window_reading(self, account: str, reading: WindowReading) -> None:
        self._readings[account] = self._new_readings[account] = reading

    def _lock_pool(self, name: str) -> None:
        if name not in self._locked_pools:
            self._locked_pools.add(name)
            self._transaction.lock(f"pool {name}")

    def _load[R: (Turn, Todo, Gate)](self, kind: type[R], query: sa.Select[Any], **values: object) -> list[R]:
        return self._parse_rows(kind, self._run(query, **values).scalars().all())

    def _parse_rows[R: (Turn, Todo, Gate)](self, kind: type[R], bodies: Iterable[str]) -> list[R]:
        """Parse stored rows. One that was read before gives the same object, with this transaction's changes."""
        rows = []
        for body in bodies:
            row = kind.model_validate_json(body)
            key = (kind, getattr(row, _TABLES[kind][1]))
            self._stored.add(key)
            rows.append(self._rows.setdefault(key, row))
        return rows

    def _load_among[R: (Turn, Todo, Gate)](
        self, kind: type[R], query: sa.Select[Any], wanted: Sequence[object]
    ) -> list[R]:
        batch = 10_000  # A statement takes only so many parameters.
        batches = (wanted[start : start + batch] for start in range(0, len(wanted), batch))
        return [row for some in batches for row in self._load(kind, query, among=some)]

    def _loaded[R: (Turn, Todo, Gate)](self, kind: type[R]) -> list[R]:
        return [row for row in self._rows.values() if type(row) is kind]

    def _get[R: (Turn, Todo, Gate)](self, kind: type[R], row_id: str, unknown: type[Exception]) -> R:
        if (kind, row_id) not in self._rows and not self._load(kind, sql.by_id(*_TABLES[kind]), id=row_id):
            raise unknown(f"Goal {self._goal_id} has no {kind.__name__} {row_id!r}.")
        row: R = self._rows[kind, row_id]
        return row

    def flush(self) -> None:
        """Write the recorded events and the changed rows. Call it once, and do not use this object afterwards."""
        if not self.recorded:
            return
        execute, goal_id = self._transaction.connection.execute, self._goal_id
        self._transaction.extended.setdefault(goal_id, self.seq)
        goal = {
            "seq": self.last_seq,
            "competes_for": self.goal.competes_for,
            "served_at": _timestamp(self.goal.served_at) or 0,
            "body": self.goal.model_dump_json(),
        }
        for name, (quota, at) in self._pool_sizes.items():
            stored = self._run(sql.POOL, pool=name).first()
            if not (self._is_replay and stored and stored.sized_at > at):  # A replay keeps the latest size.
                execute(pools.delete().where(pools.c.name == name))
                execute(sql.insert(pools), {"name": name, "quota": str(quota), "sized_at": at})
        if self.exists:
            execute(sql.update(goals, "goal_id"), {"goal": goal_id, "id": goal_id, **goal})
        else:
            execute(sql.insert(goals), {"goal_id": goal_id, **goal})
        execute(sql.insert(events), [self._event_row(*pair) for pair in enumerate(self.recorded)])
        for account, reading in self._new_readings.items():
            self._run(sql.DELETE_READING, account=account)
            key_columns = {"account": account, "goal_id": goal_id, "at": reading.at.timestamp()}
            execute(sql.insert(window_readings), {**key_columns, "body": reading.model_dump_json()})
        updates: dict[sa.Update, list[dict[str, object]]] = defaultdict(list)
        inserts: dict[sa.Insert, list[dict[str, object]]] = defaultdict(list)
        for (kind, row_id), row in self._changed.items():
            table, key = _TABLES[kind]
            values = {**_columns(row), "body": row.model_dump_json()}
            if (kind, row_id) in self._stored:
                updates[sql.update(table, key)].append({"goal": goal_id, "id": row_id, **values})
            else:
                identity = {name: getattr(row, name) for name in _FIXED_COLUMNS[kind]}
                inserts[sql.insert(table)].append({"goal_id": goal_id, key: row_id, **identity, **values})
        # Updates go first, so that an ended Turn frees its Todo before a new Turn takes it.
        for statement, rows in (*updates.items(), *inserts.items()):
            execute(statement, rows)

    def _event_row(self, index: int, event: Event) -> dict[str, object]:
        receipt = event if isinstance(event, StepEvent) else None
        return {
            "goal_id": self._goal_id,
            "seq": self.seq + index + 1,
            "at": self._times[index],
            "kind": type(event).__name__,
            "effect_id": receipt and receipt.effect_id,
            "step": receipt and receipt.step,
            "body": event.model_dump_json(),
        }
