"""What Turnkeeper writes on a pull request, and what `status` says of one."""

import re

from turnkeeper.core import feedback, pull_requests
from turnkeeper.core.forge_models import Post, PullRequestState, Trouble
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Gate, Goal, Todo
from turnkeeper.core.text import fenced, head, one_line, plain_markdown, printable
from turnkeeper.core.values import Model

_MARK = re.compile(r"^<!-- turnkeeper:\S+ -->\s*\Z", re.MULTILINE)


def mark(goal: Goal, key: str) -> str:
    """Return the hidden line by which something that this Goal has written is known again."""
    return f"<!-- turnkeeper:{goal.ref.workflow_id}:{key} -->"


def is_own(text: str) -> bool:
    """Say whether any Goal wrote this comment. Its author cannot tell, since the token may be a reviewer's own."""
    return _MARK.search(text) is not None


def title(goal: Goal) -> str:
    return one_line(goal.spec.objective.splitlines()[0], 200)


def body(goal: Goal, report: str, present: str = "") -> str:
    """Return the pull request's text with this report. What people have written around the last one is kept."""
    begin, end = mark(goal, "report"), mark(goal, "end")
    before, has_begin, rest = present.partition(begin)
    before += "\n\n" if before and not has_begin else ""
    closes = f"Closes #{issue}\n\n" if (issue := pull_requests.of(goal).issue) else ""
    return f"{before}{begin}\n{closes}{report}\n\n{end}{rest.partition(end)[2]}"


def comment(state: GoalState, post: Post) -> str | None:
    """Write an owed comment, or return None if it has lost its point."""
    if post.gate_id:
        if (gate := state.gate(post.gate_id)).answer is not None:
            return None
        text = _question(state.goal, gate)
    else:
        text = _outcome(state.todo(post.todo_id)) if post.todo_id else post.text
    return f"{text}\n\n{mark(state.goal, post.key)}"


def _question(goal: Goal, gate: Gate) -> str:
    parts = [f"**Turnkeeper needs you ({gate.gate_id}).** {plain_markdown(gate.question, 8000)}"]
    answer = f"`{feedback.COMMAND} answer {gate.gate_id} TEXT`"
    if not gate.asks_for_approval:
        return "\n\n".join([*parts, f"Someone with write access can reply with {answer}."])
    if gate.protected_change and gate.protected_change.diff:
        parts.append(fenced(head(printable(gate.protected_change.diff), 30_000), "diff"))
    parts.append(
        f"That work is not in this pull request. `turnkeeper diff {goal.goal_id} {gate.gate_id}` shows all of it. "
        f"Someone with write access can reply with `{feedback.COMMAND} approve {gate.gate_id}`, or turn it down with "
        f"{answer}."
    )
    return "\n\n".join(parts)


def _outcome(todo: Todo) -> str:
    if todo.commits:
        verdict = f"Done in {', '.join(todo.commits)}."
    else:
        verdict = "This was skipped." if todo.status == "skipped" else "Nothing was changed."
    return f"{verdict} {plain_markdown(todo.summary, 4000)}".strip()


class PullRequestView(Model):
    """A Goal's pull request as the owner sees it. A `pending` one is not open yet."""

    state: PullRequestState
    number: int | None
    url: str | None
    base: str
    is_ready: bool
    # Whether Turnkeeper looks after it, and whether the forge has yet to get the latest of the Goal.
    is_watched: bool
    is_behind: bool
    repairs: int
    trouble: Trouble | None
    # What the owner must do about it, if anything.
    needs: str | None

    @classmethod
    def of(cls, state: GoalState) -> PullRequestView | None:
        goal = state.goal
        if (pull := goal.pull_request) is None:
            return None
        troubles = sorted(pull.troubles.values(), key=lambda trouble: not trouble.needs_owner)
        trouble = troubles[0] if troubles and goal.watched_pull_request else None
        return cls(
            **dict(pull),
            is_watched=bool(goal.watched_pull_request and pull.number),
            is_behind=pull_requests.must_publish(goal),
            trouble=trouble,
            needs=trouble.reason if trouble and trouble.needs_owner else _unmended(state),
        )

    @property
    def text(self) -> str:
        if self.url is None:
            where = f"To be opened against {self.base}{'' if self.is_behind else ', once there is work to show'}."
        elif self.state == "open":
            where = f"{self.url} {'waits for review' if self.is_ready else 'is a draft'}."
        else:
            where = f"{self.url} was {self.state}."
        return f"{where} {self.trouble.reason}" if self.trouble and not self.trouble.needs_owner else where


def _unmended(state: GoalState) -> str | None:
    """Say what is wrong with finished work that Turnkeeper will not try to mend again."""
    goal, pull = state.goal, state.goal.watched_pull_request
    if not (pull and pull.pushed and feedback.is_settled(state, pull.pushed)):
        return None
    if goal.branch in pull.to_merge:
        return f"{pull.url} has commits that {goal.branch} lacks, so nothing is pushed. Merge them into it."
    if pull.unrepaired:
        command = f"turnkeeper run --goal {goal.goal_id} --max-repairs N"
        return f"CI fails on {pull.url}, and has had all its repairs. Mend it, or allow more: {command}"
    if pull.conflict:
        return f"{pull.url} conflicts with {pull.base}. Merge that into {goal.branch}."
    return None
