"""Filling a workspace before a Turn's work, and taking the work out of it afterwards."""

from turnkeeper.activities.site import Site
from turnkeeper.core import admission
from turnkeeper.core.books import Books, attempts_of
from turnkeeper.core.models import Draft, Turn
from turnkeeper.core.refs import TurnRef
from turnkeeper.core.text import head, one_line, printable
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.workspace import Workspace
from turnkeeper.workspace.worktree import MergeConflict


def holds_work_of(space: Workspace, turn: Turn) -> bool:
    return space.worktree is None or space.marked("turn") == turn.effect_id


async def prepare(site: Site, ref: TurnRef, space: Workspace, turn: Turn) -> Turn:
    """Start from the branch, with the Todo's rejected work on top. Asked again, it disturbs nothing."""
    if space.worktree is None:
        await space.reset(None)
        return turn
    if holds_work_of(space, turn):
        return turn
    base = (await Branch(space.goal).tip()).commit
    await space.reset(base)

    def begin(books: Books) -> tuple[Turn, Draft | None]:
        return admission.note_prepared(books, ref, base), attempts_of(books, turn.todo_id).draft

    turn, earlier = await site.ledger.change(ref.goal_id, begin)
    if earlier:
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
    branch, todo_id = Branch(goal), turn.todo_id
    if worktree.is_on(branch.ref):  # The agent checked the branch out, and may have committed to it.
        latest = (await site.ledger.goal(goal.goal_id)).head
        await worktree.detach()
        await branch.put_back(latest if latest and latest != goal.head else base)
    if todo_id is None:
        return None
    title = await site.ledger.read(goal.goal_id, lambda books: books.todo(todo_id).title)
    paragraphs = [one_line(title, 120), printable(head(summary, 2000)).strip(), f"Turnkeeper-Effect: {turn.effect_id}"]
    draft = await worktree.snapshot(base, "\n\n".join(filter(None, paragraphs)) + "\n")
    if draft:
        await branch.keep(draft)
    return draft
