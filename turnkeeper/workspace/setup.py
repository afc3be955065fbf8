"""Working out which set-up command a commit needs, when it must run again, and what it has made.

`folder.py` runs the command.
"""

import asyncio
import json
import os
import posixpath
import re
import shlex
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from turnkeeper.core.models import Place
from turnkeeper.core.patterns import matches, words
from turnkeeper.runner.programs import program_of
from turnkeeper.workspace.files import walk
from turnkeeper.workspace.git import Git, literally
from turnkeeper.workspace.screen import Installs
from turnkeeper.workspace.script_tracing import scripts_run_by
from turnkeeper.workspace.tree import Tree

# For each language, its lock files in order of preference. Each command installs what is locked, as CI would.
_INSTALLERS = (
    {"uv.lock": "uv sync --locked", "poetry.lock": "poetry install --no-interaction"},
    {
        "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
        "yarn.lock": "yarn install --frozen-lockfile",
        "npm-shrinkwrap.json": "npm ci --no-audit --no-fund",
        "package-lock.json": "npm ci --no-audit --no-fund",
    },
)
# Only the lock files of Yarn 2 and later have this key.
_MODERN_YARN = "__metadata:"
MANIFESTS = words(
    """package.json package-lock.json npm-shrinkwrap.json pnpm-*.yaml yarn.lock .yarnrc* .npmrc .nvmrc bun.lock*
    deno.json* deno.lock /patches/ pyproject.toml setup.py setup.cfg uv.lock uv.toml poetry.lock poetry.toml pdm.lock
    Pipfile* pylock*.toml *requirements*.txt *requirements*.in requirements/ constraints*.txt environment.y*ml pixi.*
    .python-version .tool-versions Cargo.toml Cargo.lock go.mod go.sum Gemfile* *.gemspec composer.json composer.lock
    pom.xml *.gradle *.gradle.kts mix.exs mix.lock *.csproj packages.lock.json"""
)
_INSTALL_SCRIPTS = ("install", "postinstall", "prepare")
# An install script that reads no source file: none at all, or one that only installs git hooks or applies patches.
_BUILDS_NOTHING = re.compile(r"((npx )?(husky|simple-git-hooks|lefthook|patch-package)( install)?( \|\| true)?)?")
_MAX_LISTED = 200
# A set-up that builds the project, or installs a copy of it, is out of date after any change.
_BUILDS = re.compile(
    r"(?<!mkdir)(?<!mkdir -p)[\s:](?:build|compile|generate|codegen)(?:$|[\s:;&])"
    r"""|\binstall (?:-(?!e |-editable )\S+ )*['"]?\.(?![\w/])"""
)


def _lock_files(folder: str) -> list[str]:
    """Return the paths at which a lock file counts, nearest first: in the Goal's folder, or above it in the project."""
    places = (PurePosixPath(folder), *PurePosixPath(folder).parents)
    return [str(place / name) for place in places for installers in _INSTALLERS for name in installers]


def _command_for(locks: list[str], folder: str, *, is_modern_yarn: bool) -> str:
    commands = []
    for installers in _INSTALLERS:
        if lock := next((PurePosixPath(path) for path in locks if posixpath.basename(path) in installers), None):
            command = (
                "yarn install --immutable" if lock.name == "yarn.lock" and is_modern_yarn else installers[lock.name]
            )
            up = posixpath.relpath(f"/{lock.parent}", f"/{folder}")
            commands.append(command if up == "." else f"(cd {up} && {command})")
    return " && ".join(commands)


def default_setup(root: Path, folder: str) -> str:
    """Return the command that a tree's lock files call for, to be run in `folder`. It is empty if there is none."""
    locks = [path for path in _lock_files(folder) if (root / path).is_file()]
    is_modern = any(_MODERN_YARN.encode() in (root / path).read_bytes() for path in locks if path.endswith("yarn.lock"))
    return _command_for(locks, folder, is_modern_yarn=is_modern)


async def committed_setup(place: Place, commit: str | None) -> str | None:
    """Return the command that a commit's lock files call for, or None. It reads the owner's repository."""
    if place.checkout is None or commit is None:
        return None
    git, folder = Git(place.checkout), place.folder.relative_to(place.checkout).as_posix()
    listed = await git.maybe("ls-tree", "-z", "--name-only", commit, "--", *literally(_lock_files(folder))) or ""
    locks = [path for path in _lock_files(folder) if path in listed.split("\0")]
    yarn = literally(path for path in locks if path.endswith("yarn.lock"))
    is_modern = bool(yarn and await git.maybe("grep", "-l", _MODERN_YARN, commit, "--", *yarn))
    return _command_for(locks, folder, is_modern_yarn=is_modern) or None


def may_come_with_lock_file(command: str | None, folder: Path) -> bool:
    """Whether the command is pytest in a project that is yet to be made, so that a first Turn can bring it."""
    if program_of(command or "") != "pytest" or not any(map(shutil.which, ("uv", "poetry"))):
        return False
    return not any(name.endswith(".py") or matches(MANIFESTS, name) for name in walk(folder))


def files_named(command: str, folder: str) -> set[str]:
    """Return the paths, from the top of the project, that the command might mean by its words or might run."""
    arguments: list[str] = []
    with suppress(ValueError):
        arguments = list(shlex.shlex(command, posix=True, punctuation_chars=True))
    scripts = {use.path for use in scripts_run_by(command, folder, {"PWD": "."})}
    return scripts | {posixpath.normpath(f"{folder}/{word}") for word in arguments}


def builds_project(command: str, folders: Iterable[Path]) -> bool:
    """Whether what the command makes depends on the sources: by its words, or by a package's install scripts."""
    if _BUILDS.search(command):
        return True
    for folder in folders if re.search(r"\b(p?npm|yarn|bun)\b", command) else []:
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            scripts = json.loads((folder / "package.json").read_bytes())["scripts"]
            if any(not _BUILDS_NOTHING.fullmatch(scripts.get(name, "")) for name in _INSTALL_SCRIPTS):
                return True
    return False


def is_outdated(command: str, folder: str, changed: Iterable[str]) -> bool:
    """Whether set-up must run again, because a changed path is a manifest or is named by the command."""
    named = files_named(command, folder)
    return any(path in named or matches(MANIFESTS, path) for path in changed)


def is_intact(root: Path, paths: list[str], copied: Collection[str]) -> bool:
    """Whether all that set-up made is still there. `git clean -x` removes it."""
    return all(path in copied or os.path.lexists(root / path) for path in paths)


async def untracked_paths(tree: Tree) -> tuple[list[str], list[str]]:
    """Return the files in a tree that git does not hold, and then its empty folders.

    Files are listed one by one, so that what an agent adds beside them can still land. An install, or any other folder
    with many files, is one entry that ends with a slash.
    """
    installs, empty = Installs(tree.path), []

    def listed(entry: str) -> list[str]:
        if not entry.endswith("/") or installs.folder_of(entry):
            return [entry]
        with os.scandir(tree.path / entry) as items:
            inside = [f"{entry}{item.name}{'/' if item.is_dir(follow_symlinks=False) else ''}" for item in items]
        if not inside:
            empty.append(entry)
        found = [path for each in inside for path in listed(each)]
        return [entry] if len(found) > _MAX_LISTED or f"{entry}.git/" in inside else found

    entries = await tree.git.paths("ls-files", "-z", "--others", "--directory")
    return await asyncio.to_thread(lambda: [path for entry in entries for path in listed(entry)]), empty


async def undo_edits(tree: Tree, *, only_manifests: bool) -> bool:
    """Restore the tracked files that set-up has changed, or only the manifests. Return whether any edit remains."""
    edited = await tree.git.paths("diff-files", "-z", "--name-only", "--ignore-submodules")
    if undone := [path for path in edited if not only_manifests or matches(MANIFESTS, path)]:
        await tree.git("checkout-index", "--force", "--index", "-z", "--stdin", stdin="\0".join(undone) + "\0")
    return undone != edited
