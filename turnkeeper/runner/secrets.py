"""Masking secrets in a command's output, which arrives in chunks that may end anywhere."""

import os

from turnkeeper.masking import MASK, spellings


class StreamMask:
    """Masks a stream of bytes. It holds back only an ending that the next chunk could make into a secret."""

    def __init__(self) -> None:
        self._secrets = [os.fsencode(secret) for secret in spellings()]
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        """Return the bytes that are now safe to pass on."""
        data = self._held + chunk
        cut = min((_start_of_unfinished(secret, data) for secret in self._secrets), default=len(data))
        # A whole secret may end with the beginning of another, and must not be cut in two.
        while starts := [start for secret in self._secrets if (start := _start_across(secret, data, cut)) >= 0]:
            cut = min(starts)
        self._held = data[cut:]
        return self._masked(data[:cut])

    def flush(self) -> bytes:
        """Return what was held back, since no more is to come."""
        held, self._held = self._held, b""
        return self._masked(held)

    def _masked(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, MASK.encode())
        return data


def _start_of_unfinished(secret: bytes, data: bytes) -> int:
    """Return where the longest ending that begins the secret starts, or the length of the data if none does."""
    start = max(0, len(data) - len(secret) + 1)
    while (start := data.find(secret[:1], start)) >= 0:
        if secret.startswith(data[start:]):
            return start
        start += 1
    return len(data)


def _start_across(secret: bytes, data: bytes, cut: int) -> int:
    """Return where the secret starts if it lies on both sides of the cut, or -1."""
    return data.find(secret, max(0, cut - len(secret) + 1), cut + len(secret) - 1)
