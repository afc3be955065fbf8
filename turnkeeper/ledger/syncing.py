"""Making a write to a file survive a power cut."""

import fcntl
import os
from contextlib import suppress


def sync_to_disk(descriptor: int) -> None:
    """Return once the file's data is on the disk. On macOS, `fsync` only gets it as far as the drive's cache."""
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        with suppress(OSError):  # Some file systems, such as network ones, do not have it.
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)
