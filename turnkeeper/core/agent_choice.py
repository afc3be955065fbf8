"""Which agent a Goal's settings name, and what the rules need to know about each kind of agent.

An agent is written `KIND`, `KIND/MODEL` or `KIND:COMMAND`. The core does not know which kinds exist: its callers
pass in `AgentKinds`, which the `agents` package provides.
"""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class AgentKind:
    """The facts about a kind of agent that the rules depend on."""

    name: str
    # It is written `NAME:COMMAND`. Otherwise `name` is a program on PATH, and it is written `NAME` or `NAME/MODEL`.
    takes_command: bool = False
    # It runs inside the worker's process, so there is no program to look for and it has no shell.
    in_process: bool = False
    # The most that it can report of its usage. `cost_at_end` is tokens while it runs, and cost only if it finishes.
    reports: Literal["nothing", "tokens", "cost_at_end", "cost"] = "cost"
    # For `cost_at_end`: the price of its default model, as `--price` writes it, to estimate a killed launch by.
    usual_price: str = ""
    # It reports how much of a subscription's windows is used.
    reports_windows: bool = False
    # It can be asked for a reviewer's findings in place of a Turn's result.
    can_review: bool = True
    # What a message calls it, if not by its name.
    title: str = ""


AgentKinds = Mapping[str, AgentKind]


@dataclass(frozen=True)
class AgentChoice:
    """One agent program, with the model that it is to use."""

    kind: str
    command: str = ""
    model: str | None = None
    arguments: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """The name under which the ledger records this agent's launches and conversations."""
        return self.kind + (f":{self.command}" if self.command else "") + (f"/{self.model}" if self.model else "")

    def is_one_of(self, kinds: AgentKinds) -> bool:
        """Whether its kind exists, and is written with a command exactly if it takes one."""
        return self.kind in kinds and kinds[self.kind].takes_command == bool(self.command)

    def alternative(self, name: str | None, kinds: AgentKinds) -> AgentChoice | None:
        """Read the value of `--fallback`, `--escalate` or `--reviewer`: another agent, or else a model for this one."""
        if name is None:
            return None
        other = parse_agent(name)
        if not other.is_one_of(kinds):
            return replace(self, model=name)
        same_program = (other.kind, other.command) == (self.kind, self.command)
        return replace(other, arguments=self.arguments) if same_program else other


def misspelt_kind(name: str, kinds: Iterable[str]) -> str | None:
    """Return the kind of agent that a name nearly spells. A name with digits or hyphens is taken for a model."""
    kind = parse_agent(name).kind.lower()
    return next(iter(difflib.get_close_matches(kind, list(kinds), n=1, cutoff=0.75)), None) if kind.isalpha() else None


def parse_agent(name: str) -> AgentChoice:
    """Split an agent's name into its parts, without checking that there is such a kind."""
    if found := re.fullmatch(r"([^:/]*):\s*(\S.*)", name, re.DOTALL):
        return AgentChoice(found[1], found[2].strip())
    kind, _, model = name.partition("/")
    return AgentChoice(kind, model=model or None)
