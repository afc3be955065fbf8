"""The owner's commands on a Goal, such as stop, resume and answer, and the results of checks outside any Turn."""

from collections.abc import Mapping

from turnkeeper.core import events as ev
from turnkeeper.core import frontier, limits, unapproved
from turnkeeper.core.closing import ask_for_approval
from turnkeeper.core.decision import AT_REST, awaits_final_check, blocking_gates, decide, getting_nowhere
from turnkeeper.core.errors import BadInput, Conflict
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import MAX_NOTES, CheckRun, FinalCheckResult, Gate, Goal, Place, Todo
from turnkeeper.core.spec import NewTodo
from turnkeeper.core.text import head

APPROVED = "Approved, with --approve."


def start(state: GoalState) -> None:
    """Mark the Goal as one that workers should run."""
    if not state.goal.started:
        state.record(ev.GoalStarted())


def move(state: GoalState, place: Place) -> None:
    """Give the Goal another place to work. It is refused while a Turn is unfinished."""
    if turns := state.unfinished():
        raise Conflict(f"Goal {state.goal.goal_id} cannot move while Turn {turns[0].turn_id} is unfinished.")
    if state.goal.is_diverted:
        raise Conflict(f"Goal {state.goal.goal_id} cannot move while work waits for approval.")
    state.record(ev.GoalMoved(place=place))


def follow_repository(state: GoalState, place: Place) -> Goal:
    """Record the new path of a repository that the owner has moved."""
    if state.goal.place != place:
        state.record(ev.RepositoryMoved(place=place))
    return state.goal


def clear(state: GoalState) -> Goal:
    """Mark the Goal's workspaces and logs for removal. It is refused while the Goal still has work."""
    goal = state.goal
    if turns := state.unfinished():
        turn = turns[0]
        how = (
            f"its lease expires at {turn.lease_expires_at:%H:%M %Z}"
            if turn.lease_expires_at
            else "it is run to its end"
        )
        must_resume = goal.stop_reason and not turn.lease_expires_at
        advice = f" Begin with: turnkeeper resume {goal.goal_id}" if must_resume else ""
        raise Conflict(f"Goal {goal.goal_id} has Turn {turn.turn_id} until {how}.{advice}")
    if decide(state).action not in AT_REST:
        raise Conflict(
            f"Goal {goal.goal_id} has not finished. To give it up, first run: turnkeeper stop {goal.goal_id}"
        )
    if not goal.cleared:
        state.record(ev.GoalCleared())
    return goal


def stop(state: GoalState, reason: str = "The owner stopped this Goal.") -> None:
    if not state.goal.stop_reason:
        state.record(ev.GoalStopped(reason=reason))


def resume(state: GoalState) -> None:
    """Lift a stop; else a halt for getting nowhere; else a wait. A Limit is lifted only by raising it."""
    if state.goal.stop_reason:
        state.record(ev.GoalResumed())
    elif getting_nowhere(state):
        lift_stall(state)
    else:
        _end_agents_waits(state)


def _end_agents_waits(state: GoalState) -> list[str]:
    """End the waits that agents and providers asked for. Return the ids of the Todos, or the Goal, affected."""
    goal = state.goal
    waits = {todo.todo_id: todo.attempts.not_before for todo in state.todos("ready")}
    goals_wait = max([goal.replan.not_before or state.now, *limits.provider_waits(state)])
    ended = [todo_id for todo_id, until in (*waits.items(), (None, goals_wait)) if until and until > state.now]
    for todo_id in ended:
        state.record(ev.WaitEnded(todo_id=todo_id))
    return [todo_id or goal.goal_id for todo_id in ended]


def wake(state: GoalState, todo_id: str | None) -> list[str]:
    """End one Todo's wait or, with no `todo_id`, every sleep and every agent's wait.

    Return the ids of what was woken.
    """
    if todo_id is None:
        asleep = [todo for todo in state.todos() if todo.asleep and todo.status == "open"]
        for todo in asleep:
            frontier.change_todo(state, todo, {"asleep": False})
        return [todo.todo_id for todo in asleep] + _end_agents_waits(state)
    todo = state.todo(todo_id)
    was_waiting = todo.asleep or todo.wait_for or (todo.due_at or state.now) > state.now
    frontier.change_todo(state, todo, {"asleep": False, "wait_for": None, "not_before": None})
    if todo.attempts.not_before:
        state.record(ev.WaitEnded(todo_id=todo_id))
    return [todo_id] if was_waiting else []


def wait_is_over(state: GoalState, todo_id: str, command: str) -> None:
    """Record that a Todo's `--wait-for` command succeeded, unless the owner has changed the command since."""
    if (todo := state.todo(todo_id)).wait_for == command:
        frontier.change_todo(state, todo, {"wait_for": None})


def edit_todo(state: GoalState, todo_id: str, changes: Mapping[str, object]) -> Todo:
    todo = state.todo(todo_id)
    if todo.status != "open":
        raise Conflict(f"{todo_id} of Goal {state.goal.goal_id} is already {todo.status}.")
    frontier.change_todo(state, todo, changes)
    frontier.refuse_cycle(state, [todo_id])
    return todo


def move_todo(state: GoalState, todo_id: str, before: str | None) -> Todo:
    """Put a Todo just before another, or first. It takes the other's priority, since priority outranks position."""
    others = [todo for todo in state.todos() if todo.todo_id != todo_id]
    first = min((todo for todo in others if todo.status == "open"), key=lambda todo: todo.priority, default=None)
    target = state.todo(before) if before else first or state.todo(todo_id)
    floor = max((todo.position for todo in others if todo.position < target.position), default=0)
    return edit_todo(state, todo_id, {"priority": target.priority, "position": (floor + target.position) / 2})


def lift_stall(state: GoalState) -> None:
    """Lift a halt for getting nowhere, and give each stalled Todo a fresh count of tries."""
    state.record(ev.StallLifted())
    for todo in state.todos("stalled"):
        state.record(ev.TodoReset(todo_id=todo.todo_id))


def add_todo(state: GoalState, todo: NewTodo) -> Todo:
    """Add a Todo of the owner's. That also lifts a halt for getting nowhere."""
    if getting_nowhere(state):
        lift_stall(state)
    return frontier.add_todo(state, todo)


def answer(state: GoalState, gate_id: str, text: str | None) -> Gate:
    """Answer a Gate, or with no `text` approve it. Repeating an answer is harmless; changing it is refused."""
    gate, words = state.gate(gate_id), text or APPROVED
    if gate.answer is None:
        state.record(ev.GateAnswered(gate_id=gate_id, answer=words, approved=text is None))
        if gate.landed and text is not None:
            if getting_nowhere(state):
                lift_stall(state)
            unapproved.add_mending_todo(state, gate)
    elif gate.answer != words:
        raise Conflict(f"{gate_id} of Goal {state.goal.goal_id} is already answered: {head(gate.answer, 200)}")
    return gate


def leave_note(state: GoalState, text: str) -> None:
    """Queue a note for the next Turn that runs an agent."""
    if len(state.goal.notes) >= MAX_NOTES:
        raise BadInput(f"Goal {state.goal.goal_id} already has {MAX_NOTES} notes waiting for its next Turn.")
    state.record(ev.NoteLeft(text=text))


def record_baseline(state: GoalState, run: CheckRun) -> None:
    """Store the first run of `--check`, made before any work, unless the command has changed since."""
    if state.goal.baseline is None and run.command == state.goal.spec.check:
        state.record(ev.BaselineChecked(run=run))


def record_verdict(state: GoalState, verdict: FinalCheckResult) -> None:
    """Store the result of `--done-when` for a Goal with `--no-replan`, unless the Todos have changed since."""
    if awaits_final_check(state) and verdict.frontier_version == state.goal.frontier_version:
        state.record(ev.VerdictRecorded(verdict=verdict))
        if verdict.run.protected_change and not blocking_gates(state):
            ask_for_approval(state, None, verdict.run, None)
