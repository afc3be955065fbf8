"""A command's log on disk: bounded, and whole where it fits."""

import os

import pytest

from turnkeeper.runner.output import LEFT_OUT, MAX_LOG_BYTES, Log

MIB = 1 << 20


def sizes_after_each(path, chunks):
    with Log(path) as log:
        for chunk in chunks:
            log.write(chunk)
            yield path.stat().st_size


@pytest.fixture(params=[[9 * MIB], [10, 9 * MIB], [MIB + 1, 7 * MIB], [3 * MIB, 6 * MIB], [8 * MIB, 1], [MIB] * 9])
def too_much(request):
    """Chunks of those sizes, which together are over the bound."""
    return [os.urandom(size) for size in request.param]


def test_a_log_stays_within_its_bound_for_any_chunk_sizes(tmp_path, too_much):
    assert max(sizes_after_each(tmp_path / "log", too_much)) <= MAX_LOG_BYTES


def test_a_full_log_keeps_how_the_output_starts_and_ends(tmp_path, too_much):
    list(sizes_after_each(path := tmp_path / "log", too_much))
    start, end = path.read_bytes().split(f"\n{LEFT_OUT}".encode())
    whole = b"".join(too_much)
    assert (len(start), whole.startswith(start)) == (MIB, True)
    assert (len(end) >= 2 * MIB, whole.endswith(end)) == (True, True)


def test_short_writes_lose_nothing(tmp_path, monkeypatch):
    write = os.write
    with monkeypatch.context() as patch, Log(tmp_path / "log") as log:
        patch.setattr(os, "write", lambda file, data: write(file, data[:3]))
        log.write(b"more than three bytes")
    assert (tmp_path / "log").read_bytes() == b"more than three bytes"
