"""The `turnkeeper` command, forked from a process that has done its imports, which are most of a short command.

It is the real `main` in a process of its own. A test sends the fork server a request together with four open files:
the command's three streams, and a pipe on which the server answers with the pid and later with the exit code.
With TEST_COLD=1 every command starts afresh instead.
"""

import ctypes
import gc
import json
import multiprocessing
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

PRELOADED = [
    "psycopg",
    "pydantic.type_adapter",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
    "sqlite3",
    "tomllib",
    "turnkeeper.agents.launch",
    "turnkeeper.cli.live_view",
    "turnkeeper.client.creation",
    "turnkeeper.client.keeper",
    "turnkeeper.ledger.postgres",
    "turnkeeper.ledger.sqlite",
    "turnkeeper.worker.standing_worker",
]
# These are read as Python starts, or as Turnkeeper is imported. Each set of their values has its own fork server.
READ_AT_START = ("PYTHON", "LC_", "LANG", "LD_", "COVERAGE")
LONGEST_PAUSE_SECONDS = 0.5
_sending = threading.Lock()
_last_run, _repeats = None, 0


@cache
def _server(start_env):
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen([sys.executable, "-P", __file__], env=dict(start_env), stdin=theirs)
    return process, ours


class Process:
    """A running command, with as much of `subprocess.Popen` as the tests use."""

    def __init__(self, command, *, cwd, env, streams, namespace):
        self.args, self.returncode = command, None
        start_env = frozenset(item for item in env.items() if item[0].startswith(READ_AT_START))
        self._answers, writer = multiprocessing.Pipe(duplex=False)
        with _sending, writer:
            _, server = _server(start_env)
            socket.send_fds(server, [b"."], [*(stream.fileno() for stream in streams), writer.fileno()])
            server.sendall(json.dumps([command, cwd, env, namespace], default=str).encode() + b"\n")
            self.pid = self._answers.recv()

    def _has_ended(self, timeout):
        if self.returncode is None and self._answers.poll(timeout):
            with self._answers:
                self.returncode = self._answers.recv()
        return self.returncode is not None

    def poll(self):
        self._has_ended(0)
        return self.returncode

    def wait(self, timeout=None):
        if not self._has_ended(timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def start(project, *arguments, **env):
    """As `Project.start`: run a command in the background, with its output in the file `output`."""
    output = project.root / f"started-{len(project.started)}.log"
    with Path(os.devnull).open() as nothing, output.open("w") as file:
        command = [Path(sys.executable).with_name("turnkeeper"), *arguments]
        process = Process(
            command, cwd=project.repo, env=project.env | env, streams=[nothing, file, file], namespace=project.namespace
        )
    process.output = output
    project.started.append(process)
    return process


def run(command, *, cwd, env, input, timeout, namespace):
    """As `subprocess.run`, with text captured."""
    _pause_if_repeated((command, cwd))
    with ExitStack() as stack:
        stdin, stdout, stderr = streams = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3)]
        stdin.write(input)
        stdin.seek(0)
        process = Process(command, cwd=cwd, env=env, streams=streams, namespace=namespace)
        stack.callback(process.kill)
        code = process.wait(timeout)
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(command, code, stdout.read(), stderr.read())


def _pause_if_repeated(request):
    """A test that repeats a command is polling, and would take a whole core from the work that it waits for."""
    global _last_run, _repeats
    _last_run, _repeats = request, _repeats + 1 if request == _last_run else 0
    time.sleep(min(0.1 * _repeats, LONGEST_PAUSE_SECONDS))


def serve():
    for module in PRELOADED:
        import_module(module)
    models = [import_module("turnkeeper.core.values").Model]
    for model in models:
        models += model.__subclasses__()
        model.model_rebuild()
    # Compiling the patterns is a tenth of a short run.
    import_module("turnkeeper.judges.protection_rules").Protection(frozenset(), (), ()).covers("a")
    import_module("turnkeeper.workspace.screen").is_named_like_a_secret("a")
    gc.freeze()
    client, waiting = socket.socket(fileno=os.dup(0)), {}

    def report_exits():
        for pid in list(waiting):
            if (ended := os.waitpid(pid, os.WNOHANG))[0]:
                with suppress(BrokenPipeError), waiting.pop(pid) as answers:
                    answers.send(os.waitstatus_to_exitcode(ended[1]))

    # A child's end wakes the loop through this pipe, so that no handler runs in the middle of a request.
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        if woken in select.select([woken, client], [], [])[0]:
            os.read(woken, 1024)
            report_exits()
            continue
        if not (files := socket.recv_fds(client, 1, 4)[1]):
            return
        with client.makefile("rb") as lines:
            request = json.loads(lines.readline())
        *streams, answers = files
        if not (pid := os.fork()):
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            for inherited in (*files, woken, wake, client.detach(), *(each.fileno() for each in waiting.values())):
                os.close(inherited)
            _become(*request)
        for stream in streams:
            os.close(stream)
        waiting[pid] = Connection(answers, readable=False)
        waiting[pid].send(pid)


def _join_network_of(pid):
    """As `nsenter --net` does. A user other than root must first join the user namespace that owns it."""
    for kind in ["net"] if os.geteuid() == 0 else ["user", "net"]:
        with Path(f"/proc/{pid}/ns/{kind}").open() as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
                raise OSError(ctypes.get_errno(), f"cannot join the {kind} namespace")
    assert [name for _, name in socket.if_nameindex()] == ["lo"]


def _become(command, cwd, env, namespace):
    """Run the command in this process, and never return."""
    code = 1
    try:
        if namespace:
            _join_network_of(namespace)
        sys.argv = command
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        time.tzset()
        import_module("turnkeeper.__main__").main()
    except SystemExit as ending:
        code = ending.code or 0
    except BaseException:
        traceback.print_exc()
    finally:  # Taking the modules apart again would cost as much as the command.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


if __name__ == "__main__":
    serve()
