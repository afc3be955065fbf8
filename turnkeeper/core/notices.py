"""What the owner is told of: a Gate, a halt and the end. Each is queued with the change that causes it."""

from turnkeeper.core import events as ev
from turnkeeper.core.books import Books
from turnkeeper.core.decision import awaits_verdict, decide, how_to_answer
from turnkeeper.core.text import one_line


def queue_notices(books: Books, recorded: list[ev.Event]) -> None:
    """Every change to the ledger ends with this."""
    goal = books.goal
    if not goal.spec.notify or not recorded:
        return
    for gate in [event for event in recorded if isinstance(event, ev.GateOpened)]:
        text = f"{one_line(gate.question, 1000)} {how_to_answer(goal.goal_id, gate.gate_id, gate.weakening)}"
        books.record(ev.NoticeQueued(kind="gate", text=text))
    if books.unfinished() or goal.stop_reason or (awaits_verdict(books) and not goal.current_verdict):
        return
    ruling = decide(books)
    rest = ruling.action if ruling.action in ("halted", "terminal_no_followup") else None
    if rest != goal.announced:
        books.record(ev.RestAnnounced(action=rest))
        if rest:
            books.record(ev.NoticeQueued(kind="halted" if rest == "halted" else "ended", text=ruling.reason))


def note_delivery(books: Books, seq: int, delivered: bool) -> None:
    if seq > (books.goal.notices_sent if delivered else books.goal.notices_tried):
        books.record(ev.NoticeTried(seq=seq, delivered=delivered))
