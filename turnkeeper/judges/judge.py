"""The interface of a judge, and the loop that asks several in order."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from turnkeeper.core.models import CheckRun
from turnkeeper.workspace.folder import Folder


@dataclass(frozen=True)
class Candidate:
    """The work to be judged: `commit`, which was made on `base`. An in-place Goal has no commits, so both are None."""

    # Where judges run their commands: the check tree, or the folder of an in-place Goal.
    tree: Folder
    commit: str | None
    base: str | None


class Judge(Protocol):
    """One condition that work must meet before it lands."""

    async def judge(self, candidate: Candidate) -> CheckRun | None:
        """Return the finding to record, or None for a pass that needs no record.

        The `output` of a failed finding is the feedback for the next attempt. Raise `CannotRun` if the machine is at
        fault and not the work, so that the Turn waits instead of failing.

        The tree holds whatever the previous judge left in it. A judge that uses its files starts with `Setup`.
        """


async def run_judges(judges: Iterable[Judge], candidate: Candidate) -> list[CheckRun]:
    """Ask each judge in order until one fails, and return their findings. Only the last can be a failure.

    A finding that only calls for the owner's approval does not stop the others.

    List the cheapest judge first, so that work which it rejects never pays for the others.
    """
    findings = []
    for judge in judges:
        if finding := await judge.judge(candidate):
            findings.append(finding)
            if not finding.may_land:
                break
    return findings
