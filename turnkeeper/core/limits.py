"""The Quota, the Limits and the provider's own limit: whether there is room for more work."""

from dataclasses import dataclass
from datetime import datetime

from turnkeeper.core.books import Books
from turnkeeper.core.choice import AgentChoice
from turnkeeper.core.models import Goal
from turnkeeper.core.values import Model, format_duration

FAILURES_TO_ESCALATE = 2


@dataclass(frozen=True)
class Hold:
    reason: str
    until: datetime | None


class QuotaBalance(Model):
    allowed: int
    spent: int
    reserved: int
    window: str


def quota_balance(books: Books) -> QuotaBalance:
    quota = books.goal.spec.quota
    return QuotaBalance(
        allowed=quota.allowed,
        spent=books.debits_since(books.now - quota.window),
        reserved=len(books.unfinished()),
        window=format_duration(quota.window),
    )


def quota_hold(books: Books) -> Hold | None:
    quota, balance = books.goal.spec.quota, quota_balance(books)
    excess = balance.spent + balance.reserved - balance.allowed
    if excess < 0:
        return None
    # Where reservations alone fill it, the slot frees one window after they post.
    frees = books.debit_time(books.now - quota.window, excess) or books.now
    times = [frees + quota.window, *(t.lease_expires_at for t in books.unfinished() if t.lease_expires_at)]
    return Hold(f"The Quota of {quota} is used up.", min(times))


def agent_for(books: Books, todo_id: str | None) -> AgentChoice | None:
    """The first agent that is not parked: the stronger one if it is called for, the usual one, or the fallback."""
    goal, usual = books.goal, books.goal.spec.chosen_agent
    if usual is None:
        return None
    struggling = todo_id and books.todo(todo_id).attempts.failures >= FAILURES_TO_ESCALATE
    choices = [
        usual.alternative(goal.spec.escalate if struggling else None),
        usual,
        usual.alternative(goal.spec.fallback),
    ]
    return next((agent for agent in choices if agent and goal.parked.get(agent.label, books.now) <= books.now), None)


def provider_hold(books: Books) -> Hold | None:
    goal, usual = books.goal, books.goal.spec.chosen_agent
    if usual is None or agent_for(books, None):
        return None
    resets = [goal.parked[agent.label] for agent in (usual, usual.alternative(goal.spec.fallback)) if agent]
    return Hold(f"The provider of {usual.label} is at its limit, or overloaded.", min(resets))


def used_up(goal: Goal) -> str | None:
    """The Limit, if any, that a running agent has reached."""
    spec, usage = goal.spec, goal.usage
    if spec.max_tokens and usage.tokens >= spec.max_tokens:
        return _limit(goal, f"{spec.max_tokens} tokens", "--max-tokens N")
    if spec.max_cost and (usage.cost_usd or 0) >= spec.max_cost:
        return _limit(goal, f"${spec.max_cost} in cost", "--max-cost USD")
    if goal.agent_time >= spec.max_time:
        return _limit(goal, f"{format_duration(spec.max_time)} of agent time", "--max-time DURATION")
    return None


def reached(goal: Goal) -> str | None:
    """The Limit, if any, that forbids another launch."""
    if goal.launches >= goal.max_launches:
        return _limit(goal, f"{goal.max_launches} launches", "--max-launches N")
    if goal.spec.max_cost and goal.results and goal.usage.cost_usd is None and not goal.spec.price:
        return "The agent reports no cost, so --max-cost cannot hold. Give --price, or have the agent report its usage."
    return used_up(goal)


def _limit(goal: Goal, amount: str, option: str) -> str:
    command = "run" if goal.spec.chosen_agent else "goal create"
    return f"The Limit of {amount} is reached. Raise it with: turnkeeper {command} --goal {goal.goal_id} {option}"
