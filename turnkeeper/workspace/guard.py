"""Protected checks: how a workspace's protected paths differ from their baseline, and checking with that put back."""

import asyncio
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from turnkeeper.core.models import CheckRun, Weakening
from turnkeeper.core.protection import FOREIGN_FOLDERS, Protection
from turnkeeper.core.scripts import uses_of, uses_within
from turnkeeper.core.text import head, printable
from turnkeeper.runner.environment import environment
from turnkeeper.workspace import files
from turnkeeper.workspace.git import literally
from turnkeeper.workspace.untracked import Untracked
from turnkeeper.workspace.workspace import Workspace

_MAX_DIFF_CHARACTERS = 20_000
_MAX_PATHS_SHOWN = 200
_MAX_USES = 300
_MAX_REMEMBERED = 2000
# What git holds never changes, so each is asked for once: a file's text, and the tree that approvals make.
_texts: dict[str, str | None] = {}
_trees: dict[tuple[str, ...], str] = {}


@dataclass(frozen=True)
class Differences:
    tracked: list[str]
    untracked: list[str]

    def __bool__(self) -> bool:
        return bool(self.tracked or self.untracked)


class Guard:
    def __init__(self, space: Workspace) -> None:
        self._space, self._untracked, spec = space, Untracked(space), space.goal.spec
        folder = space.folder.relative_to(space.root).as_posix()
        self._rules = Protection(frozenset(), tuple(spec.protect), tuple(spec.unprotect), folder)
        self._baseline = ""

    @classmethod
    async def over(cls, space: Workspace, commands: list[str]) -> "Guard":
        """Guard a workspace that is ready. Whatever outside git is new to the guard becomes its baseline."""
        guard, spec = cls(space), space.goal.spec
        if len(_texts) + len(_trees) > _MAX_REMEMBERED:
            _texts.clear()
            _trees.clear()
        guard._baseline = await guard._baseline_tree()
        scripts = await guard._scripts([command for command in (spec.check, spec.done_when, *commands) if command])
        guard._rules = replace(guard._rules, scripts=frozenset(scripts))
        await guard._untracked.take_baseline(guard._rules)
        return guard

    async def _baseline_tree(self) -> str:
        """The Goal's start, with each path that the owner has approved for what is checked out as it was then."""
        space, start = self._space, self._space.goal.place.start or ""
        if not (space.worktree and (space.goal.approvals or space.approvals)):
            return start
        git = replace(space.worktree.git, env={"GIT_INDEX_FILE": str(space.state / "approved-index")})
        for approval in (*space.goal.approvals, *space.approvals):
            await space.branch.fetch(approval.commit)
        # A Turn that began before approved work landed is judged without it.
        later = await git("rev-list", *(approval.commit for approval in space.goal.approvals), "^HEAD")
        approvals = [*(approval for approval in space.goal.approvals if approval.commit not in later), *space.approvals]
        if (key := (str(space.branch.git_dir), start, *(approval.commit for approval in approvals))) not in _trees:
            await git("read-tree", start)
            for approval in approvals:
                await git.on_paths(approval.paths, "reset", "-q", approval.commit)
            _trees[key] = await git("write-tree")
        return _trees[key]

    async def _scripts(self, commands: list[str]) -> set[str]:
        """They are traced through the baseline, so an agent cannot drop one from the list by editing another."""
        root, found = self._space.root, set()
        variables = {"HOME": str(Path.home()), "PWD": ".", "pwd": "."}
        uses = list(dict.fromkeys(u for c in commands for u in uses_of(c, self._rules.folder, variables)))
        for use in uses:
            is_here = use.path[0] == "/" and Path(use.path).is_relative_to(root)
            name = Path(use.path).relative_to(root).as_posix() if is_here else use.path
            if name.split("/")[0] == ".." or len(uses) > _MAX_USES:
                continue
            found |= {name} if not self._rules.is_test(name) else set()
            more = list(uses_within(use, await self._text(name) or "", variables))
            if (root / name).is_symlink() and (target := (root / name).resolve()).is_relative_to(root):
                more.append(replace(use, path=target.relative_to(root).as_posix()))
            uses += [other for other in dict.fromkeys(more) if other not in uses]
        return found

    async def _text(self, name: str) -> str | None:
        worktree, key = self._space.worktree, f"{self._baseline}:{name}"
        if worktree and name[0] != "/" and key not in _texts:
            text = await worktree.git.maybe("cat-file", "blob", key)
            _texts[key] = text and text[:1_000_000]
        copies = (self._untracked.copy_of(name), self._untracked.file(name))
        return _texts.get(key) or next((p.read_text("utf-8", "replace") for p in copies if files.is_script(p)), None)

    async def discard_ignored_changes(self) -> None:
        """Changes to ignored files cannot land, so one Turn's must not greet the next."""
        if self._space.worktree and self._space.marked("tampered"):
            self._untracked.put_back(await self._untracked.changed(self._rules), self._space.root)
            self._space.mark("tampered", "")

    async def differences(self, commit: str | None) -> Differences:
        rules, worktree = self._rules, self._space.worktree
        untracked, tracked = await asyncio.gather(self._untracked.changed(rules), self._changed_in_git(commit))
        if worktree and untracked:
            self._space.mark("tampered", "yes")
        if any(map(rules.is_among_tests, [*tracked, *untracked])):
            at_start = list(self._untracked.in_baseline())
            at_start += (
                await worktree.git.paths("ls-tree", "-r", "-z", "--name-only", self._baseline) if worktree else []
            )
            if not any(map(rules.holds_a_test, at_start)):  # Without its new tests, this Goal would have none to run.
                tracked, untracked = (
                    [n for n in names if not rules.is_among_tests(n)] for names in (tracked, untracked)
                )
        return Differences(tracked, untracked)

    async def _changed_in_git(self, commit: str | None) -> list[str]:
        if not (self._space.worktree and commit and commit != self._baseline):
            return []
        entries = await self._space.worktree.git.paths("diff-tree", "-r", "-z", "--name-status", self._baseline, commit)
        changes = zip(entries[::2], entries[1::2], strict=True)
        # A new Rust file weakens nothing, and taking it away breaks the `mod` that names it.
        return [name for kind, name in changes if self._rules.covers(name) and (kind, name[-3:]) != ("A", ".rs")]

    async def check_strictly(self, found: Differences, command: str) -> CheckRun:
        """Run a check with the baseline in place of these files."""
        space, strict = self._space, command
        for name in found.untracked:
            if name[0] == "/":  # It is the owner's file, so its copy is run instead.
                strict = _expand_home(strict).replace(name, str(self._untracked.copy_of(name)))
        if space.worktree is None:
            run = await self._check_in_replica(found, strict)
        else:
            if found.tracked:
                restore = ("restore", f"--source={self._baseline}", "--staged", "--worktree")
                await space.worktree.git.on_paths(found.tracked, *restore)
                # A file that only the agent's own `.gitignore` hides will never land, so it must not be needed.
                await space.worktree.git("clean", "-ffdq", *(f"--exclude={name}/" for name in FOREIGN_FOLDERS))
            self._untracked.keep(found.untracked, space.state.stem)
            self._untracked.put_back(found.untracked, space.root)
            try:
                run = await space.check(strict)
            finally:
                self._untracked.bring_back(found.untracked, space.state.stem)
        return run.model_copy(update={"command": command})

    async def _check_in_replica(self, found: Differences, command: str) -> CheckRun:
        space, replica = self._space, self._space.state / "replica"
        try:
            await asyncio.to_thread(files.replicate, space.root, replica, space.settings.home, found.untracked)
            self._untracked.put_back(found.untracked, replica)
            shell = replace(
                space.shell, cwd=replica, env=environment(space.settings, space.root, replica, space.state / "venv")
            )
            return await space.check(command.replace(f"{space.root}/", f"{replica}/"), shell=shell)
        finally:
            shutil.rmtree(replica, ignore_errors=True)

    async def describe(self, found: Differences, commit: str | None) -> Weakening:
        """What to show the owner. It is kept, so that an approval is of exactly this."""
        worktree, diff, label = self._space.worktree, "", os.urandom(6).hex()
        if worktree and commit and found.tracked:
            await self._space.branch.keep_for_review(commit)
            shown = literally(found.tracked[:_MAX_PATHS_SHOWN])
            diff = await worktree.git("diff-tree", "-p", self._baseline, commit, "--", *shown) + "\n"
        self._untracked.keep(found.untracked, label)
        diff += "".join(map(self._untracked.diff, found.untracked[:_MAX_PATHS_SHOWN]))
        return Weakening(
            commit=commit,
            tracked=[name for name in found.tracked if printable(name) == name],
            untracked={name: label for name in found.untracked if printable(name) == name},
            diff=printable(head(diff, _MAX_DIFF_CHARACTERS)),
        )


def _expand_home(command: str) -> str:
    for spelling in ("~/", "$HOME/", "${HOME}/"):
        command = command.replace(spelling, f"{Path.home()}/")
    return command
