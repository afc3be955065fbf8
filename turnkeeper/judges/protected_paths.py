"""Detecting work that passes a check only because it has changed the tests or how they run.

Tests, their configuration and the scripts that a check runs are protected paths (`protection_rules.py`). An agent may
change them, since honest work often adds a test. But a check that passes is then run again with their baseline put
back. If that run fails, the pass depended on the changes, and the owner is asked to approve them.

The baseline of files in git is worked out in `baseline.py`. That of other files is a set of copies
(`untracked_baseline.py`).
"""

import asyncio
import os
import shutil
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path

from turnkeeper.core import patches
from turnkeeper.core.models import CheckRun, ProtectedChange
from turnkeeper.core.patterns import matches
from turnkeeper.core.text import printable, storable
from turnkeeper.judges.baseline import Baseline, BaselineWalk, walk_to
from turnkeeper.judges.check_scripts import find_scripts
from turnkeeper.judges.protection_rules import Protection
from turnkeeper.judges.untracked_baseline import UntrackedBaseline, replicate
from turnkeeper.workspace import history
from turnkeeper.workspace.check_tree import CheckTree
from turnkeeper.workspace.folder import Folder, SetupFailed
from turnkeeper.workspace.git import literally
from turnkeeper.workspace.setup import MANIFESTS

_MAX_DIFF_LINES = 300
_PATHS_AT_ONCE = 1000
_WITH_ORIGINALS = "with the original tests, and not the agent's changes to them"


@dataclass(frozen=True)
class EarlierVersions:
    """Protected paths to put back for one more run of a check.

    `tracked` gives, for each path in git, the commit that has the version to use. `untracked` are outside git.
    """

    tracked: dict[str, str] = field(default_factory=dict)
    untracked: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.tracked or self.untracked)


class Guard:
    """Compares one folder's protected paths with their baseline. Make one with `Guard.load`."""

    def __init__(self, space: Folder, commands: list[str]) -> None:
        self._space, self._untracked, spec = space, UntrackedBaseline(space), space.goal.spec
        self._rules = Protection(frozenset(), tuple(spec.protect), tuple(spec.unprotect), space.subfolder)
        self._commands = [
            command for command in (spec.check, spec.done_when, spec.minimize, spec.maximize, *commands) if command
        ]
        self._setup_scripts = set[str]()
        self._walk: BaselineWalk | None = None

    @classmethod
    async def load(cls, space: Folder, commands: list[str], base: str | None) -> Guard:
        """Return the guard for work that began on `base` and is checked by `commands`.

        A protected file outside git that has no baseline yet is copied as it is now. So call this once before the agent
        starts, too.
        """
        guard = cls(space, commands)
        await guard._find_scripts(Baseline(await space.branch.fork_point(base)) if base else None)
        return guard

    async def _find_scripts(self, baseline: Baseline | None) -> None:
        """Protect the scripts that the checks run. Set-up's are protected too, since they could rewrite a check."""
        space, rules, setup = self._space, self._rules, self._space.goal.spec.setup
        if baseline and setup:
            self._setup_scripts |= await find_scripts(space, rules, baseline, [setup])
        scripts = await find_scripts(space, rules, baseline, self._commands)
        self._rules = replace(rules, scripts=rules.scripts | scripts | self._setup_scripts)
        self._untracked.take_baseline(self._rules)

    async def earlier_versions(self, commit: str | None, base: str | None) -> list[EarlierVersions]:
        """Return what to put back for each further run that a check needs: none, one or two.

        The first is the baseline. The second is of tests that the Goal itself has landed, and may have weakened since.
        """
        untracked = self._untracked.changed(self._rules)
        if self._space.tree and commit and base:
            baseline = await self._baseline_for(commit, base)
            original = {path: baseline.source_of(path) for path in sorted(baseline.behind)}
            found = [
                EarlierVersions(await self._differing(original, commit), untracked),
                EarlierVersions(await self._differing(baseline.landed, commit)),
            ]
        else:
            new = self._rules.first_tests_among(untracked, list(self._untracked.in_baseline())) if untracked else []
            found = [EarlierVersions(untracked=[name for name in untracked if name not in new])]
        return [versions for versions in found if versions]

    async def _baseline_for(self, commit: str, base: str) -> Baseline:
        space, branch = self._space, self._space.branch
        own = next(iter(await history.first_parent_log(branch.store, base, commit)), None)
        fork = await branch.fork_point(commit, also=own.parents[1:] if own else [])
        every = (*space.goal.approvals, *space.approvals)
        refused = {approval.replaces for approval in every if approval.replaces}
        for approval in every:
            if approval.replaces or approval in space.approvals:
                await branch.fetch(approval.commit)
        approvals = [approval for approval in space.goal.approvals if approval.effect_id not in refused]
        rules, walk = self._rules, await walk_to(branch.store, self._rules, fork, base, approvals)
        if any(map(rules.is_configuration, walk.baseline.moved)):
            await self._find_scripts(walk.baseline)  # A script that the baseline has gained may run others.
        if self._rules != rules:
            walk = await walk_to(branch.store, self._rules, fork, base, approvals)
        await walk.add_candidate(own, space.approvals)
        self._walk = walk
        return walk.baseline

    async def _differing(self, sources: dict[str, str], commit: str) -> dict[str, str]:
        """Keep the paths whose version in `commit` is not that of their source."""
        found = set[str]()
        for source in set(sources.values()):
            entries = await self._space.branch.store.git.paths("diff-tree", "-r", "-z", "--name-status", source, commit)
            for kind, path in zip(entries[::2], entries[1::2], strict=True):
                # A new Rust file cannot disable a test, and removing it would break the `mod` line that names it.
                if sources.get(path) == source and not (kind == "A" and path.endswith(".rs")):
                    found.add(path)
        return {path: source for path, source in sources.items() if path in found}

    async def may_weaken(self, found: EarlierVersions, commit: str | None) -> bool:
        """Say whether the changes could weaken a check, as opposed to only adding tests."""
        if found.untracked or not (self._walk and commit):
            return True
        return any([await self._walk.may_weaken(source, commit, path) for path, source in found.tracked.items()])

    async def check_with(self, found: EarlierVersions, command: str, commit: str | None) -> CheckRun:
        """Run a check with the earlier versions put back."""
        space, strict = self._space, command
        for name in found.untracked:
            if name[0] == "/":  # A script outside the project is never overwritten, so its baseline copy is run.
                strict = _expand_home(strict).replace(name, str(self._untracked.copy_of(name)))
        if not (isinstance(space, CheckTree) and commit):
            run = await self._check_in_replica(found, strict)
        else:
            try:
                if found.tracked:
                    again = any(name in self._setup_scripts and not matches(MANIFESTS, name) for name in found.tracked)
                    earlier = await space.branch.store.tree_with(commit, found.tracked)
                    await space.put_back(commit, earlier, list(found.tracked), set_up_again=again)
                run = await space.check(strict, remark=_WITH_ORIGINALS)
            except SetupFailed as failure:
                run = failure.run
        return run.model_copy(update={"command": command})

    async def _check_in_replica(self, found: EarlierVersions, command: str) -> CheckRun:
        """Run a check in a temporary copy of the folder, because the folder of an in-place Goal is the owner's own."""
        space, replica = self._space, self._space.state / "replica"
        try:
            await asyncio.to_thread(replicate, space.root, replica, space.settings.home, found.untracked)
            self._untracked.put_back(found.untracked, replica)
            command = command.replace(f"{space.root}/", f"{replica}/")
            return await space.check(command, shell=space.shell_in(replica), remark=_WITH_ORIGINALS)
        finally:
            shutil.rmtree(replica, ignore_errors=True)

    async def describe(self, all_found: list[EarlierVersions], commit: str | None, base: str | None) -> ProtectedChange:
        """Return the changes for the owner to review, and keep a copy so that an approval applies to exactly those."""
        tracked = {path: source for found in reversed(all_found) for path, source in found.tracked.items()}
        untracked = [name for found in all_found for name in found.untracked]
        diff, label, originals = "", os.urandom(6).hex(), {}
        if commit and base and tracked:
            store = self._space.branch.store
            await self._space.branch.remote.share(commit, base=None)  # If approved, it must stay available.
            originals = await self._originals(all_found, commit, base)
            earlier = await store.tree_with(commit, tracked | originals)
            for paths in batched(tracked | originals, _PATHS_AT_ONCE, strict=False):
                diff += await store.git("diff-tree", "-p", earlier, commit, "--", *literally(paths)) + "\n"
        self._untracked.keep_for_review(untracked, label)
        diff += "".join(map(self._untracked.diff, untracked))
        shown = patches.shorten(storable(diff), _MAX_DIFF_LINES, first=originals)  # Suspects first.
        how_to_see_all = "`turnkeeper diff GOAL GATE` prints it all." if tracked else "See the files themselves."
        return ProtectedChange(
            commit=commit,
            tracked=list(_storable(dict(sorted(tracked.items())))),
            untracked=_storable(dict.fromkeys(untracked, label)),
            diff=shown.as_text(how_to_see_all),
            compared_with=_storable(tracked | originals),
            originals=_storable(originals),
        )

    async def _originals(self, all_found: list[EarlierVersions], commit: str, base: str) -> dict[str, str]:
        """Return the versions to bring back if the owner refuses, by path.

        Each is the latest version that has lost nothing. The suspects are the paths that this Turn may have weakened;
        failing that, those that earlier Turns may have; and failing that, all.
        """
        assert self._walk
        may_weaken, sound = self._walk.may_weaken, dict[str, str]()
        for path in {path for found in all_found for path in found.tracked}:
            sound[path], *later = [found.tracked[path] for found in all_found if path in found.tracked]
            for source in (*later, base):
                if await may_weaken(sound[path], source, path):
                    break
                sound[path] = source
        weakened = {path: source for path, source in sorted(sound.items()) if await may_weaken(source, commit, path)}
        own = set(await self._space.branch.store.changed_paths(base, commit))
        return {path: source for path, source in weakened.items() if path in own} or weakened or all_found[0].tracked


def _storable(by_path: dict[str, str]) -> dict[str, str]:
    """Leave out the paths that have control characters or are not UTF-8."""
    return {path: value for path, value in by_path.items() if printable(path) == path}


def _expand_home(command: str) -> str:
    for spelling in ("~/", "$HOME/", "${HOME}/"):
        command = command.replace(spelling, f"{Path.home()}/")
    return command
