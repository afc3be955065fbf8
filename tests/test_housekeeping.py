"""`init`, `doctor`, completion, examples in `--help`, and `goal remove`."""

import re
import shlex
import shutil

import pytest
import typer
from harness import ROOT, until

from turnkeeper.cli import _app
from turnkeeper.cli.help_examples import EXAMPLES
from turnkeeper.client.config_template import write_starter
from turnkeeper.client.options import read_config

PROJECTS = {
    "pytest -q": {"pyproject.toml": "", "Makefile": "test := 1\n"},
    "uv run pytest -q": {"tests/test_a.py": "", "uv.lock": ""},
    "make test": {"Makefile": "\ufefftest: all\r\n\ttrue\r\n", "go.mod": ""},
    "CI=1 pnpm run test": {"package.json": '\ufeff{"scripts": {"test": "vitest"}}', "pnpm-lock.yaml": ""},
    "cargo test": {"Cargo.toml": "", "package.json": "[broken"},
    None: {"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\" && exit 1"}}'},
}


@pytest.mark.parametrize("check", PROJECTS)
def test_init_picks_a_check_that_suits_the_project(tmp_path, check):
    for name, text in PROJECTS[check].items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert write_starter(tmp_path).check == read_config(tmp_path).check == check


def test_what_init_writes_runs_with_every_line_switched_on_and_is_never_overwritten(project):
    project.commit({"Makefile": "test acceptance:\n\ttrue\n"})
    assert "make test" in project.cli("init").stdout
    assert project.json("run", "Do it", "--agent-command", project.agent())["action"] == "terminal_no_followup"
    file = project.repo / "turnkeeper.toml"
    file.write_text(
        text := "\n".join(line.removeprefix("# ") for line in file.read_text().split("\n") if " = " in line)
    )
    assert read_config(project.repo).max_cost == 20
    assert ("already there" in project.cli("init", code=2).stderr, file.read_text()) == (True, text)


def test_doctor_finds_each_fault_and_says_how_to_mend_it(project):
    def faults(code, **env):
        found = project.json("doctor", code=code, **env)["findings"]
        assert {each["subject"] for each in found} == {
            "git",
            "sandbox",
            "settings",
            "agents",
            "home",
            "ledger",
            "server",
        }
        return {each["subject"]: each["remedy"] for each in found if each["level"] == "problem"}

    assert faults(0) == {}
    project.write({"turnkeeper.toml": 'check = "no-such-tool"'})
    project.write({"old/git": "#!/bin/sh\necho git version 2.20.1", "old/codex": "#!/bin/sh\nexit 1"}, project.root)
    (project.root / "damaged.db").write_text("This is not a database, though it is long enough to be taken for one.")
    broken = {"PATH": f"{project.root}/old", "TURNKEEPER_LEDGER": f"sqlite:///{project.root}/damaged.db"}
    found = faults(1, TEMPORAL_TLS="true", **broken)
    assert set(found) == {"git", "settings", "agents", "ledger", "server"} and all(found.values())


def test_the_shell_completes_commands_and_goals(project):
    project.create(goal="dates")
    # It sets up the shell that runs it, so bash must stay its parent.
    project.program("bash", "-c", "turnkeeper --install-completion && true")
    for words, expected in {"stu": "stuck", "stop da": "dates", "goal rem": "remove"}.items():
        ask = f"COMP_WORDS=(turnkeeper {words}); COMP_CWORD={len(words.split())}; _turnkeeper_completion turnkeeper"
        assert project.program("bash", "-c", f". ~/.bashrc; {ask}; echo $COMPREPLY").stdout.strip() == expected


def test_every_example_in_help_and_on_the_first_page_parses(project):
    assert "turnkeeper report GOAL --markdown" in project.cli("report", "--help").stdout
    recipes = (ROOT / "docs/getting-started.md").read_text().partition("## Recipes")[2]
    for line in re.findall("^turnkeeper .*", "\n".join([*EXAMPLES.values(), recipes]), re.MULTILINE):
        command, words = typer.main.get_command(_app()), shlex.split(line.partition(">")[0], comments=True)[1:]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert command.make_context("turnkeeper", words).args == []


def test_goal_remove_clears_workspaces_and_logs_and_keeps_the_branch_and_debits(project):
    project.managed("if todo: write(todo); write('built/x'); os.chmod('built', 0o500); print('said')")
    project.commit({".gitignore": "built\n"})
    project.git("worktree", "add", "-q", "--detach", away := str(project.root / "owners-own"))
    (project.root / "owners-own").rename(project.root / "on-a-drive-that-is-away")
    assert "turnkeeper stop g" in project.cli("goal", "remove", "g", code=1).stderr
    project.run()
    before = project.landed(), project.debits(), project.checkout_state()
    for _ in range(2):
        project.cli("goal", "remove")
    assert (project.landed(), project.debits(), project.checkout_state()) == before
    assert [line.split()[0] for line in project.git("worktree", "list").splitlines()] == [str(project.repo), away]
    assert {path.name for path in project.home.glob("goals/*/*") if path.is_dir()} == {"store.git", "protected"}
    assert "Nothing has been logged" in project.cli("logs", "g").stdout

    project.cli("todo", "add", "g", "two")
    project.run()
    assert len(project.landed()) == 2


def test_goal_remove_reaches_the_workers_of_a_cluster(cluster):
    cluster.managed("print('said'); todo and write('a')")
    cluster.worker("agents", "--role=agents")
    cluster.worker("settler", "--role=settlement")
    cluster.run()
    assert [path.parts[-4] for path in sorted(cluster.root.glob("*/goals/*/check-1"))] == ["agents", "settler"]
    cluster.cli("goal", "remove", "g")
    until(lambda: list(cluster.root.glob("*/goals/*/[wt]*")) + list(cluster.root.glob("*/goals/*/check-*")) == [])
    assert "said" not in cluster.cli("logs", "g").stdout


def test_goal_remove_spares_edits_that_are_nowhere_else(project):
    project.create("--turn-timeout=3s", goal="old")
    expired = project.turn("t", goal="old").work({"only-here": "1"})["workspace"]
    until(lambda: not project.status("old")["unfinished"])
    project.cli("stop", "old")
    assert project.json("goal", "remove", "old")["left"] == [expired]
    project.git("add", ".", cwd=expired)
    project.git("commit", "-qm", "The host's own", cwd=expired)
    assert project.json("goal", "remove", "old")["left"] == [expired]

    shutil.rmtree(expired)
    project.create()
    assert project.json("goal", "remove", "old")["left"] == []
    project.cli("todo", "add", "old", "reopened")
    assert "2 Goals" in project.cli("stop", code=2).stderr
