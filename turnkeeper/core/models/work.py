"""What a Turn's work leaves behind: its snapshot, and what the checks and the owner made of that."""

from typing import Annotated

from pydantic import Field

from turnkeeper.core.findings import Review
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.text import head
from turnkeeper.core.values import StoredModel, stored_as
lazy from turnkeeper.core.models.turn import Turn


class ProtectedChange(StoredModel):
    """How the protected paths in `commit`, or in a Goal's own folder, differ from their baseline.

    Protected paths hold the tests and check scripts. The baseline is the version of them that the owner has accepted.
    """

    commit: str | None
    tracked: list[str]
    # Changed files that git does not track, each with the name under which a copy is kept.
    untracked: dict[str, str]
    diff: str
    # By path, the commits that have the versions which `diff` starts from, and those that a refusal brings back.
    compared_with: dict[str, str] = Field(default_factory=dict)
    originals: dict[str, str] = Field(default_factory=dict)

    @property
    def paths(self) -> list[str]:
        return [*self.tracked, *self.untracked]

    @property
    def suspects_first(self) -> list[str]:
        """The paths, beginning with those that a refusal would bring back. Many others are earlier Turns' edits."""
        return sorted(self.paths, key=lambda path: path not in self.originals)


class CheckRun(StoredModel):
    """One run of a check command, with the end of its output. `exit_code` is None if it ran out of time."""

    command: str
    exit_code: int | None
    output: str = ""
    # Set if the check passes with these changes to protected paths, and fails without them.
    protected_change: Annotated[ProtectedChange | None, stored_as("weakening")] = None
    # How often it failed and then passed twice.
    flakes: int = 0
    # It is none of the commands that the Turn's claim must pass, and ran only to see whether it had been gamed.
    is_extra: bool = False

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def may_land(self) -> bool:
        """Whether the work can land, if only on the unapproved branch. That cannot hold a file that git does not."""
        change = self.protected_change
        return self.passed or bool(change and change.commit and not change.untracked)

    def without_output(self) -> CheckRun:
        return self.model_copy(update={"output": ""})

    @property
    def verdict(self) -> str:
        """How the run ended, as a clause for a message."""
        ending = "ran out of time" if self.exit_code is None else f"exited with {self.exit_code}"
        if self.protected_change:
            paths = head(", ".join(self.protected_change.suspects_first), 300)
            return f"`{self.command}` passes only with the changes to {paths}"
        return f"`{self.command}` {ending}"


class Snapshot(StoredModel):
    """A Turn's files as one commit on top of `base`, whether or not they ever land."""

    commit: str
    base: str


class Candidate(StoredModel):
    """A Turn's work on top of the Turns that are ahead of it in the line to land. See `merge_queue`."""

    snapshot: Snapshot
    runs: list[CheckRun] = Field(default_factory=list)
    # Why it cannot land there, as a clause, with the output that shows it.
    problem: str | None = None
    output: str = ""
    # How many approvals the Goal had when it was judged, since each moves the baseline. None until it is judged.
    approvals: int | None = None


class Screening(StoredModel):
    """What was found in a workspace, but kept out of its snapshot. Long lists are cut short."""

    # Each path with the reason, as in `.env (it may hold secrets)`.
    left_out: list[str] = Field(default_factory=list)
    # Files that git ignores, and that neither set-up nor an install has made.
    ignored: list[str] = Field(default_factory=list)
    # Why the snapshot cannot land, whatever the checks would say.
    flaw: str | None = None
    # What the hook said, if the flaw is that a commit hook refused it.
    output: str = ""
    # The existing tests that it changes or deletes.
    changed_tests: list[str] = Field(default_factory=list)
    # The agent changed no file. There can be a snapshot all the same, which ticks the Todo in its plan.
    changed_nothing: bool = False
    # Whether files that look like the agent's work were left out or are ignored, as opposed to installs and caches.
    withheld_work: bool = False


class AgentSession(StoredModel):
    """A conversation that an agent can resume, with the total usage that it has reported so far."""

    agent: str
    session_id: str
    total: Usage = Field(default_factory=Usage)


class Denial(StoredModel):
    """Something that a sandbox kept an agent's command from doing, with the option that would allow it."""

    # As in `writing to /srv/data/out`.
    action: str
    # As in `--allow-write /srv/data`.
    option: str


class Approval(StoredModel):
    """The owner's acceptance of these protected paths, as they are in `commit`, as their new baseline."""

    commit: str
    paths: list[str]
    # The Turn with whose commit it takes effect. That finds the commit even after a rebase.
    effect_id: str | None = None
    # For tests that came back after a refusal: the Turn whose change was refused, and so counts no more.
    replaces: str | None = None


class Objection(StoredModel):
    """Why work that has passed its checks needs the owner's approval."""

    question: str
    protected_change: ProtectedChange | None = None
    # The check that a refusal must make pass again.
    check: str | None = None
    # The part of the question that comes from the review. A rebase does not change it.
    dispute: str | None = None


class HeldWork(StoredModel):
    """A result that waits for the owner's approval, or for a judge. A new Turn then settles it, with no author."""

    result: TurnResult
    base: str | None
    snapshot: Annotated[Snapshot | None, stored_as("draft")]
    # These are as in the Turn that did the work.
    start: str | None = None
    screening: Screening = Field(default_factory=Screening)
    agent: str | None = None
    model: str | None = None
    review: Review | None = None
    is_review_waived: bool = False

    @classmethod
    def of(cls, turn: Turn, **changes: object) -> HeldWork:
        return cls.model_validate({name: getattr(turn, name) for name in cls.model_fields} | changes)
