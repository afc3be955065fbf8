"""Filling a tree's submodules. Each is a tree of its own, with a store of its own inside the project's."""

import asyncio
import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path

from turnkeeper.core.errors import CannotRun
from turnkeeper.workspace.files import is_real
from turnkeeper.workspace.git import Git, GitFailed
from turnkeeper.workspace.remote import TRANSFER_SECONDS
from turnkeeper.workspace.store import Store, copy_objects
from turnkeeper.workspace.tree import Tree

_GITLINK = "160000"


def _key(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def _resolve(url: str, parent: str) -> str:
    """Return a submodule's full address. `url` may be relative to `parent`, the address of the repository around it."""
    if not url.startswith(("./", "../")):
        return url
    parent = parent.rstrip("/") + "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        parent = re.sub("[^/:]*/$", "", parent) if step == ".." else parent
    return parent + url


async def _address(tree: Tree, path: str, origin: str | None) -> str:
    """Return the address that `.gitmodules` gives for the submodule at `path`, or "" if it gives none."""
    listed = await tree.git.paths("config", "--null", "--list", "--blob=HEAD:.gitmodules")
    settings = {name: value for name, _, value in (entry.partition("\n") for entry in listed)}
    names = (name.removesuffix(".path") for name, value in settings.items() if name.endswith(".path") and value == path)
    url = settings.get(f"{next(names, '')}.url", "")
    return url and _resolve(url, origin or await tree.git.maybe("config", "remote.origin.url") or "")


async def _fetch(store: Store, commit: str, owners: Path, url: str) -> None:
    """Bring a submodule's commit into its store. The owner's checkout is tried first, since it needs no network."""
    await store.create(like=commit)
    if (owners / ".git").exists():
        git_dir = owners / await Git(owners)("rev-parse", "--git-common-dir")
        await asyncio.to_thread(copy_objects, git_dir, store.git_dir)
    # As in `git submodule update`, an address from the repository may not use every protocol.
    git = replace(store.git, env={"GIT_PROTOCOL_FROM_USER": "0"}, timeout=TRANSFER_SECONDS)
    if not await store.has(commit) and await git.maybe("fetch", "--quiet", "--", url, commit) is None:
        await git("fetch", "--quiet", "--", url, "+refs/heads/*:refs/heads/*")


async def _submodules(tree: Tree) -> list[tuple[str, str, Tree]]:
    """Return the path, the commit and the tree of each submodule."""
    if not (tree.path / ".gitmodules").exists():
        return []
    found = []
    for entry in await tree.git.paths("ls-files", "--stage", "-z"):
        details, _, path = entry.partition("\t")
        mode, commit, _ = details.split()
        if mode == _GITLINK and is_real(tree.path / path):
            store = Store(tree.store.git_dir / "modules" / _key(path))
            module = Tree(store, tree.path / path, tree.git_dir / "modules" / _key(path), tree.git.lock)
            found.append((path, commit, module))
    return found


async def edits_in_submodules(tree: Tree) -> list[str]:
    """Return the tracked files that have been changed inside submodules. No snapshot holds them."""
    edited = []
    for path, _, module in await _submodules(tree):
        names = (
            await module.git.paths("diff-files", "-z", "--name-only", "--ignore-submodules") if module.exists else []
        )
        edited += [f"{path}/{name}" for name in names]
    return edited


async def fill_submodules(tree: Tree, owners: Path, origin: str | None) -> None:
    """Check out each submodule of a tree, recursively.

    `owners` is the same folder in the owner's checkout. `origin` is the address that relative addresses start from, by
    default the tree's `remote.origin.url`.
    """
    for path, commit, module in await _submodules(tree):
        if not (url := await _address(tree, path, origin)):
            continue
        if not await module.store.has(commit):
            try:
                await _fetch(module.store, commit, owners / path, url)
            except GitFailed as failure:
                advice = "Run `git submodule update --init` in your checkout."
                raise CannotRun(f"The submodule {path} cannot be fetched. {advice} {failure}") from None
        module.attach()
        await module.checkout(commit, keep=["*"], keep_ignored=True)  # Set-up may have built in it.
        module.renew_git(None, commit)
        await fill_submodules(module, owners / path, url)
