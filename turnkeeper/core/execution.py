"""The `execute` phase of a Turn: launching its agent, recording what that uses, and storing its result.

A worker calls `launch`, then `meter` while the agent runs, then `finish_launch`. A self-driven host calls only
`submit`. A Turn is launched again after a crash, so launches are numbered, and only the latest may store a result.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

from turnkeeper.core import events as ev
from turnkeeper.core import limits, screening, subscription
from turnkeeper.core.agent_choice import AgentChoice, parse_agent
from turnkeeper.core.closing import backoff, close, fail, open_gate
from turnkeeper.core.errors import Conflict, LateResult, Superseded
from turnkeeper.core.goal_state import GoalState, turn_of
from turnkeeper.core.models import AgentSession, Denial, Screening, Snapshot, Turn, Window
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.spec import Price
from turnkeeper.core.values import MAX_MONEY

# A running agent's time is recorded this often, so a killed worker has missed no more than this.
METER_INTERVAL = timedelta(seconds=15)
FIRST_OVERLOAD_WAIT = timedelta(seconds=15)
MAX_OVERLOADS = 8
MAX_DENIALS = 20
BROKEN_ALTERNATIVE_WAIT = timedelta(hours=1)
UNKNOWN_RESET = timedelta(minutes=30)

FailureKind = Literal["failed", "timed_out", "interrupted", "usage_limit", "overload", "needs_owner", "unknown"]


@dataclass(frozen=True)
class Failure:
    """Why a launch gave no result. Only `failed` and `timed_out` count against the Todo.

    `unknown` never reaches the ledger: the launch gives it another class, by whether any work had been done.
    """

    kind: FailureKind
    reason: str
    output: str = ""
    retry_at: datetime | None = None
    # The usage that a result reported, if the rest of that result was malformed.
    usage: Usage | None = None


@dataclass(frozen=True)
class UsageReading:
    """What one launch has used since its previous reading."""

    usage: Usage
    time: timedelta
    session: AgentSession | None = None
    # The windows of the subscription that this kind of agent uses, if they have changed.
    windows: tuple[str, Sequence[Window]] | None = None
    # All that the launch has been denied so far.
    denials: Sequence[Denial] = ()
    # The model that the agent says it uses.
    model: str | None = None


def withdrawn(state: GoalState, turn: Turn) -> str | None:
    """Return why the Turn's work is no longer wanted, if its Todo has been closed meanwhile."""
    if turn.todo_id and state.todo(turn.todo_id).status != "open":
        return f"{turn.todo_id} was closed while Turn {turn.turn_id} held it."
    return None


def why_unwanted(state: GoalState, ref: TurnRef, launch: int) -> str | None:
    """Return why this launch's result would be of no use any more, or None."""
    turn = turn_of(state, ref)
    if turn.launches != launch or turn.phase == "closed":
        return "Another attempt has taken over this Turn."
    return state.goal.stop_reason or withdrawn(state, turn)


def why_agent_must_end(state: GoalState, ref: TurnRef, launch: int, unrecorded: UsageReading) -> str | None:
    """Return why a running agent must be ended now, or None.

    It records `unrecorded` in order to compare the total with the Limits, so call it inside `Ledger.read`, which
    discards changes.
    """
    meter(state, ref, unrecorded)
    return why_unwanted(state, ref, launch) or limits.used_up(state.goal) or _why_overage_is_next(state, ref)


def _why_overage_is_next(state: GoalState, ref: TurnRef) -> str | None:
    session = turn_of(state, ref).session
    kind = parse_agent(session.agent).kind if session else ""
    window = subscription.overage_window(state, kind)
    return subscription.explain(state.goal.spec, kind, window) if window else None


def cost_of(usage: Usage, price: Price) -> Decimal:
    """Return what the tokens cost at this price, in dollars."""
    cached = min(usage.cached_input_tokens, usage.input_tokens)
    cached_price = price.input / 10 if price.cached is None else price.cached
    millionths = (
        (usage.input_tokens - cached) * price.input + cached * cached_price + usage.output_tokens * price.output
    )
    return min(millionths / 1_000_000, MAX_MONEY)


def account_for_crash(state: GoalState, ref: TurnRef) -> None:
    """Record the time and cost that a launch may have used between its last reading and a crash."""
    turn = turn_of(state, ref)
    if turn.phase == "execute" or (turn.phase == "validate" and turn.review_launches):
        meter(state, ref, UsageReading(Usage(), min(state.now - turn.metered_at, METER_INTERVAL), turn.session))
        estimate_cost(state, ref)


def estimate_cost(state: GoalState, ref: TurnRef) -> None:
    """Record an estimate for tokens that have no cost yet.

    Some agents report their cost only when they exit, so a launch that is killed would otherwise count as free. Its
    tokens are taken to be the same mix of input, cached input and output as the rest of its conversation. They are
    priced as the agent's usual model is, and scaled by how the Goal's known cost compares with that price.
    """
    turn, total = turn_of(state, ref), state.goal.usage
    session = turn.session
    kind = state.agent_kinds.get(parse_agent(session.agent).kind) if session else None
    if not (turn.uncosted_tokens and session and kind and kind.usual_price):
        return
    price = Price.model_validate(kind.usual_price)
    mix = session.total if session.total.tokens else total
    uncosted = cost_of(mix, price) * turn.uncosted_tokens / mix.tokens
    costed = cost_of(total, price) - uncosted
    scale = total.cost_usd / costed if total.cost_usd and costed > 0 else 1
    estimate = Usage(cost_usd=round(min(uncosted * scale, MAX_MONEY), 6))
    # Add it to the session's total too. If a resumed session reports that launch's cost, it then counts only once.
    meter(
        state, ref, UsageReading(estimate, timedelta(), session.model_copy(update={"total": session.total + estimate}))
    )


def launch(
    state: GoalState, ref: TurnRef, earlier: Snapshot | None, accounts: Mapping[str, str] | None = None
) -> tuple[Turn, AgentChoice | None]:
    """Record a launch and return the agent to start. From now on, no earlier launch can store a result.

    The agent is None if the Turn needs no launch, or if none is allowed. In that second case the Turn is released, and
    `earlier`, the snapshot of a crashed launch's work, is kept for the next Turn. `accounts` is as in `Goal.accounts`.
    """
    turn = turn_of(state, ref)
    if turn.phase != "execute":
        return turn, None
    if accounts and accounts != state.goal.accounts:
        state.record(ev.AccountsFound(effect_id=turn.effect_id, accounts=dict(accounts)))
    agent = limits.agent_for(state, turn.todo_id)
    reason = state.goal.stop_reason or withdrawn(state, turn) or limits.why_no_more_launches(state.goal)
    # A retry after a crash can come at any hour, and another Goal may have used up a window since admission.
    if hold := limits.hours_hold(state) or (None if agent else limits.provider_hold(state)):
        reason = reason or hold.reason
    if reason or agent is None:
        close(state, turn, "released", reason or "No agent is free to launch.", snapshot=earlier)
        return turn, None
    state.record(ev.AgentLaunched(effect_id=turn.effect_id, agent=agent.label, launch=turn.launches + 1))
    return turn, agent


def meter(state: GoalState, ref: TurnRef, reading: UsageReading) -> None:
    """Record what an agent has used. A launch that was replaced counts too, since it was paid for all the same."""
    turn, time, usage = turn_of(state, ref), max(reading.time, timedelta()), reading.usage
    if price := state.goal.spec.price:
        usage = usage.model_copy(update={"cost_usd": cost_of(usage, price) if usage.tokens else None})
    state.record(
        ev.UsageRecorded(effect_id=turn.effect_id, usage=usage, time=time, session=reading.session, model=reading.model)
    )
    if reading.windows and (account := state.goal.accounts.get(reading.windows[0])):
        windows = subscription.updated(state, *reading.windows)
        state.record(ev.WindowsRead(effect_id=turn.effect_id, account=account, windows=windows))
    new = [denial for denial in reading.denials if denial not in turn.denials][: MAX_DENIALS - len(turn.denials)]
    if new and not turn.has_ended:
        state.record(ev.CommandsDenied(effect_id=turn.effect_id, denials=new))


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
    """Store a launch's result, or close the Turn with its failure. A launch that was replaced is refused."""
    turn = turn_of(state, ref)
    if turn.launches != launch or turn.phase != "execute":
        raise Superseded(f"Launch {launch} of Turn {ref.turn_id} was replaced, so its result is refused.")
    meter(state, ref, reading)
    screening.record(state, turn, found)
    if isinstance(report, Failure):
        estimate_cost(state, ref)
    if isinstance(report, TurnResult):
        state.record(ev.ResultStored(effect_id=turn.effect_id, result=report, draft=snapshot))
    elif report.kind in ("failed", "timed_out"):
        fail(state, turn, report.reason, report.output, snapshot)
    else:
        close(state, turn, "released", report.reason, snapshot=snapshot)
        park_agent_or_ask_owner(state, agent, report)
    return turn


def park_agent_or_ask_owner(state: GoalState, agent: str, failure: Failure) -> None:
    """After a failure that is not the agent's fault, set that agent aside for a time or ask the owner for help."""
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
        park_agent_or_ask_owner(state, "", failure)
    return turn


def is_new_result(state: GoalState, ref: TurnRef, result: TurnResult) -> bool:
    """Say whether a self-driven host's result is new, and not a repeat. Refuse one that the Turn cannot take."""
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
    """Store a self-driven host's result. Submitting the same result again changes nothing."""
    if is_new_result(state, ref, result):
        turn = turn_of(state, ref)
        meter(state, ref, UsageReading(result.usage or Usage(), state.now - turn.metered_at))
        screening.record(state, turn, found)
        state.record(ev.ResultStored(effect_id=turn.effect_id, result=result, draft=snapshot))
