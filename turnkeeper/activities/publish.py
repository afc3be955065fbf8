"""Bringing a Goal's pull request up to date with the ledger. `core/pull_requests.py` has the theory.

Each effect is looked for on the forge before it is caused, so any step can be repeated after a crash.
"""

from dataclasses import dataclass

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.forge_branch import ForgeBranch, noting_trouble
from turnkeeper.core import pull_requests
from turnkeeper.core.forge_models import Comment, Post
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal
from turnkeeper.forges.api import ForgeFault
from turnkeeper.forges.forge import Forge, Pull
from turnkeeper.masking import mask
from turnkeeper.views import pull_request as texts
from turnkeeper.views.report import report
from turnkeeper.views.report_text import as_markdown


@dataclass(frozen=True)
class _Edition:
    """All that the pull request is to show, read in one transaction. The branch is pushed later, so it has it all."""

    goal: Goal
    report: str
    is_done: bool
    # The comments that are due, each with its text, or with None if it has lost its point.
    posts: list[tuple[Post, str | None]]


async def publish(context: ActivityContext, goal_id: str) -> bool:
    """Publish until the forge has caught up, and say whether it has. If not, the ledger says why."""

    def read(state: GoalState) -> _Edition | None:
        if not pull_requests.must_publish(state.goal):
            return None
        due = [post for post in pull_requests.of(state.goal).owed if pull_requests.is_due(state, post)]
        text = mask(as_markdown(report(state, context.settings.workspace)))
        posts = [(post, texts.comment(state, post)) for post in due]
        return _Edition(state.goal, text, pull_requests.is_work_done(state), posts)

    try:
        while edition := await context.ledger.read(goal_id, read):
            async with noting_trouble(context, goal_id, "write"):
                await _publish(context, edition)
    except ForgeFault:
        return False
    return True


async def _publish(context: ActivityContext, edition: _Edition) -> None:
    goal, ledger = await context.follow_repository(edition.goal), context.ledger
    known = pull_requests.of(goal)
    forge, branch = context.forges.of(known.repository), ForgeBranch(context, goal)
    for post in (post for post, text in edition.posts if text is None):
        await ledger.change(goal.goal_id, pull_requests.record_post, post.key, None)
    if known.number:
        pull = await forge.pull(known.number)
    elif pull_requests.must_publish(await ledger.goal(goal.goal_id)):
        pull = await _find_opened(forge, goal) or await _open(forge, branch, edition)
        await ledger.change(goal.goal_id, pull_requests.record_opening, pull.number, pull.html_url)
    else:  # All that it had to show was a question, which has been answered elsewhere.
        return
    if pull.ending:
        await ledger.change(goal.goal_id, pull_requests.record_end, pull.ending)
        return
    is_pushed = await branch.sync(pull.head.sha) is not None
    if (body := texts.body(goal, edition.report, pull.body)) != pull.body:
        await forge.set_body(pull, body)
    # A reply names a commit, so it waits for the push.
    posts = [(post, text) for post, text in edition.posts if text and (is_pushed or not post.todo_id)]
    await _post(context, forge, goal, pull, posts)
    is_ready = edition.is_done and is_pushed
    if is_ready and pull.draft and not known.is_ready:  # Only once: a person may have made it a draft again.
        await forge.mark_ready(pull)
    await ledger.change(goal.goal_id, pull_requests.record_update, known.revision, is_ready)


async def _find_opened(forge: Forge, goal: Goal) -> Pull | None:
    """Return the pull request that an earlier attempt has opened, or that a person has opened for the branch."""
    assert goal.branch
    pulls = await forge.pulls_from(goal.branch)
    return next((pull for pull in pulls if pull.state == "open" or texts.mark(goal, "report") in pull.body), None)


async def _open(forge: Forge, branch: ForgeBranch, edition: _Edition) -> Pull:
    goal, base = edition.goal, pull_requests.of(edition.goal).base
    assert goal.branch
    if (base_commit := await forge.branch_tip(base)) is None:
        await forge.about()  # It says so if the whole repository is out of reach.
        raise ForgeFault("refused", f"{forge.repository.name} has no branch {base}. Push it, or give --base BRANCH.")
    await branch.make_first_commit(base, base_commit)
    await branch.sync()
    return await forge.open_draft(goal.branch, base, mask(texts.title(goal)), texts.body(goal, edition.report))


async def _post(context: ActivityContext, forge: Forge, goal: Goal, pull: Pull, posts: list[tuple[Post, str]]) -> None:
    present = await forge.comments(pull.number) if posts else []
    for post, text in posts:
        if earlier := await _find_posted(forge, present, texts.mark(goal, post.key)):
            at = earlier.at
        else:
            posted = await forge.post(pull.number, mask(text), answers=post.answers, thread=post.thread)
            at = posted.created_at or forge.api.now
        await context.ledger.change(goal.goal_id, pull_requests.record_post, post.key, at)


async def _find_posted(forge: Forge, comments: list[Comment], mark: str) -> Comment | None:
    """Return our comment with this mark. Anyone can copy a mark, so the author counts too."""
    for comment in comments:
        if comment.text.rstrip().endswith(mark) and await forge.is_self(comment.author):
            return comment
    return None
