"""Keeping each routine's Temporal Schedule true to the ledger.

The Schedule is how a routine is woken, and where an operator sees its runs. It is never the record: one that is missing
is made again, one that was paused in Temporal's UI is resumed, and a time that it missed is made up for.
"""

import hashlib
from contextlib import suppress
from datetime import timedelta

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    ScheduleIntervalSpec,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleRange,
    ScheduleSpec,
    ScheduleState,
    ScheduleUpdate,
)
from temporalio.service import RPCError, RPCStatusCode

from turnkeeper.activities.context import ActivityContext
from turnkeeper.core import cron, routines
from turnkeeper.core.models import Goal
from turnkeeper.core.payloads import BackgroundJob
from turnkeeper.core.routine_models import Routine
from turnkeeper.settings import scaled
from turnkeeper.worker.goal_watcher import NEVER
from turnkeeper.workflows.background import BackgroundWorkflow
from turnkeeper.workflows.timeouts import workflow_task_timeout
lazy from turnkeeper.activities.fire_routine import is_unmade, why_held

_ISSUE_POLL_SECONDS = 60
_VISIT_SECONDS, _AFTER_TROUBLE_SECONDS = 20, 60
# How long the Schedule is given to fire by itself.
_GRACE = timedelta(seconds=2)


async def keep_schedule(context: ActivityContext, client: Client, template: Goal) -> float:
    """Bring a routine's Schedule into line, fire it if it is overdue, and return the seconds until the next look."""
    routine, handle = routines.of(template), client.get_schedule_handle(template.ref.workflow_id)
    try:
        found = (await handle.describe()).schedule
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        found = None
    if routine.state == "removed":
        if found:
            await handle.delete()
        return NEVER
    wanted = _schedule(template)
    if found is None:
        with suppress(ScheduleAlreadyRunningError):  # Another worker has just made it.
            await client.create_schedule(handle.id, wanted, trigger_immediately=_is_polling(routine))
    elif found.state != wanted.state:
        await handle.update(lambda _: ScheduleUpdate(wanted))
    due, now = routines.next_time(routine), context.ledger.clock()
    is_overdue = due is not None and due + _GRACE <= now
    if await is_unmade(context, routine) or (is_overdue and not await why_held(context, template)):
        await handle.trigger()
    seconds = scaled(_AFTER_TROUBLE_SECONDS if routine.trouble else _VISIT_SECONDS).total_seconds()
    return min(seconds, (due + _GRACE - now).total_seconds()) if due and not is_overdue else seconds


def _is_polling(routine: Routine) -> bool:
    return routine.spec.label is not None and routine.state == "active"


def _schedule(template: Goal) -> Schedule:
    routine, queue = routines.of(template), template.ref.queue("background")
    action = ScheduleActionStartWorkflow(
        BackgroundWorkflow.run,
        BackgroundJob(template.goal_id, "fire_routine"),
        id=f"{template.ref.workflow_id}:fire",
        task_queue=queue,
        task_timeout=workflow_task_timeout(),
        static_summary=f"Routine `{routine.name}`",
    )
    # Temporal rewrites what it is given, so the note has a digest by which a change in the ledger is noticed.
    digest = hashlib.sha256(f"{routine.spec.every} {queue}".encode()).hexdigest()[:8]
    note = f"Change it with `turnkeeper routine`, and not here. ({digest})"
    return Schedule(
        action,
        _times(routine),
        SchedulePolicy(overlap=ScheduleOverlapPolicy.SKIP, catchup_window=timedelta(minutes=1)),
        ScheduleState(note, paused=routine.state == "paused"),
    )


def _times(routine: Routine) -> ScheduleSpec:
    """Return the times at which to ask the routine. It is not given the expression, which Temporal reads otherwise."""
    if routine.spec.every is None:
        seconds = round(scaled(_ISSUE_POLL_SECONDS).total_seconds())
        return ScheduleSpec(intervals=[ScheduleIntervalSpec(timedelta(seconds=seconds))])
    calendars, zone = cron.calendars(routine.spec.every)
    specs = [
        ScheduleCalendarSpec(
            second=_ranges(each.seconds),
            minute=_ranges(each.minutes),
            hour=_ranges(each.hours),
            day_of_month=_ranges(each.days),
            month=_ranges(each.months),
            day_of_week=_ranges(each.weekdays),
        )
        for each in calendars
    ]
    return ScheduleSpec(calendars=specs, time_zone_name=zone)


def _ranges(values: set[int]) -> list[ScheduleRange]:
    starts = sorted(value for value in values if value - 1 not in values)
    ends = sorted(value for value in values if value + 1 not in values)
    return [ScheduleRange(start, end) for start, end in zip(starts, ends, strict=True)]
