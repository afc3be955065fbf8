"""The helper process under which every command runs."""

import sys
from datetime import timedelta

import pytest

from turnkeeper.core.errors import CannotRun
from turnkeeper.runner import processes


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_idle", [])
    return processes.Shell(tmp_path, {}, tmp_path / "running", timedelta(minutes=1))


async def test_a_supervisor_that_crashes_is_an_error_that_quotes_it(shell, tmp_path, monkeypatch):
    (tmp_path / "broken.py").write_text("raise NotImplementedError('setsid is not supported')")
    monkeypatch.setattr(processes, "_SUPERVISOR", tmp_path / "broken.py")
    shell.lock.write_text("an earlier command")  # So there is something to clear, which needs a supervisor too.
    with pytest.raises(CannotRun, match="NotImplementedError: setsid is not supported"):
        await shell.run("true", print)


async def test_a_supervisor_whose_python_is_gone_is_an_error_that_names_it(shell, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(CannotRun, match=f"{tmp_path}/python"):
        await shell.run("true", print)


async def test_a_program_that_cannot_start_exits_with_127_and_says_why(shell):
    said = bytearray()
    assert await shell.run(["/no/such/program"], said.extend) == 127
    assert b"/no/such/program" in said
