"""The Decision: should this Turn run, and on what?

`decide` tries the rows of the table in docs/concepts.md in order, and the first that matches wins. It records nothing,
so the same function serves admission, the Goal's workflow and `status`.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from turnkeeper.core import limits, review, scoring
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Gate, Goal, Todo, Turn
from turnkeeper.core.text import last_lines, one_line

Action = Literal["paused", "settled", "closed", "settle", "terminal_no_followup", "halted", "wait", "replan", "run"]
# A Goal in one of these states stays there until its owner acts.
AT_REST: tuple[Action, ...] = ("paused", "halted", "terminal_no_followup")


@dataclass(frozen=True)
class Ruling:
    """The answer of `decide`. `views.envelope` turns it into the Decision that callers see."""

    action: Action
    reason: str
    turn: Turn | None = None
    todo: Todo | None = None
    obligation_id: str | None = None
    retry_at: datetime | None = None

    @property
    def admits(self) -> bool:
        """Whether this is an offer to admit a new Turn, as opposed to the state of one that exists."""
        return self.turn is None and self.action in ("run", "replan")


def decide(state: GoalState, agent_id: str | None = None, turn_id: str | None = None) -> Ruling:
    """Say what a Turn should do now. With no `turn_id` it is a new Turn, and with no `agent_id` it is any agent's."""
    goal = state.goal
    turn = state.find_turn(agent_id, turn_id) if agent_id and turn_id else None
    if goal.stop_reason:
        reason = f"{goal.stop_reason} Carry on with: turnkeeper resume {goal.goal_id}"
        return _ruling_about(state, turn, "paused", reason) if turn else Ruling("paused", reason)
    if turn:
        return _ruling_for_phase(state, turn)
    for earlier in state.unfinished():
        if earlier.owes_steps and agent_id in (None, earlier.agent_id):
            return _ruling_for_phase(state, earlier)
    if is_terminal(state) and not state.unfinished():
        reason = f"No Todo is open, and `{goal.spec.final_check}` passed. {scoring.outcome(goal)}"
        return Ruling("terminal_no_followup", reason.strip())
    if halt := limits.why_no_more_launches(goal) or getting_nowhere(state):
        return Ruling("halted", halt)
    if hold := limits.hold(state) or review.hold(state):
        return Ruling("wait", hold.reason, retry_at=hold.until)
    if all(gate.todo_id for gate in state.open_gates()):
        if why := _why_replan_is_due(state):
            return Ruling("replan", why, obligation_id=f"replan-{goal.replans + 1}")
        if todo := state.next_todo(held=[turn.todo_id for turn in state.unfinished() if turn.todo_id]):
            return Ruling("run", f"{todo.todo_id} is ready.", todo=todo)
    return _wait_ruling(state)


def is_at_rest(state: GoalState) -> bool:
    """Say whether nothing more will happen until the owner acts.

    A `halted` Decision is not enough. A Limit halts the next Turn as soon as the last allowed one is launched, and that
    Turn, or the final check after it, may yet end the Goal.
    """
    action = decide(state).action
    is_judged = not (state.goal.started and has_checks_due(state))
    return action == "paused" or (action in AT_REST and not state.unfinished() and is_judged)


def _ruling_about(state: GoalState, turn: Turn, action: Action, reason: str) -> Ruling:
    return Ruling(action, reason, turn, state.todo(turn.todo_id) if turn.todo_id else None, turn.obligation_id)


def _ruling_for_phase(state: GoalState, turn: Turn) -> Ruling:
    """Return the Ruling for a Turn that is already admitted, from its phase."""
    if turn.ending:
        return _ruling_about(state, turn, "closed", turn.ending.reason)
    if turn.phase == "settled":
        return _ruling_about(state, turn, "settled", f"Turn {turn.turn_id} is settled.")
    delay = f" {turn.delay}" if turn.delay else ""
    if turn.owes_steps:
        return _ruling_about(state, turn, "settle", f"Turn {turn.turn_id} owes {', '.join(turn.remaining)}.{delay}")
    binding = turn.todo_id or turn.obligation_id
    action: Action = "run" if turn.todo_id else "replan"
    return _ruling_about(state, turn, action, f"Turn {turn.turn_id} holds {binding}.{delay}")


def blocking_gates(state: GoalState) -> list[Gate]:
    """Return the open Gates that hold work up. One about work on the unapproved branch holds up only the Goal's end."""
    return [gate for gate in state.open_gates() if not gate.landed]


def _is_frontier_covered(state: GoalState) -> bool:
    """Say whether nothing is open, and a replan or the final check has found the present Todos to be enough."""
    goal = state.goal
    if goal.open_todos or blocking_gates(state):
        return False
    if goal.has_no_replans and (verdict := goal.current_verdict):
        return verdict.run.passed
    return goal.covered_version == goal.frontier_version


def _agent_did_no_work(goal: Goal) -> bool:
    """For a routine's Goal that is no reason to halt, since most of its runs may well find nothing to do."""
    return goal.agent_skips > 0 and goal.agent_dones == 0 and not goal.made_by


def _misses_target(goal: Goal) -> bool:
    return goal.spec.target is not None and not goal.has_reached_target


def _nothing_to_show(goal: Goal) -> str:
    if not goal.findings:
        return "The agent skipped every Todo."
    return f"No Todo changed any file. Read what the agent found with: turnkeeper report {goal.goal_id}."


def is_terminal(state: GoalState) -> bool:
    """Say whether the Goal has ended well. It has not if the agent has no work to show, or fell short of the target."""
    goal = state.goal
    is_success = not (_agent_did_no_work(goal) or _misses_target(goal))
    return _is_frontier_covered(state) and is_success and not (goal.is_diverted or goal.is_behind)


def found_nothing(state: GoalState) -> bool:
    """Say whether this is a routine's Goal that has ended with nothing to show. Nobody is told of such a Goal."""
    goal = state.goal
    has_landed = goal.agent_dones or goal.head not in (goal.place.start, goal.merged_base)
    has_opened = goal.pull_request is not None and goal.pull_request.number is not None
    return bool(goal.made_by) and not (has_landed or has_opened or state.unfinished()) and is_terminal(state)


def getting_nowhere(state: GoalState) -> str | None:
    """Return why the Goal should halt for lack of progress, with advice for the owner, or None."""
    goal = state.goal
    advice = f"Add a Todo (turnkeeper todo add {goal.goal_id} TITLE), or: turnkeeper resume {goal.goal_id}"
    if _is_frontier_covered(state):
        if _misses_target(goal):
            return f"{scoring.outcome(goal)} {advice}"
        return f"{_nothing_to_show(goal)} {advice}" if _agent_did_no_work(goal) else None
    if goal.has_no_replans:
        verdict = None if blocking_gates(state) else goal.current_verdict
        return f"No Todo is open, but {verdict.run.verdict}. {advice}" if verdict else None
    if goal.idle_replans < 2:
        return None
    failing = [todo for kind in ("stalled", "ready") for todo in state.todos(kind, 1)]
    last = next((f"{t.todo_id}: {t.attempts.feedback}" for t in failing if t.attempts.feedback), None)
    cause = f" Last failure: {_gist(text)}" if (text := last or goal.replan.feedback) else ""
    return f"Getting nowhere: two replans with no Todo done between them.{cause} {advice}"


def _gist(feedback: str) -> str:
    """Return why a Turn failed, and the end of the check's output, where test runners put their summary."""
    reason, _, output = feedback.partition("\n")
    return " ".join([one_line(reason, 300), *last_lines(output, 2)])


def awaits_final_check(state: GoalState) -> bool:
    """Say whether the Goal has no replans and no work left, so that `--done-when` alone decides if it has ended."""
    goal = state.goal
    return goal.has_no_replans and not (goal.stop_reason or goal.open_todos or state.unfinished())


def awaits_catch_up(state: GoalState) -> bool:
    """Say whether the Goal must merge another branch, and has no Turn to come that would do so first."""
    goal = state.goal
    has_no_turn_to_come = goal.has_no_replans or goal.covered_version == goal.frontier_version
    return goal.is_behind and has_no_turn_to_come and not (goal.stop_reason or goal.open_todos or state.unfinished())


def awaits_total(state: GoalState) -> bool:
    """Say whether the Goal is coming to rest with gains that have not been measured together."""
    goal = state.goal
    if not goal.search.gains or goal.search.total or goal.stop_reason or state.unfinished():
        return False
    return bool(awaits_final_check(state) or limits.why_no_more_launches(goal) or getting_nowhere(state))


def has_checks_due(state: GoalState) -> bool:
    """Say whether a check that belongs to no Turn is due: the final check, that of a merge, or the total gain."""
    is_unjudged = awaits_final_check(state) and state.goal.current_verdict is None
    return is_unjudged or awaits_catch_up(state) or awaits_total(state)


def _why_replan_is_due(state: GoalState) -> str | None:
    """Return why a replan should run now, or None."""
    goal = state.goal
    held = any(turn.obligation_id for turn in state.unfinished())
    if goal.has_no_replans or held or (goal.replan.not_before or state.now) > state.now:
        return None
    if not goal.open_todos:
        return None if _is_frontier_covered(state) else "No Todo is open."
    stalled = state.todos("stalled", 1)
    return f"{stalled[0].todo_id} is not getting done." if stalled else None


def how_to_answer(goal_id: str, gate_id: str, asks_for_approval: bool) -> str:
    """Return the sentence that tells the owner which command answers a Gate."""
    reply = "--approve, or with TEXT to turn it down" if asks_for_approval else "TEXT"
    return f"Reply with: turnkeeper answer {goal_id} {gate_id} {reply}"


def _wait_ruling(state: GoalState) -> Ruling:
    """Return a `wait` Ruling that names what the Goal waits for, and when to ask again."""
    goal = state.goal
    times = [state.next_todo_time(), goal.replan.not_before]
    times += [turn.lease_expires_at for turn in state.unfinished()]
    retry_at = min((time for time in times if time and time > state.now), default=None)
    if gates := blocking_gates(state) or state.open_gates():
        gate = gates[0]
        reason = f"{one_line(gate.question, 400)} {how_to_answer(goal.goal_id, gate.gate_id, gate.asks_for_approval)}"
    elif turns := state.unfinished():
        reason = _ruling_for_phase(state, turns[0]).reason
    elif goal.is_diverted and not goal.open_todos:
        reason = goal.advance_delay or f"{goal.branch} has yet to move up to the approved work."
    elif awaits_catch_up(state):
        reason = f"{goal.followed_branch} has moved on, and has yet to be merged in and checked."
    elif awaits_final_check(state):
        reason = f"No Todo is open, and `{goal.spec.final_check}` has yet to judge the Goal."
    elif waiting := state.todos("waiting", 1):
        todo = waiting[0]
        cause = f"`{todo.wait_for}` to succeed" if todo.wait_for else f"turnkeeper wake {goal.goal_id} {todo.todo_id}"
        reason = f"{todo.todo_id} waits for {cause}"
    else:
        reason = f"Nothing is due yet. To go on now: turnkeeper wake {goal.goal_id} [TODO_ID]"
    return Ruling("wait", reason, retry_at=retry_at)
