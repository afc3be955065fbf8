"""Reading a branch's history, and finding a Goal's work again after the owner has rebased, merged or squashed it.

A rebase or a squash gives the work new commit ids. So it is first looked for by the trailer that each landed commit has
in its message, and then by its patch, in case the message was rewritten too.
"""

import re
import tempfile
from dataclasses import dataclass, field, replace

from turnkeeper.views.commit_message import EFFECT_TRAILER
from turnkeeper.workspace.git import literally
from turnkeeper.workspace.store import Store

# How many commits are tried as the squash of a branch, and how many of a Goal's as the end of a squashed run.
MAX_TRIED = 50
_MAX_PATHS = 200


@dataclass(frozen=True)
class Commit:
    """A commit, with the paths in which it differs from its first parent."""

    commit: str
    parents: list[str]
    # The Turn that made it. Empty for a person's commit, and for a merge that needed no agent.
    effect_id: str
    paths: list[str] = field(default_factory=list)
    added: set[str] = field(default_factory=set)


async def first_parent_log(store: Store, after: str, tip: str) -> list[Commit]:
    """Return the commits of the branch at `tip` that `after` does not contain, oldest first."""
    if after == tip:
        return []
    listing = ("log", "--first-parent", "--reverse", "--no-show-signature", "--no-relative", "--ignore-submodules=none")
    shown = ("--format=%x00%H %P%x00%B", "--name-status", "--no-renames", "--diff-merges=first-parent", "-z")
    commits, fields = list[Commit](), iter((await store.git(*listing, *shown, tip, f"^{after}")).split("\0"))
    for each in fields:
        if len(word := each.strip()) == 1:  # A status letter, and then its path.
            commits[-1].paths.append(path := next(fields))
            commits[-1].added.update([path] if word == "A" else [])
        elif word:
            commit, *parents = word.split()
            effects = re.findall(rf"^\s*{EFFECT_TRAILER}: (\S+)$", next(fields), re.MULTILINE)
            commits.append(Commit(commit, parents, effects[-1] if effects else ""))
    return commits


async def _effects_named(store: Store, revisions: list[str]) -> set[str]:
    """Return the `effect_id`s in those commits' messages. A rebase keeps them, as does a squash's default message."""
    search = ("rev-list", "--no-commit-header", "--format=%B", f"--grep={EFFECT_TRAILER}:", "--stdin")
    lines = (line.split() for line in (await store.git(*search, stdin="\n".join(revisions) + "\n")).splitlines())
    return {words[1] for words in lines if len(words) == 2 and words[0] == f"{EFFECT_TRAILER}:"}


async def is_merged(store: Store, head: str, base: str) -> bool:
    """Whether all that `head` changes has reached `base`, by a merge, a rebase or a squash."""
    fork = await store.git.maybe("merge-base", head, base)
    if fork is None or fork == head:
        return fork == head
    effects = await _effects_named(store, [head, f"^{fork}"])
    if effects and effects <= await _effects_named(store, [base, f"^{fork}"]):
        return True
    paths = await store.changed_paths(fork, head)
    if not paths:
        return True
    patch = await store.git("diff-tree", "-p", "--binary", "--unified=1", fork, head) + "\n"
    touching = await store.git("rev-list", "--reverse", base, f"^{fork}", "--", *literally(paths[:_MAX_PATHS]))
    with tempfile.TemporaryDirectory() as folder:
        git = replace(store.git, env={"GIT_INDEX_FILE": f"{folder}/index"})
        for commit in touching.split()[:MAX_TRIED]:  # A commit has the changes if they can be taken out of it.
            await git("read-tree", commit)
            if await git.maybe("apply", "--cached", "--check", "--reverse", stdin=patch) is not None:
                return True
    return False


async def effects_not_in_messages(store: Store, effect_ids: list[str], tips: list[str]) -> list[str]:
    """Return the `effect_id`s that no commit message names, in any of the project's branches or under `tips`."""
    revisions = [*tips, *(commit for ref, commit in store.refs().items() if not ref.startswith("refs/tags/"))]
    named = await _effects_named(store, revisions) if revisions else set()
    return [effect_id for effect_id in effect_ids if effect_id not in named]


async def effects_not_squashed(store: Store, landed: dict[str, str], tips: list[str]) -> list[str]:
    """Return the `effect_id`s in `landed`, which is oldest first, whose changes have reached none of `tips`."""
    lost = list(landed)
    for effect_id in lost[::-1][:MAX_TRIED]:  # A squash holds the newest commit of a run, and so all before it.
        head = landed[effect_id]
        if effect_id in lost and await store.has(head):
            for tip in tips:
                if await is_merged(store, head, tip):
                    included = set((await store.git("rev-list", head, f"^{tip}")).split()) | {head}
                    lost = [other for other in lost if landed[other] not in included]
                    break
    return lost
