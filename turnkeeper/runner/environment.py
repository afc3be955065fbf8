"""The environment of agents, checks and set-up.

It is the owner's own, with two changes. Turnkeeper's credentials and the forges' tokens are removed. And search paths
and the virtualenv are redirected from the owner's checkout to the command's tree, so that a check runs the Turn's code.
"""

import os
import re
import shutil
import sys
from functools import cache
from pathlib import Path

from turnkeeper.core.errors import CannotRun
from turnkeeper.settings import Settings

# These would point git, ours or an agent's, at the owner's repository.
REPOSITORY_VARIABLES = frozenset(
    f"GIT_{name}"
    for name in ("DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY", "PREFIX", "NAMESPACE")
)
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")
_SITE = Path(__file__).with_name("python_site")
_PRIVATE = ("TEMPORAL_", "TURNKEEPER_LEDGER", "TURNKEEPER_CRASH_AT", "TURNKEEPER_TASK_QUEUE")
# With one of these, an agent or a check could push, merge, or approve its own work.
FORGE_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITEA_TOKEN")
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
# PostgreSQL's variables. They are removed only if the ledger is in PostgreSQL: otherwise they are the project's own.
_LIBPQ = re.compile("PG[A-Z]+")


def environment(
    settings: Settings, checkout: Path | None, worktree: Path, overlay: Path, cwd: Path | None = None
) -> dict[str, str]:
    """Return the variables for a command that runs in `worktree`, which stands in for the owner's `checkout`.

    `overlay` is the tree's private virtualenv, if it exists. With no `checkout`, search paths are not redirected.
    """
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_PRIVATE)
        and name not in REPOSITORY_VARIABLES
        and name not in FORGE_TOKENS
        and not (settings.has_postgres and _LIBPQ.fullmatch(name))
    }
    # Python takes cached bytecode for current if the size and the second match, so a check
    # that follows a quick edit could pass on the code from before it.
    env["PYTHONDONTWRITEBYTECODE"] = "1"
    if checkout:
        for name in set(_SEARCH_PATHS) & env.keys():
            entries = env[name].split(os.pathsep)
            twins = [
                str(worktree / Path(entry).relative_to(checkout))
                for entry in entries
                if Path(entry).is_relative_to(checkout)
            ]
            env[name] = os.pathsep.join(twins + entries)
        _prepend(env, "PYTHONPATH", _SITE)
        env |= {"TURNKEEPER_CHECKOUT": str(checkout), "TURNKEEPER_WORKTREE": str(worktree)}
        _isolate_installs(env, worktree)
    own = [folder / ".venv" for folder in dict.fromkeys([worktree, cwd or worktree])] if checkout else []
    for virtualenv in (overlay, *own):
        if (virtualenv / "pyvenv.cfg").exists():
            _prepend(env, "PATH", virtualenv / "bin")
            env["VIRTUAL_ENV"] = str(virtualenv)
    return env


def _isolate_installs(env: dict[str, str], worktree: Path) -> None:
    """Keep each tree's packages in that tree, and in files of their own.

    By default uv and pnpm make hard links to their caches, so an edit in one install would show in all others.
    """
    env.pop("UV_PROJECT_ENVIRONMENT", None)
    env |= {"UV_LINK_MODE": "clone" if sys.platform == "darwin" else "copy", "POETRY_VIRTUALENVS_IN_PROJECT": "true"}
    if (worktree / "pnpm-lock.yaml").exists():  # npm warns of a setting that it does not know.
        env |= {f"{tool}_config_package_import_method": "clone-or-copy" for tool in ("npm", "pnpm")}


def without_virtualenv(env: dict[str, str]) -> dict[str, str]:
    """Return the environment without the variables that name an active Python environment."""
    return {name: value for name, value in env.items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")}


def _prepend(env: dict[str, str], name: str, entry: Path) -> None:
    env[name] = os.pathsep.join(filter(None, [str(entry), env.get(name)]))


def owners_virtualenv() -> Path | None:
    """Return the virtualenv that is active in this process's environment, or whose Python is first on PATH."""
    return _virtualenv_of(os.environ.get("VIRTUAL_ENV"), os.environ.get("PATH"))


@cache
def _virtualenv_of(active: str | None, path: str | None) -> Path | None:
    python = shutil.which("python", path=path) or shutil.which("python3", path=path)
    candidates = [active, python and Path(python).parent.parent]
    return next((Path(folder) for folder in candidates if folder and Path(folder, "pyvenv.cfg").exists()), None)


def overlay_virtualenv(overlay: Path, owners: Path) -> None:
    """Make a virtualenv at `overlay` that sees all the packages of the one at `owners`.

    `pip install` then changes only the overlay. The overlay also redirects editable installs to the worktree by itself,
    which PYTHONPATH cannot do for a check that sets its own, or runs `python -I`.
    """
    theirs = list(owners.glob("lib/*/site-packages"))
    if not (theirs and (owners / "bin/python").exists()):
        raise CannotRun(f"The virtualenv {owners} cannot be copied. Deactivate it, and run again.")
    # A virtualenv is no more than its settings, links to Python and a folder for packages (PEP 405).
    (packages := overlay / theirs[0].relative_to(owners)).mkdir(parents=True)
    (overlay / "lib64").symlink_to("lib")
    (overlay / "bin").mkdir()
    shutil.copy(owners / "pyvenv.cfg", overlay)
    for python in (file for file in (owners / "bin").iterdir() if _PYTHON.fullmatch(file.name)):
        (overlay / "bin" / python.name).symlink_to(python.resolve())
    lines = [f"import site; site.addsitedir({str(folder)!a})\n" for folder in theirs]
    shutil.copy(_SITE / "sitecustomize.py", packages / "turnkeeper_redirect.py")
    (packages / "owners.pth").write_text("".join(lines) + "import turnkeeper_redirect as it; it.redirect()\n")
    for script in (owners / "bin").iterdir():
        copy = overlay / "bin" / script.name
        if copy.exists() or not script.is_file():
            continue
        with script.open("rb") as source:
            if source.read(2) == b"#!":
                # The form that pip uses for an interpreter whose path has spaces or is long.
                launcher = f"/bin/sh\n'''exec' \"{overlay}/bin/python\" \"$0\" \"$@\"\n' '''\n"
                first, rest = source.readline(), source.read()
                is_python = b"python" in first
                body = os.fsencode(launcher) + rest if is_python else first + rest
                copy.write_bytes(b"#!" + body.replace(os.fsencode(owners / "bin"), os.fsencode(overlay / "bin")))
                copy.chmod(0o755)
