"""A Goal at a glance."""

from datetime import datetime
from pathlib import Path

from turnkeeper.core.books import Books
from turnkeeper.core.decision import Action, decide, is_terminal
from turnkeeper.core.envelope import Locate, Settlement, describe
from turnkeeper.core.limits import QuotaBalance
from turnkeeper.core.models import Gate, Todo, TodoState, TodoStatus
from turnkeeper.core.values import Duration, Model, Money


class TodoView(Model):
    todo_id: str
    title: str
    detail: str
    status: TodoStatus
    priority: int
    check: str | None
    after: list[str]
    not_before: datetime | None
    wait_for: str | None
    asleep: bool
    # Its id in the plan that it came from, if it has one there.
    key: str | None
    # Why an open Todo cannot run yet.
    waiting: str | None
    turns: int
    summary: str
    # Done, but no check has passed on it yet.
    unchecked: bool

    @classmethod
    def of(cls, todo: Todo, goal_passed: bool = False) -> "TodoView":
        unchecked = todo.status == "done" and not (todo.checked or goal_passed)
        key = (todo.origin.key or None) if todo.origin else None
        causes = [todo.gate_id, todo.waits_on, todo.wait_for and f"`{todo.wait_for}`", "wake" * todo.asleep]
        waiting = next(filter(None, causes), None) if todo.status == "open" else None
        return cls(**dict(todo), turns=todo.attempts.turns, unchecked=unchecked, key=key, waiting=waiting)


class GateView(Model):
    gate_id: str
    todo_id: str | None
    question: str
    answer: str | None
    # For a Gate that asks for approval: the protected paths, and how they changed.
    paths: list[str]
    diff: str

    @classmethod
    def of(cls, gate: Gate) -> "GateView":
        found = gate.weakening
        return cls(**dict(gate), paths=found.paths if found else [], diff=found.diff if found else "")


class TurnView(Model):
    """A Turn that has not ended."""

    effect_id: str
    agent_id: str
    turn_instance_id: str
    step: str
    delay: str | None


class UsageTotals(Model):
    launches: int
    tokens: int
    cost_usd: Money | None
    agent_seconds: float


class Limits(Model):
    launches: int
    tokens: int | None
    cost_usd: Money | None
    time: Duration


class Status(Model):
    goal_id: str
    objective: str
    action: Action
    reason: str
    retry_at: datetime | None
    settlement: Settlement | None
    next_commands: list[str]
    folder: Path
    branch: str | None
    remote: str | None
    task_queue: str | None
    # Set while the Goal has work, or waits for some, and no process is there to do it.
    no_worker: str | None = None
    quota: QuotaBalance
    usage: UsageTotals
    limits: Limits
    todo_counts: dict[TodoStatus, int]
    todos: list[TodoView]
    gates: list[GateView]
    unfinished: list[TurnView]
    unsent_notifications: int


def status(books: Books, locate: Locate, todo_limit: int | None = None) -> Status:
    """With a `todo_limit`, only that many Todos of each state are read."""
    goal = books.goal
    decision = describe(books, decide(books), locate)
    if todo_limit is None:
        todos = books.todos()
    else:
        states: tuple[TodoState, ...] = ("done", "skipped", "stalled", "blocked", "waiting", "ready")
        todos = sorted((t for s in states for t in books.todos(s, todo_limit)), key=lambda todo: todo.position)
    passed = is_terminal(books)
    return Status(
        **dict(decision),
        folder=goal.place.folder,
        remote=goal.place.remote,
        task_queue=goal.place.queue,
        unsent_notifications=goal.notices_waiting,
        usage=UsageTotals(
            launches=goal.launches,
            tokens=goal.usage.tokens,
            cost_usd=goal.usage.cost_usd,
            agent_seconds=round(goal.agent_time.total_seconds(), 3),
        ),
        limits=Limits(
            launches=goal.max_launches,
            tokens=goal.spec.max_tokens,
            cost_usd=goal.spec.max_cost,
            time=goal.spec.max_time,
        ),
        todo_counts={
            "open": goal.open_todos,
            "done": goal.done_todos,
            "skipped": goal.todos - goal.open_todos - goal.done_todos,
        },
        todos=[TodoView.of(todo, passed) for todo in todos],
        gates=[GateView.of(gate) for gate in books.open_gates()],
        unfinished=[
            TurnView(
                effect_id=turn.effect_id,
                agent_id=turn.agent_id,
                turn_instance_id=turn.turn_id,
                step=turn.step or "",
                delay=turn.delay,
            )
            for turn in books.unfinished()
        ],
    )
