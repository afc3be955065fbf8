"""The one record of live workers: which process serves what.

Temporal cannot answer that, because it goes on listing a dead worker for minutes. So every worker writes its duties to
the ledger's `workers` table every two seconds, and one that has been silent for eight counts as dead. A worker also
holds a lock file in its home, so processes of the same home need not wait for the silence.

The record is also the run lock of a Goal that has task queues of its own. While one live worker has the `goal` role
for those queues, no other may serve them. So the Goal's commands all get the environment of one shell.

These rows are not facts of a Goal, so they are neither events nor part of an export.
"""

import os
import secrets
import socket
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

import sqlalchemy as sa

from turnkeeper.core.payloads import Role
from turnkeeper.ledger.ledger import Ledger
from turnkeeper.ledger.tables import workers
from turnkeeper.settings import Settings, scaled
from turnkeeper.workspace.locks import is_locked, try_lock

ANNOUNCE_SECONDS = 2
SILENCE_SECONDS = 8
_KEPT = timedelta(days=1)


class Duty(NamedTuple):
    """One thing that a worker does.

    `subject` is a cluster's task queue, the workflow id of a Goal with queues of its own, or `home_goals()`. With the
    role `execute` it is the `effect_id` of a Turn whose agent the worker is running.
    """

    subject: str
    role: Role | Literal["execute"]


def home_goals() -> str:
    """Return the subject of a worker that will serve any Goal of this machine as soon as it has work."""
    return f"*@{socket.gethostname()}"


def _lock_file(settings: Settings, worker_id: str) -> Path:
    return settings.home / "workers" / quote(worker_id, safe="@")[:200]


def has_exited(settings: Settings, worker_id: str) -> bool:
    """Whether this is a worker of this home whose process has died. Of any other home's, that cannot be known."""
    return (file := _lock_file(settings, worker_id)).is_file() and not is_locked(file)


async def served_roles(ledger: Ledger, settings: Settings, *subjects: str, besides: str | None = None) -> set[str]:
    """Return the roles that live workers have for these subjects, leaving out the worker `besides`."""
    return {row.role for row in await _live_rows(ledger, settings, subjects) if row.worker_id != besides}


async def first_with(ledger: Ledger, settings: Settings, duty: Duty) -> str | None:
    """Pick one of the live workers that have this duty. Every worker picks the same, so it can do a job for all."""
    rows = await _live_rows(ledger, settings, [duty.subject])
    return min((str(row.worker_id) for row in rows if row.role == duty.role), default=None)


async def locked_by_others(
    ledger: Ledger, settings: Settings, subjects: Collection[str], besides: str | None
) -> set[str]:
    """Return those of the subjects whose run lock another live worker has."""
    rows = await _live_rows(ledger, settings, subjects)
    return {row.subject for row in rows if row.role == "goal" and row.worker_id != besides}


async def _live_rows(ledger: Ledger, settings: Settings, subjects: Collection[str]) -> list[Any]:
    query = workers.select().where(workers.c.subject.in_(subjects), workers.c.seen_at > _silent_before(ledger))
    rows: list[Any] = await ledger.query(lambda connection: list(connection.execute(query)), [])
    return [row for row in rows if not has_exited(settings, row.worker_id)]


def _silent_before(ledger: Ledger) -> float:
    return (ledger.clock() - scaled(SILENCE_SECONDS)).timestamp()


class Registration:
    """This worker's entry in the record."""

    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger, self._settings = ledger, settings
        # It is also the worker's identity in Temporal.
        self.worker_id = f"{os.getpid()}@{socket.gethostname()}-{secrets.token_hex(3)}"
        for file in settings.private("workers").iterdir():
            with suppress(FileNotFoundError):
                if time.time() - file.stat().st_mtime > _KEPT.total_seconds() and not is_locked(file):
                    file.unlink()
        self._lock = try_lock(_lock_file(settings, self.worker_id))
        self._is_listed = False
        self._last_active = ledger.clock().timestamp()
        self._woke_at = 0.0

    def _dead_before(self) -> float:
        """Return the time since which a live worker would have announced itself.

        If this process has just woken from a pause, the others may have slept too, so their silence means nothing yet.
        """
        now, silent_before = self._ledger.clock().timestamp(), _silent_before(self._ledger)
        if self._last_active < silent_before:
            self._woke_at = now
        self._last_active = now
        return 0 if self._woke_at > silent_before else silent_before

    async def announce(self, duties: Collection[Duty]) -> set[str]:
        """Replace this worker's duties. Return the subjects that were refused, because another has their run lock."""
        dead_before, now = self._dead_before(), self._ledger.clock()
        if not (duties or self._is_listed):
            return set()
        subjects, refused = {duty.subject for duty in duties}, set[str]()
        is_mine = workers.c.worker_id == self.worker_id
        holders = workers.select().where(workers.c.subject.in_(subjects), workers.c.role == "goal", ~is_mine)

        def write(connection: sa.Connection) -> None:
            for holder in connection.execute(holders).all():
                if holder.seen_at > dead_before and not has_exited(self._settings, holder.worker_id):
                    refused.add(holder.subject)
                else:
                    connection.execute(
                        workers.delete().where(
                            workers.c.worker_id == holder.worker_id, workers.c.subject == holder.subject
                        )
                    )
            connection.execute(workers.delete().where(is_mine | (workers.c.seen_at < (now - _KEPT).timestamp())))
            entry = {"worker_id": self.worker_id, "seen_at": now.timestamp()}
            if rows := [entry | duty._asdict() for duty in duties if duty.subject not in refused]:
                connection.execute(workers.insert(), rows)

        self._is_listed = True
        await self._ledger.write_side_table("workers", write)
        self._is_listed = bool(subjects - refused)
        return refused

    def close(self) -> None:
        """Give up the lock file. Announce no duties first, or others will see the old ones until the silence ends."""
        if not self._is_listed:
            _lock_file(self._settings, self.worker_id).unlink(missing_ok=True)
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None
