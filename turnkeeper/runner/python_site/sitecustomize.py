"""Loaded by every Python that an agent or a check starts, so that it imports the worktree's code.

An editable install points at the owner's checkout. Without this, a check would judge that code, and
pass whatever the Turn had broken or deleted. It runs on the project's Python, which may be old.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _in_worktree(path: str) -> str:
    """Map a path in the checkout to the same one in the worktree, unless it is part of an installed Python."""
    real, worktree = Path(path).resolve(), Path(os.environ["TURNKEEPER_WORKTREE"])
    checkout, within = Path(os.environ["TURNKEEPER_CHECKOUT"]), (real, *real.parents)
    pythons = {Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)} - {checkout, *checkout.parents}
    if checkout not in within or worktree in within or "site-packages" in real.parts or pythons & set(within):
        return path
    return str(worktree / real.relative_to(checkout))


class _Redirect:
    """Wraps an import hook, which is how an editable install of a flat layout works."""

    def __init__(self, finder: Any) -> None:
        self._finder = finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)

    def find_spec(self, name: str, *arguments: Any, **options: Any) -> Any:
        spec = self._finder.find_spec(name, *arguments, **options)
        if spec is None or not spec.has_location or _in_worktree(spec.origin) == spec.origin:
            return spec
        origin = _in_worktree(spec.origin)
        return importlib.util.spec_from_file_location(name, origin) if Path(origin).exists() else None


def redirect() -> None:
    """Point `sys.path` and the import hooks of editable installs at the worktree."""
    if "TURNKEEPER_WORKTREE" not in os.environ:
        return
    sys.path[:] = [_in_worktree(entry) if Path(entry).is_absolute() else entry for entry in sys.path]
    for index, finder in enumerate(sys.meta_path):
        if "editable" in getattr(finder, "__module__", "").lower():
            sys.meta_path[index] = _Redirect(finder)
            for folders in getattr(sys.modules[finder.__module__], "NAMESPACES", {}).values():
                folders[:] = map(_in_worktree, folders)


def _load_shadowed() -> None:
    """Run the `sitecustomize` that Python would have loaded if this one were not first on the path."""
    others = [entry for entry in sys.path if not entry.endswith("/turnkeeper/runner/python_site")]
    shadowed = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if shadowed and shadowed.loader:
        shadowed.loader.exec_module(importlib.util.module_from_spec(shadowed))


if __name__ == "sitecustomize":
    redirect()
    _load_shadowed()
