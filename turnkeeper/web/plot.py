"""Computes the small SVG plots of usage against a Limit."""

from dataclasses import dataclass

from turnkeeper.core.models import Totals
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
