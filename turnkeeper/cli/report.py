"""`report`: what became of each Todo, as text for the terminal, as Markdown for a pull request, or as JSON."""

from typing import Annotated

import typer

from turnkeeper.cli.goal_argument import GoalId
from turnkeeper.cli.output import Json, call, emit, say, table
from turnkeeper.core.errors import BadInput
from turnkeeper.core.text import one_line
lazy from turnkeeper.views.report import Report
lazy from turnkeeper.views.report_text import HEADINGS, as_markdown, todo_cells, totals


def as_text(found: Report) -> str:
    """Format the report for the terminal."""
    status = found.status
    heading, *rows = table([[*HEADINGS, "Title"], *([*todo_cells(t), one_line(t.title, 100)] for t in found.todos)])
    lines = [f"{status.goal_id}: {one_line(status.objective)}", f"{status.state}: {status.headline}", "", heading]
    for row, todo in zip(rows, found.todos, strict=True):
        lines.append(row)
        if todo.reason:
            lines.append(f"  {one_line(todo.reason, 8000 if todo.changed_nothing else 300)}")
    return "\n".join([*lines, "", *table([*totals(found), *status.advice])])


def report(
    goal: GoalId,
    markdown: Annotated[bool, typer.Option("--markdown", help="For a pull request.")] = False,
    as_json: Json = False,
) -> None:
    """Say what became of each Todo, and what it cost."""
    if markdown and as_json:
        raise BadInput("Give --markdown or --json, not both.")
    found = call(lambda keeper: keeper.goal(goal).report())
    if as_json:
        emit(found)
    else:
        say(as_markdown(found) if markdown else as_text(found))
