"""`make bench`, or some parts of it: `make bench ARGS="overhead surfaces"`. docs/benchmarks.md has the method."""

import asyncio
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from measuring import command, median, repository, samples, targets

import turnkeeper

PARTS = ["overhead", "growth", "surfaces", "recovery", "throughput", "lanes", "memory", "score", "pull_requests"]


async def run(part: str, root: Path) -> None:
    os.environ["TURNKEEPER_HOME"] = str(root / "home")
    os.chdir(repository(root))
    try:
        async with turnkeeper.connect() as keeper:
            await import_module(part).run(keeper, root)
            assert (await keeper.audit()).ok
    finally:
        command("down")


def cells(name: str) -> str:
    values = sorted(samples[name])
    return f"{median(name) * 1000:,.1f} | {values[int(len(values) * 0.99)] * 1000:,.1f}"


def print_tables() -> None:
    print("| Measure | Figure | Target | |\n|---|--:|---|---|", *targets, sep="\n")
    sized = [name.removesuffix(", 10 Turns") for name in samples if name.endswith(", 10 Turns")]
    print("\n| Measure | Median, ms | p99, ms | Samples |\n|---|--:|--:|--:|")
    for name in [name for name in samples if name.rpartition(", ")[0] not in sized or not name.endswith(" Turns")]:
        print(f"| {name} | {cells(name)} | {len(samples[name])} |")
    if sized:
        print("\n| In ms | Median, 10 Turns | p99 | Median, 10,000 Turns | p99 |\n|---|--:|--:|--:|--:|")
    for name in sized:
        print(f"| {name} | {cells(f'{name}, 10 Turns')} | {cells(f'{name}, 10,000 Turns')} |")


if __name__ == "__main__":
    # Your own ledger and server stay out of it, and commands get the bytecode cache that an install has.
    for variable in [name for name in os.environ if name.startswith(("TURNKEEPER_", "TEMPORAL_", "PYTHON"))]:
        del os.environ[variable]
    os.environ["TEMPORAL_CONFIG_FILE"] = os.devnull
    for part in sys.argv[1:] or PARTS:
        print(f"Running {part}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(run(part, Path(scratch)))
    print_tables()
