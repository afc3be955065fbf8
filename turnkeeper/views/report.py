"""The output of `turnkeeper report`: what became of each Todo, and what it cost."""

from collections import defaultdict
from typing import Literal

from turnkeeper.core.findings import Finding
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Denial, Totals, Turn
from turnkeeper.core.values import Model, Money
from turnkeeper.views.envelope import Locate
from turnkeeper.views.status import Status, TodoView, status

TodoVerdict = Literal["done", "unapproved", "unchecked", "skipped", "waiting", "failing", "open"]


class Spending(Model):
    """What a group of Turns used. `attempts` is the number of Turns."""

    attempts: int
    launches: int
    tokens: int
    cost_usd: Money | None
    agent_seconds: float

    @classmethod
    def on(cls, turns: list[Turn]) -> Spending:
        return cls(attempts=len(turns), **dict(sum((turn.used for turn in turns), Totals())))

    @classmethod
    def on_reviews(cls, turns: list[Turn]) -> Spending:
        used = [turn.review_used for turn in turns if turn.review_launches]
        return cls(attempts=len(used), **dict(sum(used, Totals())))


class TodoReport(Spending):
    """What became of one Todo, and what its Turns used."""

    todo_id: str
    title: str
    # `unchecked` is done with no check passed yet, and `failing` is open after a failed Turn.
    verdict: TodoVerdict
    commits: list[str]
    # Done with no change to any file. `reason` is then the agent's finding.
    changed_nothing: bool
    reason: str
    # What screening kept out of its Turns' commits, each with the reason.
    left_out: list[str]
    # The existing tests that its commits change or delete.
    changed_tests: list[str]
    # What reviewers remarked on without rejecting the work.
    notes: list[Finding]


class Report(Model):
    """A Goal's outcome and spending, Todo by Todo."""

    # The Goal's status, with its own list of Todos left empty.
    status: Status
    todos: list[TodoReport]
    skipped: list[str]
    unchecked: list[str]
    total: Spending
    replans: Spending
    # The part of `total` that reviewers used. Its `attempts` is the number of Turns that launched one.
    review: Spending
    # Turns that failed, and those that ended uncharged for another reason, such as a stop or a question.
    failed: Spending
    released: Spending
    # The owner's files that changed while commands ran with no sandbox.
    changed_in_checkout: list[str]
    # How often a check failed and then passed twice.
    flakes: int
    # What sandboxes kept the agents' commands from doing, once for each option that would allow it.
    denials: list[Denial]


def todo_report(todo: TodoView, turns: list[Turn]) -> TodoReport:
    ending = next((turn.ending for turn in turns[-1:]), None)
    verdict: TodoVerdict
    if todo.status == "unapproved":
        verdict, reason = "unapproved", f"It waits for {todo.waiting}. {todo.summary}".strip()
    elif todo.status != "open":
        verdict, reason = "unchecked" if todo.unchecked else todo.status, todo.summary
    elif todo.waiting:
        verdict, reason = "waiting", f"It waits for {todo.waiting}. {ending.reason if ending else ''}".strip()
    else:
        verdict = "failing" if ending and ending.closure == "failed" else "open"
        reason = ending.reason if ending else next((t.result.summary for t in turns[-1:] if t.result), "")
    commits = [turn.commit for turn in turns if turn.commit]
    left_out = list(dict.fromkeys(path for turn in turns for path in turn.screening.left_out))
    notes = {str(note): note for turn in turns if turn.review for note in turn.review.notes}
    facts = dict(Spending.on(turns))
    return TodoReport(
        todo_id=todo.todo_id,
        title=todo.title,
        verdict=verdict,
        commits=commits,
        changed_nothing=todo.changed_nothing,
        reason=reason,
        left_out=left_out,
        notes=list(notes.values()),
        changed_tests=list(
            dict.fromkeys(path for turn in turns if turn.commit for path in turn.screening.changed_tests)
        ),
        **facts,
    )


def report(state: GoalState, locate: Locate) -> Report:
    """Build the report. It reads every Todo and every Turn of the Goal."""
    return report_on(state, status(state, locate), state.numbered(range(1, state.goal.turns + 1)))


def report_on(state: GoalState, now: Status, turns: list[Turn]) -> Report:
    """Build the report on these Turns, and on the Todos that the status lists."""
    by_todo: dict[str | None, list[Turn]] = defaultdict(list)
    for turn in turns:
        by_todo[turn.todo_id].append(turn)
    todos = [todo_report(todo, by_todo[todo.todo_id]) for todo in now.todos]
    return Report(
        status=now.model_copy(update={"todos": []}),
        todos=todos,
        skipped=[todo.todo_id for todo in todos if todo.verdict == "skipped"],
        unchecked=[todo.todo_id for todo in todos if todo.verdict == "unchecked"],
        total=Spending.on(turns),
        replans=Spending.on(by_todo[None]),
        review=Spending.on_reviews(turns),
        failed=Spending.on([turn for turn in turns if turn.ending and turn.ending.closure == "failed"]),
        released=Spending.on([turn for turn in turns if turn.ending and turn.ending.closure != "failed"]),
        denials=list({denial.option: denial for turn in turns for denial in turn.denials}.values()),
        flakes=state.goal.flakes,
        changed_in_checkout=list(dict.fromkeys(path for turn in turns for path in turn.changed_in_checkout)),
    )
