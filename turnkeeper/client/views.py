"""All that can be read of one Goal. None of it writes, or needs Temporal."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from turnkeeper.agents.narration import narrate
from turnkeeper.client.session import Session
from turnkeeper.core.agenda import roles_needed
from turnkeeper.core.errors import BadInput
from turnkeeper.core.events import Entry, GateAnswered
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Gate, Goal, Lesson, Totals, Turn
from turnkeeper.core.payloads import Role
from turnkeeper.ledger import log_tails
from turnkeeper.runner.output import LEFT_OUT, LOG_NAMES, Tail, log_files, read_tail
from turnkeeper.views import scores, timeline
from turnkeeper.views.scores import TryView
from turnkeeper.views.status import GateView, Status, TodoView, status, todo_page
from turnkeeper.views.timeline import AnswerRecord, TurnRecord
from turnkeeper.worker.liveness import missing_worker
from turnkeeper.workspace import diffs
from turnkeeper.workspace.branch import Branch
lazy from turnkeeper.views.overview import Overview, TodoOverview, overview, todo_overviews
lazy from turnkeeper.views.report import Report, report

_FOLLOW_SECONDS = 0.1
_WHOLE = 1 << 30


@dataclass(frozen=True)
class TurnLogs:
    number: int
    effect_id: str
    files: list[Path]
    # The ends of the logs that workers have shared, by name.
    shared: dict[str, Tail]

    def tails(self, last_bytes: int) -> dict[str, Tail]:
        found = self.shared | {file.stem: read_tail(file, last_bytes) for file in self.files}
        return {name: found[name] for name in LOG_NAMES if name in found}

    def read(self, last_bytes: int = _WHOLE) -> dict[str, str]:
        """Each log's text: `setup`, `agent`, `check`, `score` and `review`."""
        return {name: tail.text for name, tail in self.tails(last_bytes).items()}

    def narrated(self, last_bytes: int = _WHOLE) -> dict[str, list[str]]:
        """Each log's lines, with an agent's JSON events put into words."""
        return {name: _lines(name, text) for name, text in self.read(last_bytes).items()}


def _lines(name: str, text: str) -> list[str]:
    return list(narrate(text)) if name in ("agent", "review") else text.splitlines()


class GoalViews:
    def __init__(self, session: Session, goal_id: str) -> None:
        self.goal_id = goal_id
        self._session, self._context, self._ledger = session, session.context, session.ledger

    async def status(self, *, todo_limit: int | None = None) -> Status:
        """With a `todo_limit`, only that many Todos of each state are listed."""

        def look(state: GoalState) -> tuple[Status, Goal, set[Role]]:
            return status(state, self._session.settings.workspace, todo_limit), state.goal, roles_needed(state)

        found, goal, roles = await self._ledger.read(self.goal_id, look)
        found.no_worker = await missing_worker(self._context, goal, roles)
        return found

    async def report(self) -> Report:
        """What became of each Todo, and what it cost."""
        found = await self._ledger.read(self.goal_id, report, self._session.settings.workspace)
        found.status.no_worker = (await self.status(todo_limit=0)).no_worker
        return found

    async def overview(self) -> Overview:
        """The report for a glance: the Todos that matter most, and what the latest Turns cost. Its size is bounded."""
        return await self._ledger.read(self.goal_id, overview, await self.status(todo_limit=0))

    async def todo_overviews(self, todo_ids: Sequence[str]) -> list[TodoOverview]:
        """These Todos, each with its Turns and what came of them."""
        return await self._ledger.read(self.goal_id, todo_overviews, todo_ids)

    async def answers(self, *, since: datetime | None = None) -> list[AnswerRecord]:
        """The owner's first thousand answers, approvals and refusals since a time, oldest first."""
        after = await self._ledger.position_before(self.goal_id, since) if since else 0
        entries = await self._ledger.entries(self.goal_id, after, GateAnswered)
        return await self._ledger.read(self.goal_id, timeline.answers, entries)

    async def lessons(self) -> list[Lesson]:
        """What the Goal's Turns have learnt, oldest first."""
        return (await self._ledger.goal(self.goal_id)).lessons

    async def todo(self, todo_id: str) -> TodoView:
        return await self._ledger.read(self.goal_id, lambda state: TodoView.of(state, state.todo(todo_id)))

    async def gate(self, gate_id: str) -> GateView:
        return await self._ledger.read(self.goal_id, lambda state: GateView.of(state.gate(gate_id)))

    async def todos(self, *, first: int = 1, limit: int = 100) -> list[TodoView]:
        """In the order in which they were added."""
        return await self._ledger.read(self.goal_id, todo_page, first, limit)

    async def turns(self, *, limit: int = 50, before: int | None = None) -> list[TurnRecord]:
        """The latest Turns, or those before a number, newest first."""
        return await self._ledger.read(self.goal_id, timeline.timeline, limit, before)

    async def record(self, turn: str | int) -> TurnRecord:
        """One Turn, by its number, Turn id or `effect_id`."""
        return await self._ledger.read(
            self.goal_id, lambda state: TurnRecord.of(state, timeline.turns_named(state, str(turn))[0])
        )

    async def usage_history(self) -> dict[int, Totals]:
        """The Goal's totals after each of up to sixty of its Turns, by number."""
        return await self._ledger.read(self.goal_id, timeline.usage_history)

    async def tries(self) -> list[TryView]:
        """The Turns whose score was measured, oldest first."""
        return await self._ledger.read(self.goal_id, scores.tries)

    async def diff(self, turn: str | int | None = None, *, whole: bool = False) -> str:
        """What a Turn changed, whether or not that landed. A long one is cut, unless `whole` asks for all of it.

        A Gate's id stands for the work that it holds. With neither, it is all that has landed on the Goal's branch.
        """
        goal, found = await self._ledger.read(
            self.goal_id, lambda state: (state.goal, None if turn is None else timeline.turn_or_gate(state, str(turn)))
        )
        if isinstance(found, Gate) and found.landed and not found.protected_change:
            return await diffs.of_commit(Branch(self._session.settings, goal), found.landed.commit)
        if isinstance(found, Gate) and not (found.protected_change and found.protected_change.tracked):
            return found.protected_change.diff if found.protected_change else ""
        if not goal.branch:
            if found is None:
                raise BadInput(f"Goal {self.goal_id} works in place, so it has no commits to compare.")
            return ""
        branch = Branch(self._session.settings, goal)
        if not isinstance(found, Turn):
            return await (diffs.of_gate(branch, found) if found else diffs.of_branch(branch))
        if not (commit := found.commit or (found.snapshot and found.snapshot.commit)):
            return ""
        if whole:
            return await diffs.of_commit(branch, commit)
        return await diffs.shortened(branch, commit, f"turnkeeper diff {self.goal_id} {found.number}")

    async def position(self) -> int:
        """The number of the Goal's latest event."""
        return await self._ledger.position(self.goal_id)

    async def events(self, *, after: int = 0, until: asyncio.Event | None = None) -> AsyncIterator[Entry]:
        """The Goal's history, and then each event as it happens. Once `until` is set, it ends when caught up."""
        await self._ledger.goal(self.goal_id)
        while True:
            is_last = until is not None and until.is_set()
            entries = await self._session.patiently(self._ledger.entries, self.goal_id, after)
            for entry in entries:
                after = entry.seq
                yield entry
            if not entries and is_last:
                return
            if not (until and until.is_set()):
                await asyncio.sleep(0 if len(entries) > 500 else _FOLLOW_SECONDS)

    async def logs(self, turn: str | int | None = None, *, last: int = 1) -> list[TurnLogs]:
        """The logs of the latest Turns, or of the one with that number, Turn id or `effect_id`."""
        goal, turns = await self._ledger.read(
            self.goal_id,
            lambda state: (state.goal, timeline.turns_named(state, str(turn)) if turn else state.turns(last)[::-1]),
        )
        found = []
        for each in turns:
            tails = await log_tails.read_tails(self._ledger, self.goal_id, each.number)
            files = log_files(self._session.settings.turn_folder(goal, each.number))
            # On a cluster, this host's file may be from an attempt that another host has replaced.
            files = [file for file in files if not (goal.place.queue and file.stem in tails)]
            found.append(TurnLogs(each.number, each.effect_id, files, tails))
        return found

    async def activity(self, number: int) -> str:
        """The last thing that a Turn's agent or check has said or done."""
        [logs] = await self.logs(number)
        lines = [line for log in logs.narrated(log_tails.TAIL_BYTES).values() for line in log if line.strip()]
        return next((line for line in reversed(lines) if line != LEFT_OUT.strip()), "")

    async def follow_logs(self, until: asyncio.Event) -> AsyncIterator[tuple[str, str, str]]:
        """The `effect_id`, the log's name and the line, for each line of the latest Turn and of those to come."""
        now = await self.status(todo_limit=0)
        newest = max(0, (await self._ledger.goal(self.goal_id)).turns - 1)
        followed: dict[int, dict[str, int]] = {turn.number: {} for turn in now.unfinished}
        while True:
            is_last = until.is_set()
            goal, unfinished = await self._session.patiently(
                self._ledger.read, self.goal_id, lambda state: (state.goal, {t.number for t in state.unfinished()})
            )
            followed, newest = {number: {} for number in range(newest + 1, goal.turns + 1)} | followed, goal.turns
            for number, seen in sorted(followed.items()):
                [logs] = await self._session.patiently(self.logs, number)
                for name, tail in logs.tails(log_tails.TAIL_BYTES * 8).items():
                    text, seen[name] = tail.since(seen.get(name, 0), whole_lines=number in unfinished)
                    for line in _lines(name, text):
                        yield logs.effect_id, name, line
            followed = {number: seen for number, seen in followed.items() if number in unfinished}
            if is_last:
                return
            await asyncio.sleep(2 * _FOLLOW_SECONDS)
