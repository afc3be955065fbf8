"""Telling a gain from noise: how often to run the scoring command, and when to believe it.

Theory of operation
-------------------

A commit and its base are always measured as a pair, one run straight after the other, and each pair swaps their order.
So a machine that slows down or warms up treats both alike. Only the differences within pairs are tested.

1. No noise. If each side keeps giving the very same score, two pairs refute a gain and four establish one.
2. Screening. Three pairs drop most ideas that are no better. They never establish a gain: an idea that passes here may
   only have been lucky, so these runs are then thrown away.
3. Confirming. Fresh pairs are put to a one-sided paired t-test, at up to six points. It stops as soon as the gain is
   beyond doubt, or hopeless. The levels of the tests add up to 0.2%, which bounds the chance that a change with no
   effect is kept, as far as the differences are normally distributed.

`tests/test_gains.py` measures what these figures keep, miss and cost.
"""

import math
from collections.abc import Awaitable, Callable
from statistics import fmean, mean, stdev
from typing import Literal, NamedTuple

lazy from scipy.special import stdtrit  # type: ignore[import-untyped]

from turnkeeper.core.scores import Comparison, Scoring

type Side = Literal["commit", "base"]
# Runs the scoring command once on that side, and returns the score.
type Measure = Callable[[Side], Awaitable[float]]


class _Look(NamedTuple):
    """A point at which the fresh pairs are tested."""

    pairs: int
    # It is a gain if the test passes at this level, and none if the t statistic is below `hopeless`.
    level: float
    hopeless: float


_PAIRS_TO_REFUTE, _SCREENING_PAIRS, _PAIRS_TO_ESTABLISH = 2, 3, 4
_LEAST_T_TO_PASS_SCREENING = 0.2
_LOOKS = (
    _Look(pairs=4, level=0, hopeless=0.3),
    _Look(pairs=8, level=0.0005, hopeless=1),
    _Look(pairs=14, level=0.0003, hopeless=1.5),
    _Look(pairs=20, level=0.0003, hopeless=1.8),
    _Look(pairs=30, level=0.0003, hopeless=2.2),
    _Look(pairs=45, level=0.0006, hopeless=math.inf),
)
_PAIRS_FOR_AN_ESTIMATE = 10
_CONFIDENCE = 0.95


def _critical_t(pairs: int, level: float) -> float:
    """Return the t statistic that chance alone exceeds with that probability."""
    return float(stdtrit(pairs - 1, 1 - level)) if level else math.inf


class _Pairs:
    """The scores of both sides so far."""

    def __init__(self, scoring: Scoring, measure: Measure) -> None:
        self._scoring, self._measure, self._runs = scoring, measure, 0
        self._scores: dict[Side, list[float]] = {"commit": [], "base": []}

    async def fill_to(self, pairs: int) -> None:
        while len(self._scores["commit"]) < pairs:
            order: tuple[Side, Side] = ("base", "commit") if self._runs % 4 else ("commit", "base")
            for side in order:
                self._scores[side].append(await self._measure(side))
                self._runs += 1

    def start_afresh(self) -> None:
        self._scores = {"commit": [], "base": []}

    @property
    def has_no_noise(self) -> bool:
        return all(len(set(scores)) == 1 for scores in self._scores.values())

    @property
    def _gains(self) -> list[float]:
        return list(map(self._scoring.gain, self._scores["commit"], self._scores["base"], strict=True))

    @property
    def _standard_error(self) -> float:
        return stdev(gains := self._gains) / math.sqrt(len(gains))

    @property
    def t(self) -> float:
        """The mean gain, in standard errors."""
        gain, error = fmean(self._gains), self._standard_error
        return gain / error if error else math.copysign(math.inf, gain) if gain else 0

    def comparison(self, *, is_gain: bool) -> Comparison:
        error, pairs = self._standard_error, len(self._gains)
        return Comparison(
            score=mean(self._scores["commit"]),  # Unlike `fmean`, it is exact, so a steady score can equal a target.
            base_score=mean(self._scores["base"]),
            margin=error and error * _critical_t(pairs, (1 - _CONFIDENCE) / 2),
            runs=self._runs,
            is_gain=is_gain,
        )


async def compare(scoring: Scoring, measure: Measure) -> Comparison:
    """Find out whether the commit beats its base by more than the noise, in as few runs as that takes."""
    pairs = _Pairs(scoring, measure)
    await pairs.fill_to(_PAIRS_TO_REFUTE)
    if pairs.has_no_noise and pairs.t <= 0:
        return pairs.comparison(is_gain=False)
    await pairs.fill_to(_SCREENING_PAIRS)
    if pairs.has_no_noise:
        await pairs.fill_to(_PAIRS_TO_ESTABLISH)
        if pairs.has_no_noise:
            return pairs.comparison(is_gain=True)
    if pairs.t < _LEAST_T_TO_PASS_SCREENING:
        return pairs.comparison(is_gain=False)
    pairs.start_afresh()
    for look in _LOOKS:
        await pairs.fill_to(look.pairs)
        if (is_gain := pairs.t > _critical_t(look.pairs, look.level)) or pairs.t < look.hopeless:
            break
    return pairs.comparison(is_gain=is_gain)


async def estimate(scoring: Scoring, measure: Measure) -> Comparison:
    """Measure how the commit differs from its base. It never stops at a result that it likes, so it has no bias."""
    pairs = _Pairs(scoring, measure)
    await pairs.fill_to(_SCREENING_PAIRS)
    if pairs.has_no_noise:
        return pairs.comparison(is_gain=pairs.t > 0)
    await pairs.fill_to(_PAIRS_FOR_AN_ESTIMATE)
    return pairs.comparison(is_gain=pairs.t > _critical_t(_PAIRS_FOR_AN_ESTIMATE, (1 - _CONFIDENCE) / 2))
