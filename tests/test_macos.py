"""The branches for macOS, forced on Linux by setting `sys.platform`. No Mac has run them."""

import asyncio
import fcntl
import os
import sys
from datetime import timedelta

import psutil
import pytest
from harness import PATIENCE, is_alive, until

from turnkeeper.core.errors import Superseded
from turnkeeper.ledger.sqlite import Sqlite
from turnkeeper.ledger.syncing import sync_to_disk
from turnkeeper.runner import processes, wakefulness
from turnkeeper.settings import Settings


@pytest.fixture(autouse=True)
def macos(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(processes, "_idle", [])
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("TURNKEEPER_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def shell(tmp_path):
    return processes.Shell(tmp_path, {"PATH": "/usr/bin:/bin"}, tmp_path / "running", timedelta(seconds=PATIENCE))


async def pid_of_child(folder):
    return int(await asyncio.to_thread(until, lambda: (folder / "pid").exists() and (folder / "pid").read_text()))


@pytest.mark.parametrize("start", ["", "setsid", "env -i"])
async def test_a_background_child_does_not_outlive_its_command(shell, tmp_path, start):
    command = f"{start} sh -c 'echo $$ > pid; exec sleep 600' & until test -s pid; do sleep 0.01; done"
    assert await shell.run(command, print) == 0
    assert not is_alive(await pid_of_child(tmp_path))


async def test_a_child_that_ignores_sigterm_and_has_left_session_and_environment_is_killed(shell, tmp_path):
    command = """setsid env -i sh -c 'trap "" TERM; echo $$ > pid; exec sleep 600' & wait"""
    running = asyncio.create_task(shell.run(command, print))
    child = await pid_of_child(tmp_path)
    shell.interrupt.set()
    assert (await running, is_alive(child)) == ("interrupted", False)


async def test_the_orphans_of_a_killed_supervisor_are_found(shell, tmp_path):
    running = asyncio.create_task(shell.run("echo $$ > pid; exec sleep 600", print))
    child = await pid_of_child(tmp_path)
    psutil.Process(child).parent().kill()
    with pytest.raises(Superseded):
        await running
    assert not is_alive(child)


def test_the_default_home_has_no_space_in_it(tmp_path):
    assert Settings.from_environment().home == tmp_path / ".local/state/turnkeeper"


def test_a_home_that_is_already_in_application_support_is_kept(tmp_path):
    (earlier := tmp_path / "Library/Application Support/turnkeeper").mkdir(parents=True)
    assert Settings.from_environment().home == earlier


def test_the_machine_is_kept_awake_for_as_long_as_the_work_lasts(tmp_path, monkeypatch):
    (program := tmp_path / "caffeinate").write_text(f'#!/bin/sh\necho $$ "$@" > {tmp_path}/said\nexec sleep 600\n')
    program.chmod(0o755)
    monkeypatch.setattr(wakefulness, "CAFFEINATE", str(program))
    with wakefulness.staying_awake():
        pid, *arguments = until(lambda: (tmp_path / "said").exists() and (tmp_path / "said").read_text().split())
        assert (is_alive(int(pid)), arguments) == (True, ["-i", "-s", "-w", str(os.getpid())])
    assert not is_alive(int(pid))


def test_a_sync_goes_through_the_drives_cache(monkeypatch):
    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda *arguments: calls.append(arguments))
    sync_to_disk(7)
    assert calls == [(7, 51)]


def test_sqlite_syncs_through_the_drives_cache(tmp_path):
    with Sqlite(tmp_path / "ledger.db").connect() as connection:
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1
