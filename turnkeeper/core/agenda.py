"""Which Turns a Goal's workflow should start next, or how long it should sleep."""

from itertools import count

from turnkeeper.core.admission import admit
from turnkeeper.core.books import Books, ref_of
from turnkeeper.core.decision import AT_REST, awaits_verdict, decide
from turnkeeper.core.models import Turn
from turnkeeper.core.refs import MANAGED_AGENT, Agenda, Role, TurnRef


def awaiting_work(books: Books) -> list[Turn]:
    """The Turns that need a workflow. A crash, a resume or a wiped Temporal store can leave one without."""
    return [] if books.goal.stop_reason else [turn for turn in books.unfinished() if turn.managed or turn.owes_steps]


def roles_needed(books: Books) -> set[Role]:
    """What workers must be there for, if the Goal is to go on."""
    goal, turns = books.goal, books.unfinished()
    if goal.stop_reason:
        return set()
    if (goal.started and decide(books).action not in AT_REST) or any(t.managed and not t.result for t in turns):
        return {"agents", "settlement"}
    return {"settlement"} if any(turn.owes_steps for turn in turns) else set()


def agenda(books: Books, running: list[TurnRef], *, wait: bool, draining: bool) -> Agenda:
    """Ask it without writing: it tries out admissions, to see how many lanes have work."""
    goal = books.goal
    if draining or goal.stop_reason:
        return Agenda(decide(books).action, last=True)
    start = [ref for turn in awaiting_work(books) if (ref := ref_of(goal, turn)) not in running]
    if not start and not running and awaits_verdict(books) and goal.current_verdict is None:
        return Agenda("wait", judge=True)
    lanes = [MANAGED_AGENT, *(f"{MANAGED_AGENT}-{number}" for number in range(2, goal.spec.parallel + 1))]
    busy = [ref.agent_id for ref in (*running, *start)]
    free = [lane for lane in lanes if lane not in busy][: max(0, len(lanes) - len(busy))]
    if not free:
        return Agenda("run", start)
    for ref in running:
        if books.find_turn(ref.agent_id, ref.turn_id) is None:  # Its own `admit` is on the way.
            admit(books, ref, managed=True)
    for lane in free:
        ruling = admit(books, fresh := _fresh(books, lane), managed=True)
        if ruling.turn is None:
            break
        start.append(fresh)
    if not start and not running:
        if ruling.action == "terminal_no_followup":
            # The Turn that covered the frontier has only settled. The next one applies terminal stop.
            return Agenda(ruling.action, [fresh], last=True)
        if ruling.action in AT_REST or not wait:
            return Agenda(ruling.action, last=True)
    sleep = (ruling.retry_at - books.now).total_seconds() if ruling.retry_at else None
    return Agenda(ruling.action, start, sleep_seconds=sleep)


def _fresh(books: Books, lane: str) -> TurnRef:
    ids = (f"turn-{number}" for number in count(books.goal.turns + 1))
    return TurnRef(books.goal.goal_id, lane, next(name for name in ids if books.find_turn(lane, name) is None))
