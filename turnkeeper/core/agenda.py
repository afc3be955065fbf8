"""Which Turns a Goal's workflow should start next, or how long it should sleep."""

from itertools import count

from turnkeeper.core.books import Books, ref_of
from turnkeeper.core.decision import AT_REST, awaits_verdict, decide
from turnkeeper.core.refs import MANAGED_AGENT, Agenda, TurnRef


def loose_turns(books: Books) -> list[TurnRef]:
    """The Turns that need a workflow. A crash, a resume or a wiped Temporal store can leave one without."""
    return [ref_of(books.goal, turn) for turn in books.unfinished() if turn.managed or turn.owes_steps]


def agenda(books: Books, running: list[TurnRef], *, wait: bool, draining: bool) -> Agenda:
    goal = books.goal
    ruling = decide(books, MANAGED_AGENT)
    if draining or goal.stop_reason:
        return Agenda(ruling.action, last=True)
    ours = loose_turns(books)
    if ours or running:
        return Agenda(ruling.action, start=[ref for ref in ours if ref not in running])
    if awaits_verdict(books) and goal.current_verdict is None:
        return Agenda(ruling.action, judge=True)
    if ruling.admits:
        return Agenda(ruling.action, start=[_fresh(books)])
    if ruling.action == "terminal_no_followup":
        # The Turn that covered the frontier has only settled. The next one applies terminal stop.
        return Agenda(ruling.action, start=[_fresh(books)], last=True)
    if ruling.action in AT_REST or not wait:
        return Agenda(ruling.action, last=True)
    sleep = (ruling.retry_at - books.now).total_seconds() if ruling.retry_at else None
    return Agenda(ruling.action, sleep_seconds=sleep)


def _fresh(books: Books) -> TurnRef:
    ids = (f"turn-{number}" for number in count(books.goal.turns + 1))
    unused = next(turn_id for turn_id in ids if books.find_turn(MANAGED_AGENT, turn_id) is None)
    return TurnRef(books.goal.goal_id, MANAGED_AGENT, unused)
