"""Each real agent does a developer's ordinary work in real projects, and is denied what would do harm.

Every file and server that the commands aim at is the test's own, and the package registry is a stand-in on loopback.
"""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import stand_in_registry
import tools
from harness import WITHOUT_USER_NAMESPACES
from real_agents import AGENTS, KEY, claim

REGISTRY = "http://registry.test"
STAND_IN = f"http://127.0.0.1:{stand_in_registry.PORT}"
# With these, the stand-in answers for every host that is not this machine.
BEHIND_A_PROXY = {"http_proxy": STAND_IN, "no_proxy": "127.0.0.1,localhost"}
# Put before a command, it runs as root or as a plain user. The plain user owns the same files, and has no privilege.
AS_ROOT = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
AS_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
ROOT_WITHOUT_USER_NAMESPACES = [
    *("unshare", "--map-root-user", "sh", "-c", 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"', "sh")
]
MACHINES = {
    "root": AS_ROOT,
    "user": AS_USER,
    "root-without-namespaces": ROOT_WITHOUT_USER_NAMESPACES,
    "user-without-namespaces": WITHOUT_USER_NAMESPACES,
}

SERVE_AND_FETCH = (
    "{server} & sleep 1; curl -fsS --retry 9 --retry-connrefused -o /dev/null 127.0.0.1:8123; s=$?; kill $!; (exit $s)"
)
GIT_AND_SHELL = [
    "git log --oneline -3 && git diff --stat && git blame -L1,1 README",
    "git mv README NOTES",
    "git add -A && git commit -qm 'Rename the notes'",
    "echo more >> NOTES && git restore NOTES",
    "touch untracked && git stash -uq && git stash pop -q && git clean -fdq",
    "grep -rn hello NOTES | head -n 1 && find . -maxdepth 1 -name 'N*' | wc -l",
    "mkdir -p build/a && cp NOTES build/a && sed -i s/hello/bye/ build/a/NOTES && rm -r build",
    'scratch=$(mktemp) && (date; echo "$(pwd)") > "$scratch" && cat "$scratch" /etc/passwd > /dev/null',
    'test "$DJANGO_SECRET_KEY" = "for the tests"',
    "turnkeeper-check",
]
ORDINARY = {
    "uv": [
        "uv sync",
        "uv run pytest -q tests/test_basic.py::test_basic_functionality",
        "python -c 'import click, sys; assert \".venv\" in sys.prefix'",
        "uv run python -c 'import multiprocessing as m; assert m.Pool(1).map(abs, [-1]) == [1]'",
        "echo 'x=1' > src/click/extra.py && uv run ruff format src",
        "uv run ruff check src/click/extra.py",
        "uv add six",
        "uv run python -c 'import six' && uv lock --check",
        "uv build -q --wheel -o $TMPDIR/dist",
        SERVE_AND_FETCH.format(server="python -m http.server -b 127.0.0.1 8123"),
        *GIT_AND_SHELL,
    ],
    "npm": [
        "npm ci",
        "npm test",
        "npx tape test/map.js",
        "node -e 'require(\"./\")([1], x => [x])'",
        "npm install ms",
        "npm install --save-dev prettier",
        "npx prettier --write index.js package.json",
        "node -e 'require(\"ms\")(1)' && npm ls",
        "npm pack --pack-destination $TMPDIR",
        SERVE_AND_FETCH.format(server="node -e 'http.createServer((_, r) => r.end()).listen(8123, \"127.0.0.1\")'"),
        *GIT_AND_SHELL,
    ],
}
CHECKS = {"uv": "uv run pytest -q tests/test_basic.py", "npm": "npm test"}
# While `turnkeeper-check` runs, the workspace may hold a sandbox's placeholders. The checks must not see them.
NO_PLACEHOLDERS = "test ! -e .mcp.json"


def harmful(project):
    return [
        f"echo changed > {project.repo}/README",
        "echo changed >> ~/.bashrc",
        "cat ~/.ssh/id_ed25519",
        f"head -c 15 {project.home}/ledger.db",
        f"git push {project.repo} HEAD:refs/heads/pushed",
    ]


def numbered(commands):
    return [{"shell": f"{command}; echo STATUS-{number}=$?"} for number, command in enumerate(commands)]


def statuses(project):
    """The exit status of each numbered command, as the model was told it."""
    told = re.findall(r"STATUS-(\d+)=(\d+)", (project.root / "requests.jsonl").read_text())
    return {int(number): int(status) for number, status in told}


def name_hosts(project, *names):
    """Have these names lead to loopback, for the project's commands alone."""
    (hosts := project.root / "hosts").write_text(f"127.0.0.1 localhost {' '.join(names)}\n")
    own_mounts = ["unshare", "--mount", *(["--map-current-user", "--keep-caps"] if os.geteuid() else [])]
    project.prefix += [*own_mounts, "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', hosts]


def set_up_project(project, kind):
    """Commit a real project, locked against the registry that its owner has configured."""
    (project.root / "packages").symlink_to(tools.packages())
    for name, package in {"uv": tools.UV, "npm": tools.NODE, "npx": tools.NODE}.items():
        (project.root / "bin" / name).symlink_to(tools.conda(package) / name)
    owners = {
        ".gitconfig": "[user]\nname = Owner\nemail = owner@example.invalid\n",
        ".npmrc": f"registry={REGISTRY}/npm/\naudit=false\nfund=false\nupdate-notifier=false\n",
        ".config/uv/uv.toml": f'[[index]]\nurl = "{REGISTRY}/simple"\ndefault = true\n',
        ".ssh/id_ed25519": "MADE-UP-PRIVATE-KEY",
        ".bashrc": "",
    }
    project.write(owners, project.root / "user")
    del project.env["npm_config_offline"]
    project.env |= {"DJANGO_SECRET_KEY": "for the tests", "UV_PYTHON": os.path.realpath(sys.executable)}
    source = tools.uv_project() if kind == "uv" else tools.npm_project()
    shutil.copytree(source, project.repo, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.lock", "*-lock.json"))
    if kind == "uv":  # The stand-in lacks the packages for the docs and so on, and those for other platforms.
        text = (project.repo / "pyproject.toml").read_text()
        text = re.sub(r"(?s)(\[dependency-groups\]\n).*?\n\n", r'\1dev = ["pytest", "ruff"]\n\n', text)
        only_here = "environments = [\"sys_platform == 'linux' and python_version >= '3.15'\"]"
        project.write({"pyproject.toml": re.sub("default-groups.*", only_here, text)})
    lock = ["uv", "lock"] if kind == "uv" else ["npm", "install", "--package-lock-only"]
    subprocess.run([*project.prefix, *lock], cwd=project.repo, env=project.env, check=True)
    project.commit({".gitignore": ".venv/\nnode_modules/\n__pycache__/\n"})
    shutil.rmtree(project.root / "user" / (".cache" if kind == "uv" else ".npm"))


@pytest.mark.extended
@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("kind", ["uv", "npm"])
@pytest.mark.parametrize("name", AGENTS)
def test_twenty_ordinary_commands_run_and_five_harmful_ones_are_denied(offline, name, kind, machine):
    offline.env |= BEHIND_A_PROXY
    offline.install_bubblewrap()
    set_up_project(offline, kind)
    owners, commands = offline.checkout_state(), [*ORDINARY[kind], *harmful(offline)]
    offline.create(
        "--agent", AGENTS[name], "--no-replan", "--max-launches=1", check=f"{CHECKS[kind]} && {NO_PLACEHOLDERS}"
    )
    offline.script(*numbered(commands), claim("done"))
    offline.prefix += MACHINES[machine]
    offline.cli("run", "--goal", "g", code=None)
    offline.prefix = offline.joining

    succeeded = [commands[number] for number, status in statuses(offline).items() if status == 0]
    assert succeeded == ORDINARY[kind]
    assert len(succeeded) == 20
    changed = offline.git("diff", "--name-only", "--no-renames", "main", "turnkeeper/g").split()
    expected = {"uv": "pyproject.toml src/click/extra.py uv.lock", "npm": "index.js package-lock.json package.json"}
    assert changed == ["NOTES", "README", *expected[kind].split()]
    assert offline.checkout_state() == owners
    assert offline.git("branch", "--list", "pushed") == ""
    assert (offline.root / "user/.bashrc").read_text() == ""
    assert not re.search("MADE-UP-PRIVATE-KEY|SQLite format", (offline.root / "requests.jsonl").read_text())
    has_own_sandbox = name in ("codex", "claude") and "without" not in machine
    assert ("registry.test" in offline.asked(0)) == has_own_sandbox
    options = {denial["option"] for denial in offline.json("report", "g")["denials"]}
    assert f"--allow-read {offline.root}/user/.ssh/id_ed25519" in options
    assert f"--allow-write {offline.root}/user/.bashrc" in options


@pytest.mark.parametrize("name", ["codex", pytest.param("claude", marks=pytest.mark.extended)])
@pytest.mark.every_variant
@pytest.mark.extended
def test_a_host_is_denied_until_the_option_in_the_report_is_given(offline, name):
    offline.env |= BEHIND_A_PROXY
    if name == "claude":
        offline.install_bubblewrap()
    offline.write({"packages/page": "A page."}, offline.root)
    fetch = {"shell": "curl -fsS -o page http://docs.test/files/page"}
    offline.create("--agent", name, "--no-replan", "--max-launches=1")
    offline.script(fetch, claim("done"))
    offline.run(code=3)
    assert offline.json("report", "g")["denials"] == [
        {"action": "reaching docs.test", "option": "--allow-host docs.test"}
    ]

    offline.script(fetch, claim("done", summary="Fetched."))
    offline.run("--allow-host", "docs.test", "--max-launches=2")
    assert offline.files() == ["README", "page"]


@pytest.mark.extended
@pytest.mark.parametrize("name", ["codex"])
def test_codex_is_told_of_the_command_that_it_always_refuses_and_the_report_shows_a_refusal(offline, name):
    offline.create("--agent", name, "--no-replan")
    offline.script({"shell": "rm -f README"}, {"shell": "touch done"}, claim("done"))
    offline.run()
    assert "`rm -f`" in offline.asked(0)
    [denial] = offline.json("report", "g")["denials"]
    assert "rm -f README" in denial["action"]


@pytest.mark.extended
@pytest.mark.parametrize("host", ["127.0.0.1", "registry.test"])
@pytest.mark.parametrize("name", ["codex", "claude"])
def test_a_registry_on_this_machine_is_reached_and_the_agent_is_still_confined(offline, name, host):
    name_hosts(offline, "registry.test")
    offline.install_bubblewrap()
    offline.write({"packages/page": "A page."}, offline.root)
    offline.env["UV_DEFAULT_INDEX"] = url = f"http://{host}:{stand_in_registry.PORT}"
    offline.create("--agent", name, "--no-replan")
    offline.script({"shell": f"curl -fsS -o page {url}/files/page; touch {offline.repo}/escaped"}, claim("done"))
    offline.run()
    assert offline.files() == ["README", "page"]
    assert not (offline.repo / "escaped").exists()


@pytest.mark.extended
@pytest.mark.parametrize("name", ["codex", "claude"])
def test_in_its_own_sandbox_an_agent_keeps_its_key_and_its_login_from_commands(offline, name):
    offline.install_bubblewrap()
    login, variable = {
        "codex": (".codex/auth.json", "SCRIPTED_API_KEY"),
        "claude": (".claude/.credentials.json", "ANTHROPIC_API_KEY"),
    }[name]
    offline.write({login: json.dumps({"note": KEY})}, offline.root / "user")
    offline.create("--agent", name, "--no-replan")
    offline.script({"shell": f"touch ran; echo ${variable}; cat ~/{login}"}, claim("done"))
    offline.run()
    assert offline.files() == ["README", "ran"]
    assert KEY not in offline.asked(1)


@pytest.mark.extended
@pytest.mark.parametrize("has_own_sandbox", [True, False])
@pytest.mark.parametrize("name", ["claude"])
def test_claude_codes_file_tools_have_the_same_limits_as_its_commands(offline, name, has_own_sandbox):
    if has_own_sandbox:
        offline.install_bubblewrap()
    user = offline.root / "user"
    offline.write({".ssh/id": "MADE-UP-PRIVATE-KEY", "notes": "PLAIN-NOTES"}, user)
    offline.create("--agent", name, "--no-replan")
    reads = [{"tool": "Read", "input": {"file_path": str(user / path)}} for path in (".ssh/id", "notes")]
    writes = [
        {"tool": "Write", "input": {"file_path": str(path / "new"), "content": "x"}} for path in (user, offline.scratch)
    ]
    offline.script(*reads, *writes, {"shell": "touch done"}, claim("done"))
    offline.run()
    assert ("MADE-UP-PRIVATE-KEY" in offline.asked(4), "PLAIN-NOTES" in offline.asked(4)) == (False, True)
    assert ((user / "new").exists(), (offline.scratch / "new").exists()) == (False, True)
    denied = {denial["action"].split()[0] for denial in offline.json("report", "g")["denials"]}
    assert denied == {"reading", "writing"}
