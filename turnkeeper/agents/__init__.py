"""The kinds of agent. Each is one `Adapter` record, and no other package names an agent.

To add a kind, write a module that defines `ADAPTER`, and add the module's name to `_MODULES`. `command.py` is a short
example. Every command imports the records, even `--help`, so such a module must import nothing slow at its top. An
agent with much code is therefore a package: the record is in `__init__.py`, and the rest in `launcher.py`.
"""

from importlib import import_module

from turnkeeper.agents.adapter import Adapter
from turnkeeper.agents.other_programs import OTHER_PROGRAMS

# In the order in which help and errors list them.
_MODULES = (
    "codex",
    "claude",
    "gemini",
    "acp",
    "loopx",
    "command",
    "python",
)

ADAPTERS: dict[str, Adapter] = {
    adapter.name: adapter for adapter in (import_module(f"{__name__}.{module}").ADAPTER for module in _MODULES)
}
# The agents that are programs on PATH. With no `--agent`, `run` takes the one that is installed.
PROGRAMS = [name for name, adapter in ADAPTERS.items() if not adapter.takes_command]
# The agents that run inside the worker, and so have no program to look for.
IN_PROCESS = [name for name, adapter in ADAPTERS.items() if adapter.in_process]
# What `--agent` accepts, as help and errors write it.
ADVERTISED = [name if name in PROGRAMS else f"{name}:CMD" for name, each in ADAPTERS.items() if each.is_advertised]
# The kind to suggest to someone who has none of `PROGRAMS`, because most other agents speak its protocol.
GENERAL_PROTOCOL = "acp"
# By the name of the program.
FOOTPRINTS = OTHER_PROGRAMS | {name: adapter.footprint for name, adapter in ADAPTERS.items()}


def choices(names: list[str] = ADVERTISED) -> str:
    """Write names as alternatives in a sentence: `a, b or c`."""
    return f"{', '.join(names[:-1])} or {names[-1]}"
