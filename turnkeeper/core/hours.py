"""`--hours`: the daily window in which agents may be launched."""

import re
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

_FORM = re.compile(r"(\d\d?)(?::(\d\d))?\s*-\s*(\d\d?)(?::(\d\d))?[\s@]+([\w/+-]+)")


def _parse(hours: str) -> tuple[time, time, ZoneInfo]:
    found = _FORM.fullmatch(hours)
    if not found or any(int(found[n]) > 24 or int(found[n + 1] or 0) > 59 for n in (1, 3)):
        raise ValueError(f"{hours!r} is not a window with its time zone, such as '22:00-06:00 Europe/Berlin'")
    opens, closes = (time(int(found[n]) % 24, int(found[n + 1] or 0)) for n in (1, 3))
    if opens == closes and found[3] != "24":
        raise ValueError(f"{hours!r} opens and closes at the same time")
    try:
        return opens, closes, ZoneInfo(found[5])
    except KeyError, ValueError, OSError:
        raise ValueError(f"{found[5]!r} is not a time zone such as Europe/Berlin or UTC") from None


def checked_hours(hours: str) -> str:
    """Return the text unchanged if it is a valid window, and otherwise raise `ValueError`."""
    _parse(hours)
    return hours


def next_opening(hours: str, now: datetime) -> datetime | None:
    """Return when the window next opens, or None if it is open now."""
    opens, closes, zone = _parse(hours)
    today = now.astimezone(zone).date()
    for day in (today + timedelta(days=offset) for offset in (-1, 0, 1, 2)):
        start = datetime.combine(day, opens, zone).astimezone(UTC)
        if now < start:
            return start
        if now < datetime.combine(day + timedelta(days=closes <= opens), closes, zone).astimezone(UTC):
            return None
    return None
