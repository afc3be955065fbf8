"""Keeping the forge's copy of a Goal's branch the same as the branch, and trying it against the base branch.

A Goal whose branch lives on a remote needs no copy. For any other, only `turnkeeper/<goal>` is ever pushed, so work
that was rejected, or that waits for approval, stays on this machine. The commit at which the two were last the same
tells which of them has moved since:

    only the Goal's       It is pushed, even if the owner has rebased it.
    only the forge's      The Goal's branch follows it, as it would a commit of the owner's.
    both                  The Goal merges the forge's, and pushes afterwards. Nobody's commit is overwritten.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import feedback, pull_requests
from turnkeeper.core.forge_models import Direction, Repository
from turnkeeper.core.models import Goal, Snapshot
from turnkeeper.core.spec import Merging
from turnkeeper.forges import tokens
from turnkeeper.forges.api import ForgeFault
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.git import Git, GitFailed
from turnkeeper.workspace.locks import locked
from turnkeeper.workspace.remote import TRANSFER_SECONDS
from turnkeeper.workspace.shared_remote import fetch_objects, push, remote_tip

# What git says when the fault is the network's or the server's, and not the request's.
_OUTAGE = (
    "Could not resolve",
    "Failed to connect",
    "Connection re",
    "timed out",
    "error: 5",
    "Empty reply",
    "no answer",
)


@asynccontextmanager
async def noting_trouble(context: ActivityContext, goal_id: str, direction: Direction) -> AsyncIterator[None]:
    """Record in the ledger why the block could not use the forge, or that it could. It raises `ForgeFault` for that."""
    try:
        try:
            yield
        except GitFailed as failure:
            raise fault_of(failure) from None
    except ForgeFault as fault:
        await context.ledger.change(goal_id, pull_requests.record_trouble, direction, fault.trouble)
        raise
    if direction in pull_requests.of(await context.ledger.goal(goal_id)).troubles:
        await context.ledger.change(goal_id, pull_requests.record_trouble, direction, None)


def fault_of(failure: GitFailed) -> ForgeFault:
    if any(sign in str(failure) for sign in _OUTAGE):
        return ForgeFault("outage", "The forge does not answer git. It is tried again.")
    return ForgeFault("refused", str(failure))


async def logged_in(context: ActivityContext, git: Git, repository: Repository) -> Git:
    """Return a `Git` that can reach the repository. The token is in the environment of its own commands alone."""
    token = await context.forges.of(repository).api.token()
    return replace(git, env={**git.env, **tokens.for_git(repository, token)})


class ForgeBranch:
    """A Goal's own branch, and its copy on the forge."""

    def __init__(self, context: ActivityContext, goal: Goal) -> None:
        self._context, self._goal, self._branch = context, goal, Branch(context.settings, goal, goal.branch)
        self._repository, self._ref = pull_requests.of(goal).repository, f"refs/heads/{goal.branch}"

    async def _git(self) -> Git:
        if not self._branch.store.refs_file.exists():  # The store has yet to take over the owner's git settings.
            await self._branch.fetch_refs()
        return await logged_in(self._context, self._branch.store.git, self._repository)

    async def _fetch(self, branch: str, commit: str) -> None:
        if not await self._branch.store.has(commit):
            await fetch_objects(await self._git(), self._repository.git_url, f"refs/heads/{branch}")
            if not await self._branch.store.has(commit):
                raise ForgeFault("outage", f"{branch} was rewritten on the forge while it was read. It is read again.")

    async def sync(self, forges_head: str | None = None) -> str | None:
        """Make the two the same, and return their commit; or None if the Goal must first merge the forge's.

        With the head that the forge's API has just told of, the forge is not asked again unless something has moved.
        """
        context, goal_id = self._context, self._goal.goal_id
        async with locked(context.settings.make_goal_folder(self._goal) / "forge.lock"):
            pushed, tip = pull_requests.of(await context.ledger.goal(goal_id)).pushed, await self._branch.tip()
            if self._goal.place.remote or tip.commit == pushed == forges_head:
                common: str | None = tip.commit
            else:
                common = await self._reconcile(tip.commit, pushed, tip.in_use)
            if common and common != pushed:
                await context.ledger.change(goal_id, pull_requests.record_push, common)
            return common

    async def _reconcile(self, ours: str, pushed: str | None, in_use: str) -> str | None:
        git, url, store = await self._git(), self._repository.git_url, self._branch.store
        theirs = await remote_tip(git, url, self._ref)
        if theirs == ours:
            return ours
        assert self._goal.branch
        if theirs and theirs != pushed:
            await self._fetch(self._goal.branch, theirs)
            if ours == pushed or await store.is_ancestor(ours, theirs):
                if in_use:
                    raise ForgeFault("refused", f"The pull request has new commits, but {self._goal.branch} {in_use}")
                await self._branch.remote.move(ours, theirs)
                return theirs
            if not await store.is_ancestor(theirs, ours):
                merging = Merging(branch=self._goal.branch, commit=theirs)
                await self._context.ledger.change(self._goal.goal_id, feedback.request_merge, merging)
                return None
        if any((store.git_dir / "lfs").glob("objects/*")):  # Git's own hook would do this, and hooks are off.
            await replace(git, timeout=TRANSFER_SECONDS)("lfs", "push", url, ours)
        await push(git, url, f"{ours}:{self._ref}", expecting=(self._ref, theirs or ""))
        return ours

    async def make_first_commit(self, base: str, base_commit: str) -> None:
        """Give the branch an empty commit if the base branch has all of it. GitHub opens no pull request without."""
        tip, store = await self._branch.tip(), self._branch.store
        await self._fetch(base, base_commit)
        if await store.is_ancestor(tip.commit, base_commit):
            if tip.in_use:
                raise ForgeFault("refused", f"The pull request cannot be opened: {self._goal.branch} {tip.in_use}")
            commit = await store.commit(f"{tip.commit}^{{tree}}", [tip.commit], "Open the pull request\n")
            await self._branch.advance(
                await self._branch.signed_if_wanted(Snapshot(commit=commit, base=tip.commit)), None
            )

    async def conflicts_with(self, commit: str, base: str, base_commit: str) -> bool:
        """Say whether the base branch cannot be merged in cleanly.

        Git is asked, because a forge works that out late, and Gitea calls every draft unmergeable.
        """
        await self._branch.fetch(commit)
        await self._fetch(base, base_commit)
        git = self._branch.store.git
        if await git.maybe("merge-tree", "--write-tree", "--no-messages", commit, base_commit) is not None:
            return False
        # It fails in the same way for a conflict as for an error, which merging a commit with itself shows up.
        await git("merge-tree", "--write-tree", commit, commit)
        return True
