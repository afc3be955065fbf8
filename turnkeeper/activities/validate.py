"""`validate`: let the judges rule on the snapshot, cheapest first: the owner's checks, the score and the reviewer."""

from typing import Literal

from turnkeeper.activities.checkout_changes import noticing_writes
from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.judging import judge
from turnkeeper.activities.review import review_work
from turnkeeper.activities.score import score_work
from turnkeeper.core import review, scoring, settlement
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

    def next_judge(state: GoalState) -> Literal["score", "review"] | None:
        turn = turn_of(state, ref)
        if not (settlement.is_due(state, turn, "validate") and settlement.has_passed_commands(state, turn, runs)):
            return None
        if scoring.is_due(state, turn):
            return "score"
        return "review" if review.is_due(state, turn) and not scoring.shortfall(state, turn) else None

    if (due := await context.ledger.read(ref.goal_id, next_judge)) == "score":
        async with noticing_writes(context, ref, goal):
            await score_work(context, *await context.goal_and_turn(ref))
        due = await context.ledger.read(ref.goal_id, next_judge)
    if due == "review":
        async with context.workspace(goal, turn) as space, noticing_writes(context, ref, goal):
            await review_work(context, ref, space)
    return await context.ledger.change(ref.goal_id, settlement.validate, ref, runs)
