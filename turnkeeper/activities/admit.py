"""`admit`: ask the Decision, and reserve a slot if the Turn may run."""

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.preparing import prepare
from turnkeeper.core import admission, execution, review
from turnkeeper.core.decision import Ruling
from turnkeeper.core.errors import CannotRun
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal
from turnkeeper.core.payloads import Admission, TurnRef
from turnkeeper.views.envelope import Decision


def admit(state: GoalState, ref: TurnRef) -> Admission:
    """Admit a managed Turn unless it is admitted already, and tell its workflow which steps are still to do."""
    ruling = admission.admit(state, ref, managed=True)
    turn = ruling.turn
    if turn is None or turn.turn_id != ref.turn_id:
        return Admission(ruling.action)
    steps: list[str] = list(turn.remaining)
    if turn.phase == "execute":  # A self-driven Turn has no step to run until its host submits a result.
        steps = ["execute", *steps] if turn.managed else []
    validates_with_agents = review.needs_agents_worker(state.goal, turn)
    return Admission(ruling.action, turn.effect_id, steps, turn.todo_id or turn.obligation_id, validates_with_agents)


async def admit_self_driven(context: ActivityContext, ref: TurnRef) -> Decision:
    """Admit a Turn for a host that does the work itself. The Turn gets a lease, and its workspace is made ready."""

    def describe(state: GoalState) -> Decision:
        return context.describe(state, ref.agent_id, ref.turn_id)

    def admit_and_describe(state: GoalState) -> tuple[Decision, Goal, Ruling]:
        ruling = admission.admit(state, ref, managed=False)
        return describe(state), state.goal, ruling

    decision, goal, ruling = await context.ledger.change(ref.goal_id, admit_and_describe)
    turn = ruling.turn
    if not (turn and turn.lease_expires_at and decision.should_run):
        return decision
    try:
        async with context.exclusively(goal, turn), context.workspace(goal, turn) as space:
            turn = await prepare(context, ref, space, turn, ruling.todo)
        if space.folder == decision.workspace and not turn.has_ended:
            return decision
    except CannotRun as error:
        await context.ledger.change(
            ref.goal_id, execution.give_up, ref, turn.launches, execution.Failure("needs_owner", str(error))
        )
    return await context.ledger.read(ref.goal_id, describe)
