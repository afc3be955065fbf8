"""`validate`: let the owner's checks judge the snapshot."""

from turnkeeper.activities.checkout_changes import noticing_writes
from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.judging import judge
from turnkeeper.core import settlement
from turnkeeper.core.goal_state import GoalState, turn_of
from turnkeeper.core.models import CheckRun, Goal, Turn
from turnkeeper.core.payloads import TurnRef


async def validate(context: ActivityContext, ref: TurnRef) -> Turn:
    def what_to_run(state: GoalState) -> tuple[Goal, Turn, list[str], bool]:
        turn = turn_of(state, ref)
        sound = settlement.is_due(state, turn, "validate") and not settlement.is_lost_anyway(state, turn)
        has_commit = bool(sound and turn.snapshot and turn.result and turn.result.lands_files)
        return state.goal, turn, settlement.checks_for(state, turn) if sound else [], has_commit

    goal, turn, commands, has_commit = await context.ledger.read(ref.goal_id, what_to_run)
    runs: list[CheckRun] | None = []
    if commands or has_commit:
        assert turn.result
        async with context.workspace(goal, turn) as space, noticing_writes(context, ref, goal):
            if goal.branch and turn.result.outcome == "no_followup":
                await space.check_tree.remove()
            runs = await judge(
                context, space, turn.snapshot.commit if turn.snapshot else turn.base, turn.base, commands, turn
            )
    if runs is None:
        return turn
    return await context.ledger.change(ref.goal_id, settlement.validate, ref, runs)
