"""What the owner can do to a Goal."""

from collections import Counter

from turnkeeper.core import events as ev
from turnkeeper.core import frontier
from turnkeeper.core.books import Books
from turnkeeper.core.closing import ask_for_approval, ask_if_stalled
from turnkeeper.core.decision import awaits_verdict, getting_nowhere
from turnkeeper.core.errors import BadInput, Conflict
from turnkeeper.core.models import CheckRun, Gate, Goal, Todo, Verdict
from turnkeeper.core.spec import GoalSpec, NewTodo, Options
from turnkeeper.core.text import head

MAX_NOTES = 10
APPROVED = "Approved, with --approve."


def fingerprint(filed: Options) -> dict[str, str]:
    """The file's settings as text. Its Todos are only noted, because the Goal itself holds them."""
    names = filed.model_fields_set & {*GoalSpec.model_fields, "todo"}
    return {name: "" if name == "todo" else str(getattr(filed, name)) for name in names}


def own_part(filed: Options, given: Options, goal: Goal | None) -> Options:
    """The file's objective, Todos and id describe one Goal. To any other, only its settings apply."""
    named = [name for name in ("objective", "goal") if name in filed.model_fields_set & given.model_fields_set]
    if goal:
        is_own = bool({"objective", "todo"} & goal.filed.keys())
    else:
        is_own = all(getattr(filed, name) == getattr(given, name) for name in named)
    return filed.without(*["todo"] * bool(given.todo)) if is_own else filed.without("objective", "todo", "goal")


def settings_for(goal: Goal | None, given: Options, filed: Options) -> GoalSpec:
    """Options outrank `turnkeeper.toml`, and an edit to that file outranks what is stored."""
    unchanged = [name for name, text in fingerprint(filed).items() if goal and goal.filed.get(name) == text]
    spec = (goal.spec if goal else GoalSpec()).updated(filed.without(*unchanged)).updated(given)
    if spec.final_check is None:
        raise BadInput("A Goal needs a command that judges its work: give --check or --done-when.")
    kinds = {agent.kind for agent in spec.all_agents}
    if spec.max_cost and not spec.price and "codex" in kinds:
        raise BadInput("codex reports no cost, so --max-cost needs --price IN/OUT, in dollars for a million tokens.")
    if (spec.max_cost or spec.max_tokens) and "loopx" in kinds:
        raise BadInput("A LoopX adapter reports no usage, so --max-cost and --max-tokens cannot hold.")
    if goal and spec.in_place != goal.spec.in_place:
        raise BadInput(f"Goal {goal.goal_id} cannot switch --in-place on or off. Start another with --goal ID.")
    return spec


def _means(spec: GoalSpec) -> object:
    """What a stall is evidence about. With any of it changed, the Goal deserves another try."""
    return spec.objective, spec.all_agents, spec.check, spec.done_when, spec.setup


def configure(books: Books, given: Options, filed: Options, titles: list[str]) -> list[str]:
    """Apply what was given, and say what that changed. Giving the same again changes nothing."""
    goal = books.goal
    old, spec = goal.spec, settings_for(goal, given, filed)
    was_stalled = getting_nowhere(books)
    if spec.model_dump() != old.model_dump() or fingerprint(filed) != goal.filed:
        books.record(ev.GoalConfigured(spec=spec, filed=fingerprint(filed)))
        if goal.open_todos and was_stalled and _means(spec) != _means(old):
            _lift_stall(books)
        for todo in books.todos("stalled"):
            ask_if_stalled(books, todo.todo_id)
    before, after = old.model_dump(mode="json"), spec.model_dump(mode="json")
    changes = [
        f"Changed {name.replace('_', '-')}: {before[name]} -> {value}"
        for name, value in after.items()
        if value != before[name]
    ]
    is_new = goal.todos == 0
    if is_new and not titles:
        titles = [spec.objective]
    known = Counter(todo.title for todo in books.titled(set(titles)))
    for title in titles:
        known[title] -= 1
        if known[title] < 0:
            todo = add_todo(books, NewTodo(title=title))
            changes += [] if is_new else [f"Added {todo.todo_id}: {title}"]
    return changes


def start(books: Books) -> None:
    if not books.goal.started:
        books.record(ev.GoalStarted())


def stop(books: Books, reason: str = "The owner stopped this Goal.") -> None:
    if not books.goal.stop_reason:
        books.record(ev.GoalStopped(reason=reason))


def resume(books: Books) -> None:
    """Lift a stop; else a halt for getting nowhere; else a wait. A Limit lifts only by being raised."""
    goal = books.goal
    if goal.stop_reason:
        books.record(ev.GoalResumed())
    elif getting_nowhere(books):
        _lift_stall(books)
    else:
        waits = {todo.todo_id: todo.attempts.not_before for todo in books.todos("ready")}
        goals_wait = max([goal.replan.not_before or books.now, *goal.parked.values()])
        for todo_id, until in (*waits.items(), (None, goals_wait)):
            if until and until > books.now:
                books.record(ev.WaitEnded(todo_id=todo_id))


def _lift_stall(books: Books) -> None:
    books.record(ev.StallLifted())
    for todo in books.todos("stalled"):
        books.record(ev.TodoReset(todo_id=todo.todo_id))


def add_todo(books: Books, todo: NewTodo) -> Todo:
    if getting_nowhere(books):
        _lift_stall(books)
    return frontier.add_todo(books, todo)


def answer(books: Books, gate_id: str, text: str | None) -> Gate:
    """No text means approval. The same answer again is harmless."""
    gate, words = books.gate(gate_id), text or APPROVED
    if gate.answer is None:
        books.record(ev.GateAnswered(gate_id=gate_id, answer=words, approved=text is None))
    elif gate.answer != words:
        raise Conflict(f"{gate_id} of Goal {books.goal.goal_id} is already answered: {head(gate.answer, 200)}")
    return gate


def leave_note(books: Books, text: str) -> None:
    if len(books.goal.notes) >= MAX_NOTES:
        raise BadInput(f"Goal {books.goal.goal_id} already has {MAX_NOTES} notes waiting for its next Turn.")
    books.record(ev.NoteLeft(text=text))


def record_baseline(books: Books, run: CheckRun) -> None:
    if books.goal.baseline is None and run.command == books.goal.spec.check:
        books.record(ev.BaselineChecked(run=run))


def record_verdict(books: Books, verdict: Verdict) -> None:
    if awaits_verdict(books) and verdict.frontier_version == books.goal.frontier_version:
        books.record(ev.VerdictRecorded(verdict=verdict))
        if verdict.run.weakening and not books.open_gates():
            ask_for_approval(books, None, verdict.run, None)
