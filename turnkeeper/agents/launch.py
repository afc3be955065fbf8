"""`Launch`: one run of an agent, with the helpers that every launcher shares."""

import json
import shlex
import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

from turnkeeper.agents import ADAPTERS
from turnkeeper.core.agent_choice import AgentChoice
from turnkeeper.core.errors import CannotRun, MalformedResult
from turnkeeper.core.execution import Failure
from turnkeeper.core.models import AgentSession, Goal
from turnkeeper.core.result import MAX_RESULT_BYTES, TurnResult, Usage, parse_result
from turnkeeper.core.values import format_duration
from turnkeeper.masking import mask
from turnkeeper.runner.output import Log
from turnkeeper.runner.processes import Exit, Shell
from turnkeeper.views.envelope import Decision


def result_path(folder: Path, launch: int) -> Path:
    """Return the file in a Turn's folder that holds the result of the launch with that number."""
    return folder / f"result-{launch}.json"


def read_result(path: Path) -> TurnResult | Failure | None:
    """Read a result file. Return None if it is missing or empty, and a `Failure` if it is malformed."""
    if not path.is_file() or not path.stat().st_size:
        return None
    with path.open("rb") as file:
        raw = file.read(MAX_RESULT_BYTES + 1)
    try:
        return parse_result(raw)
    except MalformedResult as error:
        usage = None
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            usage = Usage.model_validate(json.loads(raw)["usage"])
        return Failure("failed", str(error), usage=usage)


@dataclass
class Launch:
    """The inputs of one run of an agent, and what the agent has reported so far.

    The `execute` activity builds it and calls `run`. While the agent runs, its launcher updates `session` and `usage`,
    and the activity copies them to the ledger.
    """

    agent: AgentChoice
    goal: Goal
    decision: Decision
    shell: Shell
    worktree: Path
    folder: Path
    # A result that is in this file survives the worker's death, and the agent is not run again.
    result_path: Path
    log: Log
    # At first the conversation to resume, and then the one that the agent has opened.
    session: AgentSession | None = None
    usage: Usage = field(default_factory=Usage)
    # The activity calls this several times a second. A launcher sets it if it must poll for usage or a result.
    refresh: Callable[[], None] = lambda: None
    # The agent could not be ended, so its workspace must not be used again.
    abandoned: bool = False

    def __post_init__(self) -> None:
        self._earlier = self.session.total if self.session else Usage()
        self._joined = False

    async def run(self) -> TurnResult | Failure:
        """Run the agent through its adapter, and return its result or the reason why there is none."""
        if (adapter := ADAPTERS.get(self.agent.kind)) is None:  # A newer version made the Goal.
            return Failure("needs_owner", f"This version of Turnkeeper has no agent {self.agent.kind!r}.")
        if sandbox := self.shell.sandbox:
            self.shell = replace(self.shell, sandbox=sandbox.for_agent(self.folder))
        try:
            report: TurnResult | Failure = await import_module(adapter.launcher).run(self)
        except CannotRun as error:  # This machine has no sandbox, or no supervisor. Another try would not help.
            return Failure("needs_owner", str(error))
        return report

    def join(self, session_id: str) -> None:
        """Record which conversation the agent has opened. A new one starts with no earlier usage."""
        self._joined = True
        if not self.session or self.session.session_id != session_id:
            self._earlier = Usage()
            self.session = AgentSession(agent=self.agent.label, session_id=session_id)

    def count(self, usage: Usage) -> None:
        """Record the usage of this launch so far. It is a running total, not an increment."""
        self.usage |= usage
        self._note_total(self._earlier + self.usage)

    def count_total(self, total: Usage) -> None:
        """Record the whole conversation's usage. This launch is charged the part that earlier launches were not."""
        began_again = total.tokens < self._earlier.tokens and not self.usage.tokens
        own = total if began_again else total - self._earlier
        if own.tokens < self.usage.tokens and total.cost_usd and total.tokens:
            # The agent's total leaves out a launch that was killed, so the difference is too low. Prorate the cost.
            own.cost_usd = round(total.cost_usd * min(self.usage.tokens, total.tokens) / total.tokens, 6)
        self.usage |= own
        self._note_total(total)

    def _note_total(self, total: Usage) -> None:
        self.session = self.session and self.session.model_copy(update={"total": total})

    def keep(self, answer: str) -> None:
        """Write the agent's final answer to the result file, with secrets masked. It is parsed as the result."""
        self.result_path.write_text(mask(answer) or "(no answer)", encoding="utf-8", errors="replace")

    async def resuming(self, attempt: Callable[[str | None], Awaitable[TurnResult | Failure]]) -> TurnResult | Failure:
        """Call `attempt` with the id of the conversation to resume. If that cannot be opened, call it with None."""
        if self.session:
            report = await attempt(self.session.session_id)
            if not (isinstance(report, Failure) and report.kind == "failed") or self.usage.tokens:
                return report
            self.session = None  # It may be too long to go on with, so the next Turn starts afresh too.
            if self._joined:
                return report
            self.log.heading("The conversation could not be resumed, so it starts afresh.")
        return await attempt(None)

    def program(self) -> str:
        """Return the path of the agent's program, for a kind that is a program on PATH."""
        return shutil.which(self.agent.kind) or self.agent.kind

    def command_line(self) -> str:
        """Return the shell command of a kind that takes one, with each `--agent-arg` appended."""
        return " ".join([self.agent.command, *map(shlex.quote, self.agent.arguments)])

    def save(self, name: str, text: str) -> Path:
        """Write a file in the Turn's folder, and return its path."""
        path = self.folder / name
        path.write_text(text, encoding="utf-8")
        return path

    def save_prompt(self, appendix: str = "") -> Path:
        """Write the Turn's prompt and the launcher's own instructions to a file, with secrets masked."""
        return self.save("prompt.md", mask(f"{self.decision.prompt}\n{appendix}".strip()) + "\n")

    def default_claim(self) -> TurnResult:
        """Return the result that is assumed when an agent finishes well without giving one."""
        return TurnResult(outcome="done" if self.decision.todo else "no_followup")

    def failure(self, ending: Exit) -> Failure:
        """Describe a launch that ended with no result."""
        if ending == "interrupted":
            return Failure("interrupted", "The agent was ended early.")
        if ending == "deadline":
            reason = f"The agent was ended after {format_duration(self.shell.timeout)}, the --turn-timeout."
            return Failure("timed_out", reason, self.log.tail)
        return Failure("failed", f"The agent exited with {ending} and gave no result.", self.log.tail)
