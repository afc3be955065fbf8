"""What an agent is given for one launch, and what every kind of agent does with it."""

from dataclasses import dataclass, field
from pathlib import Path

from turnkeeper.core.envelope import Decision
from turnkeeper.core.errors import MalformedResult
from turnkeeper.core.execution import Failure
from turnkeeper.core.models import Session
from turnkeeper.core.result import MAX_RESULT_BYTES, TurnResult, Usage, parse_result
from turnkeeper.core.spec import AgentChoice
from turnkeeper.core.values import format_duration
from turnkeeper.workspace.output import Log
from turnkeeper.workspace.processes import Exit, Shell


def result_path(folder: Path, launch: int) -> Path:
    return folder / f"result-{launch}.json"


def read_result(path: Path) -> TurnResult | Failure | None:
    if not path.is_file() or not path.stat().st_size:
        return None
    try:
        with path.open("rb") as file:
            return parse_result(file.read(MAX_RESULT_BYTES + 1))
    except MalformedResult as error:
        return Failure("failed", str(error))


@dataclass
class Launch:
    agent: AgentChoice
    decision: Decision
    shell: Shell
    folder: Path
    # A result that is in this file survives the worker's death, and the agent is not run again.
    result_path: Path
    log: Log
    # The agent keeps these two up to date while it runs, and the ledger follows them.
    session: Session | None = None
    usage: Usage = field(default_factory=Usage)

    def save(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text, encoding="utf-8")
        return path

    def save_prompt(self, appendix: str = "") -> Path:
        return self.save("prompt.md", f"{self.decision.prompt}\n{appendix}".strip() + "\n")

    def default_claim(self) -> TurnResult:
        return TurnResult(outcome="done" if self.decision.todo else "no_followup")

    def failure(self, ending: Exit) -> Failure:
        """What to make of a launch that ended with no result."""
        if ending == "interrupted":
            return Failure("interrupted", "The agent was ended early.")
        if ending == "deadline":
            reason = f"The agent was ended after {format_duration(self.shell.timeout)}, the --turn-timeout."
        else:
            reason = f"The agent exited with {ending} and gave no result."
        return Failure("failed", reason, self.log.tail)
