"""How the ledger stores a Goal's scores. `scoring.py` has the rules, and `judges/gains.py` the statistics."""

from pydantic import Field

from turnkeeper.core.values import StoredModel


class Scoring(StoredModel):
    """The command of `--minimize` or `--maximize`. Scores that were measured in another way say nothing about it."""

    command: str
    is_maximized: bool

    def gain(self, score: float, over: float) -> float:
        """Return how much better `score` is than `over`. It is negative if it is worse."""
        return score - over if self.is_maximized else over - score


class Comparison(StoredModel):
    """The mean scores of a commit and of its base, which were measured in turn."""

    score: float
    base_score: float
    # Half the width of the 95% confidence interval of their difference. It is 0 for a score with no noise.
    margin: float
    # How often the command was run, on both sides together.
    runs: int
    # Whether the commit is better by more than the noise.
    is_gain: bool

    def __str__(self) -> str:
        change = self.score - self.base_score
        scale, unit = (100 / abs(self.base_score), "%") if self.base_score else (1, "")
        noise = f" ± {self.margin * scale:.3g}{unit}" if self.margin else ""
        return f"{number(self.score)} against {number(self.base_score)} ({change * scale:+.3g}{unit}{noise})"


def number(score: float) -> str:
    """Write a score to six significant digits, or whole if it is larger."""
    return f"{score:,.0f}" if 1e6 <= abs(score) < 1e15 else f"{score:.6g}"


class Measurement(StoredModel):
    """What came of measuring `commit` against `base`: a comparison, or else why the command gave no score."""

    scoring: Scoring
    commit: str
    base: str
    comparison: Comparison | None = None
    reason: str = ""
    output: str = ""


class Try(StoredModel):
    """One idea that was measured, as later Turns are told of it."""

    turn: int
    idea: str
    comparison: Comparison


class Search(StoredModel):
    """How far a Goal has come in improving its score."""

    # The score before any work, and that of the last gain that landed.
    start: float | None = None
    best: float | None = None
    gains: int = 0
    tries: int = 0
    # Tries since the last gain.
    misses: int = 0
    latest: list[Try] = Field(default_factory=list)
    # A fresh measurement of all the Goal's work together. It is None while there is a gain that it would not cover.
    total: Measurement | None = None
