"""Which Turns a Goal's workflow should start next, or how long it should sleep."""

from itertools import count

from turnkeeper.core.admission import admit
from turnkeeper.core.decision import AT_REST, awaits_final_check, decide
from turnkeeper.core.goal_state import GoalState, ref_of
from turnkeeper.core.models import Turn
from turnkeeper.core.payloads import MANAGED_AGENT, Agenda, Role, TurnRef


def awaiting_work(state: GoalState) -> list[Turn]:
    """The Turns that need a workflow. A crash, a resume or a wiped Temporal store can leave one without."""
    return [] if state.goal.stop_reason else [turn for turn in state.unfinished() if turn.managed or turn.owes_steps]


def roles_needed(state: GoalState) -> set[Role]:
    """What workers must be there for, if the Goal is to go on."""
    goal, turns = state.goal, state.unfinished()
    if goal.stop_reason:
        return set()
    if (goal.started and decide(state).action not in AT_REST) or any(t.managed and not t.result for t in turns):
        return {"agents", "settlement"}
    return {"settlement"} if any(turn.owes_steps for turn in turns) else set()


def agenda(state: GoalState, running: list[TurnRef], *, wait: bool, draining: bool) -> Agenda:
    """Ask it without writing: it tries out admissions, to see how many lanes have work."""
    goal = state.goal
    if draining or goal.stop_reason:
        return Agenda(decide(state).action, last=True)
    start = [ref for turn in awaiting_work(state) if (ref := ref_of(goal, turn)) not in running]
    if not start and not running and awaits_final_check(state) and goal.current_verdict is None:
        return Agenda("wait", judge=True)
    lanes = [MANAGED_AGENT, *(f"{MANAGED_AGENT}-{number}" for number in range(2, goal.spec.parallel + 1))]
    busy = [ref.agent_id for ref in (*running, *start)]
    free = [lane for lane in lanes if lane not in busy][: max(0, len(lanes) - len(busy))]
    if not free:
        return Agenda("run", start)
    for ref in running:
        if state.find_turn(ref.agent_id, ref.turn_id) is None:  # Its own `admit` is on the way.
            admit(state, ref, managed=True)
    for lane in free:
        ruling = admit(state, fresh := _fresh(state, lane), managed=True)
        if ruling.turn is None:
            break
        start.append(fresh)
    if not start and not running:
        if ruling.action == "terminal_no_followup":
            # The Turn that covered the frontier has only settled. The next one applies terminal stop.
            return Agenda(ruling.action, [fresh], last=True)
        if ruling.action in AT_REST or not wait:
            return Agenda(ruling.action, last=True)
    sleep = (ruling.retry_at - state.now).total_seconds() if ruling.retry_at else None
    return Agenda(ruling.action, start, sleep_seconds=sleep)


def _fresh(state: GoalState, lane: str) -> TurnRef:
    ids = (f"turn-{number}" for number in count(state.goal.turns + 1))
    return TurnRef(state.goal.goal_id, lane, next(name for name in ids if state.find_turn(lane, name) is None))
