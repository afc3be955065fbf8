"""Computes the SVG plots: of usage against a Limit, and of the scores that a Goal's tries have had."""

from dataclasses import dataclass
from statistics import median

from turnkeeper.core.models import Totals
from turnkeeper.core.scores import number as written
from turnkeeper.views.scores import ScoreView, TryView
from turnkeeper.views.status import Gauge

WIDTH, HEIGHT = 200, 60


@dataclass(frozen=True)
class Plot:
    """One plot. `line` is the points of an SVG polyline, and `limit_y` is the height of the Limit if there is one."""

    gauge: Gauge
    line: str
    limit_y: float | None


def plot(gauge: Gauge, history: dict[int, Totals]) -> Plot:
    """Scale one measure of usage to the plot's size. `history` has the Goal's totals by Turn number."""
    values = {number: float(getattr(totals, gauge.field) or 0) for number, totals in history.items()}
    top, last = max(gauge.limit or 0, *values.values()) or 1, max(history) or 1

    def y(value: float) -> float:
        return round(HEIGHT - 1 - (HEIGHT - 3) * value / top, 1)

    line = " ".join(f"{WIDTH * number / last:.1f},{y(value)}" for number, value in values.items())
    return Plot(gauge, line, y(gauge.limit) if gauge.limit else None)


@dataclass(frozen=True)
class Mark:
    """One try, with the ends of its interval. Positions are percentages of the plot's size, from its top left."""

    shown: TryView
    x: float
    y: float
    top: float
    bottom: float
    # The height of the branch's score, as it was measured in turn with this try.
    base_y: float


@dataclass(frozen=True)
class ScorePlot:
    marks: list[Mark]
    # Half the width that each try has to itself.
    half_width: float
    target_y: float | None
    # The labels of the vertical axis, by their heights.
    ticks: dict[float, str]


def score_plot(score: ScoreView, tries: list[TryView]) -> ScorePlot | None:
    """Lay out every try, oldest first. The scale fits the scores, so a very wide interval is cut at the edge."""
    if not tries:
        return None
    values = [value for each in tries for value in (each.score, each.base_score)]
    values += [] if score.target is None else [score.target]
    low, high = min(values), max(values)
    room = max((high - low) / 8, median(each.margin for each in tries) * 1.1) or abs(high) / 10 or 1
    low, high = low - room, high + room

    def y(value: float) -> float:
        return round(min(100, max(0, 100 * (high - value) / ((high - low) or 1))), 2)

    marks = []
    for index, each in enumerate(tries):
        top, bottom = y(each.score + each.margin), y(each.score - each.margin)
        x = round(100 * (index + 0.5) / len(tries), 3)
        marks.append(Mark(each, x, y(each.score), top, bottom, y(each.base_score)))
    ticks = {y(value): written(value) for value in (max(values), min(values))}
    return ScorePlot(marks, round(50 / len(tries), 3), None if score.target is None else y(score.target), ticks)
