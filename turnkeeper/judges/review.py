"""What a reviewer is given: a copy of the Turn's files, the diff, and the repository's own rules.

The copy is a tree of its own, from which no snapshot is ever taken and in which no check runs. So nothing that a
reviewer writes can land, or change how later work is judged. `activities/review.py` launches the reviewer there.
"""

from pathlib import PurePosixPath

from turnkeeper.core.patterns import matches
from turnkeeper.core.text import head, storable
from turnkeeper.judges.check_scripts import scripts_of
from turnkeeper.judges.protected_paths import Guard
from turnkeeper.views.review_prompt import Evidence
from turnkeeper.workspace import copies
from turnkeeper.workspace.check_tree import CheckTree
from turnkeeper.workspace.store import Store

# Beside the agents' instruction files, these say what the project expects of a change.
_RULE_FILES = (*copies.INSTRUCTIONS, "CONTRIBUTING.md", "REVIEW.md")
_MAX_DIFF_CHARACTERS = 100_000
_MAX_RULE_FILES, _MAX_RULES_CHARACTERS = 10, 40_000


async def prepare_copy(copy: CheckTree, commit: str, before: str) -> Evidence:
    """Fill the reviewer's copy with `commit`, and return what to tell it. The author began from `before`.

    Agents obey the instruction files that they find. So those are put back as they were before the Turn, or an author
    could write the reviewer's orders.
    """
    store, checkout = copy.branch.store, copy.goal.place.checkout
    await copy.branch.fetch(before)
    await copy.reset(commit)
    assert copy.tree and checkout
    changed = await store.changed_paths(before, commit)
    if edited_rules := [path for path in changed if matches(_RULE_FILES, path)]:
        await copy.put_back(commit, before, edited_rules, set_up_again=False)
    await copies.refresh(checkout, copy.tree, dict.fromkeys(await copies.agent_files(copy.goal), ""))
    patch = await store.git("-c", "core.bigFileThreshold=512k", "diff-tree", "-p", "--find-renames", before, commit)
    return Evidence(
        changed=[storable(path) for path in changed],
        diff=storable(head(patch, _MAX_DIFF_CHARACTERS)),
        is_diff_cut=len(patch) > _MAX_DIFF_CHARACTERS,
        diff_command=f"git diff {before} {commit}",
        rules=await _rules(store, before, changed, copy.subfolder),
        has_edited_rules=bool(edited_rules),
    )


async def protect_reviewer(copy: CheckTree, commit: str, base: str, commands: list[str]) -> None:
    """Put the scripts that a reviewer's command runs back to their baseline, so no author can rewrite its judge."""
    if scripts := await scripts_of(copy, base, commands):
        earlier = await (await Guard.load(copy, commands, base)).earlier_versions(commit, base)
        sources = {
            path: source for each in reversed(earlier) for path, source in each.tracked.items() if path in scripts
        }
        if sources:
            await copy.put_back(
                commit, await copy.branch.store.tree_with(commit, sources), list(sources), set_up_again=False
            )


async def _rules(store: Store, commit: str, paths: list[str], subfolder: str) -> dict[str, str]:
    """Return the text of the rule files that apply to those paths and the Goal's folder, by name, topmost first."""
    folders = {
        PurePosixPath(subfolder),
        *(folder for path in (*paths, subfolder) for folder in PurePosixPath(path).parents),
    }

    def applies(name: str) -> bool:
        folder = PurePosixPath(name).parent
        is_shared = folder.parts[:1] == ("docs",) and name.endswith("CONTRIBUTING.md")
        return (folder in folders or name.startswith(".") or is_shared) and matches(_RULE_FILES, name)

    entries = [entry.partition("\t") for entry in await store.git.paths("ls-tree", "-r", "-z", commit)]
    # A link's text is only the name of its target, which is usually another of these files.
    names = [name for facts, _, name in entries if facts.startswith("100") and applies(name)]
    found, room = {}, _MAX_RULES_CHARACTERS
    for name in sorted(names, key=lambda name: (name.count("/"), name))[:_MAX_RULE_FILES]:
        if room > 0:
            text = await store.git("cat-file", "blob", f"{commit}:{name}")
            found[storable(name)] = storable(head(text.removeprefix("\ufeff"), min(room, _MAX_RULES_CHARACTERS // 2)))
            room -= len(found[storable(name)])
    return found
