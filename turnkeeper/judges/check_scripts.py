"""Finding the files that a check runs: its scripts, the scripts that those run, and the helpers that they import.

Files are read from the baseline, so an agent cannot drop one from the list by editing another.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from turnkeeper.judges.baseline import Baseline
from turnkeeper.judges.protection_rules import Protection
from turnkeeper.judges.untracked_baseline import UntrackedBaseline, is_script
from turnkeeper.workspace.folder import Folder
from turnkeeper.workspace.script_tracing import ScriptUse, scripts_run_by, scripts_run_within

_MAX_USES = 300
_MAX_REMEMBERED = 2000
# A cache of file contents, by `COMMIT:PATH`. A commit never changes, so an entry is never stale.
_texts: dict[str, str | None] = {}

_PYTHON_IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +import +(\([^)]*|.*)|import +(.*))", re.MULTILINE)
_NODE_IMPORT = re.compile(r"""(?:\brequire\(|\bimport\(?|\bfrom)\s*['"](\.[^'"]*)['"]""")
_NODE_ENDINGS = ("", ".js", ".mjs", ".cjs", ".ts", "/index.js")
# A script imports both its own helpers and the code under test. Only their names and folders tell the two apart.
_HELPER_FOLDER = re.compile(r"^\.?(scripts?|tools?|ops|dev|ci|bench(marks?)?|checks?|evals?)/")
_HELPER_NAME = re.compile(
    r"(^|[^a-z])(test(s|ing)?|check(s|er|ers|lib)?|verif\w+|judg\w+|assert\w*|harness|grad(er|ing)|expected|fixtures?)"
    r"([^a-z]|$)"
)


async def find_scripts(space: Folder, rules: Protection, baseline: Baseline | None, commands: list[str]) -> set[str]:
    """Return the files that the commands run. Paths are from the folder's root, or absolute if outside it."""
    root, found = space.root, set()
    variables = {"HOME": str(Path.home()), "PWD": ".", "pwd": "."}
    uses = list(dict.fromkeys(use for command in commands for use in scripts_run_by(command, rules.folder, variables)))
    for use in uses:
        is_here = use.path[0] == "/" and Path(use.path).is_relative_to(root)
        name = Path(use.path).relative_to(root).as_posix() if is_here else use.path
        if name.split("/")[0] == ".." or len(uses) > _MAX_USES:
            continue
        found |= {name} if not rules.is_test(name) else set()
        text = await _text(space, baseline, name) or ""
        more = list(scripts_run_within(use, text, variables))
        for module in imported_helpers(name, text, use.folder) if name[0] != "/" else ():
            if await _text(space, baseline, module) is not None:
                more.append(ScriptUse(module, use.folder))
        if (root / name).is_symlink() and (target := (root / name).resolve()).is_relative_to(root):
            more.append(replace(use, path=target.relative_to(root).as_posix()))
        uses += [other for other in dict.fromkeys(more) if other not in uses]
    return found


async def scripts_of(space: Folder, commit: str, commands: list[str]) -> set[str]:
    """Return the files that the commands run at that commit, including any that live among the tests."""
    no_tests = Protection(frozenset(), (), ("*",), space.subfolder)
    return await find_scripts(space, no_tests, Baseline(commit), commands)


def imported_helpers(script: str, text: str, folder: str) -> list[str]:
    """Return the paths at which a Python or Node script, run from `folder`, may find helpers that it imports."""
    here = posixpath.dirname(script)
    if script.endswith(".py") or re.match("#!.*python", text):
        stems = [posixpath.join(start, module) for module in _python_modules(text) for start in (here, folder)]
        paths = [stem + ending for stem in stems for ending in (".py", "/__init__.py")]
    else:
        paths = [posixpath.join(here, name) + ending for name in _NODE_IMPORT.findall(text) for ending in _NODE_ENDINGS]
    return [
        path
        for path in dict.fromkeys(map(posixpath.normpath, paths))
        if _HELPER_FOLDER.match(posixpath.relpath(path, folder)) or _HELPER_NAME.search(path)
    ]


def _python_modules(text: str) -> Iterator[str]:
    """Yield each module that the text may import, with slashes for dots."""
    for package, names, modules in _PYTHON_IMPORT.findall(text):
        imported = re.findall(r"(?:^|[(,])\s*([\w.]+)", names or modules)
        for module in [package, *(f"{package}.{name}" for name in imported)] if package else imported:
            if module.strip("."):
                yield module.strip(".").replace(".", "/")


async def _text(space: Folder, baseline: Baseline | None, name: str) -> str | None:
    """Return a script's text from the baseline, or from the disk if the baseline does not have it."""
    text = None
    if baseline and name[0] != "/":
        if (key := f"{baseline.source_of(name)}:{name}") not in _texts:
            blob = await space.branch.store.git.maybe("cat-file", "blob", key)
            if len(_texts) > _MAX_REMEMBERED:
                _texts.clear()
            _texts[key] = blob and blob[:1_000_000]
        text = _texts[key]
    untracked = UntrackedBaseline(space)
    copies = (untracked.copy_of(name), untracked.file(name))
    return text or next((path.read_text("utf-8", "replace") for path in copies if is_script(path)), None)
