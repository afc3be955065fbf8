"""`Launch`: one run of an agent, with the helpers that every launcher shares."""

import asyncio
import json
import shlex
import shutil
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Literal

from turnkeeper.agents import ADAPTERS, stream
from turnkeeper.agents.confinement import Confinement, confine, in_our_sandbox
from turnkeeper.core import subscription
from turnkeeper.core.agent_choice import AgentChoice
from turnkeeper.core.errors import CannotRun, MalformedResult
from turnkeeper.core.execution import MAX_DENIALS, Failure
from turnkeeper.core.findings import ReviewResult
from turnkeeper.core.models import AgentSession, Denial, Goal, Window
from turnkeeper.core.result import MAX_RESULT_BYTES, TurnResult, Usage, parse_result
from turnkeeper.core.text import one_line, printable, tail
from turnkeeper.core.values import format_duration
from turnkeeper.masking import mask
from turnkeeper.runner.output import Log
from turnkeeper.runner.placeholders import ignore_placeholders, remove_placeholders
from turnkeeper.runner.processes import Exit, Shell
from turnkeeper.views.envelope import Decision

# What an agent is told, once, if it ends its work without a result.
REMINDER = "You gave no result. If the work is unfinished, go on with it. Then report as you were asked to."
_MAX_INSTRUCTION_CHARACTERS = 32_000


def result_path(folder: Path, launch: int) -> Path:
    """Return the file in a Turn's folder that holds the result of the launch with that number."""
    return folder / f"result-{launch}.json"


def read_result(path: Path, form: type[TurnResult] = TurnResult) -> TurnResult | Failure | None:
    """Read a result file. Return None if it is missing or empty, and a `Failure` if it is malformed."""
    if not path.is_file() or not path.stat().st_size:
        return None
    with path.open("rb") as file:
        raw = file.read(MAX_RESULT_BYTES + 1)
    try:
        return parse_result(raw, form)
    except MalformedResult as error:
        usage = None
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            usage = Usage.model_validate(json.loads(raw)["usage"])
        return Failure("failed", str(error), usage=usage)


@dataclass
class Launch:
    """The inputs of one run of an agent, and what the agent has reported so far.

    The `execute` activity builds it and calls `run`. While the agent runs, its launcher updates `session`, `usage`,
    `model`, `windows` and `denials`, and the activity copies them to the ledger.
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
    # The model that the agent says it uses.
    model: str | None = None
    # The windows of the agent's subscription, as its provider last reported them.
    windows: list[Window] = field(default_factory=list)
    denials: list[Denial] = field(default_factory=list)
    # Whether the model has said or done anything. A launcher sets it if usage alone does not show that.
    has_worked: bool = False
    # The activity calls this several times a second. A launcher sets it if it must poll for usage or a result.
    refresh: Callable[[], None] = lambda: None
    # The agent could not be ended, so its workspace must not be used again.
    abandoned: bool = False
    # The kind of result that it is asked for.
    form: type[TurnResult] = TurnResult

    def __post_init__(self) -> None:
        self._earlier = self.session.total if self.session else Usage()
        self._joined = False
        self._calls: dict[str, Usage] = {}
        self._counted = Usage()
        self._tree_shell, self.confinement = self.shell, Confinement(self.shell)

    async def run(self) -> TurnResult | Failure:
        """Run the agent through its adapter, and return its result or the reason why there is none."""
        if (adapter := ADAPTERS.get(self.agent.kind)) is None:  # A newer version made the Goal.
            return Failure("needs_owner", f"This version of Turnkeeper has no agent {self.agent.kind!r}.")
        # A launcher can take a second to import, during which the worker's heartbeats must go on.
        launcher = await asyncio.to_thread(import_module, adapter.launcher)
        try:
            if not adapter.in_process:
                self._use(
                    await confine(adapter, self.program(), self.agent.arguments, self.shell, self.goal, self.folder)
                )
            with self._around_placeholders(adapter.footprint.placeholders if self.confinement.boundary else ()):
                report: TurnResult | Failure = await launcher.run(self)
        except CannotRun as error:  # This machine has no sandbox, or no supervisor. Another try would not help.
            return Failure("needs_owner", str(error))
        return report

    def _use(self, confinement: Confinement) -> None:
        self.confinement, self.shell = confinement, confinement.shell
        if confinement.reason:
            self.log.write(f"{self.agent.kind} runs in Turnkeeper's sandbox: {confinement.reason}.\n".encode())

    @contextmanager
    def _around_placeholders(self, names: Sequence[str]) -> Iterator[None]:
        folders = {self.worktree, self.shell.cwd}
        remove_placeholders(folders, names)
        if names:
            ignore_placeholders(self.worktree, folders, names)
        try:
            yield
        finally:
            remove_placeholders(folders, names)

    def use_our_sandbox(self, reason: str) -> None:
        """Give up the agent's own sandbox, when that has passed its probe and then failed to start."""
        self._use(in_our_sandbox(self._tree_shell, self.goal, self.folder, reason))

    def deny(self, denials: Iterable[Denial]) -> None:
        """Record what the agent was not allowed to do."""
        for found in denials:
            denial = Denial(action=printable(mask(found.action)), option=printable(mask(found.option)))
            if denial not in self.denials and len(self.denials) < MAX_DENIALS:
                self.denials.append(denial)

    def read_output(self, output: str) -> None:
        """Record the denials that show in the output of one of the agent's commands."""
        self.deny(self.confinement.denials_in(output))

    def read_windows(self, windows: Iterable[Window]) -> None:
        """Record what the provider has said of the subscription's windows."""
        self.windows = subscription.merged(self.windows, windows)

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

    def count_call(self, call_id: str, usage: Usage) -> None:
        """Record the usage of one model call so far. A call may be reported many times, and calls may overlap."""
        before = self._calls.get(call_id, Usage())
        self._calls[call_id] = before | usage
        self._counted += usage - before
        self.count(self._counted)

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
            if not (isinstance(report, Failure) and report.kind in ("failed", "unknown")) or self._has_begun:
                return self._assign_blame(report)
            self.session = None  # It may be too long to go on with, so the next Turn starts afresh too.
            if self._joined:
                return self._assign_blame(report)
            self.log.heading("The conversation could not be resumed, so it starts afresh.")
        return self._assign_blame(await attempt(None))

    @property
    def _has_begun(self) -> bool:
        return self.has_worked or self.usage.tokens > 0

    def _assign_blame(self, report: TurnResult | Failure) -> TurnResult | Failure:
        """Class a failure that has no known cause. It counts against the Todo only if work on the Todo had begun."""
        if not (isinstance(report, Failure) and report.kind in ("unknown", "timed_out")):
            return report
        if self._has_begun:
            return replace(report, kind="failed") if report.kind == "unknown" else report
        if self._joined:  # It got as far as its provider, which may yet recover.
            return Failure("overload", report.reason)
        return Failure("needs_owner", f"{report.reason} {one_line(tail(report.output, 300), 300)}".strip())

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
        """Write the Turn's prompt, what is allowed and the launcher's own instructions to a file, secrets masked."""
        parts = (self.decision.prompt or "", self.confinement.briefing, appendix)
        return self.save("prompt.md", mask("\n\n".join(part.strip() for part in parts).strip()) + "\n")

    def instructions(self, *names: str, unless: str | None = None) -> str:
        """Return the repository's instruction files, as sections of a prompt, for an agent that does not read them.

        A folder gives the first of `names` that it has, or nothing if it has the file `unless`.
        """
        text = ""
        for folder in dict.fromkeys([self.worktree, self.shell.cwd]):
            found = [file for name in names if (file := folder / name).is_file()]
            # This process is not confined, so it must not follow a link to a file that the agent may not read.
            found = [file for file in found if file.resolve().is_relative_to(self.worktree.resolve())]
            if found and not (unless and (folder / unless).exists()):
                with found[0].open(encoding="utf-8-sig", errors="replace") as rules:
                    text += f"## The repository's {found[0].name}\n\n{rules.read(_MAX_INSTRUCTION_CHARACTERS)}\n\n"
        return text

    @property
    def is_review(self) -> bool:
        return self.form is ReviewResult

    def result_schema(self) -> dict[str, object]:
        """Return the JSON Schema of the result that it is asked for."""
        return stream.review_schema() if self.is_review else stream.result_schema(self.decision.todo is None)

    def read_result(self) -> TurnResult | Failure | None:
        """Read what is in the result file so far."""
        return read_result(self.result_path, self.form)

    def default_claim(self) -> TurnResult:
        """Return the result that is assumed when an agent finishes well without giving one."""
        return TurnResult(outcome="done" if self.decision.todo else "no_followup")

    def failure(self, ending: Exit, kind: Literal["failed", "unknown"] = "failed") -> Failure:
        """Describe a launch that ended with no result. `kind` is the class of an agent that exited by itself."""
        if ending == "interrupted":
            return Failure("interrupted", "The agent was ended early.")
        if ending == "deadline":
            reason = f"The agent was ended after {format_duration(self.shell.timeout)}, the --turn-timeout."
            return Failure("timed_out", reason, self.log.tail)
        return Failure(kind, f"The agent exited with {ending} and gave no result.", self.log.tail)
