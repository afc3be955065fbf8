"""Structured logs. They go through the standard library, so a program that embeds the SDK owns them."""

import logging
import os
import sys
from contextlib import suppress

import structlog
from structlog.typing import Processor

from turnkeeper.masking import mask

_SHARED: list[Processor] = [
    structlog.contextvars.merge_contextvars,
    structlog.stdlib.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
]

log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    logging.getLogger("turnkeeper"),
    wrapper_class=structlog.stdlib.BoundLogger,
    processors=[structlog.stdlib.filter_by_level, *_SHARED, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
    cache_logger_on_first_use=True,
)


class _ToStderr(logging.Handler):
    """Writes to whatever `sys.stderr` is at that moment. The live view replaces it, to print lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError, ValueError):
            print(mask(self.format(record)), file=sys.stderr, flush=True)


def log_to_stderr() -> None:
    """Send logs to stderr.

    A terminal gets only warnings, as text, because the command prints its own progress. Anything else gets JSON lines.
    """
    terminal = sys.stderr.isatty()
    renderers: list[Processor] = (
        [structlog.dev.ConsoleRenderer(colors="NO_COLOR" not in os.environ, repr_native_str=True)]
        if terminal
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    handler = _ToStderr()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=_SHARED,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *renderers],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.captureWarnings(True)  # Otherwise a library's warning would be a line that is not JSON.
    asked = logging.getLevelNamesMapping().get(os.environ.get("TURNKEEPER_LOG_LEVEL", "").upper())
    logging.getLogger("temporalio").setLevel(logging.ERROR if terminal else logging.WARNING)
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # It would repeat each failure that we log.
    logging.getLogger("turnkeeper").setLevel(asked or (logging.WARNING if terminal else logging.INFO))
