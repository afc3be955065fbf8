"""The hosts that an agent's commands may reach, where its sandbox can limit them: package registries and few others.

The owner's own registries are read from the environment, the home folder and the owner's checkout. They are never read
from a workspace, or an agent could allow itself any host.
"""

import asyncio
import ipaddress
import re
import socket
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

lazy import psutil

from turnkeeper.core.models import Goal
from turnkeeper.runner import locations

USUAL_REGISTRIES = (
    *("pypi.org", "files.pythonhosted.org", "conda.anaconda.org"),
    *("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "jsr.io", "npm.jsr.io"),
    *("crates.io", "index.crates.io", "static.crates.io", "proxy.golang.org", "sum.golang.org"),
    *("repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"),
    *("rubygems.org", "index.rubygems.org", "api.nuget.org"),
)
_VARIABLE = re.compile(
    r"(PIP|UV)_(\w+_)?(INDEX|INDEX_URL|FIND_LINKS)|(P?NPM_CONFIG|YARN|BUN_CONFIG|COREPACK)_.*REGISTRY\w*"
    r"|GOPROXY|CARGO_REGISTRIES_\w+_INDEX",
    re.IGNORECASE,
)
# Any address in these files is a registry's, unless it is a proxy's or is in a comment.
_USER_FILES = (
    *("$PIP_CONFIG_FILE", "$XDG_CONFIG_HOME/pip/pip.conf", "~/.pip/pip.conf", "/etc/pip.conf"),
    *("~/Library/Application Support/pip/pip.conf", "$UV_CONFIG_FILE", "$XDG_CONFIG_HOME/uv/uv.toml"),
    *("/etc/uv/uv.toml", "~/.condarc", "$NPM_CONFIG_USERCONFIG", "~/.npmrc", "~/.yarnrc", "~/.yarnrc.yml"),
    *("~/.bunfig.toml", "$CARGO_HOME/config.toml", "$XDG_CONFIG_HOME/go/env", "~/.m2/settings.xml", "~/.gemrc"),
)
_PROJECT_FILES = (
    *("uv.toml", "requirements.txt", "Pipfile", ".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml"),
    *(".cargo/config.toml", "Gemfile"),
)
_NOT_A_REGISTRY = re.compile(
    r"(^|\s)[#;].*|^\s*[\w-]*(?<!GO)proxy\b.*|(xmlns\S*|schemaLocation)=\"[^\"]*\"", re.M | re.I
)
_HOST_IN_URL = re.compile(r"https?://(?:[^\s/]*@)?(?:\[([\da-f:]+)\]|([\w-]+(?:\.[\w-]+)*))", re.ASCII | re.IGNORECASE)
_MAX_FILE_CHARACTERS = 1 << 20
_LOOKUP_SECONDS = 3


def allowed_hosts(goal: Goal, env: Mapping[str, str]) -> list[str]:
    """Return the usual registries, those that the owner has configured, and each `--allow-host`."""
    folders = [folder for folder in dict.fromkeys([goal.place.folder, goal.place.checkout]) if folder]
    configured = configured_registries(env, [] if goal.spec.in_place else folders)  # In place, that is the workspace.
    return list(dict.fromkeys([*USUAL_REGISTRIES, *configured, *goal.spec.allow_host]))


def configured_registries(env: Mapping[str, str], folders: Iterable[Path]) -> Iterator[str]:
    """Yield the hosts of the package registries that the environment, the user's files and these projects name."""
    files = [Path(path) for path in locations.expand(_USER_FILES, env)]
    for folder in folders:
        files += [folder / name for name in _PROJECT_FILES]
        yield from hosts_in(_python_indexes(folder / "pyproject.toml"))
    yield from hosts_in(" ".join(value for name, value in env.items() if _VARIABLE.fullmatch(name)))
    for file in files:
        yield from hosts_in(_NOT_A_REGISTRY.sub("", _read(file)))


def hosts_in(text: str) -> list[str]:
    """Return the host of each web address in the text."""
    return [(address or name).lower() for address, name in _HOST_IN_URL.findall(text)]


def _read(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            with file.open(encoding="utf-8-sig", errors="replace") as text:
                return text.read(_MAX_FILE_CHARACTERS)
    return ""


def _python_indexes(pyproject: Path) -> str:
    """Return the text of the tables in which uv, Poetry and PDM are given their registries."""
    with suppress(tomllib.TOMLDecodeError, AttributeError):
        tools = tomllib.loads(_read(pyproject)).get("tool", {})
        return str([tools.get("uv"), *(tools.get(name, {}).get("source") for name in ("poetry", "pdm"))])
    return ""


def is_allowed(host: str, allowed: Iterable[str]) -> bool:
    """Whether a list of hosts covers this one. `*.example.com` covers what is under that domain, and `*` covers all."""
    return any(host == each or (each.startswith("*") and host.endswith(each[1:])) for each in allowed)


def is_local(host: str) -> bool:
    """Whether the host is this machine or a private address, which programs reach without going through a proxy."""
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return host.rpartition(".")[2] == "localhost"


async def is_this_machine(host: str) -> bool:
    """Whether a name resolves to an address of this machine. One that does not resolve promptly is taken not to."""
    try:
        async with asyncio.timeout(_LOOKUP_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError, UnicodeError:
        return False
    own = {each.address for addresses in psutil.net_if_addrs().values() for each in addresses}
    return any(address in own or ipaddress.ip_address(address).is_loopback for *_, (address, *_) in found)
