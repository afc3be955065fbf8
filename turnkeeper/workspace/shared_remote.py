"""A git remote that several machines share. It also carries snapshots, so that any machine can go on with a Turn.

Beside the branch, a Goal has these refs under `refs/turnkeeper/<goal>/`:

    <commit>           A snapshot. The push that lands its work deletes the ref.
    <commit>-reviewed  A snapshot whose protected changes were shown to the owner. It stays.
    rejected           One commit whose ancestors are snapshots that did not land, in place of a ref for each.
"""

import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from turnkeeper.core.errors import BadInput, CannotLand
from turnkeeper.core.models import branch_name
from turnkeeper.workspace.git import Git, GitFailed, GitHung
from turnkeeper.workspace.locks import locked
from turnkeeper.workspace.remote import LIST_REFS, TRANSFER_SECONDS, Remote, RemoteFailed, Tip
from turnkeeper.workspace.store import Store

_ASK_SECONDS = 60
# Compacting can wait for the next retry, so it must not hold this one up.
_GATHERED_AT_ONCE, _COMPACT_SECONDS = 100, 20
_PUSH = ("push", "--quiet", "--no-signed", "--no-follow-tags", "--recurse-submodules=no")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")


def kept_ref(goal_id: str, name: str) -> str:
    """Return the full name of one of a Goal's own refs on the remote."""
    return f"refs/turnkeeper/{goal_id}/{name}"


def _snapshot_ref(goal_id: str, commit: str) -> str:
    return kept_ref(goal_id, commit[:12])


async def _listed(git: Git, *arguments: str) -> dict[str, str]:
    """Run `git ls-remote`, and return each ref's commit."""
    lines = (await replace(git, timeout=git.timeout or _ASK_SECONDS)("ls-remote", *arguments)).splitlines()
    return {ref: commit for commit, ref in (line.split("\t") for line in lines)}


async def remote_tip(git: Git, url: str, branch_ref: str) -> str | None:
    """Return the commit of a branch on the remote, or None. Without `--heads` the remote would send all its refs."""
    return (await _listed(git, "--heads", "--", url, branch_ref)).get(branch_ref)


async def push(git: Git, url: str, *refspecs: str, expecting: tuple[str, str] | None = None) -> None:
    """Push the refspecs. With `expecting`, which is a ref and a commit, nothing moves unless that ref is there.

    An empty commit means that the ref must not exist yet.
    """
    lease = ["--force-with-lease={}:{}".format(*expecting)] if expecting else []
    atomic = ["--atomic"] if expecting and len(refspecs) > 1 else []
    await replace(git, timeout=git.timeout or TRANSFER_SECONDS)(*_PUSH, *lease, *atomic, "--", url, *refspecs)


async def fetch_objects(git: Git, url: str, ref: str) -> None:
    """Fetch the commits of one of the remote's refs, and change no ref here."""
    await replace(git, timeout=TRANSFER_SECONDS)(*_FETCH, "--", url, ref)


async def address_of(git: Git, name: str) -> str | None:
    """Return the address of a remote, given by name or by address, in a form that another machine can use."""
    url = await git.maybe("remote", "get-url", "--push", "--", name)
    if url is None and not re.search("[/:]", name):
        return None
    url = url or name
    if not re.match("[^/]*:", url):
        return str((git.cwd / Path(url).expanduser()).resolve())
    # A token must not reach the ledger. Each machine logs in with its own.
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


async def publish(git: Git, url: str, goal_id: str, head: str, snapshots: Iterable[str]) -> None:
    """Put a Goal's branch, and its work that has not landed, on the remote."""
    ref = f"refs/heads/{branch_name(goal_id)}"
    try:
        await push(git, url, f"{head}:{ref}", *(f"{commit}:{_snapshot_ref(goal_id, commit)}" for commit in snapshots))
    except GitFailed as failure:
        if await remote_tip(git, url, ref) != head:  # Otherwise another `run` of the same Goal has just done it.
            raise BadInput(f"The Goal's branch cannot be pushed to {url}: {failure}") from None


class SharedRemote(Remote):
    """A repository that is reached by `git fetch` and `git push`."""

    def __init__(self, url: str, ref: str, store: Store, goal_id: str) -> None:
        super().__init__(url, ref, store)
        self._git, self._goal_id, self._rejected = store.git, goal_id, kept_ref(goal_id, "rejected")
        # Where the store remembers those two refs, so that a fetch brings only what is new.
        self._seen = {ref: f"refs/seen/{goal_id}", self._rejected: f"refs/seen/{goal_id}@rejected"}

    async def tip(self) -> Tip | None:
        commit = await remote_tip(self._git, self.url, self.ref)
        return Tip(commit) if commit else None

    async def find(self, branch: str) -> str | None:
        return await remote_tip(self._git, self.url, f"refs/heads/{branch.removeprefix('origin/')}")

    async def delete(self, commit: str) -> None:
        await self._swap(self.ref, commit, "")

    async def fetch(self, commit: str) -> None:
        async with self._fetching() as git:
            # It fails if the branch has been deleted, and the commit may be there all the same.
            await git.maybe(*self._fetch_of(self.ref, commit))
            if not await self.store.has(commit):
                for ref in self._seen:  # Some remotes give out only what a ref points at.
                    await git.maybe(*self._fetch_of(ref))
                await git(*self._fetch_of(commit))

    def _fetch_of(self, *wanted: str) -> list[str]:
        refspecs = (f"+{name}:{self._seen[name]}" if name in self._seen else name for name in wanted)
        return [*_FETCH, "--", self.url, *refspecs]

    @asynccontextmanager
    async def _fetching(self) -> AsyncIterator[Git]:
        """Lock this Goal's refs in the store for a fetch, and delete any lock files that a killed git has left.

        The store is only ever added to, so Goals that share it need not wait for one another.
        """
        async with locked(self.store.git_dir / "locks" / self._goal_id) as lock:
            for seen in self._seen.values():
                (self.store.git_dir / f"{seen}.lock").unlink(missing_ok=True)
            yield replace(self._git, lock=lock, timeout=TRANSFER_SECONDS)

    async def fetch_refs(self) -> None:
        wanted = ["+refs/tags/*:refs/tags/*", "+refs/heads/*:refs/heads/*", "+refs/heads/*:refs/remotes/origin/*"]
        async with locked(self.store.git_dir / "locks" / ".all") as lock:
            for part in ("tags", "heads", "remotes"):
                for stale in self.store.git_dir.glob(f"refs/{part}/**/*.lock"):
                    stale.unlink(missing_ok=True)
            git = replace(self._git, lock=lock, timeout=TRANSFER_SECONDS)
            await git(*_FETCH, "--prune", "--update-head-ok", "--", self.url, *wanted, "^refs/heads/turnkeeper/*")
            self._save_refs(await git(*LIST_REFS))

    async def move(self, old: str, new: str, snapshots: frozenset[str] = frozenset()) -> None:
        refs = [_snapshot_ref(self._goal_id, commit) for commit in snapshots]
        try:
            await self._swap(self.ref, old, new, *refs)
        except GitHung:
            raise
        except GitFailed:  # The remote may only forbid deleting refs, or atomic pushes.
            await self._swap(self.ref, old, new)
            await self._delete(*refs)

    async def _swap(self, ref: str, old: str, new: str, *deleted: str, timeout: float | None = None) -> None:
        """Move `ref` from `old` to `new`, and delete the `deleted` refs, in one atomic push."""
        refspecs = f"{new}:{ref}", *(f":{name}" for name in deleted)
        await push(replace(self._git, timeout=timeout), self.url, *refspecs, expecting=(ref, old))

    async def compact_refs(self) -> None:
        """Replace the refs of snapshots by one commit that has them as parents. Each ref slows every push."""
        with suppress(GitFailed):
            pattern = kept_ref(self._goal_id, "*")
            listed = await _listed(replace(self._git, timeout=_COMPACT_SECONDS), "--", self.url, pattern)
            single = [ref for ref, commit in listed.items() if ref == _snapshot_ref(self._goal_id, commit)]
            if not (single := single[:_GATHERED_AT_ONCE]):
                return
            earlier = listed.get(self._rejected, "")
            refs = [self._rejected, *single] if earlier else single
            async with self._fetching() as git:
                await replace(git, timeout=_COMPACT_SECONDS)(*self._fetch_of(*refs))
            parents = [listed[ref] for ref in refs]
            gathered = await self._git.commit(f"{parents[0]}^{{tree}}", parents, "Keep work that did not land\n")
            await self._swap(self._rejected, earlier, gathered, *single, timeout=_COMPACT_SECONDS)

    async def share(self, snapshot: str, base: str | None) -> None:
        """Push a snapshot to a ref of its own.

        Raise `CannotLand` if the remote refuses the snapshot and yet accepts its base. It then objects to the work
        itself, so a retry would not help.
        """
        ref = _snapshot_ref(self._goal_id, snapshot)
        if base is None:
            return await self._set(f"{ref}-reviewed", snapshot)
        try:
            await self._set(ref, snapshot)
        except RemoteFailed as failure:
            if "[remote rejected]" not in str(failure):
                raise
            with suppress(RemoteFailed):
                await self._set(probe := f"{ref}-base", base)
                await self._delete(probe)
                try:
                    return await self._set(ref, snapshot)  # The remote may have been mended just now.
                except RemoteFailed as again:
                    if "[remote rejected]" in str(again):
                        raise CannotLand(f"The remote refuses these changes: {again}") from None
            raise

    async def _set(self, ref: str, commit: str) -> None:
        try:
            await push(self._git, self.url, f"{commit}:{ref}")
        except GitFailed as failure:
            raise RemoteFailed(str(failure)) from None

    async def _delete(self, *refs: str) -> None:
        """Delete refs, and ignore a failure, because some remotes forbid deleting."""
        if refs:
            await replace(self._git, timeout=_ASK_SECONDS).maybe(*_PUSH, "--", self.url, *(f":{ref}" for ref in refs))
