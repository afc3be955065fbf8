"""The owner's commands that belong to no Turn: polling what a Todo waits for, and sending notifications."""

import asyncio
import json
import logging
import os
import re
import tempfile
from dataclasses import replace
from datetime import timedelta

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import notices, steering
from turnkeeper.core.agenda import polled_todos
from turnkeeper.core.errors import BadInput, Superseded
from turnkeeper.core.events import NoticeQueued
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal, Todo
from turnkeeper.judges.quiet import unless_measuring
from turnkeeper.runner import functions
from turnkeeper.runner.environment import FORGE_TOKENS, environment
from turnkeeper.runner.output import Log
from turnkeeper.runner.processes import Shell
from turnkeeper.workspace.locks import locked

_POLL_TIMEOUT = timedelta(minutes=5)
# For a caller that is waiting for the answer.
_SINGLE_POLL_TIMEOUT = timedelta(seconds=15)
_NOTICE_TIMEOUT = timedelta(seconds=10)
_AT_ONCE = 32


def _shell(context: ActivityContext, goal: Goal, name: str, timeout: timedelta) -> Shell:
    folder = context.settings.make_goal_folder(goal)
    cwd = folder if goal.place.queue and goal.place.remote else goal.place.folder  # Workers have no checkout.
    env = environment(context.settings, None, cwd, folder / "no-overlay")
    env |= {name: os.environ[name] for name in FORGE_TOKENS if name in os.environ}  # They run no code of an agent's.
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


async def poll_waits(
    context: ActivityContext, goal_id: str, todo_id: str | None = None, *, patiently: bool = False
) -> bool:
    """Try the `--wait-for` command of one Todo, or of all, and say whether any of them is still waiting."""

    def waiting(state: GoalState) -> list[Todo]:
        return [todo for todo in polled_todos(state) if todo_id in (None, todo.todo_id)]

    async def poll(todo: Todo) -> None:
        assert todo.wait_for
        shell = _shell(context, goal, f"wait-{todo.todo_id}", _POLL_TIMEOUT if patiently else _SINGLE_POLL_TIMEOUT)
        async with unless_measuring(context.settings, goal):
            is_over = await _succeeds(shell, todo.wait_for)
        if is_over:
            await context.ledger.change(goal_id, steering.wait_is_over, todo.todo_id, todo.wait_for)

    goal, todos = await context.ledger.read(goal_id, lambda state: (state.goal, waiting(state)))
    for start in range(0, len(todos), _AT_ONCE):
        await asyncio.gather(*map(poll, todos[start : start + _AT_ONCE]))
    return bool(todos and await context.ledger.read(goal_id, waiting))
