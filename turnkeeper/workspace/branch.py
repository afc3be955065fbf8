"""A Goal's branch: reading where it is, and moving it by compare-and-swap.

The branch itself lives in a `Remote`, which is the owner's repository or a cluster's shared one. Commits are made and
read in the `Store`, and are sent to the remote when they land. People may move or delete the branch at any time, so its
position is always asked for and never remembered.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

from turnkeeper.core.models import Goal, Snapshot
from turnkeeper.settings import Settings
from turnkeeper.workspace import history, signing
from turnkeeper.workspace.git import GitFailed
from turnkeeper.workspace.owners_repository import OwnersRepository
from turnkeeper.workspace.remote import Remote, Tip, branch_refs
from turnkeeper.workspace.shared_remote import SharedRemote
from turnkeeper.workspace.store import Store


class CommitMissing(GitFailed):
    """The remote could be read, and neither it nor the store has the commit."""


class Branch:
    """One of a Goal's two branches, with the remote that has it and this machine's store.

    By default it is the one that Turns build on: `turnkeeper/<goal>`, unless work is waiting for approval.
    """

    def __init__(self, settings: Settings, goal: Goal, name: str | None = None) -> None:
        name = name or goal.work_branch
        assert name
        self.name: str = name
        place, ref = goal.place, f"refs/heads/{self.name}"
        assert place.git_dir and place.start and goal.head
        self._settings, self._goal = settings, goal
        # The commit that the Goal began on, and the last one that it has landed.
        self.start, self.head = place.start, (self.name == goal.branch and goal.approved_head) or goal.head
        self.remote: Remote
        if place.remote:  # A remote's Goals share one store on each machine, so the project is downloaded once.
            digest = hashlib.sha256(place.remote.encode()).hexdigest()[:16]
            self.store = Store(settings.home / "repositories" / f"{digest}.git")
            self.remote = SharedRemote(place.remote, ref, self.store, goal.goal_id)
        else:
            self.store = Store(settings.shared_folder(goal) / "store.git")
            self.remote = OwnersRepository(place.git_dir, ref, self.store)

    async def make_store(self) -> None:
        if not self.store.git_dir.exists():
            self._settings.private("repositories" if self._goal.place.remote else "goals")
            await self.store.create(like=self.head)

    async def fetch_refs(self) -> None:
        """Bring the project's branches and tags into the store, which is made if need be."""
        await self.make_store()
        await self.remote.fetch_refs()

    async def fetch(self, commit: str) -> None:
        """Make sure that the store has a commit of the branch, or a snapshot. It may raise `CommitMissing`."""
        if await self.store.has(commit):
            return
        await self.make_store()
        await self.remote.fetch(commit)
        if not await self.store.has(commit):
            raise CommitMissing(f"The commit {commit} is neither in {self.remote.url} nor in {self.store.git_dir}.")

    async def tip(self) -> Tip:
        """Return where the branch is now, and fetch that commit. A branch that has been deleted is made again.

        The exception is an unapproved branch that was deleted because the Goal's own has caught up with it. The
        caller may not know of that yet, and gets the commit at which the two met, or a later one.
        """
        await self.make_store()
        if (tip := await self.remote.tip()) is None:
            if commit := await self._successor():
                return Tip(commit)
            try:
                await self.remote.move("", await self._new_start())
            except GitFailed:
                if await self.remote.tip() is None:  # Otherwise someone else has just made it.
                    raise
            return await self.tip()
        if tip.commit != self.head and not await self.store.has(tip.commit):
            await self.fetch_refs()  # The owner may have rebased it, and `base_tips` must follow.
        await self.fetch(tip.commit)
        return tip

    async def _successor(self) -> str | None:
        """If this is the unapproved branch and the Goal's own has all its work, return the commit of that one."""
        if self.name == self._goal.branch:
            return None
        own = Branch(self._settings, self._goal, self._goal.branch)
        return tip.commit if await own.contains(tip := await own.tip(), self.head) else None

    async def _new_start(self) -> str:
        """Return where to recreate the branch: at the base branch if that has the Goal's work, else where it was."""
        await self.fetch_refs()
        try:
            await self.fetch(self.head)
        except GitFailed:  # Only a machine that has the commit can go on. The others fail, and are retried.
            gone = f"The branch {self.name} is gone from {self.remote.url}. Push {self.head} to it again."
            raise GitFailed(gone) from None
        if self.head != self.start:
            for base in self.base_tips():
                if await history.is_merged(self.store, self.head, base):
                    return base
        return self.head

    def base_tips(self) -> list[str]:
        """Return the last fetched commits of the Goal's base branch, and of its copy on `origin`."""
        refs, base = self.store.refs(), self._goal.spec.base or self._goal.place.base_branch
        for name in filter(None, (base, "main", "master")):
            if found := [refs[ref] for ref in branch_refs(name) if ref in refs]:
                return list(dict.fromkeys(found))
        return []

    async def fork_point(self, commit: str, also: Sequence[str] = ()) -> str:
        """Return the commit at which work left the owner's history: the Goal's start, unless it has caught up since.

        `also` are commits of the owner's that this machine may not know as such yet.
        """
        await self.fetch(self.start)
        merged = [each for each in (self._goal.merged_base, *also) if each and await self.store.has(each)]
        tips = [tip for tip in (*self.base_tips(), *merged) if tip != self.start]
        return (await self.store.git.maybe("merge-base", commit, self.start, *tips) if tips else None) or self.start

    async def contains(self, tip: Tip, commit: str) -> bool:
        """Whether the commit is the tip or one of its ancestors."""
        return await self.store.has(commit) and await self.store.is_ancestor(commit, tip.commit)

    async def advance(self, landing: Snapshot, snapshot: Snapshot | None, old: str | None = None) -> None:
        """Move the branch from the landing's base, or from `old`, to its commit. Raise `GitFailed` if it is elsewhere.

        `snapshot` is the same work before any rebase. The remote need not keep a ref for either afterwards.
        """
        await self.fetch(landing.commit)
        used = frozenset(each.commit for each in (snapshot, landing) if each and each.commit != each.base)
        old = landing.base if old is None else old
        try:
            await self.remote.move(old, landing.commit, used)
        except GitFailed:
            if self.name == self._goal.branch or await self.remote.tip() or await self._successor() != old:
                raise
            await self.remote.move("", landing.commit, used)  # An approval has just deleted the unapproved branch.

    async def delete(self, commit: str) -> bool:
        """Delete the branch if it is at `commit` and that is allowed. Return False if it has moved on instead."""
        tip = await self.remote.tip()
        if tip and tip.commit == commit and not tip.in_use:
            try:
                await self.remote.delete(commit)
                return True
            except GitFailed as failure:
                tip = await self.remote.tip()
                if tip and tip.commit == commit and "[remote rejected]" not in str(failure):
                    raise
        return tip is None or tip.commit == commit

    async def message_of(self, commit: str) -> str:
        await self.fetch(commit)
        return (await self.store.parents_and_message(commit))[1]

    async def reword(self, snapshot: Snapshot, message: str) -> Snapshot:
        """Return a snapshot of the same files with another commit message."""
        parents, _ = await self.store.parents_and_message(snapshot.commit)
        commit = await self.store.commit(f"{snapshot.commit}^{{tree}}", parents, message)
        await self.remote.share(commit, snapshot.base)
        return Snapshot(commit=commit, base=snapshot.base)

    async def signed_if_wanted(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot as it is to land: signed, if git's settings ask for that."""
        if snapshot.commit == snapshot.base or not await signing.is_wanted(self.store.git):
            return snapshot
        await self.fetch(snapshot.commit)
        await self.remote.share(commit := await signing.sign(self.store, snapshot.commit), snapshot.base)
        return Snapshot(commit=commit, base=snapshot.base)

    async def lost_work(self, landed: dict[str, str]) -> list[str]:
        """Return the `effect_id` of each landed Turn whose work is no longer in any branch.

        `landed` gives each Turn's commit by its `effect_id`, oldest first.
        """
        await self.fetch_refs()
        tips = self.base_tips()
        if tip := await self.remote.tip():
            await self.fetch(tip.commit)
            tips.insert(0, tip.commit)
        missing = await history.effects_not_in_messages(self.store, list(landed), tips)
        for effect_id in missing[-history.MAX_TRIED :]:
            with suppress(GitFailed):
                await self.fetch(landed[effect_id])
        return await history.effects_not_squashed(
            self.store, {effect_id: landed[effect_id] for effect_id in missing}, tips
        )
