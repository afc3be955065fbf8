"""What the sandbox stops and what still works in it. The kernel enforces it, except where a test says otherwise."""

import json
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
import tools
from harness import PATIENCE, WITHOUT_USER_NAMESPACES, until

from turnkeeper.core.errors import CannotRun
from turnkeeper.core.models import Goal, Place
from turnkeeper.core.spec import GoalSpec
from turnkeeper.runner import landlock, seatbelt
from turnkeeper.runner.access import Command
from turnkeeper.runner.processes import Shell
from turnkeeper.runner.sandbox import sandbox_for
from turnkeeper.settings import Settings

FILES = (
    *("repo/README", "repo/.git/config", "user/notes", "user/.ssh/id", "user/.aws/credentials", "user/.npmrc"),
    *("user/.config/pip/pip.conf", "user/.config/gh/hosts.yml", "user/.cargo/bin/tool", "user/.codex/auth.json"),
    *("user/.cache/turnkeeper/temporal", "user/.cache/pip/wheel", "user/.cache/programs/tool", "venv/pyvenv.cfg"),
    *("state/ledger.db", "state/temporal/store.db", "state/other/file", "state/store/HEAD", "state/tree/file"),
    *("ledgers/own.db", "ledgers/own.db-wal", "ledgers/journal/events.jsonl", "data/private/key", "data/public"),
)


class Machine:
    """An owner's files, all under the temporary folder, and a shell confined to the tree `state/tree`."""

    def __init__(self, root):
        self.root, self.tree, self.ledger = root, root / "state/tree", None
        for name in FILES:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text("")
        path = f"{root}/user/.cargo/bin:{root}/user/.cache/programs:/usr/bin:/bin"
        self.env = {"HOME": str(root / "user"), "PATH": path, "VIRTUAL_ENV": str(root / "venv"), "R": str(root)}

    def shell(self, **options):
        place = Place(folder=self.root / "repo", checkout=self.root / "repo", git_dir=self.root / "repo/.git")
        goal = Goal(goal_id="g", nonce="0", spec=GoalSpec(**options), place=place, file_fingerprint={}, head=None)
        settings = Settings.from_environment(self.root / "state", self.ledger)
        sandbox = sandbox_for(
            settings, goal, write=[self.tree, self.root / "not-yet"], read=[self.root / "state/store"]
        )
        return Shell(self.tree, self.env, self.root / "running", timedelta(seconds=PATIENCE), sandbox=sandbox)

    async def run(self, command, shell=None, **options):
        said = bytearray()
        return await (shell or self.shell(**options)).run(command, said.extend), said.decode()

    async def succeeds(self, command, shell=None, **options):
        code, said = await self.run(command, shell, **options)
        assert code == 0, said

    async def fails(self, command, shell=None, **options):
        code, said = await self.run(command, shell, **options)
        assert code != 0, said
        return said


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path)
    for name in ("XDG_CACHE_HOME", "TURNKEEPER_ALLOW_WRITE", "TURNKEEPER_LEDGER"):
        monkeypatch.delenv(name, raising=False)
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    return machine


@pytest.mark.parametrize(
    "command",
    [
        *(f"echo x > $R/{name}" for name in ("repo/README", "repo/new", "repo/.git/config", "venv/new", "user/notes")),
        *(f"echo x > $R/state/{name}" for name in ("ledger.db", "other/file", "store/HEAD")),
        *(f"echo x > ~/{name}" for name in ("new", ".cargo/bin/tool", ".cache/programs/tool", ".codex/new")),
        "echo x > ~/.cache/turnkeeper/temporal",
        "echo x > $XDG_CACHE_HOME/turnkeeper/temporal",
        "rm $R/repo/README",
        "mv $R/repo $R/moved",
        "ln -s $R/repo link && echo x > link/README",
        *(f"cat $R/state/{name}" for name in ("ledger.db", "temporal/store.db", "other/file")),
        *(f"cat ~/{name}" for name in (".ssh/id", ".aws/credentials", ".config/gh/hosts.yml", ".codex/auth.json")),
    ],
)
async def test_the_owners_files_are_out_of_reach(machine, command):
    assert "Permission denied" in await machine.fails(command)


@pytest.mark.parametrize(
    "command",
    [
        "mkdir a b && echo x > a/f && mv a/f b && ln b/f a/f && : > a/f && mkfifo pipe && rm -r a b",
        "cat $R/repo/README $R/state/store/HEAD ~/notes ~/.npmrc ~/.config/pip/pip.conf",
        'f=$(mktemp) && echo x > "$f" && cat "$f" && mv "$f" .',
        'f=$(mktemp -p /dev/shm) && rm "$f"',
        "echo x > /dev/null && echo x > /dev/stderr",
        f"{sys.executable} -IS -c 'import os; os.write(os.openpty()[1], bytes(1))'",
        "echo x > ~/.cache/pip/wheel && test -s $XDG_CACHE_HOME/pip/wheel",
        "mkdir $XDG_CACHE_HOME/unknown && echo x > $XDG_CACHE_HOME/unknown/f && cat $XDG_CACHE_HOME/unknown/f",
    ],
)
async def test_ordinary_work_goes_on(machine, command):
    await machine.succeeds(command)


async def test_caches_can_be_written_before_they_exist_and_where_a_variable_moves_them(machine):
    shutil.rmtree(machine.root / "user/.cache")
    for program in ("node", "cargo", "go", "java"):
        (machine.root / "user/.cargo/bin" / program).touch(0o755)
    machine.env |= {"UV_CACHE_DIR": f"{machine.root}/moved/uv", "CARGO_HOME": f"{machine.root}/moved/cargo"}
    caches = "~/.cache/pip ~/.npm/_cacache ~/go/pkg/mod ~/.m2/repository ~/.gradle $UV_CACHE_DIR $CARGO_HOME/registry"
    caches += " $PNPM_HOME"
    await machine.succeeds(f"for c in {caches}; do mkdir -p $c/a && echo x > $c/a/f && cat $c/a/f || exit; done")


async def test_only_an_agent_can_use_the_state_folders_of_agents(machine):
    shell = machine.shell()
    shell = replace(shell, sandbox=shell.sandbox.for_agent(machine.root / "state/other"))
    await machine.succeeds("cat ~/.codex/auth.json && touch ~/.codex/new $R/state/other/result", shell)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("sqlite:///{}/own.db", "own.db"),
        ("sqlite:///{}/own.db", "own.db-wal"),
        ("file://{}/journal", "journal/events.jsonl"),
    ],
)
async def test_a_ledger_outside_the_home_cannot_be_read(machine, url, name):
    machine.ledger = url.format(machine.root / "ledgers")
    assert "Permission denied" in await machine.fails(f"cat $R/ledgers/{name}")


@pytest.mark.parametrize(("given", "folder"), [("~/out", "~/out"), ("build", "$R/repo/build"), ("../data", "$R/data")])
async def test_allow_write_makes_new_files_writable_and_readable(machine, given, folder):
    await machine.succeeds(f"mkdir {folder}/a && echo x > {folder}/b && cat {folder}/b", allow_write=[given])


async def test_allow_read_shows_a_path_and_no_more(machine):
    await machine.succeeds("cat ~/.ssh/id && ! cat ~/.aws/credentials && ! rm ~/.ssh/id", allow_read=["~/.ssh"])


async def test_hide_hides_a_path_and_no_more(machine):
    await machine.succeeds("! cat $R/data/private/key && cat $R/data/public", hide=["../data/private"])


async def test_hiding_part_of_a_writable_folder_is_refused(machine):
    with pytest.raises(CannotRun, match="--hide cannot hide"):
        await machine.run("true", hide=["../data/private"], allow_write=["../data"])


async def test_no_sandbox_confines_nothing(machine):
    await machine.succeeds("cat ~/.ssh/id > $R/repo/new", no_sandbox=True)


@pytest.mark.parametrize(
    ("command", "option", "path"),
    [
        ("echo x > $R/data/new", "allow_write", "data"),
        ("echo x > ~/notes", "allow_write", "user/notes"),
        ("mkdir -p ~/.tool/deep", "allow_write", "user/.tool"),
        ("touch ../../data/new", "allow_write", "data"),
        (f"{sys.executable} -IS -c \"open('$R/data/two words', 'w')\"", "allow_write", "data"),
        ("cp ~/.ssh/id .", "allow_read", "user/.ssh/id"),
    ],
)
async def test_a_denial_names_the_option_that_allows_it(machine, command, option, path):
    said = await machine.fails(command)
    assert [line.partition("give: ")[2] for line in said.splitlines() if "sandbox denied" in line] == [
        f"--{option.replace('_', '-')} {machine.root / path}"
    ]
    await machine.succeeds(command, **{option: [str(machine.root / path)]})


@pytest.mark.parametrize(
    "command",
    [
        "cat $R/repo/missing",
        "./file",
        "$R/repo/README",
        "echo 'git@example.invalid: Permission denied (publickey).'; false",
        "echo \"FAILED tests/test_a.py - assert 'Permission denied' in reply\"; false",
        "touch $R/repo/new; true",
    ],
)
async def test_no_option_is_named_for_another_failure_or_for_a_success(machine, command):
    assert "--allow" not in (await machine.run(command))[1]


async def test_in_a_crowded_shared_folder_what_the_command_names_can_be_read(machine):
    machine.root.chmod(0o1777)
    for number in range(600):
        (machine.root / str(number)).touch()
    await machine.succeeds(f"cat {machine.root}/data/public && ! cat {machine.root}/state/ledger.db")


async def test_the_second_version_of_landlock_is_enough(machine, monkeypatch):
    monkeypatch.setattr(landlock, "kernel_version", lambda: 2)
    await machine.succeeds("mkdir a && ln file a && ! touch $R/repo/new")


async def test_the_first_version_of_landlock_counts_as_no_sandbox(machine, monkeypatch):
    monkeypatch.setattr(landlock, "kernel_version", lambda: 1)
    with pytest.raises(CannotRun, match=r"Linux 5\.19.*--no-sandbox"):
        await machine.run("true")


def test_the_macos_profile_goes_from_wide_rules_to_narrow_ones(machine, monkeypatch):
    """It reads the profile. Nothing here can enforce it."""
    policy, root = machine.shell(allow_write=['say "hi"']).sandbox, machine.root
    monkeypatch.setattr(seatbelt, "PROGRAM", "/bin/sh")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        confinement, _ = policy.confine(Command(["/bin/true"], machine.env), machine.tree)
    with confinement as command:
        program, flag, profile, *rest = command.argv
    assert (program, flag, rest) == (seatbelt.PROGRAM, "-p", ["/bin/true"])
    expected = [
        "(deny file-write*)",
        f'(deny file-read-data (subpath "{root}/state"))',
        f'(allow file-read-data (subpath "{root}/state/store"))',
        f'(deny file-read-data (subpath "{root}/user/.ssh"))',
        f'(allow file-read-data file-write* (subpath "{root}/repo/say \\"hi\\""))',
        f'(allow file-read-data file-write* (subpath "{root}/state/tree"))',
    ]
    assert [line for line in profile.splitlines() if line in expected] == expected


SERVER_TEST = """
import http.server, multiprocessing, socket, threading, urllib.request

def test_server(tmp_path):
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/file").status == 200
    socket.socket(socket.AF_UNIX).bind(str(tmp_path / "s"))
    multiprocessing.Lock()
"""
NODE_TEST = """
const fs = require("fs");
require("node:test")("temp", () => fs.rmdirSync(fs.mkdtempSync(require("os").tmpdir() + "/a")));
"""
JAVA = """
class A { public static void main(String[] a) throws Exception { java.io.File.createTempFile("abc", "").delete(); } }
"""
CARGO = '[package]\nname = "a"\nversion = "0.1.0"\n[lib]\npath = "lib.rs"\n'
TOOLCHAINS = {
    "pytest": ({"test_a.py": SERVER_TEST}, f"{sys.executable} -m pytest -q"),
    "node": ({"a.test.js": NODE_TEST}, "node --test && npm cache verify"),
    "java": ({"A.java": JAVA}, "java A.java"),
    "cargo": ({"Cargo.toml": CARGO, "lib.rs": "#[test] fn a() {}"}, "cargo test --offline --lib"),
}
# Runs a command in the sandbox, from a process that has given up what the test's own process has.
UNPRIVILEGED = """
import asyncio, os, subprocess, sys
from pathlib import Path
from test_sandbox import Machine

assert os.getuid() != 0 and subprocess.run(["unshare", "--user", "true"]).returncode != 0
machine = Machine(Path(sys.argv[1]))
machine.env["PATH"] = os.environ["PATH"]
asyncio.run(machine.succeeds(sys.argv[2] + " && ! touch $R/repo/new && ! cat ~/.ssh/id"))
"""


def installed(program):
    """The folder of a toolchain's real programs: this machine's, or else a pinned copy."""
    if program == "pytest":
        return Path(sys.executable).parent
    if program == "cargo" and shutil.which("rustc"):  # Not rustup's proxies, which need the real home.
        return Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip(), "bin")
    if program == "java" and (compiler := shutil.which("javac")):
        return Path(compiler).resolve().parent
    return tools.conda({"node": tools.NODE, "java": "openjdk 21.*", "cargo": "rust 1.*"}[program])


@pytest.mark.parametrize("name", TOOLCHAINS)
def test_toolchains_work_for_a_plain_user_with_user_namespaces_off(tmp_path, name):
    files, command = TOOLCHAINS[name]
    tree, folder = Machine(tmp_path).tree, installed(name)
    for file, text in files.items():
        (tree / file).write_text(text)
    env = {"PATH": f"{folder}:/usr/bin:/bin", "PYTHONPATH": str(Path(__file__).parent), "HOME": f"{tmp_path}/user"}
    if linker := next(folder.glob("*-conda-linux-gnu-gcc"), None):
        command = f"RUSTFLAGS=-Clinker={shlex.quote(str(linker))} {command}"
    program = [*WITHOUT_USER_NAMESPACES, sys.executable, "-c", UNPRIVILEGED, tmp_path, command]
    done = subprocess.run(program, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr


def test_an_agent_that_writes_into_the_owners_checkout_is_denied_and_told_why(project):
    before = project.confine().checkout_state()
    project.managed(f"write('{project.repo}/README')", "--max-launches=2")
    project.run(code=3)
    assert project.checkout_state() == before
    assert f"--allow-write {project.repo}/README" in project.launches()[1]["prompt"]


@pytest.mark.parametrize("option", ["--check", "--setup"])
def test_a_check_or_set_up_that_writes_into_the_owners_checkout_is_denied(project, option):
    project.confine().managed("write('a')", "--max-launches=1", option, f"touch {project.repo}/new")
    project.cli("run", "--goal=g", "--no-wait", code=None)
    assert not (project.repo / "new").exists()
    logs = "".join(log.read_text() for log in project.home.rglob(f"{option[2:]}.log"))
    assert f"--allow-write {project.repo}\n" in logs


def test_a_check_cannot_run_the_agents_code_to_copy_a_key_until_the_owner_allows_it(project):
    project.confine().write({"user/.ssh/id": "made-up"}, project.root)
    script = f"write('build.sh', 'cp ~/.ssh/id {project.scratch}/copy')"
    project.managed(script, "--no-replan", check="test ! -e build.sh || sh build.sh")
    project.run("--max-launches=2", code=3)
    assert not (project.scratch / "copy").exists()
    assert f"--allow-read {project.root}/user/.ssh/id" in project.launches()[1]["prompt"]
    project.run("--max-launches=3", "--allow-read=~/.ssh")
    assert (project.scratch / "copy").read_text() == "made-up"


def test_turnkeeper_run_by_an_agent_says_why_it_cannot_work(project):
    script = """
        for words in (['status'], ['stop', 'g']):
            done = subprocess.run(['turnkeeper', *words, '--json'], capture_output=True, text=True)
            write(scratch / words[0], done.stdout)
        write('a')
    """
    project.confine().managed(script, "--no-replan")
    project.run()
    errors = [json.loads((project.scratch / name).read_text())["error"] for name in ("status", "stop")]
    assert [error["code"] for error in errors] == ["inside_turn"] * 2


WITHOUT_LANDLOCK = """
from turnkeeper.__main__ import main
from turnkeeper.runner import landlock

landlock._CREATE_RULESET = -1  # So the kernel answers as one without Landlock does.
main()
"""


def test_with_no_sandbox_run_stops_before_it_writes_anything_and_doctor_says_so(project):
    def turnkeeper(*arguments, code):
        process = project.start_program("-c", WITHOUT_LANDLOCK, *arguments)
        project.finished(process, code)
        return process.output.read_text()

    run = ["run", "--goal=g", "--todo=one", "--check=true", "--no-replan", "--agent-command", project.agent()]
    assert "--no-sandbox" in turnkeeper(*run, code=2)
    assert (project.home.exists(), project.git("branch")) == (False, "* main")
    assert "There is no sandbox here" in turnkeeper("doctor", code=1)
    turnkeeper(*run, "--no-sandbox", code=0)


def test_a_worker_with_no_sandbox_launches_nothing_and_asks_the_owner(cluster):
    cluster.managed()
    cluster.start_program("-c", WITHOUT_LANDLOCK, "worker", TURNKEEPER_HOME=str(cluster.root / "worker"))
    cluster.run("--detach")
    [gate] = until(lambda: cluster.events("GateOpened"))
    assert "--no-sandbox" in gate["question"]
    assert cluster.launches() == []
