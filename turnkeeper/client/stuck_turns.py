"""What operators ask of Temporal: which Turns are stuck, and to try one again."""

from collections.abc import Iterator
from contextlib import contextmanager

from temporalio.client import WorkflowExecutionDescription
from temporalio.service import RPCError

from turnkeeper.client.session import Session
from turnkeeper.core.agenda import awaiting_work, roles_needed
from turnkeeper.core.errors import BadInput, Unavailable
from turnkeeper.core.goal_state import GoalState, ref_of, turn_input_of
from turnkeeper.core.models import Goal, Turn
from turnkeeper.core.payloads import Role
from turnkeeper.worker import stuck
from turnkeeper.worker.address import workflow_link, workflows_page
from turnkeeper.worker.liveness import missing_worker
from turnkeeper.worker.stuck import StuckTurn


@contextmanager
def _asking_temporal() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        raise Unavailable(f"Temporal does not answer: {error.message}") from None


def _owed(state: GoalState) -> tuple[Goal, list[Turn], set[Role]]:
    return state.goal, awaiting_work(state), roles_needed(state)


async def stuck_turns(session: Session, goal_id: str) -> list[StuckTurn]:
    """Return the Goal's Turns that are not getting on, or the Goal itself if no worker is there to admit one."""
    goal, turns, roles = await session.ledger.read(goal_id, _owed)
    found = []
    for turn in turns:
        workflow_id = turn_input_of(goal, turn).workflow_id
        workflow, link = await _find_workflow(session, workflow_id)
        _, turn = await session.context.goal_and_turn(ref_of(goal, turn))  # It may have ended meanwhile.
        no_worker = await missing_worker(session.context, goal, stuck.roles_needed_by(goal, turn))
        if turn.step and (trouble := stuck.diagnose(goal, turn, workflow, no_worker)):
            facts = trouble.cause, trouble.attempts, trouble.last_error, no_worker, trouble.since
            found.append(StuckTurn(goal_id, turn.effect_id, turn.step, *facts, workflow_id, link))
    if not turns and goal.place.queue and (no_worker := await missing_worker(session.context, goal, roles)):
        _, link = await _find_workflow(session, goal.ref.workflow_id)
        found.append(StuckTurn(goal_id, None, "admit", "no_worker", 0, "", no_worker, None, goal.ref.workflow_id, link))
    return found


async def _find_workflow(session: Session, workflow_id: str) -> tuple[WorkflowExecutionDescription | None, str | None]:
    """Return a running workflow's description and its address in the Temporal UI."""
    with _asking_temporal():
        workflow = await stuck.describe_if_running((await session.worker()).client, workflow_id)
    return workflow, workflow_link(workflows_page(session.settings), workflow_id) if workflow else None


async def retry(session: Session, effect_id: str) -> str | None:
    """Make a Turn's next attempt due now. Return what to tell the operator if no worker is there to take it."""
    goal, turns, _ = await session.ledger.read(effect_id.partition(":")[0], _owed)
    turn = next((turn for turn in turns if turn.effect_id == effect_id), None)
    if turn is None:
        raise BadInput(f"Goal {goal.goal_id} has no Turn {effect_id} that is being run. See: turnkeeper stuck")
    with _asking_temporal():
        await stuck.retry((await session.worker()).client, turn_input_of(goal, turn))
    return await missing_worker(session.context, goal, stuck.roles_needed_by(goal, turn))
