"""Watching open pull requests, at a cost that hardly grows with their number.

Every twenty seconds, each repository is asked two things: which pull requests have changed, and where its base branches
are. Only a pull request that has changed, or whose Goal has, is then read. A verdict of CI changes neither, so that is
asked for apart, less and less often as the commit gets older.

All that is kept here only saves requests. A new watcher reads each pull request once, and has then lost nothing.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from turnkeeper.activities.context import ActivityContext
from turnkeeper.activities.forge_branch import noting_trouble
from turnkeeper.activities.read_pull_request import read_ci, read_conflict, read_pull_request
from turnkeeper.core import pull_requests
from turnkeeper.core.errors import LedgerFault
from turnkeeper.core.models import Goal
from turnkeeper.forges.api import ForgeFault
from turnkeeper.forges.forge import SAME_MOMENT, Forge
from turnkeeper.logs import log
from turnkeeper.settings import scaled

POLL_SECONDS = 20
# The longest gaps between two questions about CI: while a check is running, and otherwise.
_RUNNING_CI_SECONDS, _ENDED_CI_SECONDS = 120, 3600
# The gap is also at most this much for each other pull request, so that a few are all asked about often.
_CI_SECONDS_FOR_EACH = 25
# A pull request is read this often even if the forge tells of no change.
_REREAD_SECONDS = 6 * 3600
# A forge may list a change a little late.
_OVERLAP = timedelta(minutes=1)
_READS_AT_ONCE = 4


@dataclass
class _Watch:
    """What is known of one Goal's pull request from the last time that it was read."""

    goal: Goal
    # The forge's stamp of its last change, and the Goal's side of it. Either is None if it must be read again.
    updated_at: datetime | None = None
    version: object = None
    read_at: float = 0
    # The commit of the base branch that it was tried against.
    base_commit: str | None = None
    ci_due: float = 0


def _version(goal: Goal) -> object:
    pull = pull_requests.of(goal)
    return pull.revision, pull.published, pull.pushed, pull.base


class PullRequestWatcher:
    """Watches the Goals that it is told of. `choose` picks those that are this process's job just now."""

    def __init__(
        self, context: ActivityContext, choose: Callable[[list[Goal]], Awaitable[list[Goal]]] | None = None
    ) -> None:
        self._context, self._choose = context, choose
        self._watches: dict[str, _Watch] = {}
        # For each repository, the time from which to ask for changes.
        self._since: dict[Forge, datetime] = {}
        self._busy: set[Forge] = set()
        # By the address of a forge's API.
        self._slots: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_READS_AT_ONCE))

    def update(self, goal: Goal) -> None:
        """Watch the Goal as it now is, or stop if it has no open pull request. Call it whenever the Goal changes."""
        if goal.watched_pull_request and goal.watched_pull_request.number:
            self._watches.setdefault(goal.goal_id, _Watch(goal)).goal = goal
        else:
            self.forget(goal.goal_id)

    def forget(self, goal_id: str) -> None:
        self._watches.pop(goal_id, None)

    async def run(self) -> None:
        """Poll until cancelled. Polls overlap, so that a repository which is slow to answer holds up no other."""
        async with asyncio.TaskGroup() as polls:
            while True:
                polls.create_task(self.poll())
                await asyncio.sleep(scaled(POLL_SECONDS).total_seconds())

    async def poll(self) -> None:
        """Ask each repository what has changed, and read that. One that is still being read is left alone."""
        goals, by_forge = [watch.goal for watch in self._watches.values()], defaultdict(list)
        with suppress(LedgerFault):
            for goal in await self._choose(goals) if goals and self._choose else goals:
                forge = self._context.forges.of(pull_requests.of(goal).repository)
                if forge not in self._busy and (watch := self._watches.get(goal.goal_id)):
                    by_forge[forge].append(watch)
        self._busy.update(by_forge)
        await asyncio.gather(*(self._poll_repository(forge, watches) for forge, watches in by_forge.items()))

    async def _poll_repository(self, forge: Forge, watches: list[_Watch]) -> None:
        try:
            with suppress(LedgerFault):
                await self._read_changes(forge, watches)
        finally:
            self._busy.remove(forge)

    async def _read_changes(self, forge: Forge, watches: list[_Watch]) -> None:
        try:
            async with self._slots[forge.api.url]:
                bases = {pull_requests.of(watch.goal).base for watch in watches}
                tips = {base: await forge.branch_tip(base) for base in bases}
                asked_at = forge.api.now
                changed = await forge.changed_pulls(self._since.get(forge, asked_at) - _OVERLAP)
        except ForgeFault as fault:
            for watch in watches:
                if pull_requests.of(watch.goal).troubles.get("read") != fault.trouble:
                    await self._context.ledger.change(
                        watch.goal.goal_id, pull_requests.record_trouble, "read", fault.trouble
                    )
            return
        self._since[forge] = asked_at
        for watch in watches:
            if changed.get(pull_requests.of(watch.goal).number or 0, watch.updated_at) != watch.updated_at:
                watch.updated_at = None
        await asyncio.gather(
            *(self._look(forge, watch, tips.get(pull_requests.of(watch.goal).base)) for watch in watches)
        )

    async def _look(self, forge: Forge, watch: _Watch, base_commit: str | None) -> None:
        """Do what is due for one pull request. Whatever goes wrong with it, the others must not suffer."""
        now, goal = time.monotonic(), watch.goal
        base = pull_requests.of(goal).base
        is_changed = watch.updated_at is None or watch.version != _version(goal)
        must_read = is_changed or now - watch.read_at > _REREAD_SECONDS or "read" in pull_requests.of(goal).troubles
        if not (must_read or watch.ci_due <= now or watch.base_commit != base_commit):
            return
        try:
            async with self._slots[forge.api.url], noting_trouble(self._context, goal.goal_id, "read"):
                if must_read:
                    goal = await self._read(forge, watch)
                if goal.watched_pull_request and goal.watched_pull_request.pushed:
                    if must_read or watch.ci_due <= now:
                        await self._read_ci(forge, watch, goal)
                    is_same_base = goal.watched_pull_request.base == base
                    if base_commit and is_same_base and watch.base_commit != base_commit:
                        await read_conflict(self._context, goal, base_commit)
                    watch.base_commit = base_commit
        except ForgeFault, LedgerFault:
            watch.version = None
        except Exception:
            log.exception("cannot read this pull request", goal=goal.goal_id)
            watch.version = None

    async def _read(self, forge: Forge, watch: _Watch) -> Goal:
        """Read the pull request, and return its Goal as it is afterwards."""
        goal, began = await self._context.ledger.goal(watch.goal.goal_id), forge.api.now
        if goal.watched_pull_request is None:
            return goal
        pull = await read_pull_request(self._context, goal)
        after = await self._context.ledger.goal(goal.goal_id)
        if watch.version != _version(after):
            watch.base_commit = None
        # Another change in the same second would not move the stamp, so a fresh one means reading once more.
        watch.updated_at = pull.updated_at if began - pull.updated_at > SAME_MOMENT else None
        watch.version, watch.read_at = _version(goal), time.monotonic()
        return after

    async def _read_ci(self, forge: Forge, watch: _Watch, goal: Goal) -> None:
        checks = await read_ci(self._context, goal)
        moments = [watch.updated_at or forge.api.now, *(check.at for check in checks if check.at)]
        age = (forge.api.now - max(moments)).total_seconds()
        if any(check.state == "pending" for check in checks) and age < _ENDED_CI_SECONDS:
            gap = min(age / 10, _RUNNING_CI_SECONDS)
        else:
            gap = min(age, _ENDED_CI_SECONDS)
        watch.ci_due = time.monotonic() + min(gap, (len(self._watches) - 1) * _CI_SECONDS_FOR_EACH)
