"""What each form does, and how each applies only once.

Every form carries a key that is made when it is shown. The same key with the same fields is the same request, however
often a double click or a reload sends it, and it gets the outcome of the first.
"""

import asyncio
import hashlib
import json
import secrets
from collections.abc import Mapping

from starlette.exceptions import HTTPException

from turnkeeper.client.goal import GoalHandle
from turnkeeper.client.keeper import Keeper
from turnkeeper.core.errors import BadInput
from turnkeeper.core.text import one_line, printable
from turnkeeper.views.status import TodoView

type Form = Mapping[str, str]

_REMEMBERED = 1000


class Forms:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._sent: dict[str, asyncio.Task[str]] = {}

    async def apply(self, goal: GoalHandle, action: str, form: Form) -> str:
        """Carry out a form's action, unless that has been done. Return the id by which `outcome` finds it."""
        request = json.dumps([goal.goal_id, action, form.get("key") or secrets.token_hex(), sorted(form.items())])
        request_id = hashlib.sha256(request.encode()).hexdigest()[:24]
        if request_id not in self._sent:
            self._sent[request_id] = asyncio.create_task(self._act(goal, action, form))
        if len(self._sent) > _REMEMBERED:
            del self._sent[next(iter(self._sent))]
        try:
            await asyncio.shield(self._sent[request_id])
        except Exception:
            self._sent.pop(request_id, None)  # It may be sent again.
            raise
        return request_id

    def outcome(self, request_id: str) -> str:
        """Return the sentence that confirms a request, if that is known to have been carried out."""
        task = self._sent.get(request_id)
        return task.result() if task and task.done() and not task.exception() else ""

    async def _act(self, goal: GoalHandle, action: str, form: Form) -> str:
        gate_id, todo_id = form.get("gate_id", ""), form.get("todo_id", "")
        match action:
            case "answer":
                gate = await goal.answer(gate_id, _required(form, "text", "an answer"))
                return f"{'Refused' if gate.asks_for_approval else 'Answered'} {gate_id}."
            case "approve":
                await goal.answer(gate_id, approve=True)
                return f"Approved {gate_id}."
            case "add-todo":
                return _added(await goal.add_todo(_required(form, "title", "a title")))
            case "revise":
                return _added(await goal.revise(form.get("turn", ""), _required(form, "text", "a comment")))
            case "revert":
                return _added(await goal.revert(form.get("turn", "")))
            case "edit-todo":
                await _edit_todo(goal, todo_id, form)
                return f"Saved {todo_id}."
            case "skip-todo":
                reason = form.get("reason", "").strip()
                await (goal.skip_todo(todo_id, reason) if reason else goal.skip_todo(todo_id))
                return f"Skipped {todo_id}."
            case "move-todo":
                await goal.move_todo(todo_id, before=form.get("before") or None)
                return f"Moved {todo_id} ahead of {form.get('before') or 'all others'}."
            case "stop":
                await goal.stop()
                return "Stopped."
            case "resume":
                # Apart, so that this process does not go on hosting the Goal's checks, with its own environment.
                async with self._keeper.apart() as keeper:
                    await keeper.goal(goal.goal_id).resume()
                return "Resumed."
            case _:
                raise HTTPException(404)


def _added(todo: TodoView) -> str:
    return f"Added {todo.todo_id}: {one_line(todo.title, 80)}"


def _required(form: Form, name: str, what: str) -> str:
    if not (text := form.get(name, "")).strip():
        raise BadInput(f"Write {what} first.")
    return text


async def _edit_todo(goal: GoalHandle, todo_id: str, form: Form) -> None:
    """Save the fields that differ from how the page shows them. It spells control characters out."""
    todo = await goal.todo(todo_id)

    def changed(name: str, now: str | None) -> str | None:
        return None if form.get(name) == printable(now or "") else form.get(name)

    _required(form, "title", "a title")
    title, detail, check = changed("title", todo.title), changed("detail", todo.detail), changed("check", todo.check)
    await goal.edit_todo(todo_id, title=title, detail=detail, check=check and check.strip())
