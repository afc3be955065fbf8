"""The `.git` that agents and checks see. It is written afresh for each use, so they may do anything to it.

It borrows the store's objects, and has the project's branches and tags. Turnkeeper never runs git in it, because its
settings and hooks are the agent's. What Turnkeeper wants to know of it, it reads from the files as plain data.
"""

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from turnkeeper.core.text import storable
from turnkeeper.workspace.files import remove
from turnkeeper.workspace.git import Git
from turnkeeper.workspace.store import Store

_SETTINGS = "[core]\nbare = false\nlogAllRefUpdates = true\n[commit]\ngpgSign = false\n[tag]\ngpgSign = false\n"
_COMMIT_ID = re.compile("[0-9a-f]{40,64}")
_MAX_READ_BYTES = 64 << 20
_MAX_MESSAGES = 30


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes()) if path.is_file() and path.stat().st_size < _MAX_READ_BYTES else ""


def quoted(path: Path) -> str:
    """Quote a path as git expects it in a config file or in a list of folders."""
    return '"{}"'.format(os.fspath(path).replace("\\", "\\\\").replace('"', '\\"'))


def _global_configs() -> list[Path]:
    if chosen := os.environ.get("GIT_CONFIG_GLOBAL"):
        return [Path(chosen)]
    return [
        Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/config"),
        Path.home() / ".gitconfig",
    ]


def write(git_dir: Path, store: Store, ref: str | None, commit: str, index: Path, excludes: Iterable[str]) -> None:
    """Replace `git_dir` with a new repository that has `commit` checked out on `ref`, or detached if that is None.

    `index` is copied in, and `excludes` are patterns for git to ignore beside the project's own.
    """
    remove(git_dir)
    source = store.git_dir
    files = {
        "HEAD": f"ref: {ref}\n" if ref else f"{commit}\n",
        **({ref: f"{commit}\n"} if ref else {}),
        "config": _read(source / "config") + _read(store.settings_file) + _SETTINGS,
        "objects/info/alternates": f"{source}/objects\n",
        "packed-refs": _read(store.refs_file),
        "global-config": "".join(f"[include]\npath = {quoted(path)}\n" for path in _global_configs()),
        "shallow": _read(source / "shallow"),
        "info/attributes": _read(source / "info/attributes"),
        "info/exclude": "\n".join([_read(source / "info/exclude"), *excludes, ""]),
    }
    for folder in ("objects/info", "refs/heads/turnkeeper", "info", "hooks"):
        (git_dir / folder).mkdir(parents=True)
    for name, text in files.items():
        if text:
            (git_dir / name).write_bytes(os.fsencode(text))
    shutil.copy2(index, git_dir / "index")
    link_git_crypt_keys(store, git_dir)


def link_git_crypt_keys(store: Store, git_dir: Path) -> None:
    """Link the store's git-crypt keys into a git folder, which is where the filter of git-crypt looks for them."""
    if (keys := store.git_dir / "git-crypt").is_dir() and not (git_dir / keys.name).exists():
        (git_dir / keys.name).symlink_to(keys)


def head(git_dir: Path) -> str | None:
    """Return the commit that is checked out, or None if the repository is gone, empty or broken."""
    value = _read(git_dir / "HEAD").strip()
    if value.startswith("ref: refs/"):
        ref = value.removeprefix("ref: ")
        packed = (line.partition(" ") for line in _read(git_dir / "packed-refs").splitlines())
        value = _read(git_dir / ref).strip() or next((commit for commit, _, name in packed if name == ref), "")
    return value if _COMMIT_ID.fullmatch(value) else None


def reader(git_dir: Path, store: Store) -> Git:
    """Return a `Git` for the store that also sees the agent's own commits, and none of its settings."""
    return replace(store.git, env={"GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted(git_dir / "objects")})


async def own_commit_messages(git_dir: Path, store: Store, start: str) -> list[str]:
    """Return the messages of the commits that the agent has made on top of `start`, oldest first."""
    if (tip := head(git_dir)) in (None, start):
        return []
    listing = ("rev-list", "--reverse", "--no-merges", "--no-commit-header", "--format=%H %B%x00", f"-{_MAX_MESSAGES}")
    found = await reader(git_dir, store).maybe(*listing, f"{start}..{tip}") or ""
    commits = (entry.strip().partition(" ") for entry in storable(found.replace("\0", "\x1e")).split("\x1e"))
    return [text for commit, _, text in commits if _COMMIT_ID.fullmatch(commit) and is_own(git_dir, commit)]


def is_own(git_dir: Path, commit: str) -> bool:
    """Whether the agent made this commit, which is then in its `.git` alone."""
    return (git_dir / "objects" / commit[:2] / commit[2:]).exists()


def has_only_committed(git_dir: Path) -> bool:
    """Whether HEAD has moved only by commits and amendments, which unlike a checkout leave the files as they are."""
    moves = [line.partition("\t")[2] for line in _read(git_dir / "logs/HEAD").splitlines()]
    return bool(moves) and all(move.startswith("commit") for move in moves)
