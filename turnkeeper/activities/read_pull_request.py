"""Reading a Goal's pull request, and giving the rules of `core/feedback.py` what is new on it.

The ledger takes each thing once, by its key. So reading is safe to repeat, in any process and after any crash, and
needs no workflow. This is also where strangers' words are left behind: no rule ever sees them.
"""

import re
from dataclasses import replace

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.forge_branch import ForgeBranch
from turnkeeper.core import feedback, pull_requests
from turnkeeper.core.forge_models import Account, Check, Comment
from turnkeeper.core.models import Goal
from turnkeeper.forges.forge import Forge, Pull
from turnkeeper.forges.text import failing_part, visible, without_invisible
from turnkeeper.masking import mask
from turnkeeper.views.pull_request import is_own

# A comment that opens by calling on another person, or with another bot's command, is not for Turnkeeper.
_FOR_ANOTHER = re.compile(r"(?!.turnkeeper\b)(@[\w-]+|/[a-z][\w-]*(\s|$))", re.IGNORECASE)


async def read_pull_request(context: ActivityContext, goal: Goal) -> Pull:
    """Take the pull request's end, or else its new commits and comments. Return it as the forge has it."""
    known = pull_requests.of(goal)
    assert known.number
    forge = context.forges.of(known.repository)
    pull = await forge.pull(known.number)
    if pull.ending:
        await context.ledger.change(goal.goal_id, pull_requests.record_end, pull.ending)
        return pull
    if pull.base.ref != known.base:
        await context.ledger.change(goal.goal_id, pull_requests.record_base, pull.base.ref)
    await ForgeBranch(context, goal).sync(pull.head.sha)
    conversation = _Conversation(forge, await forge.comments(pull.number))
    for comment in conversation.comments:
        if comment.key not in known.taken and (request := await conversation.request_in(comment)):
            await context.ledger.change(
                goal.goal_id, feedback.take_comment, request, await conversation.around(comment)
            )
    return pull


class _Conversation:
    """A pull request's comments, of which only the visible words of people with write access are given out."""

    def __init__(self, forge: Forge, comments: list[Comment]) -> None:
        self._forge, self.comments = forge, comments
        self._can_write: dict[Account, bool] = {}

    async def _words_of(self, comment: Comment) -> str:
        if comment.author not in self._can_write:
            self._can_write[comment.author] = await self._forge.can_write(comment.author)
        return visible(comment.text) if self._can_write[comment.author] else ""

    def _on_files_in(self, review: str | None) -> list[Comment]:
        return [each for each in self.comments if each.path and each.review == review]

    async def request_in(self, comment: Comment) -> Comment | None:
        """Return the comment as the rules are to see it, or None if it asks nothing of Turnkeeper."""
        if is_own(comment.text) or not comment.text.strip():
            return None
        is_command = comment.text.lstrip().lower().startswith(feedback.COMMAND)
        # A review with comments on files makes a Todo of each, and its summary goes with them.
        is_covered = comment.key == comment.review and self._on_files_in(comment.review)
        if not is_command and (is_covered or not comment.is_request):
            return None
        if not (words := await self._words_of(comment)) or _FOR_ANOTHER.match(words):
            return None
        return replace(comment, text=words, hunk=mask(without_invisible(comment.hunk)))

    async def around(self, comment: Comment) -> str:
        """Return what a comment on a file may refer to: the earlier part of its thread, and its review's summary."""
        if comment.path is None:
            return ""
        parts = []
        for other in self.comments[: self.comments.index(comment)]:
            if other.thread == comment.thread:
                words = await self._words_of(other) or "(Left out, since its author has no write access.)"
                parts.append(f"Earlier in the thread, {other.author.login} wrote:\n{words}")
        for other in self.comments:
            if other.key == comment.review and (words := await self._words_of(other)):
                is_first = self._on_files_in(comment.review)[0] == comment
                duty = "Address that too" if is_first else "That is another Todo's"
                parts.append(f"Of the whole change, the review says this. {duty}:\n{words}")
        return "\n\n".join(parts)


async def read_ci(context: ActivityContext, goal: Goal) -> list[Check]:
    """Take the verdict of CI on the commit that was pushed last, and return its checks."""
    known, ledger = pull_requests.of(goal), context.ledger
    assert known.pushed
    forge, commit = context.forges.of(known.repository), known.pushed
    checks = await forge.checks(commit)
    if failed := feedback.failed_checks(checks, forge.api.now):
        if await ledger.read(goal.goal_id, feedback.is_new_failure, commit):
            quoted = failed[: feedback.MAX_QUOTED_CHECKS]
            logs = [failing_part(await forge.log_of(commit, check) or check.summary) for check in quoted]
            await ledger.change(goal.goal_id, feedback.take_ci_failure, commit, failed, logs)
    elif (known.repairs or known.unrepaired) and checks and all(check.state == "passed" for check in checks):
        await ledger.change(goal.goal_id, feedback.take_ci_pass, commit)
    return checks


async def read_conflict(context: ActivityContext, goal: Goal, base_commit: str) -> None:
    """Try the Goal's finished work against this commit of the base branch, and have a conflict mended."""
    known = pull_requests.of(goal)
    assert known.pushed
    if await context.ledger.read(goal.goal_id, feedback.is_settled, known.pushed):
        conflicts = await ForgeBranch(context, goal).conflicts_with(known.pushed, known.base, base_commit)
        if conflicts or known.conflict:
            conflict = base_commit if conflicts else None
            await context.ledger.change(goal.goal_id, feedback.take_conflict, known.pushed, conflict)
