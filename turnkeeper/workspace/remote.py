"""The interface of the repository in which a Goal's branch lives."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass

from turnkeeper.workspace.git import GitFailed
from turnkeeper.workspace.store import Store, replacing

# A remote that hangs must become a failure that is seen and retried.
TRANSFER_SECONDS = 1800
LIST_REFS = ("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags")


def branch_refs(name: str) -> list[str]:
    """Return the refs that a branch's name can mean, the likeliest first."""
    return [f"refs/heads/{name}", f"refs/remotes/{name}", f"refs/remotes/origin/{name}"]


class RemoteFailed(GitFailed):
    """The remote did not take a snapshot."""


@dataclass(frozen=True)
class Tip:
    """The commit that a branch is at."""

    commit: str
    # Why the branch must not move just now, such as that the owner has it checked out. Empty if it may move.
    in_use: str = ""


class Remote(ABC):
    """The owner's own repository, or one that several machines share. `ref` is the Goal's branch in it."""

    def __init__(self, url: str, ref: str, store: Store) -> None:
        self.url, self.ref, self.store = url, ref, store

    @abstractmethod
    async def tip(self) -> Tip | None:
        """Return where the branch is, or None if it does not exist."""

    @abstractmethod
    async def find(self, branch: str) -> str | None:
        """Return the commit of another branch, such as `main` or `origin/main`, or None if there is no such branch."""

    @abstractmethod
    async def delete(self, commit: str) -> None:
        """Delete the branch if it is at `commit`, and otherwise raise `GitFailed`."""

    @abstractmethod
    async def fetch(self, commit: str) -> None:
        """Try to bring a commit of the branch, or a shared snapshot, into the store."""

    @abstractmethod
    async def fetch_refs(self) -> None:
        """Bring the project's branches and tags into the store. Checks ask for them, as in `git diff main`."""

    @abstractmethod
    async def move(self, old: str, new: str, snapshots: frozenset[str] = frozenset()) -> None:
        """Move the branch to `new` if it is at `old`, and otherwise raise `GitFailed`. An empty `old` creates it.

        `snapshots` are commits that need not be shared once the branch has moved.
        """

    @abstractmethod
    async def share(self, snapshot: str, base: str | None) -> None:
        """Make a snapshot available to other machines. With no `base`, it stays so even after its work has landed."""

    @abstractmethod
    async def compact_refs(self) -> None:
        """Keep shared snapshots from slowing the remote down. None is lost, and this never fails."""

    def _save_refs(self, listing: str) -> None:
        with replacing(self.store.refs_file) as file:
            file.write_bytes(os.fsencode(f"{listing}\n" if listing else ""))
