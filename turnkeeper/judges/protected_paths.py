"""Detecting work that passes a check only because it has changed the tests or how they run.

Tests, their configuration and the scripts that a check runs are protected paths (`protection_rules.py`). Their baseline
is the version that the owner has accepted: the one at the Goal's start, plus each change approved since.

An agent may change them, since honest work often adds a test. But a check that passes is then run again with the
baseline put back. If that run fails, the pass depended on the changes, and the owner is asked to approve them.

The baseline of files in git is a git tree. That of other files is a set of copies (`untracked_baseline.py`).
"""

import asyncio
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from turnkeeper.core.models import CheckRun, ProtectedChange
from turnkeeper.core.patterns import matches
from turnkeeper.core.text import head, printable
from turnkeeper.judges.protection_rules import Protection
from turnkeeper.judges.untracked_baseline import UntrackedBaseline, is_script, replicate
from turnkeeper.workspace.check_tree import CheckTree
from turnkeeper.workspace.folder import Folder, SetupFailed
from turnkeeper.workspace.git import literally
from turnkeeper.workspace.script_tracing import scripts_run_by, scripts_run_within
from turnkeeper.workspace.setup import MANIFESTS

_MAX_DIFF_CHARACTERS = 20_000
_MAX_PATHS_SHOWN = 200
_MAX_USES = 300
_MAX_REMEMBERED = 2000
# Caches of file contents and of baseline trees. Their keys are git object ids, so an entry is never stale.
_texts: dict[str, str | None] = {}
_trees: dict[tuple[str, ...], str] = {}


@dataclass(frozen=True)
class ChangedPaths:
    """The protected paths that differ from their baseline: those in git, and those outside it."""

    tracked: list[str]
    untracked: list[str]

    def __bool__(self) -> bool:
        return bool(self.tracked or self.untracked)


class Guard:
    """Compares one folder's protected paths with their baseline. Make one with `Guard.load`."""

    def __init__(self, space: Folder) -> None:
        self._space, self._untracked, spec = space, UntrackedBaseline(space), space.goal.spec
        self._rules = Protection(frozenset(), tuple(spec.protect), tuple(spec.unprotect), space.subfolder)
        self._baseline, self._setup_scripts = "", set[str]()

    @classmethod
    async def load(cls, space: Folder, commands: list[str], base: str | None) -> Guard:
        """Return the guard for work that began on `base` and is checked by `commands`.

        A protected file outside git that has no baseline yet is copied as it is now. So call this once before the agent
        starts, too.
        """
        guard, spec = cls(space), space.goal.spec
        if len(_texts) + len(_trees) > _MAX_REMEMBERED:
            _texts.clear()
            _trees.clear()
        if base:
            guard._baseline = await guard._baseline_tree(base)
            # Set-up's scripts are protected too, since they could rewrite a check before it runs.
            guard._setup_scripts = await guard._scripts([spec.setup] if spec.setup else [])
        scripts = await guard._scripts([command for command in (spec.check, spec.done_when, *commands) if command])
        guard._rules = replace(guard._rules, scripts=frozenset(scripts | guard._setup_scripts))
        guard._untracked.take_baseline(guard._rules)
        return guard

    async def _baseline_tree(self, base: str) -> str:
        """Return the git tree of the baseline: the commit at which the work forked, with approved paths applied."""
        space, branch = self._space, self._space.branch
        start = await branch.fork_point(base)
        if not (space.goal.approvals or space.approvals):
            return start
        assert space.tree
        git = replace(space.tree.git, env={"GIT_INDEX_FILE": str(space.state / "approved-index")})
        for approval in (*space.goal.approvals, *space.approvals):
            await branch.fetch(approval.commit)
        # A Turn that began before approved work landed is judged without it.
        later = await git("rev-list", "--ancestry-path", *(each.commit for each in space.goal.approvals), f"^{base}")
        approvals = [*(approval for approval in space.goal.approvals if approval.commit not in later), *space.approvals]
        if (key := (str(branch.store.git_dir), start, *(approval.commit for approval in approvals))) not in _trees:
            await git("read-tree", start)
            for approval in approvals:
                await git.on_paths(approval.paths, "reset", "-q", approval.commit)
            _trees[key] = await git("write-tree")
        return _trees[key]

    async def _scripts(self, commands: list[str]) -> set[str]:
        """Return the scripts that the commands run, directly or through other scripts.

        Scripts are read from the baseline, so an agent cannot drop one from the list by editing another.
        """
        root, found = self._space.root, set()
        variables = {"HOME": str(Path.home()), "PWD": ".", "pwd": "."}
        uses = list(dict.fromkeys(u for c in commands for u in scripts_run_by(c, self._rules.folder, variables)))
        for use in uses:
            is_here = use.path[0] == "/" and Path(use.path).is_relative_to(root)
            name = Path(use.path).relative_to(root).as_posix() if is_here else use.path
            if name.split("/")[0] == ".." or len(uses) > _MAX_USES:
                continue
            found |= {name} if not self._rules.is_test(name) else set()
            more = list(scripts_run_within(use, await self._text(name) or "", variables))
            if (root / name).is_symlink() and (target := (root / name).resolve()).is_relative_to(root):
                more.append(replace(use, path=target.relative_to(root).as_posix()))
            uses += [other for other in dict.fromkeys(more) if other not in uses]
        return found

    async def _text(self, name: str) -> str | None:
        """Return a script's text from the baseline, or from the disk if the baseline does not have it."""
        tree, key = self._space.tree, f"{self._baseline}:{name}"
        if tree and name[0] != "/" and key not in _texts:
            text = await tree.git.maybe("cat-file", "blob", key)
            _texts[key] = text and text[:1_000_000]
        copies = (self._untracked.copy_of(name), self._untracked.file(name))
        return _texts.get(key) or next((p.read_text("utf-8", "replace") for p in copies if is_script(p)), None)

    async def changed_paths(self, commit: str | None) -> ChangedPaths:
        """Return the protected paths to put back for the second run of a check. It is empty if no such run is due."""
        rules, tree = self._rules, self._space.tree
        untracked, tracked = self._untracked.changed(rules), await self._changed_in_git(commit)
        if not (tracked or untracked):
            return ChangedPaths([], [])
        at_start = list(self._untracked.in_baseline())
        at_start += await tree.git.paths("ls-tree", "-r", "-z", "--name-only", self._baseline) if tree else []
        if any(map(rules.holds_a_test, at_start)):
            return ChangedPaths(tracked, untracked)
        # The baseline has no tests, so the new ones stay. In a project that began empty, new configuration stays too.
        began_empty = not any(map(rules.sets_up_checks, at_start)) and not any(n[0] == "/" for n in rules.scripts)

        def stays(name: str) -> bool:
            return rules.is_among_tests(name) or (began_empty and rules.is_usual_configuration(name))

        return ChangedPaths(*([name for name in names if not stays(name)] for names in (tracked, untracked)))

    async def _changed_in_git(self, commit: str | None) -> list[str]:
        if not (self._space.tree and commit and commit != self._baseline):
            return []
        entries = await self._space.tree.git.paths("diff-tree", "-r", "-z", "--name-status", self._baseline, commit)
        changes = zip(entries[::2], entries[1::2], strict=True)
        # A new Rust file cannot disable a test, and removing it would break the `mod` line that names it.
        return [name for kind, name in changes if self._rules.covers(name) and (kind, name[-3:]) != ("A", ".rs")]

    async def check_with_baseline(self, found: ChangedPaths, command: str, commit: str | None) -> CheckRun:
        """Run a check with the changed paths as the baseline has them."""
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
                    await space.put_back(commit, self._baseline, found.tracked, set_up_again=again)
                run = await space.check(strict)
            except SetupFailed as failure:
                run = failure.run
        return run.model_copy(update={"command": command})

    async def _check_in_replica(self, found: ChangedPaths, command: str) -> CheckRun:
        """Run a check in a temporary copy of the folder, because the folder of an in-place Goal is the owner's own."""
        space, replica = self._space, self._space.state / "replica"
        try:
            await asyncio.to_thread(replicate, space.root, replica, space.settings.home, found.untracked)
            self._untracked.put_back(found.untracked, replica)
            return await space.check(command.replace(f"{space.root}/", f"{replica}/"), shell=space.shell_in(replica))
        finally:
            shutil.rmtree(replica, ignore_errors=True)

    async def describe(self, found: ChangedPaths, commit: str | None) -> ProtectedChange:
        """Return the changes for the owner to review, and keep a copy so that an approval applies to exactly those."""
        tree, diff, label = self._space.tree, "", os.urandom(6).hex()
        if tree and commit and found.tracked:
            await self._space.branch.remote.share(commit, base=None)  # If approved, it must stay available.
            shown = literally(found.tracked[:_MAX_PATHS_SHOWN])
            diff = await tree.git("diff-tree", "-p", self._baseline, commit, "--", *shown) + "\n"
        self._untracked.keep_for_review(found.untracked, label)
        diff += "".join(map(self._untracked.diff, found.untracked[:_MAX_PATHS_SHOWN]))
        return ProtectedChange(
            commit=commit,
            tracked=[name for name in found.tracked if printable(name) == name],
            untracked={name: label for name in found.untracked if printable(name) == name},
            diff=printable(head(diff, _MAX_DIFF_CHARACTERS)),
        )


def _expand_home(command: str) -> str:
    for spelling in ("~/", "$HOME/", "${HOME}/"):
        command = command.replace(spelling, f"{Path.home()}/")
    return command
