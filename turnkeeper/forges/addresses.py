"""From the address of a git remote to its repository on a forge. Nothing is asked of any server."""

import os
import re
from urllib.parse import urlsplit

from turnkeeper.core.errors import BadInput
from turnkeeper.core.forge_models import ForgeKind, Repository
from turnkeeper.forges.tokens import is_githubs_own

_SCP = re.compile(r"(?:[^@/]+@)?([^:/]+):(?!//)(.*)")
_PATH = re.compile(r"/?(?:(.*)/)?(\w[\w.-]*/[\w.-]*?\w[\w.-]*?)(?:\.git)?/?", re.ASCII)


def repository_at(git_url: str, forge: str | None) -> Repository:
    """Return the repository that a remote's address names. `forge` is `--forge`: a kind, perhaps with `:URL`."""
    site, name = _site_and_name(git_url)
    chosen, _, given_site = (forge or "").partition(":")
    if not (name and (site or given_site)):
        raise BadInput(f"A pull request needs a remote on GitHub or Gitea, and {git_url} is not one.")
    site = given_site.rstrip("/") or site
    kind: ForgeKind = "gitea" if chosen == "gitea" else "github" if chosen else _kind_of(site)
    return Repository(kind=kind, api=_api_of(kind, site), git_url=git_url, name=name)


def _site_and_name(git_url: str) -> tuple[str, str]:
    """Split an address into that of the forge's web site and `owner/project`. Either may be empty."""
    if scp := _SCP.fullmatch(git_url):
        git_url = f"ssh://{scp[1]}/{scp[2].lstrip('/')}"
    try:
        parts = urlsplit(git_url)
    except ValueError:
        return "", ""
    if not (path := _PATH.fullmatch(parts.path)):
        return "", ""
    if parts.scheme in ("http", "https"):
        return f"{parts.scheme}://{parts.netloc}{f'/{path[1]}' if path[1] else ''}", path[2]
    return f"https://{parts.hostname}" if parts.hostname else "", path[2]


def _named_api(site: str) -> str | None:
    """Return `GITHUB_API_URL` if it is on this site, as it is in a GitHub Enterprise Server's Actions."""
    api = os.environ.get("GITHUB_API_URL", "").rstrip("/")
    return api if urlsplit(api).netloc == urlsplit(site).netloc else None


def _kind_of(site: str) -> ForgeKind:
    host = urlsplit(site).netloc
    if is_githubs_own(host) or host == os.environ.get("GH_HOST") or _named_api(site):
        return "github"
    if os.environ.get("GITEA_TOKEN"):
        return "gitea"
    raise BadInput(f"Say which kind of forge {host} is: set GITEA_TOKEN, or give --forge gitea or --forge github.")


def _api_of(kind: ForgeKind, site: str) -> str:
    if kind == "gitea":
        return f"{site}/api/v1"
    if is_githubs_own(host := urlsplit(site).netloc):
        return f"https://api.{host.removeprefix('ssh.').removeprefix('api.')}"
    return _named_api(site) or f"{site}/api/v3"
