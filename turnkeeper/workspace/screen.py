"""Deciding which of a workspace's changes may go into a snapshot. It runs before git has stored any of them.

There are two passes. `Screen.by_origin` drops what the agent did not write, such as installed packages.
`Screen.by_content` drops what would be unsafe to commit, such as secrets and very large files. A dropped file does not
fail the Turn: it is left out, with a reason for the report. `--allow-file` exempts a path from both passes.
"""

import os
import posixpath
import re
import stat
from collections.abc import Collection
from functools import cache
from pathlib import Path, PurePosixPath

from turnkeeper.core.patterns import matches, words
from turnkeeper.masking import secret_values
from turnkeeper.workspace.files import is_real
from turnkeeper.workspace.git import Git
from turnkeeper.workspace.tree import Change, Tree

SECRET_FILES = words(
    """.env .env.* *.env .dev.vars !.env.test !*example* !*sample* !*template* !*.dist !*.defaults
    id_rsa id_dsa id_ecdsa id_ed25519 .netrc .pypirc .pgpass .git-credentials credentials.json .credentials.json
    client_secret*.json service-account*.json *.p12 *.pfx *.jks *.keystore *.tfstate *.tfstate.backup
    credentials"""
)
INSTALL_FOLDERS = words(
    """node_modules bower_components .pnpm-store .venv site-packages __pycache__ .tox .nox .gradle .eggs
    .pytest_cache .mypy_cache .ruff_cache .hypothesis"""
)
INSTALL_REASON = "an install or a cache"
MAX_BINARY_BYTES = 10 << 20
# GitHub warns of a file of this size, and refuses one of twice that.
MAX_TEXT_BYTES = 50 << 20

# A shorter value, such as a test database's password, may well belong in the code.
_MIN_SECRET_LENGTH = 20
_PRIVATE_KEY = re.compile(rb"\s*-----BEGIN [A-Z ]*PRIVATE KEY")
_CONFLICT_MARKER = re.compile(rb"^(?:<{7}|>{7}) .*", re.MULTILINE)


def is_named_like_a_secret(path: str) -> bool:
    """Whether files of this name usually hold secrets, as `.env` does."""
    return matches(SECRET_FILES, path.rpartition("/")[2])


class Installs:
    """Recognises the folders that package managers and tools fill: by name, or by the marker that they leave."""

    def __init__(self, root: Path) -> None:
        self._root, self._is_install = root, cache(self._is_install_folder)

    def _is_install_folder(self, folder: str) -> bool:
        name = folder.rpartition("/")[2]
        if name in INSTALL_FOLDERS or name.endswith(".egg-info"):
            return True
        return any(os.path.lexists(self._root / folder / mark) for mark in ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"))

    def folder_of(self, path: str) -> str | None:
        """Return the outermost install folder that the path is in, with a slash at its end, or None."""
        ends = (slash.start() for slash in re.finditer("/", path))
        return next((path[: end + 1] for end in ends if self._is_install(path[:end])), None)


def enclosing_entry(paths: Collection[str], path: str) -> str | None:
    """Return the one of `paths` that is `path` or a folder around it, or None. A folder's name ends with a slash."""
    candidates = (*(path[: slash.end()] for slash in re.finditer("/", path)), path)
    return next((candidate for candidate in candidates if candidate in paths), None)


class Screen:
    """Filters the changes for one snapshot, and collects `left_out` and `conflict_markers` as it does so.

    `supplied` has each path that the agent did not make, with the reason to report. `allowed` are the patterns of
    `--allow-file`, `folder` is the Goal's subfolder, and `checkout` is the owner's.
    """

    def __init__(
        self, tree: Tree, base: str, supplied: dict[str, str], allowed: tuple[str, ...], folder: str, checkout: Path
    ) -> None:
        self._tree, self._base, self.supplied, self._checkout = tree, base, supplied, checkout
        self._allowed, self._folder = allowed, folder
        self._secrets = [os.fsencode(value) for value in secret_values() if len(value) >= _MIN_SECRET_LENGTH]
        self.installs = Installs(tree.path)
        # Each file or folder that is left out, with the reason.
        self.left_out: dict[str, str] = {}
        # Where the agent has left a conflict marker, as `path:line`.
        self.conflict_markers: list[str] = []

    def _is_allowed(self, path: str) -> bool:
        return bool(self._allowed) and matches(self._allowed, path, self._folder)

    async def by_origin(self, changes: list[Change]) -> list[Change]:
        """Return the changes that are the agent's own: no part of an install, nor of what set-up made or was copied."""
        new = [change.path for change in changes if change.is_untracked and not self._is_allowed(change.path)]
        folders = {path: self.installs.folder_of(path) for path in new}
        installs = {folder for folder in folders.values() if folder}
        installs -= await self._committed(installs, changes)
        dropped = set()
        for path, folder in folders.items():
            if supplied := enclosing_entry(self.supplied, path):
                dropped.add(path)
                if reason := self.supplied[supplied]:
                    self.left_out[supplied] = reason
            elif folder and folder in installs:
                dropped.add(path)
                self.left_out[folder] = INSTALL_REASON
        return [change for change in changes if change.path not in dropped]

    async def _committed(self, installs: set[str], changes: list[Change]) -> set[str]:
        """Return the install folders that the project keeps in git: the base has them, or the agent has moved them."""
        in_base = await self._tree.in_commit(self._base, [folder[:-1] for folder in installs])
        emptied = {name for change in changes if change.is_deleted for name in change.path.split("/")[:-1]}
        return {folder for folder in installs if folder[:-1] in in_base or PurePosixPath(folder).name in emptied}

    async def by_content(self, changes: list[Change]) -> list[Change]:
        """Return the changes that are safe to store and to merge."""
        screened = [change for change in changes if not self._is_allowed(change.path)]
        found, deleted = {}, [change.path for change in changes if change.is_deleted]
        for change in screened:
            known = len(self.conflict_markers)
            reason = await self._reason_to_leave_out(change.path, None if change.is_untracked else change.path)
            is_suspect = change.is_untracked and (reason or len(self.conflict_markers) > known)
            if is_suspect and deleted and (former := await self._moved_from(change.path, deleted)):
                del self.conflict_markers[known:]  # Judge it as the moved file, or only the deletion would land.
                reason = await self._reason_to_leave_out(change.path, former)
            if reason:
                found[change.path] = reason
        for path in await self._colliding_with_ignored([each.path for each in screened if each.is_untracked]):
            found.setdefault(path, "a merge would overwrite what the owner's checkout ignores there")
        self.left_out |= found
        # What was in a folder that such a file has replaced stays as it was.
        gone = {*found, *(f"{path}/" for path in found)}
        return [change for change in changes if not enclosing_entry(gone, change.path)]

    async def _moved_from(self, path: str, deleted: list[str]) -> str | None:
        """Return a deleted file that has the same name or the same content as a new one, or None."""
        name, git = posixpath.basename(path), self._tree.git
        if former := next((each for each in deleted if posixpath.basename(each) == name), None):
            return former
        blob = await git.maybe("hash-object", "--", path)
        gone = await git.paths("diff-files", "-z", "--diff-filter=D", "--ignore-submodules")
        return next((each for about, each in zip(gone[::2], gone[1::2], strict=True) if about.split()[2] == blob), None)

    async def _reason_to_leave_out(self, path: str, former: str | None) -> str | None:
        """Return why a file must be left out, or None. `former` is its path in the base, or None if it is new."""
        file = self._tree.path / path
        try:
            info = file.lstat()
        except FileNotFoundError, NotADirectoryError:
            return None
        if not is_real(file.parent):
            return None  # It is deleted, and a link stands where its folder was.
        if stat.S_ISLNK(info.st_mode):
            return "a link that leaves the project" if self._leaves_tree(path) else None
        if not stat.S_ISREG(info.st_mode) or not os.access(file, os.R_OK):
            return None
        if former is None and is_named_like_a_secret(path):
            return "it may hold secrets"
        with file.open("rb") as source:
            start = source.read(8000)  # Git also takes a file for binary by this much of it.
            is_binary = b"\0" in start
            if info.st_size > (MAX_BINARY_BYTES if is_binary else MAX_TEXT_BYTES):
                return None if await self._may_be_large(path, former, info.st_size) else f"{info.st_size >> 20} MB"
            content = start + source.read()
        if former is None and _PRIVATE_KEY.match(content):
            return "a private key"
        return await self._scan_content(path, former, content, is_binary)

    async def _scan_content(self, path: str, former: str | None, content: bytes, is_binary: bool) -> str | None:
        """Return a reason if the file has gained a secret's value, and note any conflict markers that it has gained."""
        secrets = [value for value in self._secrets if value in content]
        markers = [] if is_binary else list(_CONFLICT_MARKER.finditer(content))
        if not (secrets or markers):
            return None
        before = os.fsencode(await self._tree.git.maybe("cat-file", "blob", f"{self._base}:{former or path}") or "")
        if any(value not in before for value in secrets):
            return "it holds the value of a secret variable"
        for marker in [each for each in markers[:1000] if each[0].rstrip() not in before][:10]:
            line = content.count(b"\n", 0, marker.start()) + 1
            self.conflict_markers.append(f"{path}:{line}")
        return None

    def _leaves_tree(self, path: str) -> bool:
        """Whether a link points outside the project. An absolute one always does, once the commit is used elsewhere."""
        root, target = self._tree.path, (self._tree.path / path).readlink()
        written = os.path.normpath(PurePosixPath(path).parent / target)
        real = Path(os.path.realpath(root / path))
        escapes = target.is_absolute() or written.split("/")[0] in ("..", ".git")
        return escapes or not real.is_relative_to(root)

    async def _may_be_large(self, path: str, former: str | None, size: int) -> bool:
        """Whether Git LFS takes the file, or the project already has it at about this size."""
        git = self._tree.git
        before = await git.maybe("cat-file", "-s", f"{self._base}:{former or path}")
        return 2 * int(before or 0) > size or (await git("check-attr", "filter", "--", path)).endswith(": lfs")

    async def _colliding_with_ignored(self, paths: list[str]) -> list[str]:
        """Return the paths at which the owner has a different, ignored file. A merge would overwrite it silently."""
        present = [path for path in paths if os.path.lexists(self._checkout / path)]
        if not present:
            return []
        asked = "\0".join(f"./{path}" for path in present)
        listed = await Git(self._checkout).maybe("check-ignore", "-z", "--stdin", stdin=asked) or ""
        ignored = {path.removeprefix("./") for path in listed.split("\0")}
        return [path for path in present if path in ignored and not self._is_same_as_owners(path)]

    def _is_same_as_owners(self, path: str) -> bool:
        ours, theirs = self._tree.path / path, self._checkout / path
        is_comparable = ours.is_file() and theirs.is_file() and ours.stat().st_size == theirs.stat().st_size
        return is_comparable and ours.read_bytes() == theirs.read_bytes()
