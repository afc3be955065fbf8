"""Amounts as a person reads them, alike on every surface."""

from decimal import Decimal


def money(amount: Decimal | None) -> str:
    if amount is None:
        return "unknown"
    return "<$0.01" if 0 < amount < Decimal("0.005") else f"${amount:,.2f}"


def count(number: float) -> str:
    for size, suffix in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if number >= size * 10:
            return f"{number / size:,.0f}{suffix}"
        if number >= size > 1000:
            return f"{number / size:.1f}{suffix}"
    return f"{number:,.0f}"


def span(seconds: float) -> str:
    """To two units at most."""
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m")] if hours else [(minutes, "m"), (rest, "s")]
    return " ".join(f"{amount}{unit}" for amount, unit in parts if amount) or "0s"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("ch") else "s")
