"""The part of `projection` that follows a Goal's pull request."""

from turnkeeper.core import events as ev
from turnkeeper.core import forge_events as forge
from turnkeeper.core.forge_models import Post, PullRequest
from turnkeeper.core.models import Goal

# The events after which the branch or the report may differ. A Turn's own steps are left out until it ends.
_SHOWN = (
    *(ev.QuotaSpent, ev.TurnClosed, ev.VerdictRecorded, ev.BranchEvent),
    *(ev.TodoAdded, ev.TodoChanged, ev.TodoClosed, ev.TodoReopened, ev.GateOpened, ev.GateAnswered),
    *(ev.GoalConfigured, ev.GoalStopped, ev.GoalResumed, ev.StallLifted),
)


def apply(goal: Goal, event: ev.Event) -> None:
    """Apply any event to the Goal's pull request, if it has one."""
    if isinstance(event, forge.PullRequestWanted):
        if goal.pull_request is None or goal.pull_request.number is None:
            goal.pull_request = _retargeted(goal.pull_request, event)
        else:
            goal.pull_request.state = "open"
        goal.pull_request.revision += 1
    if (pull := goal.pull_request) is None:
        return
    if isinstance(event, forge.PullRequestEvent):
        _apply_own(pull, event, goal.branch or "")
    elif isinstance(event, _SHOWN):
        pull.revision += 1
    if isinstance(event, ev.GateOpened):
        _owe(pull, Post(key=event.gate_id, gate_id=event.gate_id))


def _retargeted(pull: PullRequest | None, event: forge.PullRequestWanted) -> PullRequest:
    """Return a pull request for the target. One that is not open yet still owes what it owed."""
    return PullRequest(**dict(event.target), owed=pull.owed if pull else [])


def _owe(pull: PullRequest, post: Post | None) -> None:
    if post:
        pull.owed.append(post)
        pull.revision += 1


def _apply_own(pull: PullRequest, event: forge.PullRequestEvent, branch: str) -> None:
    match event:
        case forge.BranchPushed():
            pull.pushed, pull.unrepaired = event.commit, None
            pull.to_merge.pop(branch, None)  # Were it kept, it would come back after a person's rebase.
        case forge.PullRequestOpened():
            pull.state, pull.number, pull.url = "open", event.number, event.url
        case forge.PullRequestUpdated():
            pull.published, pull.is_ready = event.revision, event.is_ready
        case forge.BaseChanged():
            pull.to_merge.pop(pull.base, None)
            pull.base, pull.conflict = event.base, None
        case forge.PullRequestEnded():
            pull.state, pull.troubles, pull.conflict, pull.unrepaired = event.state, {}, None, None
        case forge.CommentTaken():
            pull.taken.append(event.key)
            _owe(pull, event.reply)
        case forge.CommentPosted():
            [post] = [post for post in pull.owed if post.key == event.key]
            pull.owed.remove(post)
            if post.gate_id and event.at:
                pull.asked_at[post.gate_id] = event.at
        case forge.CiFailed(todo_id=None):
            pull.unrepaired = event.commit
            _owe(pull, event.notice)
        case forge.CiFailed():
            pull.taken.append(event.commit)
            pull.repairs, pull.unrepaired = pull.repairs + 1, None
        case forge.CiPassed():
            pull.repairs, pull.unrepaired = 0, None
        case forge.ConflictChanged():
            pull.conflict = event.commit
        case forge.MergeRequested():
            pull.to_merge[event.merging.branch] = event.merging
        case forge.TroubleChanged(trouble=None):
            pull.troubles.pop(event.direction, None)
        case forge.TroubleChanged(trouble=trouble) if trouble:
            pull.troubles[event.direction] = trouble
