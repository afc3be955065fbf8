"""Whether there is room for more work: the Quota, the pool, a routine's caps, `--hours`, providers, and the Limits.

All but the Limits pass with time, and give a `Hold`. A Limit halts the Goal until the owner raises it.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from turnkeeper.core import routine_caps, subscription
from turnkeeper.core.agent_choice import AgentChoice
from turnkeeper.core.goal_state import Debits, GoalState, PoolState
from turnkeeper.core.hours import next_opening
from turnkeeper.core.models import Goal
from turnkeeper.core.values import Model, format_duration

FAILURES_TO_ESCALATE = 2
POOL_HEAD_START = timedelta(seconds=30)


@dataclass(frozen=True)
class Hold:
    """Why no Turn may start just now, and when to ask again."""

    reason: str
    until: datetime | None


class QuotaBalance(Model):
    """How much of the Quota's present window is spent, and how much unfinished Turns have reserved."""

    allowed: int
    spent: int
    reserved: int
    window: str


def quota_balance(state: GoalState) -> QuotaBalance:
    quota = state.goal.spec.quota
    return QuotaBalance(
        allowed=quota.allowed,
        spent=state.debits_since(state.now - quota.window),
        reserved=len(state.unfinished()),
        window=format_duration(quota.window),
    )


def hold(state: GoalState) -> Hold | None:
    """Return why no Turn may start just now, whatever work there is, or None."""
    return _quota_hold(state) or shared_hold(state) or provider_hold(state) or hours_hold(state)


def shared_hold(state: GoalState) -> Hold | None:
    """Hold the Goal for what other Goals use too. That can end with no event in this Goal."""
    return pool_hold(state) or _routine_hold(state)


def _routine_hold(state: GoalState) -> Hold | None:
    routine = state.routine(state.goal.made_by) if state.goal.made_by else None
    reached = routine_caps.reached(state, routine) if routine else None
    return Hold(*reached) if reached else None


def _full_until(state: GoalState, debits: Debits, allowed: int, window: timedelta, reserved: int) -> datetime | None:
    """Return when to look again for a free slot in a full Quota, or None if it has one now."""
    excess = debits.debits_since(state.now - window) + reserved - allowed
    if excess < 0:
        return None
    # If reservations alone fill the Quota, a slot frees one window after they become debits, so no sooner than this.
    frees = (debits.debit_time(state.now - window, excess) or state.now) + window
    return min([frees, *(turn.lease_expires_at for turn in state.unfinished() if turn.lease_expires_at)])


def _quota_hold(state: GoalState) -> Hold | None:
    quota = state.goal.spec.quota
    until = _full_until(state, state, quota.allowed, quota.window, len(state.unfinished()))
    return Hold(f"The Quota of {quota} is used up.", until) if until else None


def pool_hold(state: GoalState) -> Hold | None:
    """Hold the Goal if its pool is full.

    For each Goal that has waited longer, this one sees a slot become free a little later. So no Goal starves, and one
    that has died cannot block the others.
    """
    goal, name = state.goal, state.goal.spec.pool_name
    if name is None or (pool := state.pool(name)) is None:
        return None
    ahead = pool.served_earlier(goal.served_at) if goal.served_at else 0
    window = pool.quota.window + ahead * min(POOL_HEAD_START, pool.quota.window / 2)
    reserved = _reserved_in(state, pool, name)
    until = _full_until(state, pool, pool.quota.allowed, window, reserved)
    return Hold(f"The Quota of {pool.quota} that the pool {name} shares is used up.", until) if until else None


def _reserved_in(state: GoalState, pool: PoolState, name: str) -> int:
    return pool.reserved_by_others() + sum(turn.pool == name for turn in state.unfinished())


def is_overdrawn(state: GoalState, name: str | None) -> bool:
    """Say whether the pool's debits and reservations exceed its Quota, as when a lapsed reservation was taken."""
    if name is None or (pool := state.pool(name)) is None:
        return False
    return pool.debits_since(state.now - pool.quota.window) + _reserved_in(state, pool, name) > pool.quota.allowed


def hours_hold(state: GoalState) -> Hold | None:
    """Hold the Goal if the time is outside `--hours`."""
    hours = state.goal.spec.hours
    opens = next_opening(hours, state.now) if hours else None
    return Hold(f"Launches are kept to {hours}.", opens) if opens else None


def agent_for(state: GoalState, todo_id: str | None) -> AgentChoice | None:
    """Choose the agent to launch, or None if all are waiting for their providers.

    The order is `--escalate` if the Todo keeps failing, then the usual agent, then `--fallback`.
    """
    goal, usual = state.goal, state.goal.spec.chosen_agent
    if usual is None:
        return None
    struggling = todo_id and state.todo(todo_id).attempts.failures >= FAILURES_TO_ESCALATE
    choices = [
        usual.alternative(goal.spec.escalate if struggling else None, state.agent_kinds),
        usual,
        usual.alternative(goal.spec.fallback, state.agent_kinds),
    ]
    return next((agent for agent in choices if agent and free_at(state, agent) <= state.now), None)


def free_at(state: GoalState, agent: AgentChoice) -> datetime:
    """Return when the agent's provider and its subscription both allow a launch."""
    window = subscription.blocking_window(state, agent.kind)
    return max(state.goal.parked.get(agent.label, state.now), window.resets_at if window else state.now)


def provider_waits(state: GoalState) -> list[datetime]:
    """Return the times until which agents wait for their providers. Some may have passed."""
    agents = state.goal.spec.all_agents(state.agent_kinds)
    return [*state.goal.parked.values(), *(free_at(state, agent) for agent in agents)]


def provider_hold(state: GoalState) -> Hold | None:
    """Hold the Goal if its usual agent and its fallback must both wait."""
    goal, usual = state.goal, state.goal.spec.chosen_agent
    if usual is None or agent_for(state, None):
        return None
    fallback = usual.alternative(goal.spec.fallback, state.agent_kinds)
    until = min(free_at(state, agent) for agent in (usual, fallback) if agent)
    if window := subscription.blocking_window(state, usual.kind):
        return Hold(subscription.explain(goal.spec, usual.kind, window), until)
    return Hold(f"The provider of {usual.label} is at its limit, overloaded or failing.", until)


def used_up(goal: Goal) -> str | None:
    """Return the message for a Limit on tokens, cost or time that is reached, which ends a running agent too."""
    spec, usage = goal.spec, goal.usage
    if spec.max_tokens and usage.tokens >= spec.max_tokens:
        return _limit_message(goal, f"{spec.max_tokens} tokens", "--max-tokens N")
    if spec.max_cost and (usage.cost_usd or 0) >= spec.max_cost:
        return _limit_message(goal, f"${spec.max_cost} in cost", "--max-cost USD")
    if goal.agent_time >= spec.max_time:
        return _limit_message(goal, f"{format_duration(spec.max_time)} of agent time", "--max-time DURATION")
    return None


def why_no_more_launches(goal: Goal) -> str | None:
    """Return the message for any Limit that forbids another launch, or None."""
    if goal.launches >= goal.max_launches:
        return _limit_message(goal, f"{goal.max_launches} launches", "--max-launches N")
    spec, usage = goal.spec, goal.usage
    if spec.max_cost and goal.results and usage.cost_usd is None and not (spec.price and usage.tokens):
        remedy = (
            "Give --price IN/OUT."
            if usage.tokens
            else "Have it put `usage` in its result, or drop the Limit: --unset max-cost"
        )
        return f"The agent reports no cost, so --max-cost cannot hold. {remedy}"
    return used_up(goal)


def _limit_message(goal: Goal, amount: str, option: str) -> str:
    command = "run" if goal.spec.chosen_agent else "goal create"
    return f"The Limit of {amount} is reached. Raise it with: turnkeeper {command} --goal {goal.goal_id} {option}"
