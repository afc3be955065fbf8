"""The baseline: the version of each protected path in git that a Turn's work must still pass with.

Theory of operation
-------------------

The baseline starts as the commit at which the Goal's branch left the owner's history. It is worked out by walking the
branch from there, so it needs no record of its own and survives a rebase. Each commit can move it:

- A person's commit moves it for every path that the commit changes.
- A Turn's commit moves it for the paths that the owner was asked about, whether or not they have answered yet. Until
  they do, nothing that builds on that commit reaches the Goal's branch.
- A Turn's commit that only adds plain test files moves it for those. They have passed beside the baseline's own.
- While the project has no tests at all, its first tests move it, and so does its first configuration.

Any other change leaves the baseline where it is. So a test that one Turn weakens still judges the Turn after it.

Tests that a Turn adds after such a change may depend on it, and cannot join the baseline. They are protected apart: if
a later commit may have weakened one, its earlier version is noted in `landed`, for a check run of its own.
"""

from dataclasses import dataclass, field

from turnkeeper.core.models import Approval
from turnkeeper.judges.protection_rules import Protection
from turnkeeper.judges.weakening import may_weaken
from turnkeeper.workspace import history
from turnkeeper.workspace.history import Commit
from turnkeeper.workspace.store import Store


@dataclass
class Baseline:
    """The files of the commit `fork`, except for the paths in `moved`. Both dicts give a commit for each path."""

    fork: str
    moved: dict[str, str] = field(default_factory=dict)
    # Earlier versions of tests that the Goal has landed and then perhaps weakened.
    landed: dict[str, str] = field(default_factory=dict)
    # The protected paths that Turns have changed, and that the baseline has not followed.
    behind: set[str] = field(default_factory=set)

    def source_of(self, path: str) -> str:
        """Return the commit that has the baseline's version of a path."""
        return self.moved.get(path, self.fork)

    def move(self, paths: list[str], commit: str) -> None:
        for path in paths:
            self.moved[path] = commit
            self.behind.discard(path)
            self.landed.pop(path, None)

    def reset_to_fork(self, paths: set[str]) -> None:
        for path in paths:
            self.moved.pop(path, None)
            self.landed.pop(path, None)


class BaselineWalk:
    """Works out a `Baseline` from a branch's commits, oldest first."""

    def __init__(self, store: Store, rules: Protection, fork: str) -> None:
        self._store, self._rules = store, rules
        self.baseline = Baseline(fork)
        # The project's files at the fork, read only if a Turn changes a protected path.
        self._at_fork: list[str] | None = None

    async def walk(self, commits: list[Commit], approvals: list[Approval]) -> None:
        """Follow the commits that have landed."""
        by_commit: dict[str, list[Approval]] = {}
        for approval in approvals:
            by_commit.setdefault(approval.effect_id or approval.commit, []).append(approval)
        for commit in commits:
            await (self._follow_turn(commit) if commit.effect_id else self._follow_person(commit))
            for approval in (*by_commit.get(commit.commit, ()), *by_commit.get(commit.effect_id, ())):
                self.baseline.move(approval.paths, approval.commit if approval.replaces else commit.commit)
                self.baseline.behind.update(approval.paths if approval.replaces else ())

    async def add_candidate(self, commit: Commit | None, approvals: list[Approval]) -> None:
        """Take in the work that is being judged, with the approvals that hold for it alone."""
        paths = await self._edits_of(commit) if commit else []
        first_ones = await self._first_tests_among(paths)
        if commit:
            await self._note_edits(commit, [path for path in paths if path not in first_ones])
        for approval in approvals:
            self.baseline.move(approval.paths, approval.commit)
            self.baseline.behind.update(approval.paths)

    async def _follow_person(self, commit: Commit) -> None:
        paths = [path for path in commit.paths if self._rules.covers(path)]
        # A merge keeps what Turns did to a file, so there the fork's newer version is the one to pass.
        mixed = self.baseline.behind.intersection(paths) if len(commit.parents) > 1 else set()
        self.baseline.move([path for path in paths if path not in mixed], commit.commit)
        self.baseline.reset_to_fork(mixed)

    async def _follow_turn(self, commit: Commit) -> None:
        paths = await self._edits_of(commit)
        accepted = await self._first_tests_among(paths)
        paths = [path for path in paths if path not in accepted]
        if not self.baseline.behind and await self._only_adds_plain_tests(commit, paths):
            accepted, paths = accepted + paths, []
        self.baseline.move(accepted, commit.commit)
        await self._note_edits(commit, paths)

    async def _edits_of(self, commit: Commit) -> list[str]:
        """Return the protected paths that a Turn's commit changes.

        If the Turn has merged another branch, what that brings must still pass as that branch has it.
        """
        paths = [path for path in commit.paths if self._rules.covers(path)]
        if len(commit.parents) == 1:
            return paths
        store, other = self._store, commit.parents[1]
        shared = await store.git("merge-base", *commit.parents)
        theirs = set(filter(self._rules.covers, await store.changed_paths(shared, other)))
        self.baseline.reset_to_fork(theirs)
        self.baseline.behind.update(theirs.intersection(await store.changed_paths(other, commit.commit)))
        return [path for path in paths if path not in theirs]

    async def _note_edits(self, commit: Commit, paths: list[str]) -> None:
        """Record a Turn's changes to these protected paths, which the baseline does not follow."""
        baseline = self.baseline
        for path in paths:
            is_landed_test = path in baseline.behind and path not in baseline.landed and self._rules.is_test(path)
            if is_landed_test and await self.may_weaken(commit.parents[0], commit.commit, path):
                baseline.landed[path] = commit.parents[0]
        baseline.behind.update(paths)

    async def may_weaken(self, old: str, new: str, path: str) -> bool:
        """Say whether the change to a protected path could weaken a check. Any change to configuration could."""
        if not (patch := await self._store.patch_of(old, new, path)):
            return False
        if self._rules.holds_a_test(path):
            return may_weaken(patch)
        return not self._rules.is_test(path) or "\n@@" in patch  # An empty `tests/__init__.py` does no harm.

    async def _only_adds_plain_tests(self, commit: Commit, paths: list[str]) -> bool:
        if any(path not in commit.added for path in paths):
            return False
        return not any([await self.may_weaken(commit.parents[0], commit.commit, path) for path in paths])

    async def _first_tests_among(self, paths: list[str]) -> list[str]:
        """If the baseline has no tests yet, return those of the paths that it would need in order to have any."""
        if not paths or any(map(self._rules.holds_a_test, self.baseline.moved)):
            return []
        if self._at_fork is None:
            self._at_fork = await self._store.git.paths("ls-tree", "-r", "-z", "--name-only", self.baseline.fork)
        return self._rules.first_tests_among(paths, self._at_fork)


async def walk_to(store: Store, rules: Protection, fork: str, base: str, approvals: list[Approval]) -> BaselineWalk:
    """Work out the baseline as it is at the commit `base`."""
    walk = BaselineWalk(store, rules, fork)
    await walk.walk(await history.first_parent_log(store, fork, base), approvals)
    return walk
