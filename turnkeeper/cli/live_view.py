"""Shows a running Goal: as a live view on a terminal, and as plain lines anywhere else."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from turnkeeper.cli.event_lines import printing_events
from turnkeeper.client.goal import GoalHandle
from turnkeeper.core.decision import how_to_answer
from turnkeeper.core.errors import LedgerFault
from turnkeeper.core.models import SETTLEMENT
from turnkeeper.core.text import one_line, printable
from turnkeeper.views.amounts import span
from turnkeeper.views.status import Status, TurnView

_REFRESH_SECONDS = 0.25
_STEPS = ("execute", *SETTLEMENT)
_STYLES = {"needs you": "bold yellow", "running": "bold cyan", "ended": "bold green", "✓": "green", "✗": "red"}


def _line(text: str, style: str = "") -> Text:
    """Make one line of text that is cut to fit. Rich never reads a `Text` as markup."""
    return Text(one_line(text, 1000), style, no_wrap=True, overflow="ellipsis")


def _across(left: RenderableType, right: RenderableType) -> Table:
    """Put two things on one row. The left one takes the spare width."""
    row = Table.grid(padding=(0, 2), expand=True)
    row.add_column(ratio=1, no_wrap=True)
    row.add_column(no_wrap=True)
    row.add_row(left, right)
    return row


def _progress(status: Status) -> Table:
    counts, total = status.todo_counts, sum(status.todo_counts.values())
    skipped = f", {counts['skipped']:,} skipped" if counts["skipped"] else ""
    bar = ProgressBar(max(total, 1), total - counts["open"], complete_style="green", finished_style="green")
    return _across(bar, _line(f"{counts['done']:,} of {total:,} done{skipped}"))


def _turn(turn: TurnView, now: datetime) -> Table:
    at, steps = _STEPS.index(turn.step), Text(no_wrap=True)
    for index in range(len(_STEPS)):
        steps.append("●" if index <= at else "○", "green" if index < at else "cyan" if index == at else "dim")
    steps.append(f" {turn.step} ", "cyan").append(f"{span((now - (turn.admitted_at or now)).total_seconds()):>7}")
    return _across(_line(f"{turn.todo_id}: {turn.title}" if turn.todo_id else turn.title), steps)


def view(status: Status, doing: dict[int, str], height: int) -> RenderableType:
    """Draw the live view. `doing` has the latest line of output of each running Turn, by the Turn's number."""
    now, rows = datetime.now(UTC), Table.grid(padding=(0, 2), expand=True)
    rows.add_column(style="dim", no_wrap=True)
    rows.add_column(ratio=1)
    rows.add_row(
        "Goal", _across(_line(status.objective, "bold"), _line(status.state, _STYLES.get(status.state, "bold")))
    )
    rows.add_row("Todos", _progress(status))
    if status.score:
        rows.add_row("Score", _line(status.score.text))
    shown = status.unfinished[: max(1, (height - 12 - len(status.windows) - bool(status.score)) // 2)]
    for turn in shown:
        rows.add_row(f"Turn {turn.number}", _turn(turn, now))
        rows.add_row("", _line(turn.delay, "yellow") if turn.delay else _line(doing.get(turn.number, ""), "dim"))
    if hidden := len(status.unfinished) - len(shown):
        rows.add_row("", _line(f"and {hidden} more", "dim"))
    if status.action == "wait" and not status.unfinished and not status.gates:
        left = f"Next look in {span((status.retry_at - now).total_seconds())}. " if status.retry_at else ""
        rows.add_row("Waiting", Text.assemble((left, "bold"), one_line(status.reason, 300)))
    for gate in status.gates[:1]:
        rows.add_row("Gate", Text(one_line(gate.question, 300), "yellow"))
        rows.add_row("", Text(how_to_answer(status.goal_id, gate.gate_id, gate.asks_for_approval)))
    if status.pull_request:
        needs = status.pull_request.needs
        rows.add_row("Forge", Text(one_line(needs or status.pull_request.text, 300), "yellow" if needs else ""))
    if status.no_worker:
        rows.add_row("Worker", Text(status.no_worker, "yellow"))
    gauges = Text()
    for gauge in status.gauges:
        gauges.append(" · " if gauges else "", "dim")
        gauges.append(gauge.text.replace(" ", "\xa0"), "yellow" if gauge.is_near else "")
    rows.add_row("Used", gauges)
    for window in status.windows:
        rows.add_row("Window", _line(window.text, "yellow" if window.is_near else ""))
    return Group(Rule(style="dim"), rows)


def is_live(as_json: bool) -> bool:
    """Whether stdout is a terminal that can show the live view."""
    return (
        not as_json
        and sys.stdout.isatty()
        and not os.environ.get("NO_COLOR")
        and os.environ.get("TERM", "dumb") != "dumb"
        and sys.stdout.encoding == "utf-8"
    )


@asynccontextmanager
async def following(goal: GoalHandle, tell: Callable[[str], None], as_json: bool) -> AsyncIterator[None]:
    """Show the Goal's progress until the block ends. `tell` prints the plain lines, if there is no live view."""
    if not is_live(as_json):
        async with printing_events(goal, tell):
            yield
        return
    console, doing = Console(highlight=False, markup=False, emoji=False), dict[int, str]()

    async def refresh() -> None:
        while True:
            with suppress(LedgerFault):
                status = await goal.status(todo_limit=0)
                for number in doing.keys() - {turn.number for turn in status.unfinished}:
                    del doing[number]
                for turn in status.unfinished[: console.height]:
                    doing[turn.number] = await goal.activity(turn.number) or doing.get(turn.number, "")
                live.update(view(status, doing, console.height), refresh=True)
            await asyncio.sleep(_REFRESH_SECONDS)

    def above(line: str) -> None:
        text, mark = Text(printable(line)), len("00:00:00  ")
        text.stylize("dim", 0, mark)
        text.stylize(_STYLES.get(line[mark], ""), mark, mark + 1)
        console.print(text)

    with Live(console=console, auto_refresh=False, transient=True) as live:
        refresher = asyncio.create_task(refresh())
        try:
            async with printing_events(goal, above, briefly=True):
                yield
        finally:
            refresher.cancel()
