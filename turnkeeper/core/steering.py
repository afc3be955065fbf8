"""What the owner can do to a Goal."""

from collections.abc import Mapping

from turnkeeper.core import events as ev
from turnkeeper.core import frontier
from turnkeeper.core.books import Books
from turnkeeper.core.closing import ask_for_approval
from turnkeeper.core.decision import AT_REST, awaits_verdict, decide, getting_nowhere
from turnkeeper.core.errors import BadInput, Conflict
from turnkeeper.core.models import CheckRun, Gate, Goal, Place, Todo, Verdict
from turnkeeper.core.spec import NewTodo
from turnkeeper.core.text import head

MAX_NOTES = 10
APPROVED = "Approved, with --approve."


def start(books: Books) -> None:
    if not books.goal.started:
        books.record(ev.GoalStarted())


def move(books: Books, place: Place) -> None:
    if turns := books.unfinished():
        raise Conflict(f"Goal {books.goal.goal_id} cannot move while Turn {turns[0].turn_id} is unfinished.")
    books.record(ev.GoalMoved(place=place))


def follow_repository(books: Books, place: Place) -> Goal:
    if books.goal.place != place:
        books.record(ev.RepositoryMoved(place=place))
    return books.goal


def clear(books: Books) -> Goal:
    goal = books.goal
    if turns := books.unfinished():
        turn = turns[0]
        how = (
            f"its lease expires at {turn.lease_expires_at:%H:%M %Z}"
            if turn.lease_expires_at
            else "it is run to its end"
        )
        advice = f" Begin with: turnkeeper resume {goal.goal_id}" * bool(goal.stop_reason and not turn.lease_expires_at)
        raise Conflict(f"Goal {goal.goal_id} has Turn {turn.turn_id} until {how}.{advice}")
    if decide(books).action not in AT_REST:
        raise Conflict(
            f"Goal {goal.goal_id} has not finished. To give it up, first run: turnkeeper stop {goal.goal_id}"
        )
    if not goal.cleared:
        books.record(ev.GoalCleared())
    return goal


def stop(books: Books, reason: str = "The owner stopped this Goal.") -> None:
    if not books.goal.stop_reason:
        books.record(ev.GoalStopped(reason=reason))


def resume(books: Books) -> None:
    """Lift a stop; else a halt for getting nowhere; else a wait. A Limit lifts only by being raised."""
    if books.goal.stop_reason:
        books.record(ev.GoalResumed())
    elif getting_nowhere(books):
        lift_stall(books)
    else:
        _end_agents_waits(books)


def _end_agents_waits(books: Books) -> list[str]:
    goal = books.goal
    waits = {todo.todo_id: todo.attempts.not_before for todo in books.todos("ready")}
    goals_wait = max([goal.replan.not_before or books.now, *goal.parked.values()])
    ended = [todo_id for todo_id, until in (*waits.items(), (None, goals_wait)) if until and until > books.now]
    for todo_id in ended:
        books.record(ev.WaitEnded(todo_id=todo_id))
    return [todo_id or goal.goal_id for todo_id in ended]


def wake(books: Books, todo_id: str | None) -> list[str]:
    """Say which Todos were woken."""
    if todo_id is None:
        asleep = [todo for todo in books.todos() if todo.asleep and todo.status == "open"]
        for todo in asleep:
            frontier.change_todo(books, todo, {"asleep": False})
        return [todo.todo_id for todo in asleep] + _end_agents_waits(books)
    todo = books.todo(todo_id)
    was_waiting = todo.asleep or todo.wait_for or (todo.due_at or books.now) > books.now
    frontier.change_todo(books, todo, {"asleep": False, "wait_for": None, "not_before": None})
    if todo.attempts.not_before:
        books.record(ev.WaitEnded(todo_id=todo_id))
    return [todo_id] * bool(was_waiting)


def wait_is_over(books: Books, todo_id: str, command: str) -> None:
    if (todo := books.todo(todo_id)).wait_for == command:
        frontier.change_todo(books, todo, {"wait_for": None})


def edit_todo(books: Books, todo_id: str, changes: Mapping[str, object]) -> Todo:
    todo = books.todo(todo_id)
    if todo.status != "open":
        raise Conflict(f"{todo_id} of Goal {books.goal.goal_id} is already {todo.status}.")
    frontier.change_todo(books, todo, changes)
    frontier.refuse_cycle(books, [todo_id])
    return todo


def move_todo(books: Books, todo_id: str, before: str | None) -> Todo:
    others = [todo for todo in books.todos() if todo.todo_id != todo_id]
    first = min((todo for todo in others if todo.status == "open"), key=lambda todo: todo.priority, default=None)
    target = books.todo(before) if before else first or books.todo(todo_id)
    floor = max((todo.position for todo in others if todo.position < target.position), default=0)
    return edit_todo(books, todo_id, {"priority": target.priority, "position": (floor + target.position) / 2})


def lift_stall(books: Books) -> None:
    books.record(ev.StallLifted())
    for todo in books.todos("stalled"):
        books.record(ev.TodoReset(todo_id=todo.todo_id))


def add_todo(books: Books, todo: NewTodo) -> Todo:
    if getting_nowhere(books):
        lift_stall(books)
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
