"""The owner's repository as a remote. It gets the Goal's branches, and nothing else is ever written to it."""

import asyncio
import os
import tempfile
from pathlib import Path

from turnkeeper.core.errors import BadInput
from turnkeeper.workspace.git import Git, GitFailed
from turnkeeper.workspace.remote import LIST_REFS, Remote, Tip, branch_refs
from turnkeeper.workspace.store import Store, copy_new_files, copy_objects, mirror_file, replacing

# Who commits and signs, how files are converted, and where a partial clone or Git LFS gets what it lacks.
_INHERITED_SETTINGS = (
    r"^(user\.(name|email|signingkey)|commit\.gpgsign|(filter|credential|gpg|http|url)\..*|merge\..*\.driver|lfs\.url"
    r"|remote\..*\.(url|promisor|partialclonefilter)"
    r"|core\.(autocrlf|eol|excludesfile|attributesfile|sshcommand))$"
)
# Where git notes the branch that it will return to, and move, at the end of an operation.
_OPERATIONS = {"rebase-merge/head-name": "rebase", "rebase-apply/head-name": "rebase", "BISECT_START": "bisect"}


class OwnersRepository(Remote):
    """A repository on this machine. Its objects are linked or copied into the store, with no `git fetch`."""

    def __init__(self, git_dir: Path, ref: str, store: Store) -> None:
        super().__init__(str(git_dir), ref, store)
        self._git_dir = git_dir

    @property
    def _git(self) -> Git:
        if not self._git_dir.is_dir():
            raise GitFailed(f"The repository {self._git_dir} is gone. If it has moved, give the same command there.")
        return Git.of(self._git_dir)

    async def tip(self) -> Tip | None:
        line = await self._git("for-each-ref", "--format=%(objectname) %(worktreepath)", self.ref)
        commit, _, checkout = line.partition(" ")
        if checkout:
            return Tip(commit, f"is checked out in {checkout}. Switch to another branch there.")
        return Tip(commit, self._operation_in_progress()) if commit else None

    async def find(self, branch: str) -> str | None:
        return await find_branch(self._git, branch)

    async def delete(self, commit: str) -> None:
        await self._git("update-ref", "-d", self.ref, commit)

    def _operation_in_progress(self) -> str:
        """Describe a rebase or bisect of the branch that is under way, or return "".

        Git detaches HEAD during those, so the branch looks unused. But `git rebase --abort` would drop whatever had
        landed meanwhile.
        """
        names = {os.fsencode(self.ref), os.fsencode(self.ref.removeprefix("refs/heads/"))}
        for folder in (self._git_dir, *self._git_dir.glob("worktrees/*")):
            for file, operation in _OPERATIONS.items():
                if (folder / file).is_file() and (folder / file).read_bytes().strip() in names:
                    return f"is in the middle of a {operation}. Finish or abort that."
        return ""

    async def fetch(self, commit: str) -> None:
        await self.fetch_refs()

    async def fetch_refs(self) -> None:
        listing = await self._git(*LIST_REFS)  # First, so that no ref names an object which came too late.
        try:
            await asyncio.to_thread(self._copy_files)
        except FileNotFoundError as error:
            raise GitFailed(f"The repository changed while it was read, perhaps by git gc: {error}") from None
        await self._inherit_settings()
        self._save_refs(listing)
        mirror_file(self.store.refs_file, self.store.git_dir / "packed-refs")

    def _copy_files(self) -> None:
        source, target = self._git_dir, self.store.git_dir
        copy_objects(source, target)
        copy_new_files(source, target, "lfs/objects/*/*/*")
        copy_new_files(source, target, "git-crypt/keys/*")
        for name in ("info/exclude", "info/attributes"):
            mirror_file(source / name, target / name)

    async def _inherit_settings(self) -> None:
        """Copy the owner's git settings that match `_INHERITED_SETTINGS` into the store."""
        listed = await self._git.maybe("config", "--null", "--get-regexp", _INHERITED_SETTINGS) or ""
        settings = [entry.partition("\n") for entry in listed.split("\0") if entry]
        # Workspaces get these settings too, and an agent's `git push` must not reach the owner's remotes.
        settings += [
            (f"{name.removesuffix('.url')}.pushurl", "\n", "/pushing-is-turned-off")
            for name, _, _ in settings
            if name.startswith("remote.") and name.endswith(".url")
        ]
        with replacing(self.store.settings_file) as file:
            file.touch()
            for name, has_value, value in settings:
                await self.store.git("config", f"--file={file}", "--add", "--", name, value if has_value else "true")

    async def move(self, old: str, new: str, snapshots: frozenset[str] = frozenset()) -> None:
        before = old or (f"{new}^" if snapshots else "")  # The unapproved branch is made at a new commit.
        if before and (self.store.git_dir / "lfs").is_dir():
            await self._copy_lfs_objects(before, new)
        # These are the steps of a push. `git push` itself takes twice as long, and can hang in a shallow clone.
        known = [before] if before else self.store.refs().values()
        with tempfile.TemporaryFile() as pack:
            packing = ("pack-objects", "--quiet", "--stdout", "--revs", "--window=0", "--missing=allow-promisor")
            wanted = "".join(f"{line}\n" for line in (new, *(f"^{commit}" for commit in known)))
            await self.store.git(*packing, stdin=wanted, stdout=pack.fileno())
            pack.seek(0)
            await self._git("unpack-objects", "-q", stdin=pack.fileno())
        await self._git("update-ref", "-m", "turnkeeper: writeback", self.ref, new, old)

    async def _copy_lfs_objects(self, old: str, new: str) -> None:
        """Copy the Git LFS content that the new commits need. It is kept outside git, so a pack does not carry it."""
        changes = await self.store.git("diff-tree", "-p", "-G^oid sha256:", old, new)
        for line in changes.splitlines():
            if line.startswith("+oid sha256:") and (oid := line.removeprefix("+oid sha256:")).isalnum():
                copy_new_files(self.store.git_dir, self._git_dir, f"lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}")

    async def share(self, snapshot: str, base: str | None) -> None:
        """Do nothing: no other machine needs the snapshot, so work that has not landed stays in the store."""

    async def compact_refs(self) -> None:
        """Do nothing, since snapshots have no refs here."""


async def find_branch(git: Git, name: str) -> str | None:
    """Return the commit of a branch: a local one if there is any, or else a remote's as it was last fetched."""
    refs = branch_refs(name)
    listed = await git("for-each-ref", "--format=%(refname) %(objectname)", "--", *refs)
    tips = dict(line.split() for line in listed.splitlines())
    return next((tips[ref] for ref in refs if ref in tips), None)


async def existing_tip(git: Git, branch: str) -> str | None:
    """Return the commit of a new Goal's branch if that exists already.

    Raise `BadInput` if another branch is in the way: git cannot have both `a` and `a/b`.
    """
    listed = await git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads/turnkeeper")
    tips = dict(line.split() for line in listed.splitlines())
    for name in tips:
        if branch.startswith(f"{name}/") or name.startswith(f"{branch}/"):
            raise BadInput(f"The branch {name} is in the way of the Goal's branch {branch}. Rename it.")
    return tips.get(branch)
