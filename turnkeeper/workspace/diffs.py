"""A Turn's changes, for a person to read."""

from turnkeeper.core.text import head, printable
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.git import Git, literally

_MAX_FILES, _MAX_LINES, _MAX_CHARACTERS = 50, 1500, 150_000


async def diff_of(branch: Branch, commit: str) -> str:
    """Files that do not fit are only counted, and a large one is taken for binary."""
    await branch.fetch(commit)
    git = Git(branch.git_dir, (f"--git-dir={branch.git_dir}", "-c", "core.bigFileThreshold=512k"))
    compare = ("diff-tree", "-r", "--no-commit-id", "--no-renames", commit)
    entries, shown, room = await git.paths(*compare, "--numstat", "-z"), list[str](), _MAX_LINES
    for added, removed, path in (entry.split("\t", 2) for entry in entries):
        size = int(added) + int(removed) if added.isdecimal() else 0
        if size <= room and len(shown) < _MAX_FILES:
            shown.append(path)
            room -= size
    text = await git(*compare, "-p", "--", *literally(shown)) if shown else ""
    rest = f"\n\n{len(entries) - len(shown)} more files. See them with: git show {commit}" * (len(shown) < len(entries))
    return (printable(head(text, _MAX_CHARACTERS)) + rest).strip()
