"""The owner's commands that belong to no Turn: polling what a Todo waits for, and sending notifications."""

import asyncio
import json
import logging
import math
import re
import tempfile
import time
from dataclasses import replace
from datetime import timedelta

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import notices, steering
from turnkeeper.core.errors import BadInput, Superseded
from turnkeeper.core.events import NoticeQueued
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal, Todo
from turnkeeper.runner import functions
from turnkeeper.runner.environment import environment
from turnkeeper.runner.output import Log
from turnkeeper.runner.processes import Shell
from turnkeeper.workspace.locks import locked

_POLL_TIMEOUT = timedelta(minutes=5)
# For a caller that is waiting for the answer.
_SINGLE_POLL_TIMEOUT = timedelta(seconds=15)
_NOTICE_TIMEOUT = timedelta(seconds=10)
_LONGEST_GAP_SECONDS = 60
_AT_ONCE = 32


def _shell(context: ActivityContext, goal: Goal, name: str, timeout: timedelta) -> Shell:
    folder = context.settings.make_goal_folder(goal)
    cwd = folder if goal.place.queue and goal.place.remote else goal.place.folder  # Workers have no checkout.
    env = environment(context.settings, None, cwd, folder / "no-overlay")
    return Shell(cwd, env, folder / f"{name}.running", timeout)


async def _succeeds(shell: Shell, command: str, stdin: int | None = None) -> bool:
    with Log(shell.lock.with_suffix(".log")) as log:
        try:
            return await shell.run(command, log.write, stdin=stdin) == 0
        except Superseded:
            return False


def apprise_target(target: str) -> object | None:
    """An Apprise object for a URL, or None for a command."""
    if not re.match(r"[a-zA-Z][\w+.-]*://", target):
        return None
    try:
        import apprise
    except ImportError:
        raise BadInput("--notify with a URL needs Apprise. Install it with: pip install apprise") from None
    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # It logs addresses, and they hold tokens.
    if not (services := apprise.Apprise()).add(target):
        raise BadInput("--notify has a URL that Apprise does not understand.")
    return services


async def _send(context: ActivityContext, goal: Goal, seq: int, notice: NoticeQueued) -> bool:
    assert goal.spec.notify
    shell = _shell(context, goal, "notify", _NOTICE_TIMEOUT)
    message = {"id": f"{goal.goal_id}:{seq}", "goal_id": goal.goal_id, "event": notice.kind, "message": notice.text}
    if services := apprise_target(goal.spec.notify):
        title = f"Turnkeeper: {goal.goal_id} {'needs you' if notice.kind == 'gate' else notice.kind}"
        notify = services.notify  # type: ignore[attr-defined]
        return bool(
            (await functions.call(lambda text: notify(text, title, body_format="text"), notice.text, shell)).value
        )
    env = {f"TURNKEEPER_{name.upper()}": value for name, value in message.items() if name != "id"}
    with tempfile.TemporaryFile() as stdin:
        stdin.write(json.dumps(message).encode() + b"\n")
        stdin.seek(0)
        return await _succeeds(replace(shell, env=shell.env | env), goal.spec.notify, stdin.fileno())


async def send_notices(context: ActivityContext, goal_id: str, *, only_if_new: bool = False) -> bool:
    """Send what is queued, in order, and say whether all has gone. A crash after a send repeats that one."""
    goal = await context.ledger.goal(goal_id)
    if not goal.notices_waiting or not goal.spec.notify:
        return True
    async with locked(context.settings.goal_folder(goal) / "notify.lock", _NOTICE_TIMEOUT.total_seconds()) as ours:
        goal = await context.ledger.goal(goal_id)
        queued = await context.ledger.entries(goal_id, goal.notices_sent, NoticeQueued)
        if ours is None or (only_if_new and queued and queued[-1].seq <= goal.notices_tried):
            return False
        for entry in queued:
            assert isinstance(entry.event, NoticeQueued)
            delivered = await _send(context, goal, entry.seq, entry.event)
            await context.ledger.change(
                goal_id, notices.record_delivery, (entry if delivered else queued[-1]).seq, delivered
            )
            if not delivered:
                return False
    return True


def _awaited(state: GoalState) -> tuple[Goal, list[Todo]]:
    return state.goal, [] if state.goal.stop_reason else [todo for todo in state.todos("waiting") if todo.wait_for]


async def _poll(context: ActivityContext, goal: Goal, todo: Todo, timeout: timedelta = _POLL_TIMEOUT) -> None:
    assert todo.wait_for
    if await _succeeds(_shell(context, goal, f"wait-{todo.todo_id}", timeout), todo.wait_for):
        await context.ledger.change(goal.goal_id, steering.wait_is_over, todo.todo_id, todo.wait_for)


def has_waits(state: GoalState) -> bool:
    return not state.goal.stop_reason and any(todo.wait_for for todo in state.todos("waiting"))


async def poll_once(context: ActivityContext, goal_id: str, *, patiently: bool = False) -> bool:
    """Say whether there was anything to poll."""
    goal, todos = await context.ledger.read(goal_id, _awaited)
    timeout = _POLL_TIMEOUT if patiently else _SINGLE_POLL_TIMEOUT
    for start in range(0, len(todos), _AT_ONCE):
        await asyncio.gather(*(_poll(context, goal, todo, timeout) for todo in todos[start : start + _AT_ONCE]))
    return bool(todos)


class Errands:
    """Runs both in the background, each less and less often, so that neither holds up a Turn."""

    def __init__(self, context: ActivityContext, goal_id: str) -> None:
        self._context, self._goal_id = context, goal_id
        self._running: dict[str, asyncio.Task[object]] = {}
        # For each errand: when it is next due, and the gap after that.
        self._due: dict[str, tuple[float, float]] = {}
        self._looked_at = -math.inf

    def _take(self, name: str) -> bool:
        due, gap = self._due.get(name, (0, 1))
        if name in self._running or time.monotonic() < due:
            return False
        self._due[name] = time.monotonic() + gap, min(gap * 1.5, _LONGEST_GAP_SECONDS)
        return True

    async def tend(self) -> None:
        if time.monotonic() < self._looked_at + 0.5:
            return
        self._looked_at = time.monotonic()
        for name in [name for name, task in self._running.items() if task.done()]:
            if self._running.pop(name).result():
                del self._due[name]
        goal, todos = await self._context.ledger.read(self._goal_id, _awaited)
        if goal.notices_waiting and self._take("notices"):
            self._running["notices"] = asyncio.create_task(send_notices(self._context, self._goal_id))
        for todo in sorted(todos, key=lambda todo: self._due.get(todo.todo_id, (0, 0))):
            if len(self._running) < _AT_ONCE and self._take(todo.todo_id):
                self._running[todo.todo_id] = asyncio.create_task(_poll(self._context, goal, todo))

    async def close(self, *, at_once: bool) -> None:
        sending = None if at_once else self._running.pop("notices", None)
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)
        if not at_once and (sending is None or await sending):
            await send_notices(self._context, self._goal_id)
