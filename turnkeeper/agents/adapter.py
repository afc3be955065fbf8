"""`Adapter`: the one record that says everything that Turnkeeper knows about a kind of agent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from turnkeeper.core.agent_choice import AgentKind

# One line of an agent's output, parsed as JSON.
LoggedEvent = Mapping[str, Any]


class Login(NamedTuple):
    """How `doctor` tells whether an agent is logged in."""

    # The arguments with which the program exits with 0 if it is. Without any, a stored credential counts as a login.
    status_arguments: tuple[str, ...]
    # What the owner should run if it is not.
    command: str
    # Environment variables that hold an API key. Any one of them takes the place of a login. `doctor` suggests
    # the first.
    key_variables: tuple[str, ...]
    # Variables that people expect it to take a key from, but that it does not read.
    ignored_variables: tuple[str, ...] = ()


class Footprint(NamedTuple):
    """The files that an agent program uses outside a commit. Locations are written as in `runner.locations`."""

    # Where it keeps its conversations and logins. The sandbox lets any agent write there, but no check.
    state: tuple[str, ...] = ()
    # Its stored logins, which the sandbox hides from checks.
    credentials: tuple[str, ...] = ()
    # The value of each variable in these locations, for when it is unset.
    variable_defaults: Mapping[str, str] = {}
    # The names in `state` that are files and not folders, each with what a new one holds.
    new_files: Mapping[str, str] = {}
    # The variables that it reads in place of TMPDIR.
    tmpdir_variables: tuple[str, ...] = ()
    # `.gitignore` patterns for its instruction files, which are copied to a workspace even if git ignores them.
    instructions: tuple[str, ...] = ()
    # The paths in a workspace at which its own sandbox puts an empty file or folder while a command runs. A folder
    # comes after what is in it.
    placeholders: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Adapter(AgentKind):
    """One kind of agent. `AgentKind` has its name, and the facts that the core's rules need."""

    # The module that has `async def run(launch: Launch) -> TurnResult | Failure`. It is imported at the first launch.
    # With `reports_windows` it also has `def account(env) -> str`, which tells one login from another.
    launcher: str
    # The module that probes the agent's own sandbox, if it has one. See `confinement.OwnSandbox`.
    own_sandbox: str | None = None
    # The oldest version of the program that has every option and event that the launcher relies on.
    oldest_version: tuple[int, ...] = ()
    # Whether help and errors offer it as a value of `--agent`.
    is_advertised: bool = True
    login: Login | None = None
    footprint: Footprint = Footprint()  # noqa: RUF009 (it is immutable)
    # Gives the lines that a person should see for an event, or None if the event is not one of this agent's.
    narrate: Callable[[LoggedEvent], list[object] | None] | None = None
    # The command that adds Turnkeeper's MCP server to the agent's settings.
    mcp_command: str | None = None
