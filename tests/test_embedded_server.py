"""When the embedded server ends. A program that only listens stands in for Temporal, which is slow to start."""

import os
import shutil
import sys
from contextlib import suppress

import psutil
import pytest
from harness import is_alive, until

from turnkeeper.settings import Settings
from turnkeeper.worker import server as embedded_server
from turnkeeper.worker.server import EmbeddedServer

LISTENER = f"""#!{sys.executable} -IS
import signal, socket, sys
listening = socket.create_server(("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1])))
signal.pause()
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    (program := tmp_path / "temporal").write_text(LISTENER)
    program.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    yield (home := tmp_path / "home")
    for process in processes_of(home):
        with suppress(psutil.NoSuchProcess):
            process.kill()


@pytest.fixture
def server(home):
    server = EmbeddedServer(Settings.from_environment(home))
    yield server
    server.release()


def processes_of(home):
    """The servers and watchers that this test has started, and that still run."""
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(word.startswith(str(home)) for word in child.cmdline()):
                found.append(child)
    return found


def watchers_of(home):
    return [
        process
        for process in processes_of(home)
        if any(word.endswith("server_watcher.py") for word in process.cmdline())
    ]


async def test_the_server_is_told_a_user_and_a_home_even_where_the_system_knows_neither(server, monkeypatch):
    """Temporal refuses to start without them for a user who is not in /etc/passwd."""
    monkeypatch.delenv("HOME")
    monkeypatch.delenv("USER", raising=False)
    given = psutil.Process((await server.ensure()).pid).environ()
    assert given["USER"] and given["HOME"]


def delete_home(home):
    shutil.rmtree(home)


def delete_folder(home):
    shutil.rmtree(home / "temporal")


def replace_home_with_a_copy(home):
    shutil.copytree(home.rename(home.with_name("old")), home)


@pytest.mark.parametrize("lose", [delete_home, delete_folder, replace_home_with_a_copy])
async def test_a_server_in_use_ends_with_its_folder(home, server, lose):
    await server.ensure()
    lose(home)
    until(lambda: not processes_of(home))


async def test_an_unused_server_ends_with_its_folder(home, server):
    await server.ensure()
    server.release()
    replace_home_with_a_copy(home)
    until(lambda: not processes_of(home))


async def test_a_run_that_exits_does_not_make_a_deleted_home_again(home, server):
    await server.ensure()
    delete_home(home)
    server.release()
    assert not home.exists()


async def test_a_run_carries_on_at_the_same_address_after_the_folder_is_deleted(home, server):
    first = await server.ensure()
    delete_folder(home)
    assert (await server.ensure()).address == first.address
    assert not is_alive(first.pid)


async def test_the_new_server_of_a_run_ends_with_its_folder_too(home, server):
    for _ in range(2):
        await server.ensure()
        delete_home(home)
    until(lambda: not processes_of(home))


async def test_the_new_server_of_a_run_stays_until_the_run_is_over(home, server, monkeypatch):
    monkeypatch.setattr(embedded_server, "IDLE_SECONDS", 0.05)
    await server.ensure()
    delete_home(home)
    second = await server.ensure()
    with pytest.raises(psutil.TimeoutExpired):
        psutil.Process(second.pid).wait(0.3)
    server.release()
    until(lambda: not processes_of(home))


async def test_a_home_that_is_deleted_while_its_server_starts_keeps_one_server(home, server, monkeypatch):
    comes_up = server._comes_up

    async def after_deleting(endpoint):
        monkeypatch.setattr(server, "_comes_up", comes_up)
        delete_home(home)
        return await comes_up(endpoint)

    monkeypatch.setattr(server, "_comes_up", after_deleting)
    pid = (await server.ensure()).pid
    until(lambda: len(watchers_of(home)) == 1 and len(processes_of(home)) == 2)
    assert is_alive(pid)


async def test_the_next_command_replaces_a_killed_watcher(home, server):
    await server.ensure()
    [watcher] = until(lambda: watchers_of(home))
    watcher.kill()
    watcher.wait()
    server.release()
    await server.ensure()
    delete_home(home)
    until(lambda: not processes_of(home))
