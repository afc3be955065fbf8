"""A Goal's search for a better score, as its owner and its agents are shown it."""

from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal
from turnkeeper.core.scores import Comparison, number
from turnkeeper.core.values import Model
from turnkeeper.views.amounts import plural

# The tries of this many of the latest Turns are plotted.
_MOST_TURNS_READ = 2000

_HOW_IT_IS_JUDGED = """\
A change lands only if its checks pass and it beats the branch by more than the noise. The command is run many times on
both, so you need not prove the gain yourself. It and its scripts are protected: changing them fails the Turn."""

FOR_WORK = f"""\
{_HOW_IT_IS_JUDGED}

Try one idea, in full. If your Todo names none, find the most promising one that has not been tried. Say in `summary`
what you changed. An idea that gains nothing is closed, and that is no failure."""

FOR_REPLAN = f"""\
{_HOW_IT_IS_JUDGED}

Find out what holds the score back, and report replanned with a few new ideas in `todos`, the most promising first. Each
must gain by itself, and none may repeat one that was tried. While the search is on, no_followup does not end it."""


class ScoreView(Model):
    """Where the search stands."""

    command: str
    is_maximized: bool
    start: float | None
    # The score of the last gain that landed, as it was measured then.
    best: float | None
    target: float | None
    tries: int
    gains: int
    # Tries since the last gain, and how many of those end the search.
    misses: int
    max_misses: int
    # All the work against where it began, measured afresh; or why that failed. Both are None until the Goal rests.
    total: Comparison | None
    total_failure: str | None

    @classmethod
    def of(cls, goal: Goal) -> ScoreView | None:
        search, spec = goal.search, goal.spec
        if spec.scoring is None:
            return None
        return cls(
            **dict(spec.scoring),
            **search.model_dump(exclude={"latest", "total"}),
            target=spec.target,
            max_misses=spec.max_misses,
            total=search.total.comparison if search.total else None,
            total_failure=(search.total.reason or None) if search.total else None,
        )

    @property
    def text(self) -> str:
        """The best score and the count of tries, in one line."""
        parts = ["not measured yet" if self.best is None else f"best {number(self.best)}"]
        parts += [f"from {number(self.start)}"] if self.gains and self.start is not None else []
        parts += [] if self.target is None else [f"target {number(self.target)}"]
        tries = f"{plural(self.gains, 'gain')} in {self.tries:,} {'try' if self.tries == 1 else 'tries'}"
        return f"{', '.join(parts)} · {tries} · {self.misses} of {self.max_misses} misses"

    @property
    def total_text(self) -> str:
        if self.total:
            return f"{self.total}, from {self.total.runs} fresh runs"
        if self.total_failure:
            return f"could not be measured. {self.total_failure}"
        return "to be measured when the Goal ends or halts" if self.gains else "none"


class TryView(Comparison):
    """One measured Turn."""

    turn: int
    title: str
    has_landed: bool


def tries(state: GoalState) -> list[TryView]:
    """Return the Turns that were measured by the Goal's present command, oldest first."""
    scoring = state.goal.spec.scoring
    return [
        TryView(
            **dict(found.comparison),
            turn=turn.number,
            title=state.todo(turn.todo_id).title,
            has_landed=bool(turn.commit),
        )
        for turn in reversed(state.turns(_MOST_TURNS_READ) if scoring else [])
        if turn.todo_id and (found := turn.measurement) and found.comparison and found.scoring == scoring
    ]


def prompt_sections(goal: Goal, instructions: str) -> dict[str, str]:
    """Return what a prompt says of the score, and of what was tried. It is empty for a Goal with no score."""
    view, search = ScoreView.of(goal), goal.search
    if view is None:
        return {}
    better = "higher" if view.is_maximized else "lower"
    lines = [f"- and {search.tries - len(search.latest):,} earlier"] if search.tries > len(search.latest) else []
    for each in search.latest:
        lines.append(f"- {'Landed' if each.comparison.is_gain else 'No gain'}, {each.comparison}. {each.idea}")
    score = f"The score is the last number that this command prints, and {better} is better:\n{view.command}"
    return {"The score": f"{score}\n\nSo far: {view.text}.\n\n{instructions}", "What was tried": "\n".join(lines)}
