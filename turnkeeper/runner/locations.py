"""Where programs usually keep their caches and credentials.

A location begins with `~` or with a variable. One whose variable is unset, and has no default here, is passed over.
"""

import sys
from collections.abc import Iterable, Mapping

from turnkeeper.agents import FOOTPRINTS

_DEFAULTS = {
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
    "CARGO_HOME": "~/.cargo",
    "GOPATH": "~/go",
    "GRADLE_USER_HOME": "~/.gradle",
    "PNPM_HOME": "~/Library/pnpm" if sys.platform == "darwin" else "$XDG_DATA_HOME/pnpm",
    **{name: value for agent in FOOTPRINTS.values() for name, value in agent.variable_defaults.items()},
}

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts")
TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", "$TMPDIR")

# Most tools have their cache in one of these: pip, uv, Poetry, pre-commit, corepack, Yarn 1, Go's builds and more.
GENERAL_CACHES = ("$XDG_CACHE_HOME", "~/Library/Caches")
# Any that is set names a cache.
CACHE_VARIABLES = (
    *("PIP_CACHE_DIR", "UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR", "POETRY_CACHE_DIR", "PRE_COMMIT_HOME"),
    *("npm_config_cache", "NPM_CONFIG_CACHE", "npm_config_store_dir", "pnpm_config_store_dir", "COREPACK_HOME"),
    *("YARN_CACHE_FOLDER", "YARN_GLOBAL_FOLDER", "BUN_INSTALL_CACHE_DIR", "DENO_DIR", "PLAYWRIGHT_BROWSERS_PATH"),
    *("GOCACHE", "GOMODCACHE", "CARGO_TARGET_DIR", "CCACHE_DIR", "SCCACHE_DIR", "NUGET_PACKAGES"),
)
# The other caches, under the program whose presence on PATH makes it worth creating them.
CACHES = {
    "uv": ("$XDG_DATA_HOME/uv/python",),
    "node": ("~/.npm", "$PNPM_HOME/store", "~/.yarn/berry"),
    "bun": ("~/.bun/install/cache",),
    "cargo": (
        *("$CARGO_HOME/registry", "$CARGO_HOME/git"),
        *("$CARGO_HOME/.package-cache", "$CARGO_HOME/.package-cache-mutate", "$CARGO_HOME/.global-cache"),
    ),
    "go": ("$GOPATH/pkg",),
    "java": ("~/.m2/repository", "~/.m2/wrapper", "$GRADLE_USER_HOME"),
    "dotnet": ("~/.nuget/packages",),
    "ccache": ("~/.ccache",),
}
# The locations that are files, and what a new one holds. All others are folders.
FILES = {".package-cache": "", ".package-cache-mutate": "", ".global-cache": ""}
FILES |= {name: content for agent in FOOTPRINTS.values() for name, content in agent.new_files.items()}

# Files that configure package registries stay readable, tokens and all, since installs need them: ~/.npmrc,
# pip.conf, ~/.netrc, Maven's settings and cargo's credentials.
CREDENTIALS = (
    *("~/.ssh", "~/.gnupg", "~/.password-store", "$XDG_DATA_HOME/keyrings", "~/.vault-token"),
    *("~/.git-credentials", "$XDG_CONFIG_HOME/git/credentials", "$XDG_CONFIG_HOME/gh", "$XDG_CONFIG_HOME/glab-cli"),
    *("~/.aws", "~/.azure", "$XDG_CONFIG_HOME/gcloud", "~/.kube", "~/.docker/config.json", "~/.pypirc"),
    *("~/.terraform.d/credentials.tfrc.json", "~/.pgpass", "$PGPASSFILE"),
    *("$XDG_CONFIG_HOME/temporalio", "~/Library/Application Support/temporalio"),
    *("~/.mozilla", "$XDG_CONFIG_HOME/google-chrome", "$XDG_CONFIG_HOME/chromium"),
    # An agent can read these all the same, because it can write to the folders that hold them.
    *(location for agent in FOOTPRINTS.values() for location in agent.credentials),
)


def expand(locations: Iterable[str], env: Mapping[str, str]) -> list[str]:
    """Return the absolute paths that the locations have in that environment."""
    return [path for location in locations if (path := _expand(location, env)).startswith("/")]


def _expand(location: str, env: Mapping[str, str]) -> str:
    first, slash, rest = location.partition("/")
    if first == "~":
        start = env.get("HOME", "")
    elif first.startswith("$"):
        start = env.get(first[1:]) or _expand(_DEFAULTS.get(first[1:], ""), env)
    else:
        return location
    if first == "$GOPATH":  # It is a list, and Go writes to the first entry.
        start = start.partition(":")[0]
    return start and start + slash + rest
