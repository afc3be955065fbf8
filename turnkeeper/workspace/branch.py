"""A Goal's branch, and the refs that keep work which has not landed."""

from dataclasses import dataclass

from turnkeeper.core.errors import BadInput
from turnkeeper.core.models import Draft, Goal
from turnkeeper.workspace.git import Git, GitFailed


@dataclass(frozen=True)
class Tip:
    commit: str
    checked_out_in: str


class Branch:
    def __init__(self, goal: Goal) -> None:
        assert goal.place.git_dir
        self._goal = goal
        self._git = Git(goal.place.git_dir, (f"--git-dir={goal.place.git_dir}",))
        self.ref = f"refs/heads/{goal.branch}"

    async def tip(self) -> Tip:
        """Where the branch is. One that is missing is made, at the last commit that the ledger knows."""
        query = ("for-each-ref", "--format=%(objectname)%(worktreepath)", self.ref)
        head = self._goal.head
        assert head
        if not (line := await self._git(*query)):
            try:
                await self._git("update-ref", self.ref, head, "")
            except GitFailed:
                if not await self._git(*query):  # Otherwise someone else has just made it.
                    raise
            line = await self._git(*query)
        return Tip(line[: len(head)], line[len(head) :])

    async def contains(self, tip: Tip, commit: str) -> bool:
        return tip.commit == commit or not await self._git("rev-list", "-1", commit, f"^{tip.commit}")

    async def advance(self, landing: Draft, kept: Draft | None) -> None:
        """Compare and swap. The ref that kept the Turn's draft is no longer needed."""
        orders = [f"update {self.ref} {landing.commit} {landing.base}\n"]
        orders += [f"delete {self.draft_ref(draft)}\n" for draft in {kept and kept.commit, landing.commit} if draft]
        await self._git("update-ref", "-m", "turnkeeper: writeback", "--stdin", stdin="".join(orders))

    async def put_back(self, commit: str) -> None:
        await self._git("update-ref", "-m", "turnkeeper: undo unchecked commits", self.ref, commit)

    async def keep(self, draft: Draft) -> None:
        await self._git("update-ref", self.draft_ref(draft.commit), draft.commit)

    async def keep_for_review(self, commit: str) -> None:
        """Approved, it is the baseline for good, so this ref outlives a landing."""
        await self._git("update-ref", f"{self.draft_ref(commit)}-reviewed", commit)

    def draft_ref(self, commit: str) -> str:
        return f"refs/turnkeeper/{self._goal.goal_id}/{commit[:12]}"


async def refuse_if_name_is_taken(git: Git, branch: str) -> None:
    """Git cannot have both `a` and `a/b` as branches."""
    names = await git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/turnkeeper")
    for name in names.splitlines():
        if branch.startswith(f"{name}/") or name.startswith(f"{branch}/"):
            raise BadInput(f"The branch {name} is in the way of the Goal's branch {branch}. Rename it.")
