"""Saves a Decision to a file, with a digest that later shows whether the file has been altered."""

import hashlib
import tempfile
from pathlib import Path

from turnkeeper.core.errors import BadInput, CaptureAltered
from turnkeeper.views.envelope import Decision

MAX_CAPTURE_BYTES = 16 << 20


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def save_capture(decision: Decision, folder: Path) -> str:
    """Write `decision.json` in the folder, and return its SHA-256."""
    content = decision.model_dump_json().encode() + b"\n"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as temporary:
        temporary.write(content)
    Path(temporary.name).replace(folder / "decision.json")
    return _digest(content)


def read_capture(path: Path, digest: str) -> Decision:
    """Return a saved Decision if the file has that digest. Reading it admits no Turn."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CAPTURE_BYTES)
    except OSError as error:
        raise BadInput(f"The capture {path} cannot be read: {error.strerror}.") from None
    if _digest(content) != digest.strip().lower().removeprefix("sha256:"):
        raise CaptureAltered(f"{path} does not have that digest. Ask should-run again for the same Turn.")
    try:
        return Decision.model_validate_json(content)
    except ValueError:
        raise BadInput(f"{path} is not a saved Decision.") from None
