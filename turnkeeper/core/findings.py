"""What a reviewer reports of a Turn's work, and how the ledger stores it. `review.py` has the rules."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, model_validator

from turnkeeper.core.result import Claim, Lenient, Prose, TurnResult
from turnkeeper.core.text import head, one_line, storable
from turnkeeper.core.values import Count, StoredModel

MAX_FINDINGS = 50
_MAX_FINDING_CHARACTERS = 2000


def _finding_text(text: str) -> str:
    if not (text := storable(text).strip()):
        raise ValueError("it is empty")
    return head(text, _MAX_FINDING_CHARACTERS)


class Finding(Lenient):
    """One remark of a reviewer. An `error` keeps the work from landing, and a `note` only shows in the report."""

    path: Annotated[Prose, AfterValidator(lambda path: one_line(path, 300))] = ""
    line: Count | None = None
    severity: Literal["error", "note"]
    text: Annotated[Prose, AfterValidator(_finding_text)]

    def __str__(self) -> str:
        place = f"{self.path}:{self.line}" if self.path and self.line else self.path
        return f"{place}: {self.text}" if place else self.text


def _errors_first(findings: list[Finding]) -> list[Finding]:
    """Keep the list within its bound, in such a way that no number of notes can push out an error."""
    return sorted(findings, key=lambda finding: finding.severity != "error")[:MAX_FINDINGS]


class ReviewResult(TurnResult):
    """What a reviewer reports. It is a kind of `TurnResult` so that every agent's launcher can return it.

    `findings` has no default, so that an answer which lacks it is malformed, and is never taken for a pass.
    """

    example: ClassVar[str] = '{"findings": [{"path": "a.py", "line": 12, "severity": "error", "text": "..."}]}'

    outcome: Claim = "done"
    findings: Annotated[list[Finding], AfterValidator(_errors_first)]

    @model_validator(mode="before")
    @classmethod
    def _drop_an_authors_fields(cls, raw: object) -> object:
        return {name: raw[name] for name in ("findings", "usage") if name in raw} if isinstance(raw, dict) else raw


class Review(StoredModel):
    """A reviewer's verdict on one Turn's work."""

    reviewer: str
    findings: list[Finding] = Field(default_factory=list)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def notes(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "note"]
