"""The `turnkeeper` process. Starting and ending Python is most of a short command, so both are cut down here."""

import atexit
import gc
import os
import sys
from contextlib import suppress


def _needs_teardown() -> bool:
    """Temporal's core has threads of its own, and a user's function may have left files to close."""
    functions = sys.modules.get("turnkeeper.runner.functions")
    return "temporalio" in sys.modules or bool(functions and functions.imported)


def _fill_closed_streams() -> None:
    """As after `>&-`. Each gets its number back, so no file that is opened later is taken for it."""
    for name, mode in {"stdin": "r", "stdout": "w", "stderr": "w"}.items():
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: PTH123, SIM115


def main() -> None:
    _fill_closed_streams()
    gc.set_threshold(200_000)  # Imports make nothing that is garbage.
    atexit.register(gc.freeze)
    from turnkeeper import cli

    try:
        cli.main()
    except SystemExit as ending:
        if not (ending.code or _needs_teardown()):
            with suppress(OSError, ValueError):
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(0)
        raise


if __name__ == "__main__":
    main()
