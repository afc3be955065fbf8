"""The report in words: the rows that the terminal shows too, and the Markdown for a pull request."""

from turnkeeper.core.text import first_few, one_line, plain_markdown
from turnkeeper.views.amounts import count, money, plural, span
from turnkeeper.views.report import Report, Spending, TodoReport

# GitHub refuses a pull request whose text is over 65,536 characters.
_MAX_MARKDOWN = 60_000
HEADINGS = ["Todo", "Verdict", "Attempts", "Commit", "Tokens", "Cost"]


def _spent(spent: Spending) -> str:
    cost = "cost unknown" if spent.cost_usd is None else money(spent.cost_usd)
    return f"{plural(spent.attempts, 'Turn')}, {count(spent.tokens)} tokens, {cost}, {span(spent.agent_seconds)}"


def _share(part: Spending, total: Spending) -> str:
    """Give a part's share of the total, in the best measure that is known: cost, else tokens, else time."""
    if part.cost_usd is not None and total.cost_usd:
        return f"{part.cost_usd / total.cost_usd:.0%} of the cost"
    if part.tokens:
        return f"{part.tokens / total.tokens:.0%} of the tokens"
    return f"{part.agent_seconds / (total.agent_seconds or 1):.0%} of the agent time"


def totals(found: Report) -> list[tuple[str, str]]:
    parts = {"On other uncharged Turns": found.released, "On replans, failed or not": found.replans}
    rows = [("In all", _spent(found.total))]
    rows.append(("On failed Turns", _spent(found.failed) if found.failed.attempts else "nothing"))
    rows += [(label, _spent(spent)) for label, spent in parts.items() if spent.attempts]
    if score := found.status.score:
        rows += [("Score", score.text), ("Total gain", one_line(score.total_text, 600))]
    if found.review.attempts:
        rows.append(("On review", f"{_spent(found.review)}: {_share(found.review, found.total)}"))
    if found.flakes:
        rows.append(("Flaky checks", f"{plural(found.flakes, 'run')} failed, and then passed twice"))
    lists = {
        "Waiting for approval": [todo.todo_id for todo in found.todos if todo.verdict == "unapproved"],
        "Changed existing tests": [f"{path} ({todo.todo_id})" for todo in found.todos for path in todo.changed_tests],
        "Skipped": found.skipped,
        "Done, but unchecked": found.unchecked,
        "Done, and changed nothing": [todo.todo_id for todo in found.todos if todo.changed_nothing],
        "Left out of commits": list(dict.fromkeys(path for todo in found.todos for path in todo.left_out)),
        "Changed in your checkout during Turns": found.changed_in_checkout,
    }
    rows += [(label, ", ".join(first_few(names, 200))) for label, names in lists.items() if names]
    denials = [f"{denial.action}. To allow it: {denial.option}" for denial in found.denials]
    rows += [("Denied", text) for text in first_few(denials, 10)]
    notes = [f"{todo.todo_id}: {one_line(str(note), 600)}" for todo in found.todos for note in todo.notes]
    return rows + [("Reviewer's note", text) for text in first_few(notes, 30)]


def todo_cells(todo: TodoReport) -> list[str]:
    commit = todo.commits[-1][:8] if todo.commits else "-"
    if len(todo.commits) > 1:
        commit += f" +{len(todo.commits) - 1}"
    used = [count(todo.tokens), money(todo.cost_usd)] if todo.launches else ["-", "-"]
    return [todo.todo_id, todo.verdict, str(todo.attempts), commit, *used]


def as_markdown(found: Report) -> str:
    """Format the report for a pull request. Todos that would make it too long are only counted."""
    status, counts = found.status, found.status.todo_counts
    progress = f"{counts['done']:,} of {plural(sum(counts.values()), 'Todo')} done."
    lines = [f"## {plain_markdown(status.objective, 300)}", "", f"{progress} {plain_markdown(status.reason, 1000)}", ""]
    lines += [f"- **{label}:** {plain_markdown(text, 1000)}" for label, text in totals(found)]
    lines += ["", f"| {' | '.join([*HEADINGS, 'Reason'])} |", "|---|---|--:|---|--:|--:|---|"]
    room = _MAX_MARKDOWN - sum(map(len, lines))
    for index, todo in enumerate(found.todos):
        _, *cells, cost = todo_cells(todo)
        row = [
            f"{todo.todo_id} {plain_markdown(todo.title, 200)}",
            *cells,
            plain_markdown(cost, 30),
            plain_markdown(todo.reason, 2000 if todo.changed_nothing else 300),
        ]
        if (room := room - len(line := f"| {' | '.join(row)} |") - 1) < 0:
            lines += ["", f"And {len(found.todos) - index:,} more: `turnkeeper report {status.goal_id}`"]
            break
        lines.append(line)
    return "\n".join(lines)
