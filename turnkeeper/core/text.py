"""Shortening and cleaning text that comes from users and agents."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def head(text: str, limit: int) -> str:
    """Keep the start of the text, within `limit` characters."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def tail(text: str, limit: int) -> str:
    """Keep the end of the text, within `limit` characters."""
    return text if len(text) <= limit else "…" + text[1 - limit :]


def ends(text: str, limit: int) -> str:
    """Cut the middle out of the text. Most of `limit` goes to the end, where a command's output has its error."""
    start = limit // 5
    return text if len(text) <= limit else text[:start] + tail(text, limit - start)


def printable(text: str) -> str:
    """Escape the control characters that a terminal would obey instead of showing."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def storable(text: str) -> str:
    """Remove NUL characters and replace lone surrogates, which JSON can hold but a database cannot."""
    return text.replace("\0", "").encode(errors="replace").decode()


def one_line(text: str, limit: int = 200) -> str:
    """Make the text one short line that is safe to print."""
    return head(printable(" ".join(text.split())), limit)


def last_lines(output: str, count: int) -> list[str]:
    """Return the last lines of a command's output that are not blank, each short and safe to print."""
    return [one_line(line) for line in output.splitlines() if line.strip()][-count:]


def first_few(items: list[str], limit: int) -> list[str]:
    """Return the first `limit` items, followed by "and N more" if there are others."""
    return items if len(items) <= limit else [*items[:limit], f"and {len(items) - limit:,} more"]


def plain_markdown(text: str, limit: int) -> str:
    """Escape text for GitHub's Markdown, so that it makes no markup or link, mentions nobody and closes no issue."""
    escaped = re.sub(r"([\\`*_\[\]<>|~&!$#:])", r"\\\1", one_line(text, limit))
    return re.sub(r"([@#]|\bGH-|\bwww|\\:(?=//))", "\\1\u2060", escaped, flags=re.IGNORECASE)


def fenced(text: str, language: str = "") -> str:
    """Put text in a Markdown code block, whose fence is longer than any that the text could close it with."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip('\n')}\n{fence}"
