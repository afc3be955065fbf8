"""Filling a workspace before a Turn's work, and taking the work out of it afterwards."""

from turnkeeper.activities.site import Site
from turnkeeper.core import admission
from turnkeeper.core.books import Books
from turnkeeper.core.models import Draft, Goal, Todo, Turn
from turnkeeper.core.refs import TurnRef
from turnkeeper.core.text import head, one_line, printable
from turnkeeper.workspace.guard import Guard
from turnkeeper.workspace.workspace import Workspace
from turnkeeper.workspace.worktree import MergeConflict


def holds_work_of(space: Workspace, turn: Turn) -> bool:
    return space.worktree is None or space.marked("turn") == turn.effect_id


async def prepare(site: Site, ref: TurnRef, space: Workspace, turn: Turn) -> Turn:
    """Start from the branch, with the Todo's rejected work on top. Asked again, it disturbs nothing."""
    if space.marked("turn") == turn.effect_id:
        return turn
    base = (await space.branch.tip()).commit if space.worktree else None
    await space.reset(base)

    def begin(books: Books) -> tuple[Turn, Todo | None]:
        prepared = admission.note_prepared(books, ref, base) if base else turn
        return prepared, books.todo(turn.todo_id) if turn.todo_id else None

    turn, todo = await site.ledger.change(ref.goal_id, begin)
    guard = Guard(space, [todo.check] if todo and todo.check else [])
    await guard.take_baseline()
    await guard.discard_ignored_changes()
    if space.worktree and todo and (earlier := todo.attempts.draft):
        try:
            await space.worktree.apply(earlier)
        except MergeConflict:
            await space.reset(base)
    space.mark("turn", turn.effect_id)
    return turn


async def snapshot(site: Site, space: Workspace, turn: Turn, base: str | None, summary: str) -> Draft | None:
    """The workspace as the one commit that could land, kept under a ref."""
    worktree, goal = space.worktree, space.goal
    if worktree is None or base is None or not worktree.exists:
        return None
    await space.branch.tip()  # The agent may have committed to it.
    if turn.todo_id is None:
        return None
    draft = await worktree.snapshot(base, await commit_message(site, goal, turn, summary))
    if draft:
        await space.branch.keep(draft)
    return draft


async def commit_message(site: Site, goal: Goal, turn: Turn, summary: str) -> str:
    title = await site.ledger.read(goal.goal_id, lambda books: books.todo(turn.todo_id or "").title)
    paragraphs = [one_line(title, 120), printable(head(summary, 2000)).strip(), f"Turnkeeper-Effect: {turn.effect_id}"]
    return "\n\n".join(filter(None, paragraphs)) + "\n"
