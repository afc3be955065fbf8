"""`run` and its neighbours, as a person uses them."""

import json
import os
import pty
import subprocess
import sys
import urllib.request
from contextlib import suppress

import pytest
from harness import BIN, PATIENCE, Project, is_alive, until

from turnkeeper.worker import server_watcher


def test_run_needs_no_set_up_and_says_where_to_look(embedded):
    done = embedded.cli("run", "Make the parser accept dates", "--agent-command", embedded.agent(), "--check", "true")
    [goal] = embedded.json("status")
    assert goal["goal_id"].startswith("make-the-parser-accept-dates-")
    assert f"turnkeeper/{goal['goal_id']}" in done.stdout
    ui = f"http://127.0.0.1:{embedded.server()['ui_port']}"
    assert ui in done.stdout

    def is_listed():
        with suppress(OSError):  # The UI can answer 503 just after the server has started.
            listing = urllib.request.urlopen(f"{ui}/api/v1/namespaces/default/workflows", timeout=PATIENCE)
            return b"TurnWorkflow" in listing.read()

    until(is_listed)
    assert embedded.home.stat().st_mode & 0o077 == 0

    steps = [line for line in map(json.loads, done.stderr.splitlines()) if line.get("turn") == "turn-1"]
    assert [line["step"] for line in steps] == ["admit", "execute", "validate", "writeback", "quota_spend"]
    assert {(line["goal"], line["effect_id"]) for line in steps} == {(goal["goal_id"], embedded.debits()[0])}

    server = embedded.server()["pid"]
    assert [embedded.json("down")["stopped"] for _ in range(2)] == [True, False]
    until(lambda: not is_alive(server))
    assert embedded.status(goal["goal_id"])["action"] == "terminal_no_followup"
    assert embedded.json("down")["stopped"] is False


def test_logs_are_readable_on_a_terminal(project):
    project.managed()
    screen, terminal = pty.openpty()
    env = project.env | {"TURNKEEPER_LOG_LEVEL": "info", "NO_COLOR": "1"}
    subprocess.run([BIN / "turnkeeper", "run", "--goal=g"], env=env, stderr=terminal, check=True, timeout=PATIENCE)
    assert "effect_id='g:main:todo-1:turn-1'" in os.read(screen, 4096).decode()


@pytest.mark.extended
def test_two_homes_share_nothing(embedded, tmp_path_factory):
    with Project(tmp_path_factory.mktemp("other")) as other:
        for project in (embedded, other):
            project.managed()
            project.run()
            assert len(project.launches()) == 2
        assert not set(embedded.server().values()) & set(other.server().values())


def test_the_server_exits_once_nothing_uses_it(embedded):
    embedded.managed("(scratch / 'begun').touch(); wait_for('go'); write('a')")
    run = embedded.start("run", "--goal", "g")
    until((embedded.root / "begun").exists)
    server, folder = embedded.server()["pid"], embedded.home / "temporal"
    with (folder / "server.lock").open("rb") as lock:
        impatient = subprocess.Popen([sys.executable, server_watcher.__file__, folder, str(server), "0.1"], stdin=lock)
    embedded.signal("go")
    embedded.finished(run)
    assert embedded.server()["pid"] == server
    assert impatient.wait(PATIENCE) == 0
    until(lambda: not is_alive(server))


def test_the_same_command_again_carries_on_and_prints_what_it_changes(project):
    command = ["run", "Do it", "--todo=one", "--todo=two", "--agent-command", project.agent(), "--check=true"]
    project.cli(*command, "--max-launches=1", "--turn-timeout=5m", code=3)
    again = project.cli(*command, "--todo=three", "--max-launches=9").stdout
    assert "max-launches: 1 -> 9" in again and "Added todo-3: three" in again and "turn-timeout" not in again
    [goal] = project.json("status")
    assert [todo["title"] for todo in project.json("todo", "list", goal["goal_id"])] == ["one", "two", "three"]
    assert goal["usage"]["launches"] == 4


def test_settings_come_from_the_file_and_options_outrank_it_until_it_is_edited(project):
    settings = f'objective = "Do it"\ngoal = "g"\nagent-command = "{project.agent()}"\ncheck = "true"\n'
    config = project.repo / "turnkeeper.toml"
    config.write_text(settings + "max_launches = 1", encoding="utf-8-sig", newline="\r\n")
    (inner := project.repo / "docs").mkdir()
    assert project.json("run", code=3, cwd=inner)["limits"]["launches"] == 1
    assert project.json("run", "--max-launches=5")["limits"]["launches"] == 5
    assert project.run()["limits"]["launches"] == 5
    config.write_text(settings + "max_launches = 7")
    assert project.run(cwd=project.root)["limits"]["launches"] == 7
    assert project.json("goal", "create", "Something else")["goal_id"].startswith("something-else")
    assert project.files() == ["README", "todo-1"]


def test_the_files_todos_stay_with_its_own_goal_and_a_subfolder_names_the_same_goal(project):
    project.commit({"turnkeeper.toml": 'check = "true"\ntodo = ["filed"]', "docs/index": ""})
    project.create(todos=["mine"])
    assert [todo["title"] for todo in project.json("goal", "create", "--goal", "g")["todos"]] == ["mine"]
    (project.repo / "turnkeeper.toml").unlink()
    folders = (project.repo, project.repo / "docs")
    assert len({project.json("goal", "create", "Do", "--check=true", cwd=cwd)["goal_id"] for cwd in folders}) == 1


@pytest.mark.extended
def test_no_wait_returns_and_a_waiting_run_wakes_by_timer_and_by_the_owner(project):
    script = "if todo == 'one' and not turn['notes']: report('blocked', question='Which?')\nelif todo: write(todo)"
    project.managed(script, "--quota", "1/2s", todos=["one", "two"])
    assert project.run("--no-wait", code=3)["gates"][0]["question"] == "Which?"
    run = project.start("run", "--goal", "g")
    until(lambda: "Temporal" in run.output.read_text() or "branch" in run.output.read_text())
    project.cli("answer", "g", "gate-1", "This one")
    project.finished(run)
    assert project.files() == ["README", "one", "two"]


@pytest.mark.extended
def test_detach_returns_and_the_goal_carries_on(embedded):
    embedded.managed("wait_for('go'); write('a')")
    pid = embedded.run("--detach")["pid"]
    assert embedded.debits() == []
    embedded.signal("go")
    until(lambda: not is_alive(pid))
    assert embedded.status()["action"] == "terminal_no_followup"


@pytest.mark.extended
def test_worker_carries_on_started_goals_and_owed_turns_and_nothing_else(project):
    project.managed()
    project.managed(goal="never-started")
    project.cli("run", "--goal", "g", code=-9, TURNKEEPER_CRASH_AT="after:validate")
    project.create(goal="self-driven")
    turn = project.turn("t", goal="self-driven")
    turn.work({"a": "1"})
    turn.submit(crash="after:writeback")
    worker = project.start("worker")
    until(lambda: len(project.debits()) == 3)
    project.cli("todo", "add", "g", "two")
    until(lambda: len(project.debits()) == 5)
    worker.terminate()
    project.finished(worker)
    assert project.status("never-started")["usage"]["launches"] == 0
