"""From a launch to a stored result."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

from turnkeeper.core import events as ev
from turnkeeper.core import limits, screening
from turnkeeper.core.books import Books, turn_of
from turnkeeper.core.choice import AgentChoice
from turnkeeper.core.closing import backoff, close, fail, open_gate
from turnkeeper.core.errors import Conflict, LateResult, Superseded
from turnkeeper.core.models import Draft, Screening, Session, Turn
from turnkeeper.core.refs import TurnRef
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.values import MAX_MONEY

# A running agent's time is recorded this often, so a killed worker has missed no more than this.
METER_INTERVAL = timedelta(seconds=15)
FIRST_OVERLOAD_WAIT = timedelta(seconds=15)
MAX_OVERLOADS = 8
# Dollars a token, where nothing better is known. It is meant to err on the high side.
UNKNOWN_RATE = Decimal(10) / 1_000_000
BROKEN_ALTERNATIVE_WAIT = timedelta(hours=1)
UNKNOWN_RESET = timedelta(minutes=30)


@dataclass(frozen=True)
class Failure:
    """Why a launch gave no result. Only the first two kinds are the agent's own doing."""

    kind: Literal["failed", "timed_out", "interrupted", "usage_limit", "overload", "needs_owner"]
    reason: str
    output: str = ""
    retry_at: datetime | None = None
    # What a malformed result says that it used.
    usage: Usage | None = None


@dataclass(frozen=True)
class Reading:
    """What one launch has used since its previous reading."""

    usage: Usage
    time: timedelta
    session: Session | None = None


def withdrawn(books: Books, turn: Turn) -> str | None:
    """Why the Turn's work is no longer wanted, if it is not."""
    if turn.todo_id and books.todo(turn.todo_id).status != "open":
        return f"{turn.todo_id} was closed while Turn {turn.turn_id} held it."
    return None


def unwanted(books: Books, ref: TurnRef, launch: int) -> str | None:
    """Why nobody is waiting for that launch any more."""
    turn = turn_of(books, ref)
    if turn.launches != launch or turn.ending:
        return "Another attempt has taken over this Turn."
    return books.goal.stop_reason or withdrawn(books, turn)


def interruption(books: Books, ref: TurnRef, launch: int, unrecorded: Reading) -> str | None:
    """Why a running agent must end now, if it must. Ask it without writing."""
    meter(books, ref, unrecorded)
    return unwanted(books, ref, launch) or limits.used_up(books.goal)


def account_for_crash(books: Books, ref: TurnRef) -> None:
    """Charge the time that an earlier launch, which never reported back, may have run unrecorded."""
    turn = turn_of(books, ref)
    if turn.result is None and not turn.ending:
        meter(books, ref, Reading(Usage(), min(books.now - turn.metered_at, METER_INTERVAL), turn.session))
        _estimate_cost(books, ref)


def _estimate_cost(books: Books, ref: TurnRef) -> None:
    """Claude Code gives its cost only at the end. A launch that is killed is costed at the Goal's rate so far."""
    turn, total = turn_of(books, ref), books.goal.usage
    session, costed = turn.session, total.tokens - turn.uncosted_tokens
    if not (turn.uncosted_tokens and session and session.agent.startswith("claude")):
        return
    rate = total.cost_usd / costed if total.cost_usd and costed > 0 else UNKNOWN_RATE
    estimate = Usage(cost_usd=round(min(rate * turn.uncosted_tokens, MAX_MONEY), 6))
    # A resumed conversation's total may turn out to include that launch.
    meter(books, ref, Reading(estimate, timedelta(), session.model_copy(update={"total": session.total + estimate})))


def launch(books: Books, ref: TurnRef, earlier: Draft | None) -> tuple[Turn, AgentChoice | None]:
    """Count a launch, which fences off every earlier one; or release the Turn if none is allowed."""
    turn = turn_of(books, ref)
    agent = limits.agent_for(books, turn.todo_id)
    if turn.result or turn.ending:
        return turn, None
    reason = books.goal.stop_reason or withdrawn(books, turn) or limits.reached(books.goal)
    if closed := limits.hours_hold(books):  # A retry after a crash can come at any hour.
        reason = reason or closed.reason
    if reason or agent is None:
        close(books, turn, "released", reason or "No agent is free to launch.", draft=earlier)
        return turn, None
    books.record(ev.AgentLaunched(effect_id=turn.effect_id, agent=agent.label, launch=turn.launches + 1))
    return turn, agent


def meter(books: Books, ref: TurnRef, reading: Reading) -> None:
    """Usage is never fenced: a replaced attempt has spent it all the same."""
    effect_id, time, usage = turn_of(books, ref).effect_id, max(reading.time, timedelta()), reading.usage
    if price := books.goal.spec.price:
        cost = (usage.input_tokens * price.input + usage.output_tokens * price.output) / 1_000_000
        usage = usage.model_copy(update={"cost_usd": min(cost, MAX_MONEY) if usage.tokens else None})
    books.record(ev.UsageRecorded(effect_id=effect_id, usage=usage, time=time, session=reading.session))


def finish_launch(
    books: Books,
    ref: TurnRef,
    launch: int,
    agent: str,
    report: TurnResult | Failure,
    reading: Reading,
    draft: Draft | None,
    found: Screening | None = None,
) -> Turn:
    turn = turn_of(books, ref)
    if turn.launches != launch or turn.result or turn.ending:
        raise Superseded(f"Launch {launch} of Turn {ref.turn_id} was replaced, so its result is refused.")
    meter(books, ref, reading)
    screening.record(books, turn, found)
    if isinstance(report, Failure):
        _estimate_cost(books, ref)
    if isinstance(report, TurnResult):
        books.record(ev.ResultStored(effect_id=turn.effect_id, result=report, draft=draft))
    elif report.kind in ("failed", "timed_out"):
        fail(books, turn, report.reason, report.output, draft)
    else:
        close(books, turn, "released", report.reason, draft=draft)
        _await_provider(books, agent, report)
    return turn


def _await_provider(books: Books, agent: str, failure: Failure) -> None:
    overloads, usual = books.goal.overloads, books.goal.spec.chosen_agent
    if failure.kind == "usage_limit":
        reset = failure.retry_at if failure.retry_at and failure.retry_at > books.now else None
        books.record(ev.AgentParked(agent=agent, until=reset or books.now + UNKNOWN_RESET, overloaded=False))
    elif failure.kind == "overload" and overloads < MAX_OVERLOADS:
        until = books.now + backoff(FIRST_OVERLOAD_WAIT, overloads)
        books.record(ev.AgentParked(agent=agent, until=until, overloaded=True))
    elif failure.kind != "interrupted" and agent not in ("", usual and usual.label):
        # A fallback that needs the owner must not hold up the usual agent.
        books.record(ev.AgentParked(agent=agent, until=books.now + BROKEN_ALTERNATIVE_WAIT, overloaded=False))
    elif failure.kind != "interrupted" and all(gate.todo_id for gate in books.open_gates()):
        open_gate(books, None, f"{failure.reason} Mend that, then answer to carry on.")


def give_up(books: Books, ref: TurnRef, launches: int, failure: Failure) -> Turn:
    """Release a Turn whose workspace could not be made ready, unless another attempt has launched it since."""
    turn = turn_of(books, ref)
    if turn.result is None and not turn.ending and turn.launches == launches:
        close(books, turn, "released", failure.reason)
        _await_provider(books, "", failure)
    return turn


def takes_result(books: Books, ref: TurnRef, result: TurnResult) -> bool:
    """Whether a host's result is new. One that the Turn cannot have is refused."""
    turn = turn_of(books, ref)
    if turn.result == result:
        return False
    if turn.result:
        raise Conflict(f"Turn {ref.turn_id} of Goal {ref.goal_id} already has a different result.")
    if turn.ending:
        raise LateResult(f"{turn.ending.reason} Ask should-run with a new Turn id.")
    if turn.managed:
        raise Conflict(f"Turn {ref.turn_id} of Goal {ref.goal_id} is run by a worker, which stores its result.")
    return True


def submit(books: Books, ref: TurnRef, result: TurnResult, draft: Draft | None, found: Screening | None = None) -> None:
    if takes_result(books, ref, result):
        turn = turn_of(books, ref)
        meter(books, ref, Reading(result.usage or Usage(), books.now - turn.metered_at))
        screening.record(books, turn, found)
        books.record(ev.ResultStored(effect_id=turn.effect_id, result=result, draft=draft))
