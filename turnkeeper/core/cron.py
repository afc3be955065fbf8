"""`--every`: a cron expression, followed by its time zone.

Clock changes are treated as Debian's cron treats them. A fixed time that the change skips is due just after it, and one
that the change repeats is due once.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

lazy from cronsim import CronSim, CronSimError

from turnkeeper.core.text import head

_ALIASES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_SOME_DAY = datetime(2001, 1, 1, tzinfo=UTC)


def _zone_named(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        return None


def has_zone(every: str) -> bool:
    """Say whether the text ends with a time zone, or with a word that can only be meant for one."""
    *fields, last = every.split() or [""]
    return bool(fields) and (_zone_named(last) is not None or re.match("[A-Za-z]{4}", last) is not None)


def _parse(every: str) -> tuple[str, ZoneInfo]:
    *fields, name = every.split()
    expression = " ".join(fields)
    if (zone := _zone_named(name)) is None:
        raise ValueError(f"{head(name, 60)!r} is not a time zone such as Europe/Berlin or UTC")
    return _ALIASES.get(expression.lower(), expression), zone


def checked_cron(every: str) -> str:
    """Return the text with single spaces if it is a schedule with its time zone, and otherwise raise `ValueError`."""
    expression, _ = _parse(every)
    try:
        next(CronSim(expression, _SOME_DAY))
    except (CronSimError, StopIteration, ValueError) as error:
        cause = str(error).lower() or "it is never due"
        raise ValueError(f"{head(expression, 60)!r} is not a schedule such as '0 3 * * 1-5': {cause}") from None
    return " ".join(every.split())


def next_due(every: str, after: datetime) -> datetime:
    """Return the first due time that is later than `after`."""
    expression, zone = _parse(every)
    times = (time.astimezone(UTC) for time in CronSim(expression, after.astimezone(zone)))
    return next(time for time in times if time > after)


@dataclass(frozen=True)
class Calendar:
    """The values that each field of a due time can have. Weekdays count from Sunday, which is 0."""

    seconds: set[int]
    minutes: set[int]
    hours: set[int]
    days: set[int]
    months: set[int]
    weekdays: set[int]


def calendars(every: str) -> tuple[list[Calendar], str]:
    """Return calendars that between them match every due time, and their time zone's name.

    For "the last day" and "the second Monday" they match more days than are due.
    """
    expression, zone = _parse(every)
    cron = CronSim(expression, _SOME_DAY)
    days = {day for each in cron.days for day in ([each] if each > 0 else range(26, 32))}
    weekdays = {(each if isinstance(each, int) else each[0]) % 7 for each in cron.weekdays}
    # If both are given, cron wants either the day of the month or the day of the week.
    pairs = [(days, weekdays)] if cron.day_and else [(days, set(range(7))), (set(range(1, 32)), weekdays)]
    return [Calendar(cron.seconds, cron.minutes, cron.hours, each, cron.months, week) for each, week in pairs], zone.key
