"""Finding a forge's token: in the usual variables, or from `gh`. It is kept in memory alone."""

import asyncio
import base64
import os
import re
import shutil
from contextlib import suppress
from urllib.parse import urlsplit

from turnkeeper import masking
from turnkeeper.core.forge_models import ForgeKind, Repository

_GH_SECONDS = 20


def _web_host(api: str) -> str:
    """Return the host by which `gh` knows a forge."""
    host = urlsplit(api).netloc
    return host.removeprefix("api.") if is_githubs_own(host) else host


def is_githubs_own(host: str) -> bool:
    return host in ("github.com", "api.github.com", "ssh.github.com") or host.endswith(".ghe.com")


def _variables(kind: ForgeKind, api: str) -> list[str]:
    """Return the variables that may hold the token for this API. One for github.com is sent to no other server."""
    if kind == "gitea":
        return ["GITEA_TOKEN"]
    if is_githubs_own(urlsplit(api).netloc) or os.environ.get("GITHUB_API_URL", "").rstrip("/") == api:
        return ["GH_TOKEN", "GITHUB_TOKEN"]
    return ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]


async def find(kind: ForgeKind, api: str) -> str | None:
    values = (os.environ.get(name, "").strip() for name in _variables(kind, api))
    token = next(filter(None, values), None) or (await _ask_gh(_web_host(api)) if kind == "github" else None)
    if not (token and re.fullmatch(r"[!-~]+", token)):  # Anything else cannot go into a header.
        return None
    masking.remember(token)
    return token


async def _ask_gh(host: str) -> str | None:
    if not (program := shutil.which("gh")):
        return None
    quiet, pipe = asyncio.subprocess.DEVNULL, asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        program, "auth", "token", "--hostname", host, stdin=quiet, stdout=pipe, stderr=quiet
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _GH_SECONDS)
    except TimeoutError:
        with suppress(ProcessLookupError):
            process.kill()
        return None
    return None if process.returncode else output.decode(errors="replace").strip()


def advice(kind: ForgeKind, api: str) -> str:
    """Return the sentence that says how to give a token."""
    login = f", or run: gh auth login --hostname {_web_host(api)}" if kind == "github" else "."
    return f"Set {_variables(kind, api)[0]} for the process that runs the Goal{login}"


def for_git(repository: Repository, token: str) -> dict[str, str]:
    """Return the variables with which one git command logs in over HTTP. Over SSH, git uses the owner's own key.

    It is a header, because git would hand a password on to the owner's credential helpers, which store it.
    """
    url = repository.git_url
    if not url.startswith(("http://", "https://")) or urlsplit(url).netloc != _web_host(repository.api):
        return {}
    login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    count = os.environ.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdecimal() else 0
    env = {"GIT_CONFIG_COUNT": str(first + 2)}
    # The empty value drops a header that is set already, as in a checkout that GitHub Actions has made.
    for index, value in enumerate(["", f"Authorization: Basic {login}"], first):
        env |= {f"GIT_CONFIG_KEY_{index}": f"http.{url}.extraHeader", f"GIT_CONFIG_VALUE_{index}": value}
    return env
