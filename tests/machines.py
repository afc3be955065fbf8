"""Running a Hypothesis state machine whose examples share one ledger."""

import asyncio

from harness import SEEDED
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test
from rules import Rules


def run_machine(machine, folder, steps):
    """Each example calls `machine` with a function that runs a coroutine, and with the `Rules` of that ledger."""
    with asyncio.Runner() as runner:
        beside = Rules(folder)
        try:
            options = settings(SEEDED, max_examples=SEEDED.max_examples // 5, stateful_step_count=steps)
            run_state_machine_as_test(lambda: machine(runner.run, beside), settings=options)
        finally:
            runner.run(beside.ledger.close())
