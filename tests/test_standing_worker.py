"""A standing worker takes a Goal up, lets it go, and leaves none of its workflows behind."""

import asyncio
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import pytest
import temporalio.worker
from cluster import Temporal
from harness import PATIENCE, Project, is_alive, until
from rules import Rules
from temporalio.client import Client
from temporalio.client import WorkflowExecutionStatus as Status

import turnkeeper
from turnkeeper.activities.context import ActivityContext
from turnkeeper.settings import Settings
from turnkeeper.worker.connection import Connection
from turnkeeper.worker.goal_watcher import GoalWatcher
from turnkeeper.worker.worker import ALL_ROLES, Worker


def is_served(project):
    with closing(sqlite3.connect(project.home / "ledger.db", timeout=60)) as ledger:
        return bool(ledger.execute("SELECT 1 FROM workers WHERE subject = ?", [project.workflow_id()]).fetchone())


def goal_workflow_status(project):
    return project.described(project.workflow_id()).status


def leave_waiting(project, *options):
    """Leave a started Goal that waits for its Quota, with its workflow open and no process to serve it."""
    project.managed("if todo: write('a')", "--quota=0/1h", *options)
    project.run("--no-wait", code=3)
    assert goal_workflow_status(project) == Status.RUNNING


@pytest.mark.extended
def test_a_waiting_goal_that_is_stopped_has_its_workflow_ended(project):
    leave_waiting(project)
    project.start("worker")
    project.cli("stop", "g")
    until(lambda: goal_workflow_status(project) == Status.COMPLETED)
    until(lambda: not is_served(project))


@pytest.mark.extended
def test_a_goal_that_was_stopped_while_its_cluster_had_no_worker_has_its_workflow_ended(cluster):
    worker = cluster.worker("first")
    leave_waiting(cluster)
    until(lambda: cluster.described(cluster.workflow_id()).history_length > 4)
    worker.terminate()
    cluster.finished(worker)
    cluster.cli("stop", "g")
    cluster.worker("second")
    until(lambda: goal_workflow_status(cluster) == Status.COMPLETED)


@pytest.mark.extended
def test_a_goal_whose_folder_is_deleted_is_let_go(project):
    folder = project.root / "folder"
    folder.mkdir()
    agent = project.agent("wait_for('go')")
    options = "--goal=g", "--in-place", "--check=true", "--todo=one", "--agent-command", agent
    project.cli("run", "The objective", *options, "--quota=0/1h", "--no-wait", code=3, cwd=folder)
    project.cli("goal", "create", "--goal=g", "--quota=9/1h", cwd=folder)
    project.start("worker")
    until(project.launches)
    shutil.rmtree(folder)
    project.cli("stop", "g")
    until(lambda: not is_served(project))


@pytest.mark.extended
def test_a_goal_that_moves_to_the_cluster_while_it_waits_goes_on(cluster):
    queue = cluster.env.pop("TURNKEEPER_TASK_QUEUE")
    leave_waiting(cluster, "--remote=none")
    cluster.env["TURNKEEPER_TASK_QUEUE"] = queue
    cluster.cli("goal", "create", "--goal=g", "--remote=origin", "--quota=9/1h")
    cluster.worker("worker")
    cluster.until_ended()


@pytest.mark.extended
def test_a_goal_that_gets_work_while_temporal_is_down_goes_on_once_it_is_back(tmp_path):
    with Temporal(tmp_path / "server") as temporal, Project(tmp_path, TEMPORAL_ADDRESS=temporal.endpoint.address) as it:
        leave_waiting(it)
        worker = it.start("worker")
        until(lambda: "Serving" in worker.output.read_text())
        time.sleep(1)  # It connects a second time.
        temporal.stop()
        it.cli("goal", "create", "--goal=g", "--quota=9/1h")
        time.sleep(25)  # Longer than Temporal's SDK tries to start a worker.
        temporal.start()
        until(lambda: len(it.debits()) == 2 or worker.poll() is not None)
        assert worker.poll() is None, worker.output.read_text()


@pytest.mark.extended
def test_ctrl_c_ends_a_run_that_is_waiting_for_temporal(tmp_path):
    with Temporal(tmp_path / "server") as temporal, Project(tmp_path, TEMPORAL_ADDRESS=temporal.endpoint.address) as it:
        leave_waiting(it)
        it.cli("goal", "create", "--goal=g", "--quota=1/1h")
        run = it.start("run", "--goal=g")
        until(it.debits)  # Its workers have all started, and now it waits for the Quota again.
        temporal.stop()
        until(lambda: "waiting for a server" in run.output.read_text())
        run.send_signal(signal.SIGINT)
        it.finished(run, code=3)


async def test_a_goal_that_was_let_go_twice_at_once_can_be_served_again(tmp_path, shared_server):
    rules = Rules(tmp_path, goal="let-go-twice")
    await rules.configure("one")
    goal, client = await rules.ledger.goal(rules.goal), await Client.connect(shared_server)
    worker = Worker(ActivityContext(Settings.from_environment(tmp_path), rules.ledger), Connection(client, None))
    await worker.serve_goal(goal, ALL_ROLES)

    async def let_go_and_serve_again():
        await worker.stop_serving(goal.ref.workflow_id)
        await worker.serve_goal(goal, ALL_ROLES)

    try:
        for _ in range(5):
            await asyncio.sleep(0.2)  # A worker that has begun to poll takes longer to stop.
            await asyncio.gather(let_go_and_serve_again(), let_go_and_serve_again())
        await worker.check()
        assert worker.roles_for(goal) == ALL_ROLES
    finally:
        await worker.close(at_once=True)
        await rules.ledger.close()


async def test_the_time_for_which_a_laptop_slept_counts_toward_a_wait(rules, monkeypatch):
    await rules.configure("one")
    visits, clock = asyncio.Queue(), time.clock_gettime

    async def visit(goal_id):
        visits.put_nowait(goal_id)
        return 3600

    watcher = asyncio.create_task(GoalWatcher(rules.ledger, visit).run())
    await visits.get()
    # After a sleep, only this clock has moved.
    monkeypatch.setattr(time, "clock_gettime", lambda kind: clock(kind) + (3600 if kind == time.CLOCK_BOOTTIME else 0))
    assert await asyncio.wait_for(visits.get(), PATIENCE) == rules.goal
    watcher.cancel()
    await asyncio.wait([watcher])


@pytest.mark.extended
async def test_a_programs_own_worker_ends_its_checks_when_it_shuts_down(sdk, monkeypatch):
    monkeypatch.setenv("TURNKEEPER_TASK_QUEUE", queue := f"own-{sdk.root.name}")
    check = f"[ ! -e a ] || {{ echo $$ > {sdk.root}/new; mv {sdk.root}/new {sdk.root}/pid; exec sleep 999; }}"
    client = await Client.connect(sdk.env["TEMPORAL_ADDRESS"])
    async with (
        temporalio.worker.Worker(client, task_queue=queue, plugins=[turnkeeper.TurnkeeperPlugin()]),
        turnkeeper.connect(temporal=client) as keeper,
    ):
        goal = await keeper.create_goal("The objective", agent_command="touch a", check=check, no_sandbox=True)
        await goal.start()
        await asyncio.to_thread(until, (sdk.root / "pid").exists)
    await asyncio.to_thread(until, lambda: not is_alive(int((sdk.root / "pid").read_text())))
