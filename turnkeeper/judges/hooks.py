"""Running the repository's `pre-commit` and `commit-msg` hooks on a snapshot, as `git commit` would.

The hooks are copied from the owner's checkout, so an agent cannot change them. They run in the check tree, inside the
sandbox, with the Turn's changes staged. This happens before the snapshot is stored: a formatter's fixes become part of
it, and the checks then judge those.
"""

import os
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from turnkeeper.core.models import CheckRun, Goal, Snapshot
from turnkeeper.core.patterns import words
from turnkeeper.judges.commands import Setup
from turnkeeper.judges.judge import Candidate
from turnkeeper.judges.reruns import beside_others
from turnkeeper.workspace.check_tree import CheckTree
from turnkeeper.workspace.files import is_real, remove
from turnkeeper.workspace.git import Git

_NAMES = ("pre-commit", "commit-msg")
# What the usual hook managers read to decide what to run.
_SETTINGS = words("""
    .pre-commit-config.y*ml lefthook*.y*ml .lefthook*.y*ml .lintstagedrc* lint-staged.config.*
    commitlint.config.* .commitlintrc* .gitlint
""")
_MAX_MESSAGE_CHARACTERS = 100_000


@dataclass(frozen=True)
class Hooked:
    """The files and the message that the hooks have left, and the run of the hook that refused them, if one did."""

    # A commit or a git tree.
    files: str
    message: str
    refusal: CheckRun | None = None


async def owners_hooks(goal: Goal) -> Path | None:
    """Return the folder of the repository's commit hooks, if it has any and this machine can read them."""
    checkout, git_dir = goal.place.checkout, goal.place.git_dir
    if goal.spec.no_hooks or not (checkout and git_dir and git_dir.is_dir()):
        return None
    # The last value is Turnkeeper's own, which keeps its git commands from running hooks.
    values = (await Git.of(git_dir)("config", "--null", "--path", "--get-all", "core.hooksPath")).split("\0")[:-2]
    folder = checkout / values[-1] if values else git_dir / "hooks"
    return folder if any(os.access(folder / name, os.X_OK) for name in _NAMES) else None


async def run_hooks(tree: CheckTree, hooks: Path, snapshot: Snapshot, message: str, *, judge_message: bool) -> Hooked:
    """Run the hooks in the folder `hooks` on a snapshot and its commit message."""
    if failure := await Setup().judge(Candidate(tree, snapshot.commit, snapshot.base)):
        return Hooked(snapshot.commit, message, failure)
    assert tree.tree
    changed = await tree.branch.store.changed_paths(snapshot.base, snapshot.commit)
    files = await tree.tree.git("write-tree")
    async with beside_others(tree):
        for _ in range(2):  # Many hooks fail when they have fixed a file, and pass when they are run again.
            tree.renew_git(snapshot.base)
            folder, borrowed = _install(tree, hooks)
            run = await _run(tree, folder / "pre-commit")
            before, files = files, await _stage_fixes(tree, [path for path in changed if not path.startswith(borrowed)])
            if run is None or run.passed or files == before:
                break
        if judge_message and (run is None or run.passed):
            run, message = await _judge_message(tree, folder, message)
    return Hooked(files, message, None if run is None or run.passed else run)


async def _judge_message(tree: CheckTree, folder: Path, message: str) -> tuple[CheckRun | None, str]:
    """Run `commit-msg`, and return its run with the message as it has left it."""
    file = tree.root.resolve() / ".git/COMMIT_EDITMSG"
    if not is_real(file):  # `pre-commit` has made it a link, which must not be followed outside the sandbox.
        return CheckRun(command="pre-commit hook", exit_code=1, output="It has replaced .git/COMMIT_EDITMSG."), message
    file.write_text(message, encoding="utf-8")
    run = await _run(tree, folder / "commit-msg", ".git/COMMIT_EDITMSG")
    if run and is_real(file) and file.is_file():
        with file.open(encoding="utf-8", errors="replace") as edited:
            message = edited.read(_MAX_MESSAGE_CHARACTERS)
    return run, message


def _install(tree: CheckTree, hooks: Path) -> tuple[Path, tuple[str, ...]]:
    """Copy the owner's hooks and their settings into the tree. Return the hooks' folder, and the paths replaced."""
    checkout = tree.goal.place.checkout
    assert checkout
    settings = [file.name for pattern in _SETTINGS for file in checkout.glob(pattern)]
    place = hooks.relative_to(checkout) if hooks.is_relative_to(checkout) else Path(".git")
    if place.parts[:1] in ((), (".git",), ("..",)):
        place = Path(".git/hooks")
        copies = {place: hooks}
    else:  # Husky's hooks, in `.husky/_`, run the scripts in the folder above.
        whole = place.parent if place.name == "_" else place
        copies = {whole: checkout / whole}
    for target, source in (copies | {Path(name): checkout / name for name in settings}).items():
        if is_real((tree.root.resolve() / target).parent):
            remove(tree.root / target)
            if source.is_dir():
                shutil.copytree(source, tree.root / target, ignore=_broken_links)
            else:
                shutil.copy(source, tree.root / target)
    return place, (*settings, *(f"{target.as_posix()}/" for target in copies))


def _broken_links(folder: str, names: list[str]) -> list[str]:
    """Return the links that lead nowhere. `copytree`'s own option for that also drops sound relative links."""
    return [name for name in names if not Path(folder, name).exists()]


async def _run(tree: CheckTree, hook: Path, *arguments: str) -> CheckRun | None:
    """Run a hook, given by its path in the tree, from the top of the tree. Return None if there is no such hook."""
    if not os.access(tree.root / hook, os.X_OK):
        return None
    run = await tree.check(f"cd {shlex.quote(str(tree.root))} && {shlex.join([f'./{hook}', *arguments])}")
    return run.model_copy(update={"command": f"{hook.name} hook"})


async def _stage_fixes(tree: CheckTree, paths: list[str]) -> str:
    """Stage what a hook has changed in the Turn's own files, and return the resulting git tree."""
    assert tree.tree
    git = tree.tree.git
    edited = set(await git.paths("diff", "--name-only", "-z", "--diff-filter=M", "--ignore-submodules"))
    if fixed := [path for path in paths if path in edited]:
        await git("update-index", "-z", "--stdin", stdin="\0".join(fixed) + "\0")
    return await git("write-tree")
