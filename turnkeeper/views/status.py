"""The output of `turnkeeper status`: what a Goal is doing, what it has used, and what it needs from its owner."""

import shlex
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import computed_field

from turnkeeper.core import subscription
from turnkeeper.core.decision import Action, decide, getting_nowhere, how_to_answer
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.limits import QuotaBalance
from turnkeeper.core.models import Gate, Goal, Todo, TodoState, TodoStatus, Totals, Window
from turnkeeper.core.text import one_line
from turnkeeper.core.values import Duration, Model, Money
from turnkeeper.views.amounts import count, money, span
from turnkeeper.views.envelope import Locate, Settlement, describe
from turnkeeper.views.pull_request import PullRequestView
from turnkeeper.views.scores import ScoreView
from turnkeeper.views.timeline import TurnRecord

_MAX_WAITING_READ = 50

ShownStatus = Literal[TodoStatus, "unapproved"]


class TodoView(Model):
    """A Todo as the owner sees it."""

    todo_id: str
    title: str
    detail: str
    # `unapproved` is finished, but waits for approval on the unapproved branch.
    status: ShownStatus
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
    # Done with no change to any file. Its summary is then the agent's finding.
    changed_nothing: bool

    @classmethod
    def of(cls, state: GoalState, todo: Todo) -> TodoView:
        is_judged = todo.checked or todo.number <= state.goal.judged_todos
        waiting = None
        if todo.status == "open":
            due = todo.due_at and todo.due_at > state.now and f"{todo.due_at.astimezone():%Y-%m-%d %H:%M %Z}"
            command = f"`{todo.wait_for}`" if todo.wait_for else ""
            causes = [todo.gate_id, todo.waits_on, command, "wake" if todo.asleep else "", due]
            waiting = next((cause for cause in causes if isinstance(cause, str) and cause), None)
        approval = _approval_awaited(state, todo)
        return cls(
            **{**vars(todo), "status": "unapproved" if approval else todo.status},
            turns=todo.attempts.turns,
            unchecked=todo.status == "done" and not is_judged,
            key=(todo.origin.key or None) if todo.origin else None,
            waiting=approval or waiting,
        )


def _approval_awaited(state: GoalState, todo: Todo) -> str | None:
    """Return what keeps a finished Todo's work off the Goal's branch, or None if nothing does."""
    changes = state.goal.unapproved
    if todo.status != "done" or not changes or todo.done_at_landing < changes[0].landing:
        return None
    if not (change := next((change for change in changes if not change.is_resolved), None)):
        return "approval to reach the branch"
    if state.gate(change.gate_id).answer is None:
        return f"approval of {change.gate_id}"
    return f"approval: {change.gate_id} was refused, and is being mended"


class GateView(Model):
    """A Gate as the owner sees it."""

    gate_id: str
    todo_id: str | None
    question: str
    answer: str | None
    asks_for_approval: bool
    # If it asks about protected paths: those, and how they changed.
    paths: list[str]
    diff: str
    # The commit that it asks about, if that has landed on the unapproved branch.
    commit: str | None

    @classmethod
    def of(cls, gate: Gate) -> GateView:
        found = gate.protected_change
        return cls(
            **dict(gate),
            asks_for_approval=gate.asks_for_approval,
            paths=found.paths if found else [],
            diff=found.diff if found else "",
            commit=gate.landed.commit if gate.landed else None,
        )


class TurnView(Model):
    """A Turn that has not ended."""

    number: int
    effect_id: str
    agent_id: str
    turn_instance_id: str
    todo_id: str | None
    title: str
    admitted_at: datetime | None
    step: str
    delay: str | None


class Limits(Model):
    """The Goal's Limits. None means that the measure has no Limit."""

    launches: int
    tokens: int | None
    cost_usd: Money | None
    time: Duration


class WindowView(Window):
    """One window of the subscription that an agent of this Goal uses."""

    agent: str
    # How far the Goal may use it. None means that it may go on into paid overage.
    limit_percent: float | None

    @property
    def is_near(self) -> bool:
        return self.used_percent >= 0.8 * (self.limit_percent or 100)

    @property
    def text(self) -> str:
        limit = f", stops at {self.limit_percent:g}%" if (self.limit_percent or 100) < 100 else ""
        reset = f"{self.resets_at.astimezone():%a %H:%M}"
        return f"{self.agent} {self.name} {self.used_percent:.0f}% used{limit}, resets {reset}"


@dataclass(frozen=True)
class Gauge:
    """One measure against its Limit: `used` and `limit` as numbers, and `amount` and `cap` as text."""

    name: str
    field: str
    used: float
    limit: float | None
    amount: str
    cap: str | None

    @property
    def is_near(self) -> bool:
        return bool(self.limit and self.used >= 0.8 * self.limit)

    @property
    def text(self) -> str:
        return f"{self.name.lower()} {self.amount}" + (f" of {self.cap}" if self.cap else "")


State = Literal["needs you", "running", "waiting", "ready", "stopped", "ended"]


class Status(Model):
    """A Goal at one moment. `action` and `reason` are what a new Turn would be told."""

    goal_id: str
    objective: str
    action: Action
    reason: str
    retry_at: datetime | None
    settlement: Settlement | None
    next_commands: list[str]
    folder: Path
    branch: str | None
    # The commit that the Goal began from, and the last that it landed.
    start: str | None
    head: str | None
    started: bool
    # Whether only `turnkeeper wake` can move the Goal on.
    awaits_wake: bool
    # Whether `resume` would lift its stop or halt.
    can_resume: bool
    # False for a Goal with no agent of its own.
    is_managed: bool
    remote: str | None
    task_queue: str | None
    # Set while the Goal has work, or waits for some, and no process is there to do it.
    no_worker: str | None = None
    quota: QuotaBalance
    usage: Totals
    limits: Limits
    windows: list[WindowView]
    todo_counts: dict[ShownStatus, int]
    todos: list[TodoView]
    gates: list[GateView]
    unfinished: list[TurnView]
    unsent_notifications: int
    # While work waits for approval: the branch that has it, and why approved work has not left it, if it has not.
    unapproved_branch: str | None
    advance_delay: str | None
    # The last commit of the base branch that has been merged in.
    merged_base: str | None
    # Every existing test that the Goal has changed or deleted, whether or not that needed approval.
    changed_tests: list[str]
    pull_request: PullRequestView | None
    score: ScoreView | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def needs(self) -> str | None:
        """What the owner must do for the Goal to go on, if anything."""
        if self.action == "paused":
            return None
        if (self.action == "halted" and not self.unfinished) or (self.awaits_wake and not self.gates):
            return self.reason
        asks = [
            f"{one_line(gate.question, 300)} {how_to_answer(self.goal_id, gate.gate_id, gate.asks_for_approval)}"
            for gate in self.gates[:1]
        ]
        delays = [turn.delay for turn in self.unfinished if turn.delay]
        for_forge = self.pull_request.needs if self.pull_request else None
        return " ".join(filter(None, [*asks, *delays[:1], self.advance_delay, for_forge, self.no_worker])) or None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def state(self) -> State:
        """The Goal's condition in a word or two."""
        if self.needs:
            return "needs you"
        if self.awaits_review:
            return "waiting"
        if self.action in ("paused", "terminal_no_followup"):
            return "stopped" if self.action == "paused" else "ended"
        if self.unfinished or (self.started and self.action != "wait"):
            return "running"
        return "waiting" if self.action == "wait" else "ready"

    @property
    def awaits_review(self) -> bool:
        """Whether the work is done, and its pull request is yet to be opened, merged or closed."""
        pull = self.pull_request
        return self.action == "terminal_no_followup" and bool(pull and (pull.is_watched or pull.is_behind))

    @property
    def headline(self) -> str:
        """The one line that matters most: what the Goal needs, or else what it is doing."""
        working = [f"Turn {turn.number} is at {turn.step}: {one_line(turn.title)}" for turn in self.unfinished[:1]]
        if self.pull_request and self.awaits_review and not self.needs:
            return self.pull_request.text
        if self.state == "ready" and self.is_managed:
            return f"Start it with: turnkeeper run --goal {self.goal_id}"
        return self.needs or (working[0] if working and self.action != "paused" else one_line(self.reason, 1000))

    @property
    def gauges(self) -> list[Gauge]:
        used, limits = self.usage, self.limits
        launches, tokens, cost, seconds = limits.launches, limits.tokens, limits.cost_usd, limits.time.total_seconds()
        return [
            Gauge("Launches", "launches", used.launches, launches, count(used.launches), count(launches)),
            Gauge("Tokens", "tokens", used.tokens, tokens, count(used.tokens), count(tokens) if tokens else None),
            Gauge(
                "Cost",
                "cost_usd",
                float(used.cost_usd or 0),
                float(cost) if cost else None,
                money(used.cost_usd),
                money(cost) if cost else None,
            ),
            Gauge("Time", "agent_seconds", used.agent_seconds, seconds, span(used.agent_seconds), span(seconds)),
        ]

    @property
    def advice(self) -> list[tuple[str, str]]:
        """The git commands with which to review and merge what has landed, each with a label."""
        if not (self.branch and self.start and self.head != self.start) or (
            self.pull_request and self.pull_request.url
        ):
            return []
        fetch = f"git fetch {shlex.quote(self.remote)} {self.branch} && " if self.remote else ""
        tip = "FETCH_HEAD" if self.remote else self.branch
        return [
            ("Review", f"{fetch}git log -p {(self.merged_base or self.start)[:10]}..{tip}"),
            ("Merge", f"{fetch}git merge {tip}"),
        ]


def _only_asleep(state: GoalState) -> bool:
    """Say whether no Turn is unfinished, and all the waiting Todos wait for `turnkeeper wake`."""
    waiting = [] if state.unfinished() else state.todos("waiting", _MAX_WAITING_READ)
    return 0 < len(waiting) < _MAX_WAITING_READ and all(todo.asleep for todo in waiting)


def _counts(goal: Goal) -> dict[ShownStatus, int]:
    unapproved = sum(change.todos for change in goal.unapproved)
    counts: dict[ShownStatus, int] = {
        "open": goal.open_todos,
        "done": goal.done_todos - unapproved,
        "skipped": goal.todos - goal.open_todos - goal.done_todos,
    }
    return {**counts, "unapproved": unapproved} if unapproved else counts


def status(state: GoalState, locate: Locate, todo_limit: int | None = None) -> Status:
    """Build the Goal's status. With a `todo_limit`, only that many Todos of each state are read."""
    goal = state.goal
    decision = describe(state, decide(state), locate)
    if todo_limit is None:
        todos = state.todos()
    else:
        states: tuple[TodoState, ...] = ("done", "skipped", "stalled", "blocked", "waiting", "ready")
        todos = sorted((t for s in states for t in state.todos(s, todo_limit)), key=lambda todo: todo.position)
    return Status(
        **dict(decision),
        folder=goal.place.folder,
        start=goal.place.start,
        head=goal.approved_head or goal.head,
        unapproved_branch=goal.work_branch if goal.is_diverted else None,
        advance_delay=goal.advance_delay,
        merged_base=goal.merged_base,
        changed_tests=goal.changed_tests,
        pull_request=PullRequestView.of(state),
        score=ScoreView.of(goal),
        started=goal.started,
        awaits_wake=decision.action == "wait" and not decision.retry_at and _only_asleep(state),
        can_resume=bool(goal.stop_reason or getting_nowhere(state)),
        is_managed=goal.spec.chosen_agent is not None,
        remote=goal.place.remote,
        task_queue=goal.place.queue,
        unsent_notifications=goal.notices_waiting,
        usage=goal.used,
        limits=Limits(
            launches=goal.max_launches,
            tokens=goal.spec.max_tokens,
            cost_usd=goal.spec.max_cost,
            time=goal.spec.max_time,
        ),
        windows=[
            WindowView(**dict(window), agent=kind, limit_percent=subscription.ceiling(goal.spec))
            for kind in goal.accounts
            for window in subscription.current_windows(state, kind)
        ],
        todo_counts=_counts(goal),
        todos=[TodoView.of(state, todo) for todo in todos],
        gates=[GateView.of(gate) for gate in state.open_gates()],
        unfinished=[TurnView(**dict(TurnRecord.of(state, turn))) for turn in state.unfinished()],
    )


def todo_page(state: GoalState, first: int, limit: int) -> list[TodoView]:
    """Return up to `limit` Todos by number, starting at `first`."""
    numbers = range(max(first, 1), min(first + limit, state.goal.todos + 1))
    return [TodoView.of(state, state.todo(f"todo-{number}")) for number in numbers]
