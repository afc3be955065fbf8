"""From a launch to a stored result."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

from turnkeeper.core import events as ev
from turnkeeper.core import limits, screening
from turnkeeper.core.agent_choice import AgentChoice, parse_agent
from turnkeeper.core.closing import backoff, close, fail, open_gate
from turnkeeper.core.errors import Conflict, LateResult, Superseded
from turnkeeper.core.goal_state import GoalState, turn_of
from turnkeeper.core.models import AgentSession, Screening, Snapshot, Turn
from turnkeeper.core.payloads import TurnRef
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
class UsageReading:
    """What one launch has used since its previous reading."""

    usage: Usage
    time: timedelta
    session: AgentSession | None = None


def withdrawn(state: GoalState, turn: Turn) -> str | None:
    """Why the Turn's work is no longer wanted, if it is not."""
    if turn.todo_id and state.todo(turn.todo_id).status != "open":
        return f"{turn.todo_id} was closed while Turn {turn.turn_id} held it."
    return None


def unwanted(state: GoalState, ref: TurnRef, launch: int) -> str | None:
    """Why nobody is waiting for that launch any more."""
    turn = turn_of(state, ref)
    if turn.launches != launch or turn.phase == "closed":
        return "Another attempt has taken over this Turn."
    return state.goal.stop_reason or withdrawn(state, turn)


def interruption(state: GoalState, ref: TurnRef, launch: int, unrecorded: UsageReading) -> str | None:
    """Why a running agent must end now, if it must. Ask it without writing."""
    meter(state, ref, unrecorded)
    return unwanted(state, ref, launch) or limits.used_up(state.goal)


def account_for_crash(state: GoalState, ref: TurnRef) -> None:
    """Charge the time that an earlier launch, which never reported back, may have run unrecorded."""
    turn = turn_of(state, ref)
    if turn.phase == "execute":
        meter(state, ref, UsageReading(Usage(), min(state.now - turn.metered_at, METER_INTERVAL), turn.session))
        _estimate_cost(state, ref)


def _estimate_cost(state: GoalState, ref: TurnRef) -> None:
    """Cost a killed launch at the Goal's rate so far, if its agent gives its cost only at the end."""
    turn, total = turn_of(state, ref), state.goal.usage
    session, costed = turn.session, total.tokens - turn.uncosted_tokens
    kind = state.agent_kinds.get(parse_agent(session.agent).kind) if session else None
    if not (turn.uncosted_tokens and session and kind and kind.reports == "cost_at_end"):
        return
    rate = total.cost_usd / costed if total.cost_usd and costed > 0 else UNKNOWN_RATE
    estimate = Usage(cost_usd=round(min(rate * turn.uncosted_tokens, MAX_MONEY), 6))
    # A resumed conversation's total may turn out to include that launch.
    meter(
        state, ref, UsageReading(estimate, timedelta(), session.model_copy(update={"total": session.total + estimate}))
    )


def launch(state: GoalState, ref: TurnRef, earlier: Snapshot | None) -> tuple[Turn, AgentChoice | None]:
    """Count a launch, which fences off every earlier one; or release the Turn if none is allowed."""
    turn = turn_of(state, ref)
    agent = limits.agent_for(state, turn.todo_id)
    if turn.phase != "execute":
        return turn, None
    reason = state.goal.stop_reason or withdrawn(state, turn) or limits.reached(state.goal)
    if closed := limits.hours_hold(state):  # A retry after a crash can come at any hour.
        reason = reason or closed.reason
    if reason or agent is None:
        close(state, turn, "released", reason or "No agent is free to launch.", snapshot=earlier)
        return turn, None
    state.record(ev.AgentLaunched(effect_id=turn.effect_id, agent=agent.label, launch=turn.launches + 1))
    return turn, agent


def meter(state: GoalState, ref: TurnRef, reading: UsageReading) -> None:
    """Usage is never fenced: a replaced attempt has spent it all the same."""
    effect_id, time, usage = turn_of(state, ref).effect_id, max(reading.time, timedelta()), reading.usage
    if price := state.goal.spec.price:
        cost = (usage.input_tokens * price.input + usage.output_tokens * price.output) / 1_000_000
        usage = usage.model_copy(update={"cost_usd": min(cost, MAX_MONEY) if usage.tokens else None})
    state.record(ev.UsageRecorded(effect_id=effect_id, usage=usage, time=time, session=reading.session))


def finish_launch(
    state: GoalState,
    ref: TurnRef,
    launch: int,
    agent: str,
    report: TurnResult | Failure,
    reading: UsageReading,
    snapshot: Snapshot | None,
    found: Screening | None = None,
) -> Turn:
    turn = turn_of(state, ref)
    if turn.launches != launch or turn.phase != "execute":
        raise Superseded(f"Launch {launch} of Turn {ref.turn_id} was replaced, so its result is refused.")
    meter(state, ref, reading)
    screening.record(state, turn, found)
    if isinstance(report, Failure):
        _estimate_cost(state, ref)
    if isinstance(report, TurnResult):
        state.record(ev.ResultStored(effect_id=turn.effect_id, result=report, draft=snapshot))
    elif report.kind in ("failed", "timed_out"):
        fail(state, turn, report.reason, report.output, snapshot)
    else:
        close(state, turn, "released", report.reason, snapshot=snapshot)
        _await_provider(state, agent, report)
    return turn


def _await_provider(state: GoalState, agent: str, failure: Failure) -> None:
    overloads, usual = state.goal.overloads, state.goal.spec.chosen_agent
    if failure.kind == "usage_limit":
        reset = failure.retry_at if failure.retry_at and failure.retry_at > state.now else None
        state.record(ev.AgentParked(agent=agent, until=reset or state.now + UNKNOWN_RESET, overloaded=False))
    elif failure.kind == "overload" and overloads < MAX_OVERLOADS:
        until = state.now + backoff(FIRST_OVERLOAD_WAIT, overloads)
        state.record(ev.AgentParked(agent=agent, until=until, overloaded=True))
    elif failure.kind != "interrupted" and agent not in ("", usual and usual.label):
        # A fallback that needs the owner must not hold up the usual agent.
        state.record(ev.AgentParked(agent=agent, until=state.now + BROKEN_ALTERNATIVE_WAIT, overloaded=False))
    elif failure.kind != "interrupted" and all(gate.todo_id for gate in state.open_gates()):
        open_gate(state, None, f"{failure.reason} Mend that, then answer to carry on.")


def give_up(state: GoalState, ref: TurnRef, launches: int, failure: Failure) -> Turn:
    """Release a Turn whose workspace could not be made ready, unless another attempt has launched it since."""
    turn = turn_of(state, ref)
    if turn.phase == "execute" and turn.launches == launches:
        close(state, turn, "released", failure.reason)
        _await_provider(state, "", failure)
    return turn


def takes_result(state: GoalState, ref: TurnRef, result: TurnResult) -> bool:
    """Whether a host's result is new. One that the Turn cannot have is refused."""
    turn = turn_of(state, ref)
    if turn.result == result:
        return False
    if turn.result:
        raise Conflict(f"Turn {ref.turn_id} of Goal {ref.goal_id} already has a different result.")
    if turn.ending:
        raise LateResult(f"{turn.ending.reason} Ask should-run with a new Turn id.")
    if turn.managed:
        raise Conflict(f"Turn {ref.turn_id} of Goal {ref.goal_id} is run by a worker, which stores its result.")
    return True


def submit(
    state: GoalState, ref: TurnRef, result: TurnResult, snapshot: Snapshot | None, found: Screening | None = None
) -> None:
    if takes_result(state, ref, result):
        turn = turn_of(state, ref)
        meter(state, ref, UsageReading(result.usage or Usage(), state.now - turn.metered_at))
        screening.record(state, turn, found)
        state.record(ev.ResultStored(effect_id=turn.effect_id, result=result, draft=snapshot))
