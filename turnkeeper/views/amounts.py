"""Formatting of money, counts and durations, shared by the command line and the web page."""

from decimal import Decimal


def money(amount: Decimal | None) -> str:
    if amount is None:
        return "unknown"
    return "<$0.01" if 0 < amount < Decimal("0.005") else f"${amount:,.2f}"


def count(number: float) -> str:
    """Abbreviate a large number, as in `12k` or `1.5M`."""
    for size, suffix in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if number >= size * 10:
            return f"{number / size:,.0f}{suffix}"
        if number >= size > 1000:
            return f"{number / size:.1f}{suffix}"
    return f"{number:,.0f}"


def span(seconds: float) -> str:
    """Round a duration to at most two units, as in `1h 5m`."""
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m")] if hours else [(minutes, "m"), (rest, "s")]
    return " ".join(f"{amount}{unit}" for amount, unit in parts if amount) or "0s"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("ch") else "s")
