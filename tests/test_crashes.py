"""Kill anything: workers, supervisors and the server."""

import os
import shutil
import signal
import sqlite3
from contextlib import closing

import psutil
import pytest
from harness import is_alive, until

STEPS = ["execute", "validate", "writeback", "quota_spend"]
POINTS = [f"{when}:{step}" for step in STEPS for when in ("before", "after")]
WORK, REPLAN = "g:main:todo-1:turn-1", "g:main:replan-1:turn-2"
FIRST_LAUNCH_WAITS = """
    if launch == 1:
        write('begun'); (scratch / 'begun').touch(); wait_for('go')
    if todo: write(f'launch-{launch}')
"""


def assert_ended_once(project, launches=2):
    status = project.status()
    assert (status["action"], status["quota"]["reserved"]) == ("terminal_no_followup", 0)
    assert project.debits() == [WORK, REPLAN]
    assert project.landed() == [WORK]
    assert len(project.launches()) == status["usage"]["launches"] == launches


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.every_variant
def test_sigkill_at_any_step_of_a_work_turn_and_of_a_replan_settles_each_once(project, point):
    project.managed()
    for turn_id, launches in (("turn-1", "1"), ("turn-2", "2")):
        project.cli("run", "--goal", "g", "--max-launches", launches, code=-9, TURNKEEPER_CRASH_AT=point)
        assert project.status()["action"] != "terminal_no_followup" or point == "after:quota_spend"
        project.run(code=3 if turn_id == "turn-1" else 0)
        # Only the activity that was cut short has a second attempt.
        assert project.attempts("main", turn_id) == [(step, 1 + point.endswith(step)) for step in STEPS] or (
            point == "after:execute" and project.attempts("main", turn_id)[1:] == [(step, 1) for step in STEPS[1:]]
        )
    assert_ended_once(project)


@pytest.mark.parametrize("point", POINTS[2:])
def test_sigkill_of_a_self_driven_submit_leaves_one_command_that_finishes_it(project, point):
    project.create()
    turn = project.turn("t")
    turn.work({"a": "1"})
    turn.submit(crash=point)
    if (owed := turn.ask())["action"] != "settled":
        turn.obey(owed)
    assert project.landed() == project.debits() == ["g:a:todo-1:t"]


def test_the_settle_command_finishes_a_managed_turn_and_launches_nothing(project):
    project.managed(todos=["one", "two"])
    project.cli("run", "--goal", "g", code=-9, TURNKEEPER_CRASH_AT="after:execute")
    assert project.turn("any").obey(project.status())["action"] == "settled"
    assert (project.debits(), len(project.launches())) == ([WORK], 1)
    assert project.status()["quota"]["reserved"] == 0


@pytest.mark.quick
def test_next_workflow_run_applies_terminal_stop(project):
    project.managed()
    project.run()
    result = project.temporal(lambda client: client.get_workflow_handle(project.workflow_id("main", "turn-3")).result())
    assert (result, project.attempts("main", "turn-3")) == ("terminal_no_followup", [])
    assert_ended_once(project)


def begin(project, script=FIRST_LAUNCH_WAITS):
    project.managed(script)
    run = project.start("run", "--goal", "g")
    until((project.root / "begun").exists)
    return run, project.launches()[0]["pid"]


@pytest.mark.quick
def test_worker_killed_during_the_agent_ends_it_and_the_retry_keeps_its_work(project):
    run, agent = begin(project)
    run.kill()
    until(lambda: not is_alive(agent))
    project.run()
    assert_ended_once(project, launches=3)
    assert project.files() == ["README", "begun", "launch-2"]


def test_agent_that_wrote_its_result_is_not_run_again(project):
    run, _ = begin(project, "if todo: write('a'); report('done'); (scratch / 'begun').touch(); wait_for('never')")
    run.kill()
    project.run()
    assert_ended_once(project)


def test_agent_whose_supervisor_is_killed_too_is_gone_before_the_retry(project):
    # A process that has ended has no command line, even before it is collected.
    is_running = "bool(subprocess.run(['cat', f'/proc/{first}/cmdline'], capture_output=True).stdout)"
    script = FIRST_LAUNCH_WAITS + f"    if launch == 2: write('beside', str({is_running}))"
    first = "    first = str(json.loads((scratch / 'launches.jsonl').read_text().splitlines()[0])['pid'])"
    run, agent = begin(project, f"\n{first}{script}")
    [supervisor] = psutil.Process(run.pid).children()
    supervisor.suspend()
    run.kill()
    supervisor.kill()
    assert is_alive(agent)
    project.run()
    assert project.git("show", "turnkeeper/g:beside") == "False"


def test_server_killed_during_a_turn_is_restarted(embedded):
    run, _ = begin(embedded)
    os.kill(embedded.server()["pid"], signal.SIGKILL)
    embedded.signal("go")
    embedded.finished(run)
    assert_ended_once(embedded)


@pytest.mark.parametrize("store", ["kept", "wiped", "unreadable"])
def test_server_and_worker_killed_together_carry_on_from_the_ledger(embedded, store):
    embedded.managed()
    embedded.cli("run", "--goal", "g", code=-9, TURNKEEPER_CRASH_AT="after:writeback")
    os.kill(server := embedded.server()["pid"], signal.SIGKILL)
    until(lambda: not is_alive(server))
    if store == "wiped":
        shutil.rmtree(embedded.home / "temporal")
    elif store == "unreadable":
        for part in (embedded.home / "temporal").glob("store.db*"):
            part.write_bytes(b"")
    embedded.run()
    assert_ended_once(embedded)


def freeze(project, process):
    """Stop it at a moment when it has no lock on the ledger, which would hold up everyone."""
    while True:
        process.send_signal(signal.SIGSTOP)
        until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
        with closing(sqlite3.connect(project.home / "ledger.db", timeout=0)) as ledger:
            try:
                ledger.execute("BEGIN EXCLUSIVE")
                return
            except sqlite3.OperationalError:
                process.send_signal(signal.SIGCONT)


@pytest.mark.extended
def test_frozen_worker_is_replaced_and_cannot_write_once_thawed(project):
    project.env["TURNKEEPER_TIME_SCALE"] = "0.5"
    frozen, agent = begin(project)
    freeze(project, frozen)
    project.run()
    assert not is_alive(agent)
    first, second, _ = project.launches()
    assert first["workspace"] != second["workspace"]
    written = [event for event in project.events() if event["kind"] != "UsageRecorded"]

    frozen.send_signal(signal.SIGCONT)
    project.finished(frozen)
    assert [event for event in project.events() if event["kind"] != "UsageRecorded"] == written
    assert_ended_once(project, launches=3)
    assert project.files() == ["README", "launch-2"]


@pytest.mark.extended
def test_ten_runs_at_once_make_one_goal_and_one_agent_even_if_the_holder_dies(embedded):
    command = ["run", "The objective", "--check", "true", "--agent-command", embedded.agent(FIRST_LAUNCH_WAITS)]
    runs = [embedded.start(*command) for _ in range(10)]
    until(lambda: all("Temporal UI" in run.output.read_text() for run in runs))
    until((embedded.root / "begun").exists)
    [launch] = embedded.launches()
    holder = next(run for run in runs if run.pid in [p.pid for p in psutil.Process(launch["pid"]).parents()])
    holder.kill()
    for run in runs:
        embedded.finished(run, code=-9 if run is holder else 0)
    [goal] = embedded.json("status")
    assert (goal["quota"]["spent"], len(embedded.launches()), len(embedded.landed(goal["goal_id"]))) == (2, 3, 1)


@pytest.mark.extended
def test_many_turns_keep_prompts_and_histories_small_and_commands_apply_once(project):
    project.env["TURNKEEPER_HISTORY_LIMIT"] = "100"
    script = "if launch == 2: (scratch / 'begun').touch(); wait_for('go')"
    project.managed(script, "--in-place", "--quota", "500/1h", todos=[f"item {n:03}" for n in range(40)])
    run = project.start("run", "--goal", "g")
    until((project.root / "begun").exists)
    project.cli("note", "g", "a one-off remark")
    project.signal("go")
    for number in range(8):  # These fall on both sides of a continue-as-new.
        until(lambda number=number: len(project.launches()) > 3 + 4 * number)
        project.cli("todo", "add", "g", f"added {number}")
    project.finished(run)
    project.run()  # The last Todo may have come after the end.

    launches = project.launches()
    titles = [launch["todo"]["title"] for launch in launches if launch["todo"]]
    assert titles == [f"item {n:03}" for n in range(40)] + [f"added {n}" for n in range(8)]
    assert [number for number, launch in enumerate(launches, 1) if "one-off" in launch["prompt"]] == [3]
    assert "The objective" in launches[39]["prompt"]
    assert len(launches[39]["prompt"]) <= len(launches[15]["prompt"]) + 20
    assert max(launch["bytes"] for launch in launches) < 2000

    async def lengths(client):
        runs = client.list_workflows(f"WorkflowId = '{project.workflow_id()}'")
        return [run.history_length async for run in runs]

    found = project.temporal(lengths)
    assert len(found) > 3
    assert max(found) < 150


@pytest.mark.extended
def test_a_run_whose_home_is_deleted_exits_and_leaves_no_server(embedded):
    run, agent = begin(embedded)
    server = embedded.server()["pid"]
    embedded.home.rename(embedded.root / "deleted")
    embedded.finished(run, code=1)
    assert "was deleted" in run.output.read_text()
    until(lambda: not is_alive(server) and not is_alive(agent))
    assert not (embedded.home / "temporal").exists()


def test_first_ctrl_c_lets_the_turn_finish(project):
    run, _ = begin(project)
    run.send_signal(signal.SIGINT)
    until(lambda: "Ctrl-C again" in run.output.read_text())
    project.signal("go")
    project.finished(run, code=3)
    assert (project.debits(), len(project.launches())) == ([WORK], 1)
    project.run()
    assert_ended_once(project)


def test_second_ctrl_c_ends_the_agent_at_once_and_run_carries_on_later(project):
    run, agent = begin(project)
    run.send_signal(signal.SIGINT)
    until(lambda: "Ctrl-C again" in run.output.read_text())
    run.send_signal(signal.SIGINT)
    project.finished(run, code=3)
    assert not is_alive(agent)
    project.run()
    assert_ended_once(project, launches=3)
