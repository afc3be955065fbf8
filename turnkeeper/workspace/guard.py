"""Protected checks: how a workspace's protected paths differ from their baseline, and putting that back."""

import hashlib
import json
import os
import posixpath
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from turnkeeper.core.models import Weakening
from turnkeeper.core.protection import FOREIGN_FOLDERS, Protection, scripts_of
from turnkeeper.core.text import head, printable
from turnkeeper.workspace import untracked
from turnkeeper.workspace.workspace import Workspace

_MAX_DIFF_CHARACTERS = 20_000
_MAX_SCRIPT_BYTES = 1 << 20


@dataclass(frozen=True)
class Differences:
    tracked: list[str]
    # Relative to the workspace's top, or absolute for a check's script that lives outside it.
    untracked: list[str]

    def __bool__(self) -> bool:
        return bool(self.tracked or self.untracked)


class Guard:
    def __init__(self, space: Workspace, commands: list[str]) -> None:
        self._space, self._goal, spec = space, space.goal, space.goal.spec
        folder = space.folder.relative_to(space.root).as_posix()
        every = [command for command in (spec.check, spec.done_when, *commands) if command]
        scripts = {posixpath.normpath(posixpath.join(folder, s)) for command in every for s in scripts_of(command)}
        inside = {os.path.relpath(script, space.root) if script[0] == "/" else script for script in scripts}
        self._rules = Protection(frozenset(scripts | inside), tuple(spec.protect), tuple(spec.unprotect), folder)
        self._inside = sorted(script for script in inside if script.split("/")[0] != "..")
        self._outside = sorted(s for s in scripts if s[0] == "/" and not Path(s).is_relative_to(space.root))
        # Ignored files belong to one worktree. Other files outside git belong to the whole Goal.
        self._shared = space.state.with_name("protected")
        self._copies = space.state / "protected" if space.worktree else self._shared
        self._baseline_commit = self._goal.approved_commit or self._goal.place.start

    def _copy_of(self, name: str) -> Path:
        if name[0] == "/":
            return self._shared / "outside" / hashlib.sha256(os.fsencode(name)).hexdigest()[:16] / Path(name).name
        return self._copies / "files" / name

    def _file(self, name: str) -> Path:
        return Path(name).resolve() if name[0] == "/" else self._space.root / name

    async def _untracked(self) -> list[str]:
        space, rules = self._space, self._rules
        if space.worktree is None:
            names = [name for name in untracked.walk(space.root, but=space.settings.home) if rules.covers(name)]
            return [*names, *(name for name in self._inside if rules.covers(name) and self._is_script(name))]
        ignored = await space.worktree.git.paths("ls-files", "-z", "-oi", "--exclude-standard", "--directory")
        folders = [name for name in ignored if name[-1] == "/" and Path(name).name not in FOREIGN_FOLDERS]
        names = [name for name in ignored if name[-1] != "/"]
        names += [name for folder in folders for name in untracked.walk(space.root, folder)]
        names += [name for name in self._inside if name.startswith(tuple(ignored)) and self._is_script(name)]
        return [name for name in names if rules.is_configuration(name)]

    def _is_script(self, name: str) -> bool:
        path = self._file(name)
        return path.is_file() and path.stat().st_size <= _MAX_SCRIPT_BYTES

    def _outside_scripts(self) -> list[str]:
        return [name for name in self._outside if self._rules.covers(name) and self._is_script(name)]

    async def take_baseline(self) -> None:
        """Before an agent works here: copy each file outside git that has not been protected until now."""
        for name in self._outside_scripts():
            if not self._copy_of(name).exists():
                untracked.copy(self._file(name), self._copy_of(name))
        record, rules = self._copies / "rules.json", self._rules
        known = json.loads(record.read_text()) if record.exists() else None
        scripts = rules.scripts | set(known[0] if known else [])
        current = [sorted(scripts), list(rules.protect), list(rules.unprotect)]
        if known != current:
            earlier = known and Protection(frozenset(known[0]), tuple(known[1]), tuple(known[2]), rules.folder)
            for name in await self._untracked():
                if not (earlier and earlier.covers(name)):
                    untracked.copy(self._file(name), self._copy_of(name))
            _write(record, json.dumps(current))
        self._adopt_approved()

    def _adopt_approved(self) -> None:
        """What was shown at a Gate becomes the baseline, once the owner has approved it."""
        for name, shown in self._goal.approved_paths.items():
            source = self._shared / "shown" / shown / name.lstrip("/")
            if untracked.differ(source, self._copy_of(name)):
                untracked.copy(source, self._copy_of(name))

    async def discard_ignored_changes(self) -> None:
        """Changes to ignored files cannot land, so one Turn's must not greet the next."""
        if self._space.worktree and self._space.marked("tampered"):
            for name in await self._changed_untracked():
                if name[0] != "/":
                    untracked.copy(self._copy_of(name), self._file(name))
            self._space.mark("tampered", "")

    async def _changed_untracked(self) -> list[str]:
        known = [name for name in _all_files(self._copies / "files") if self._rules.covers(name)]
        outside = [name for name in self._outside if self._rules.covers(name) and self._copy_of(name).exists()]
        names = sorted({*await self._untracked(), *known, *outside})
        return [name for name in names if untracked.differ(self._copy_of(name), self._file(name))]

    async def differences(self, commit: str | None) -> Differences:
        self._adopt_approved()
        rules, worktree = self._rules, self._space.worktree
        loose, tracked = await self._changed_untracked(), []
        if worktree is None:
            tests_existed = any(map(rules.is_test, _all_files(self._copies / "files")))
            return Differences([], [name for name in loose if tests_existed or not rules.is_test(name)])
        if loose:
            self._space.mark("tampered", "yes")
        assert self._baseline_commit and commit
        if commit != self._baseline_commit:
            changed = await worktree.git.paths("diff-tree", "-r", "-z", "--name-only", self._baseline_commit, commit)
            tracked = [name for name in changed if rules.covers(name)]
        if any(map(rules.is_test, tracked)):
            at_start = await worktree.git.paths("ls-tree", "-r", "-z", "--name-only", self._baseline_commit)
            if not any(map(rules.is_test, at_start)):  # Without its new tests, this Goal would have none to run.
                tracked = [name for name in tracked if not rules.is_test(name)]
        return Differences(tracked, loose)

    @asynccontextmanager
    async def put_back(self, found: Differences, command: str) -> AsyncIterator[str]:
        """Hold the baseline in place of these files. Yields the command to run on it."""
        space = self._space
        if space.worktree and found.tracked:
            restore = ("restore", f"--source={self._baseline_commit}", "--staged", "--worktree")
            listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
            await space.worktree.git(*restore, *listed, stdin="\0".join(f":(literal){name}" for name in found.tracked))
            # A file that only the agent's own `.gitignore` hides will never land, so it must not be needed.
            await space.worktree.git("clean", "-ffdq", *(f"--exclude={name}/" for name in FOREIGN_FOLDERS))
        try:
            space.swap.put((name for name in found.untracked if name[0] != "/"), self._copies / "files")
            for name in found.untracked:
                if name[0] == "/":  # It is the owner's file, so its copy is run instead.
                    command = command.replace(name, str(self._copy_of(name)))
            yield command
        finally:
            space.swap.undo()

    async def describe(self, found: Differences, commit: str | None) -> Weakening:
        """What to show the owner. It is kept, so that an approval is of exactly this."""
        worktree, diff, shown = self._space.worktree, "", os.urandom(6).hex()
        if worktree and commit and self._baseline_commit:
            await self._space.branch.keep_for_review(commit)
            if paths := [f":(literal){name}" for name in found.tracked[:200]]:
                diff = await worktree.git("diff-tree", "-p", self._baseline_commit, commit, "--", *paths) + "\n"
        for name in found.untracked:
            untracked.copy(self._file(name), self._shared / "shown" / shown / name.lstrip("/"))
            diff += untracked.diff(name, self._copy_of(name), self._file(name)) * (len(diff) < _MAX_DIFF_CHARACTERS)
        return Weakening(
            commit=commit,
            paths=[printable(name) for name in [*found.tracked, *found.untracked][:200]],
            untracked=dict.fromkeys(found.untracked, shown),
            diff=printable(head(diff, _MAX_DIFF_CHARACTERS)),
        )


def _all_files(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()]


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    (draft := path.with_suffix(f".{os.getpid()}")).write_text(text)
    draft.replace(path)
