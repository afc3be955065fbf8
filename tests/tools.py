"""Pinned copies of real programs for the tests, fetched into `.tools` on first use.

Run as a script, it fetches all of them at once, so that no test has to wait for a download.
"""

import asyncio
import fcntl
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

TOOLS = Path(__file__).parent.parent / ".tools"
NODE = "nodejs ==26.10.0"
AGENTS = {
    "codex": "@openai/codex@0.177.4",
    "claude": "@anthropic-ai/claude-code@2.1.358",
    "gemini": "@google/gemini-cli@0.72.0",
    "opencode": "opencode-ai@1.19.5",
}
# Only the tests marked `extended` run these, so they are fetched on first use.
EXTENDED_AGENTS = ("gemini",)
BUBBLEWRAP, SOCAT = "bubblewrap ==0.11.1", "socat ==1.8.1.3"
# What the stand-in registry serves, beside the npm project's own dependencies.
WHEELS = ("pytest", "ruff", "flit_core<4", "six")
NPM_PACKAGES = ("prettier", "ms")
POSTGRES = "postgresql ==18.6"
GITEA = "gitea ==1.25.5"
GITHUB_API, GITHUB_GRAPHQL = "@octokit/openapi@24.0.0", "@octokit/graphql-schema@16.0.0"
GRAPHQL = "graphql-core==3.3.2"
COMPOSE, KUSTOMIZE = "docker-compose ==5.5.1", "kustomize ==5.8.1"
LOOPX, DBOS = "loopx==2.1.1", "dbos==3.9.0"
SOURCE_DISTRIBUTION = "toolz==1.0.0"
UV = "uv ==0.12.21"
UV_PROJECT, NPM_PROJECT = "click==8.5.1", "concat-map@0.0.1"
# Any test may be the first to need a tool, also one that runs in an event loop or has replaced the environment.
_ENV = dict(os.environ)


def _run(*command, **env):
    subprocess.run(command, env=_ENV | env, check=True)


def _once(name, install):
    TOOLS.mkdir(exist_ok=True)
    folder = TOOLS / "".join(character if character.isalnum() else "-" for character in name).strip("-")
    with (TOOLS / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            (folder / ".complete").touch()
    return folder


def conda(spec):
    """The `bin` folder of a package from conda-forge."""
    return _once(spec, lambda folder: _run(sys.executable, __file__, "conda", spec, folder)) / "bin"


def agent(name):
    """The full path of a pinned agent program, or with TEST_NEWEST_AGENTS of the newest that the registry has."""
    node, package = conda(NODE), AGENTS[name]
    if "TEST_NEWEST_AGENTS" in _ENV:
        package = _newest(package.rpartition("@")[0])

    def install(folder):
        npm = [node / "npm", "install", "--prefix", folder, "--no-audit", "--no-fund", "--no-package-lock"]
        _run(*npm, package, PATH=f"{node}:{_ENV['PATH']}")

    return _once(package, install) / "node_modules/.bin" / name


@cache
def _newest(package):
    node = conda(NODE)
    ask, env = [node / "npm", "view", package, "version"], _ENV | {"PATH": f"{node}:{_ENV['PATH']}"}
    return f"{package}@{subprocess.check_output(ask, env=env, text=True).strip()}"


def library(requirement):
    """A folder for PYTHONPATH."""
    install = [sys.executable, "-m", "pip", "install", "-q", requirement, "--target"]
    return _once(requirement, lambda folder: _run(*install, folder))


def virtualenv(requirement):
    """The `bin` folder of one that has that package alone."""

    def install(folder):
        _run(sys.executable, "-m", "venv", folder)
        _run(folder / "bin/pip", "install", "-q", requirement)

    return _once(f"venv {requirement}", install) / "bin"


def source_distribution(requirement=SOURCE_DISTRIBUTION):
    name = requirement.partition("=")[0]
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", name, requirement]
    return next(_once(requirement, lambda folder: _run(*download, "-d", folder)).glob("*.tar.gz"))


def uv_project():
    """A real project's source, with its own `uv.lock`."""
    unpack = partial(_run, "tar", "xf", source_distribution(UV_PROJECT), "-C")
    return next(_once(f"source {UV_PROJECT}", unpack).glob("*/uv.lock")).parent


def npm_project():
    """A real package with its tests. The registry never holds a package's lock file, so one is made."""
    node = conda(NODE)

    def fetch(folder):
        npm = partial(_run, node / "npm", "--silent", "--no-audit", PATH=f"{node}:{_ENV['PATH']}")
        npm("pack", NPM_PROJECT, "--pack-destination", folder)
        _run("tar", "xf", *folder.glob("*.tgz"), "-C", folder)
        npm("install", "--package-lock-only", "--prefix", (folder / "package").resolve())

    return _once(NPM_PROJECT, fetch) / "package"


def packages():
    """A folder of real wheels and npm tarballs, for the stand-in registry."""
    node, locked = conda(NODE), json.loads((npm_project() / "package-lock.json").read_text())["packages"]
    dependencies = [f"{path.rpartition('node_modules/')[2]}@{each['version']}" for path, each in locked.items() if path]

    def fetch(folder):
        _run(sys.executable, "-m", "pip", "download", "-q", "--only-binary=:all:", *WHEELS, "-d", folder)
        pack = [node / "npm", "--silent", "pack", *NPM_PACKAGES, *dependencies, "--pack-destination", folder]
        _run(*pack, PATH=f"{node}:{_ENV['PATH']}")

    return _once("packages", fetch)


def github_description():
    """GitHub's own OpenAPI description of its REST API."""
    return _npm_file(GITHUB_API, "generated/api.github.com.json")


def github_graphql_schema():
    return _npm_file(GITHUB_GRAPHQL, "schema.json")


def _npm_file(package, path):
    node = conda(NODE)

    def fetch(folder):
        _run(node / "npm", "--silent", "pack", package, "--pack-destination", folder, PATH=f"{node}:{_ENV['PATH']}")
        [archive] = folder.glob("*.tgz")
        _run("tar", "xf", archive, "-C", folder, f"package/{path}")
        archive.unlink()

    return _once(package, fetch) / "package" / path


def temporal():
    """The Temporal server's program, which Turnkeeper itself fetches into the user's cache."""
    from turnkeeper.worker.binary import temporal_binary

    return asyncio.run(temporal_binary())


def fetch_all():
    """Fetch every tool that a test uses. One that is missing from this list is still fetched on first use."""
    fetches = [
        temporal,
        source_distribution,
        uv_project,
        npm_project,
        github_description,
        partial(library, LOOPX),
        *(partial(agent, name) for name in AGENTS if name not in EXTENDED_AGENTS),
        *(partial(conda, spec) for spec in (POSTGRES, COMPOSE, KUSTOMIZE, UV)),
    ]
    with ThreadPoolExecutor(len(fetches)) as threads:
        list(threads.map(lambda fetch: fetch(), fetches))


async def _install_from_conda_forge(spec, folder):
    import rattler

    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            fetch_all()
        case ["conda", spec, folder]:
            asyncio.run(_install_from_conda_forge(spec, folder))
        case _:
            sys.exit("Usage: tools.py [conda SPEC FOLDER]")
    os._exit(0)  # Rattler's threads can abort Python while it shuts down.
