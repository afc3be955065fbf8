"""A user's repository, home and shell, and the real `turnkeeper` command in them."""

import asyncio
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import hypothesis
import platformdirs
import psutil
import psycopg
import warm
from temporalio.client import Client

import turnkeeper

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
# A bound on a hang, not a measure of speed.
PATIENCE = int(os.environ.get("TEST_PATIENCE", 180))
SEEDED = hypothesis.settings(
    derandomize=True,
    database=None,
    deadline=None,
    phases=[hypothesis.Phase.generate] + [hypothesis.Phase.shrink] * ("TEST_NO_SHRINK" not in os.environ),
    report_multiple_bugs=False,
    max_examples=int(os.environ.get("TEST_EXAMPLES", 100)),
    suppress_health_check=list(hypothesis.HealthCheck),
)
KINDS = ("sqlite", "file", "postgresql")
PASSED_ON = ("SSL_CERT_FILE", "SSL_CERT_DIR", "LD_LIBRARY_PATH", "PYTHONPATH", "COVERAGE_PROCESS_START")

# Put before a command, it runs as a plain user who can make no user namespace, as in Docker. The limit is set in a new
# namespace of the command's own, so the machine's is untouched.
WITHOUT_USER_NAMESPACES = [
    *("unshare", f"--map-user={os.getuid() or 1000}", f"--map-group={os.getgid() or 1000}", "--keep-caps", "sh", "-c"),
    'echo 0 > /proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"',
    "sh",
]

AGENT_PRELUDE = """\
import json, os, subprocess, sys, time
from pathlib import Path

raw = sys.stdin.read()
turn = json.loads(raw)
todo = turn["todo"] and turn["todo"]["title"]
prompt = Path(os.environ["TURNKEEPER_PROMPT"]).read_text()
scratch = Path(__file__).parent
with (scratch / "launches.jsonl").open("a+") as record:
    record.write(json.dumps({**turn, "prompt": prompt, "bytes": len(raw.encode()), "pid": os.getpid()}) + "\\n")
    record.seek(0)
    launch = len(record.readlines())

def report(outcome, **more):
    Path(os.environ["TURNKEEPER_RESULT"]).write_text(json.dumps({"outcome": outcome, **more}))

def write(name, text="x"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)

def sh(command):
    subprocess.run(command, shell=True, check=True)

def wait_for(name):
    while not (scratch / name).exists():
        time.sleep(0.02)
"""
HOSTILE = (
    "[bold red]<script>pwned=1</script><img src=x onerror=pwned=1>\x1b]2;pwned\x07\x1b[2J[/] \u202e ![a](b) {{7*7}}"
)
WRITES_A_FILE = "if todo: write(turn['todo']['todo_id'])"


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.03)
    return value


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Project:
    def __init__(self, root, name="repo", **env):
        self.root, self.repo, self.home = root, root / name, root / "state"
        self.started, self.prefix = [], []
        # A process whose network namespace the commands join, and the `prefix` that does just that.
        self.namespace, self.joining = None, []
        # Where scripted agents and checks record launches and wait for signals, and options for every `create`.
        self.scratch, self.options = root, []
        (root / "user").mkdir()
        self.repo.mkdir()
        # Built from nothing, so that no agent program, key or git identity of this machine is found.
        tools = root / "bin"
        tools.mkdir()
        (tools / "git").symlink_to(shutil.which("git"))
        self.env = {
            "PATH": f"{tools}:{BIN}:/usr/bin:/bin",
            "HOME": str(root / "user"),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "XDG_CACHE_HOME": str(platformdirs.user_cache_path()),
            "TURNKEEPER_HOME": str(self.home),
            # The sandbox is on, but lets commands write anywhere in the test's folder. See `confine`.
            "TURNKEEPER_ALLOW_WRITE": str(root),
            **{name: os.environ[name] for name in PASSED_ON if name in os.environ},
            **env,
        }
        self.git("init", "-q", "-b", "main")
        self.commit({"README": "hello\n"})

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.started:
            process.kill()
            process.wait()
        try:
            if (self.home / "ledger.db").exists() or "TURNKEEPER_LEDGER" in self.env:
                with ThreadPoolExecutor() as thread:  # The test may have an event loop of its own.
                    assert thread.submit(self.sdk, lambda keeper: keeper.audit()).result().problems == []
        finally:
            if (self.home / "temporal").exists():
                self.cli("down")

    def confine(self):
        """Use the sandbox as a user gets it: of the test's files, commands can write to `scratch` alone.

        Call it before `agent`, `managed` or `held_check`.
        """
        self.scratch = self.root / "scratch"
        self.scratch.mkdir(exist_ok=True)
        self.env["TURNKEEPER_ALLOW_WRITE"] = str(self.scratch)
        return self

    def unconfine(self):
        """Give `--no-sandbox` to each Goal that `create` or `managed` makes."""
        self.options.append("--no-sandbox")
        return self

    def git(self, *arguments, cwd=None):
        command = ["git", "-c", "user.name=Owner", "-c", "user.email=owner@example.invalid", *arguments]
        done = subprocess.run(command, cwd=cwd or self.repo, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files, folder=None):
        for name, text in files.items():
            path = Path(folder or self.repo) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text))
            if text.startswith("#!"):
                path.chmod(0o755)

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-qm", "The owner's commit")

    def checkout_state(self):
        """All that the owner has in their checkout, byte for byte."""
        files = [path for path in self.repo.rglob("*") if path.is_file() and ".git" not in path.parts]
        own = [self.repo / ".git" / name for name in ("HEAD", "index", "config")]
        return {path: path.read_bytes() for path in files + own}, self.git("rev-parse", "HEAD")

    def commit_to_branch(self, files, goal="g"):
        self.git("switch", "-q", f"turnkeeper/{goal}")
        self.commit(files)
        self.git("switch", "-q", "main")

    def landed(self, goal="g", cwd=None):
        """The effect id in each of the branch's commits, oldest first."""
        trailers = "--format=%(trailers:key=Turnkeeper-Effect,valueonly)"
        return self.git("log", "--reverse", trailers, f"main..turnkeeper/{goal}", cwd=cwd).split()

    def files(self, goal="g", cwd=None):
        return self.git(
            "-c", "core.quotePath=false", "ls-tree", "-r", "--name-only", f"turnkeeper/{goal}", cwd=cwd
        ).splitlines()

    def agent(self, script=WRITES_A_FILE):
        """A command line that runs the script as an agent."""
        path = self.scratch / "agent.py"
        path.write_text(AGENT_PRELUDE + textwrap.dedent(script))
        return shlex.join([sys.executable, "-IS", str(path)])

    def launches(self):
        path = self.scratch / "launches.jsonl"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def signal(self, name):
        (self.scratch / name).touch()

    def held_check(self):
        """A check that, once `hold` exists, says `checking` and waits for `release`."""
        root = shlex.quote(str(self.scratch))
        return f"cd {root}; [ ! -e hold ] || {{ touch checking; until [ -e release ]; do sleep 0.05; done; }}"

    @property
    def is_cold(self):
        """Whether commands start afresh, instead of being forked by `warm`."""
        return self.prefix != self.joining or "TEST_COLD" in os.environ

    def cli(self, *arguments, code=0, stdin=None, cwd=None, **env):
        run, command = partial(warm.run, namespace=self.namespace), [BIN / "turnkeeper", *arguments]
        if self.is_cold:
            run, command = partial(subprocess.run, capture_output=True, text=True), [*self.prefix, *command]
        done = run(command, cwd=cwd or self.repo, env=self.env | env, input=stdin or "", timeout=PATIENCE)
        assert code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr[-3000:]}"
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def program(self, *command):
        """Run any program afresh in the repository. It must succeed."""
        done = subprocess.run(command, cwd=self.repo, env=self.env, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stderr
        return done

    def sdk(self, question):
        """Ask the SDK, in this process, with the project's settings."""

        async def connected():
            async with turnkeeper.connect() as keeper:
                return await question(keeper)

        with patch.dict(os.environ, self.env, clear=True):
            return asyncio.run(connected())

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def start(self, *arguments, **env):
        if not self.is_cold:
            return warm.start(self, *arguments, **env)
        return self.launch([*self.prefix, BIN / "turnkeeper", *arguments], env)

    def start_program(self, *arguments, **env):
        return self.launch([sys.executable, *arguments], env)

    def launch(self, command, env):
        output = self.root / f"started-{len(self.started)}.log"
        with output.open("w") as file:
            process = subprocess.Popen(command, cwd=self.repo, env=self.env | env, stdout=file, stderr=file)
        process.output = output
        self.started.append(process)
        return process

    def finished(self, process, code=0):
        assert process.wait(PATIENCE) == code, process.output.read_text()

    def create(self, *options, todos=("one",), check="true", goal="g"):
        listed = [f"--todo={todo}" for todo in todos]
        checks = ["--check", check] if check else []
        return self.json("goal", "create", "The objective", "--goal", goal, *listed, *checks, *self.options, *options)

    def managed(self, script=WRITES_A_FILE, *options, **more):
        return self.create("--agent-command", self.agent(script), *options, **more)

    def run(self, *options, **more):
        return self.json("run", "--goal", "g", *options, **more)

    def status(self, goal="g"):
        return self.json("status", goal)

    def turn(self, turn_id, agent="a", goal="g"):
        return Turn(self, goal, agent, turn_id)

    def events(self, *kinds):
        """Read from the store itself, with none of Turnkeeper's code."""
        url, query = self.env.get("TURNKEEPER_LEDGER", ""), "SELECT kind, body FROM events ORDER BY goal_id, seq"
        if url.startswith("file://"):
            lines = map(json.loads, Path(url[7:], "events.jsonl").read_text().split("\n")[1:-1])
            rows = [(line["kind"], line["event"]) for line in sorted(lines, key=lambda line: line["goal_id"])]
        else:
            with closing(
                psycopg.connect(url) if url else sqlite3.connect(self.home / "ledger.db", timeout=60)
            ) as ledger:
                rows = [(kind, json.loads(body)) for kind, body in ledger.execute(query)]
        return [{"kind": kind, **event} for kind, event in rows if not kinds or kind in kinds]

    def debits(self):
        return [event["effect_id"] for event in self.events("QuotaSpent")]

    def server(self):
        return json.loads((self.home / "temporal/server.json").read_text())

    def workflow_id(self, *turn, goal="g"):
        [goal] = [event for event in self.events("GoalCreated") if event["goal_id"] == goal]
        return ":".join([f"{goal['goal_id']}@{goal['nonce']}", *turn])

    def temporal(self, ask):
        async def connected():
            address = self.env.get("TEMPORAL_ADDRESS") or f"127.0.0.1:{self.server()['port']}"
            return await ask(await Client.connect(address, namespace=self.env.get("TEMPORAL_NAMESPACE", "default")))

        return asyncio.run(connected())

    def described(self, workflow_id):
        return self.temporal(lambda client: client.get_workflow_handle(workflow_id).describe())

    def history(self, *turn):
        return self.temporal(lambda client: client.get_workflow_handle(self.workflow_id(*turn)).fetch_history())

    def attempts(self, *turn):
        """From Temporal's history of a Turn: each activity, with the attempt that ended it."""
        names, found = {}, []
        for event in self.history(*turn).events:
            if event.HasField("activity_task_scheduled_event_attributes"):
                names[event.event_id] = event.activity_task_scheduled_event_attributes.activity_type.name
            elif event.HasField("activity_task_started_event_attributes"):
                started = event.activity_task_started_event_attributes
                found.append((names[started.scheduled_event_id], started.attempt))
        return found


class Turn:
    """A self-driven host's commands for one Turn."""

    def __init__(self, project, goal, agent, turn_id):
        self.project = project
        self.identity = ["--goal-id", goal, "--agent-id", agent, "--turn-instance-id", turn_id]

    def ask(self, *options, **more):
        return self.project.json("quota", "should-run", *self.identity, *options, **more)

    def work(self, files):
        decision = self.ask()
        self.project.write(files, decision["workspace"])
        return decision

    def submit(self, outcome="done", code=0, crash=None, **fields):
        result = json.dumps({"outcome": outcome, **fields})
        arguments = ["turn", "submit", *self.identity, "--result", "-"]
        if crash:
            return self.project.cli(*arguments, stdin=result, code=-9, TURNKEEPER_CRASH_AT=crash)
        return self.project.json(*arguments, stdin=result, code=code)

    def spend(self, *binding, code=0):
        return self.project.json("quota", "spend-slot", *self.identity, *binding, code=code)

    def obey(self, decision):
        """Run the Decision's one command, exactly as printed."""
        [command] = decision["next_commands"]
        assert command.startswith("turnkeeper ")
        return json.loads(self.project.cli(*shlex.split(command)[1:]).stdout)
