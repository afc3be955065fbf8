"""Moving the Goal's branch up, over the unapproved work that the owner has accepted. See `core/unapproved.py`."""

from turnkeeper.activities.catch_up import is_behind
from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import catching_up, unapproved
from turnkeeper.core.errors import Delay, LedgerFault
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal
from turnkeeper.core.unapproved import Advance, next_advance
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.locks import locked


async def advance_branch(context: ActivityContext, goal_id: str) -> bool:
    """Move the branch as far as is due, and say whether it is now there. If not, `status` may say why."""
    goal = await context.ledger.goal(goal_id)
    if not next_advance(goal):
        return True
    async with locked(context.settings.make_goal_folder(goal) / "advance.lock"):
        goal = await context.follow_repository(await context.ledger.goal(goal_id))
        try:
            if due := next_advance(goal):
                goal = await _advance(context, goal, due)
        except LedgerFault:
            raise
        except Delay as delay:
            await context.ledger.change(goal_id, unapproved.record_advance_delay, str(delay))
    return next_advance(goal) is None


async def _advance(context: ActivityContext, goal: Goal, due: Advance) -> Goal:
    own, waiting = Branch(context.settings, goal, goal.branch), Branch(context.settings, goal)
    latest, tip = await waiting.tip(), await own.tip()
    if not due.before and not await context.ledger.read(goal.goal_id, unapproved.may_meet, goal.landings):
        return await context.ledger.goal(goal.goal_id)
    target = due.before.base if due.before else latest.commit
    if not await own.contains(tip, target):
        if not (await waiting.contains(latest, target) and await own.store.is_ancestor(tip.commit, target)):
            if not due.before and await context.ledger.read(goal.goal_id, catching_up.may_try, tip.commit):
                await context.ledger.change(goal.goal_id, catching_up.request)
            raise Delay(f"{goal.branch} and {goal.work_branch} have diverged. A run merges them once nothing waits.")
        if tip.in_use:
            raise Delay(f"The approved work waits, because {goal.branch} {tip.in_use}")
        await own.remote.move(tip.commit, target)
    must_catch_up = not due.before and not goal.open_todos and await is_behind(context, goal, target, base_only=True)

    def record(state: GoalState) -> Goal:
        if must_catch_up:  # The base branch has moved while the Goal waited for its owner.
            catching_up.request(state)
        return unapproved.record_advance(state, target, due.before.gate_id if due.before else None, goal.landings)

    if not (due.before or await waiting.delete(target)):  # A Turn or a merge has just landed there.
        return await context.ledger.goal(goal.goal_id)
    return await context.ledger.change(goal.goal_id, record)
