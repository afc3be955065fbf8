"""A cluster on one machine: PostgreSQL, a Temporal server, a bare git remote, and workers with a home each."""

import asyncio
import os
import signal
import subprocess
import uuid
from contextlib import suppress

import psycopg
import tools
from harness import Project, until

from turnkeeper.settings import Settings
from turnkeeper.worker.server import EmbeddedServer, free_port
from turnkeeper.workspace.locks import is_locked

PASSWORD = "made-up-ledger-password"


class Postgres:
    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None
        self.bin = tools.conda(tools.POSTGRES)
        # It refuses to run as root.
        self.prefix = ["unshare", "--user", "--map-user=65534", "--map-group=65534"] * (os.geteuid() == 0)
        self.env = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}

    def __enter__(self):
        self.folder.mkdir(exist_ok=True)
        (secret := self.folder / "password").write_text(PASSWORD)
        options = ["-U", "keeper", "-A", "password", f"--pwfile={secret}", "-E", "UTF8", "--no-sync"]
        initdb = [*self.prefix, self.bin / "initdb", "-D", self.folder / "data", *options]
        subprocess.run(initdb, env=self.env, check=True, stdout=subprocess.DEVNULL)
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        options = ["-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-N", "200"]
        with (self.folder / "log").open("a") as log:
            command = [*self.prefix, self.bin / "postgres", "-D", self.folder / "data", *options]
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)
        until(self._answers)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
            return True

    def stop(self):
        """As a crash does: with no checkpoint."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def url(self, database):
        return f"postgresql://keeper:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def database(self):
        name = f"ledger_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Temporal:
    """A server that a test may kill. It comes back on the same ports."""

    def __init__(self, folder):
        self.store = folder / "temporal"
        self.server = EmbeddedServer(Settings.from_environment(folder))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        asyncio.run(self.server.stop())
        self.server.release()

    def start(self):
        self.endpoint = asyncio.run(self.server.ensure())

    def stop(self, wipe=False):
        os.kill(self.endpoint.pid, signal.SIGKILL)
        until(lambda: not is_locked(self.store / "server.lock"))
        for part in self.store.glob("store.db*") if wipe else []:
            part.unlink()


class Cluster(Project):
    """The owner's machine. Its repository is a clone, and what lands is read from the remote."""

    def __init__(self, root, address, ledger, queue=None):
        queue = {"TURNKEEPER_TASK_QUEUE": queue} if queue else {}
        super().__init__(root, TEMPORAL_ADDRESS=address, TURNKEEPER_LEDGER=ledger, **queue)
        self.remote = root / "remote.git"
        self.git("clone", "-q", "--bare", ".", str(self.remote))
        self.git("remote", "add", "origin", str(self.remote))

    def worker(self, name, *options, **env):
        return self.start("worker", *options, TURNKEEPER_HOME=str(self.root / name), **env)

    def landed(self, goal="g"):
        return super().landed(goal, cwd=self.remote)

    def files(self, goal="g"):
        return super().files(goal, cwd=self.remote)

    def reject_pushes(self, refs="refs/heads/*"):
        """Until the file `mended` exists."""
        hook = f"""\
            #!/bin/sh
            case $1 in {refs}) [ -e '{self.root}/mended' ] || {{ echo 'The branch is frozen.' >&2; exit 1; }};; esac
        """
        self.write({"hooks/update": hook.lstrip()}, self.remote)

    def until_ended(self, *goals):
        for goal in goals or ["g"]:
            until(lambda goal=goal: self.status(goal)["action"] == "terminal_no_followup")
