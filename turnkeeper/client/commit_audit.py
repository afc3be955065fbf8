"""The part of an audit that reads git: it checks that work which the ledger says has landed is still in a branch."""

from turnkeeper.client.session import Session
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal
from turnkeeper.ledger.audit import AuditReport
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.git import GitFailed


def _landed(state: GoalState) -> tuple[Goal, dict[str, str]]:
    """Return the Goal, and the commit of each Turn that landed one, by `effect_id` and in the order of landing."""
    turns = state.numbered(range(1, state.goal.turns + 1))
    landed = sorted((turn for turn in turns if turn.commit), key=lambda turn: turn.receipts[1].at)
    return state.goal, {turn.effect_id: turn.commit or "" for turn in landed}


async def audit_commits(session: Session, goal_id: str, report: AuditReport) -> None:
    """Add a problem to the report for each landed Turn whose work is in no branch.

    Work that the owner has rebased, merged or squashed counts as present. Nothing is written to the repository.
    """
    goal, landed = await session.ledger.read(goal_id, _landed)
    if not landed:
        return
    branch = Branch(session.settings, goal)
    try:
        lost = await branch.lost_work(landed)
    except (GitFailed, OSError) as failure:
        report.unread.append(f"The commits of Goal {goal_id} were not checked. {failure}")
        return
    # Only the host that made a commit keeps it for good, and a squash cannot be recognised without it.
    may_be_squashed = goal.place.remote and branch.base_tips() not in ([], [branch.start])
    for effect_id in lost:
        if may_be_squashed and not await branch.store.has(landed[effect_id]):
            report.unread.append(f"{effect_id} is in no branch, unless it was squashed. Its worker's audit can tell.")
            continue
        report.ok = False
        report.problems.append(
            f"{effect_id} landed as {landed[effect_id][:12]}, but that work has left {goal.branch} and is in no other "
            f"branch. See it with: turnkeeper diff {goal_id} {effect_id}"
        )
