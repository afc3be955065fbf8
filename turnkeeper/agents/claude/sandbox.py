"""Claude Code's permissions, and its own sandbox.

Its sandbox confines only shell commands. Its file tools obey permission rules, so those get the same boundary.
"""

import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from turnkeeper.agents.claude import KEY_VARIABLES
from turnkeeper.agents.confinement import Boundary
from turnkeeper.runner.hosts import USUAL_REGISTRIES, is_this_machine
from turnkeeper.runner.processes import Shell

BRIEFING = "The sandbox keeps git's settings read-only, so use `git -c NAME=VALUE` in place of `git config`.\n\n"
# These would replace the settings below, or let the file tools past them.
_CHANGES_PERMISSIONS = re.compile(
    r"--(settings|permission-|add-dir|allowed-?tools|(allow-)?dangerously)", re.IGNORECASE
)
_NAMESPACES = ("--unshare-user", "--unshare-net", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc")
_PROBE_TIMEOUT = timedelta(seconds=30)


async def probe(program: str, arguments: Sequence[str], shell: Shell, boundary: Boundary) -> str | None:
    """See that the sandbox can reach the owner's hosts, and on Linux that its programs are there and can start."""
    if any(map(_CHANGES_PERMISSIONS.match, arguments)):
        return "--agent-arg changes its permissions"
    for host in boundary.hosts:
        if host not in USUAL_REGISTRIES and await is_this_machine(host):
            return f"its own refuses {host}, which is this machine"
    if sys.platform != "linux":
        return None
    bwrap, socat = (shutil.which(name, path=shell.env.get("PATH")) for name in ("bwrap", "socat"))
    if not (bwrap and socat):
        return "its own needs bubblewrap and socat"
    ending = await replace(shell, timeout=_PROBE_TIMEOUT).run([bwrap, *_NAMESPACES, "/bin/true"], lambda _: None)
    return None if ending == 0 else "its own needs user namespaces"


def settings(boundary: Boundary | None) -> dict[str, object]:
    """Return the value of `--settings`. With no boundary, all is allowed, and any limits are Turnkeeper's."""
    if boundary is None:
        return {"sandbox": {"enabled": False}, "permissions": {"allow": ["Bash", "Read", "Edit", "Write"]}}
    return {
        "sandbox": {
            "enabled": True,
            "failIfUnavailable": True,
            "autoAllowBashIfSandboxed": True,
            "allowUnsandboxedCommands": False,
            "filesystem": {"allowWrite": boundary.writable, "denyRead": boundary.hidden},
            "network": {
                "allowedDomains": boundary.hosts,
                "strictAllowlist": True,
                "allowLocalBinding": True,
                "allowAllUnixSockets": True,
            },
            # The hidden paths are the whole list, so that `--allow-read` can take one off it.
            "credentials": {"preset": "none", "envVars": [{"name": name, "mode": "deny"} for name in KEY_VARIABLES]},
        },
        "permissions": {
            "allow": ["Bash", "Read", *(_rule("Edit", path) for path in boundary.writable)],
            "deny": [_rule("Read", path) for path in boundary.hidden],
        },
    }


def _rule(tool: str, path: str) -> str:
    """Write a permission rule for a file, or for all that is in a folder. A second slash makes the path absolute."""
    return f"{tool}(/{path}/**)" if Path(path).is_dir() else f"{tool}(/{path})"
