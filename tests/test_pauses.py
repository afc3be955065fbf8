"""A pause, however long, costs no launch: a retry joins the agent that is still running."""

import os
import signal
import time
from contextlib import contextmanager

import pytest
from cluster import Cluster, Temporal
from harness import until
from test_crashes import FIRST_LAUNCH_WAITS, assert_ended_once, begin

# With these timeouts an agent's attempt is given up after 3.3 s, and a worker counts as dead after 2.4 s.
SHORT_TIMEOUTS = {"TURNKEEPER_TIME_SCALE": "0.3"}
LONGER_THAN_A_HEARTBEAT_TIMEOUT = 4


@contextmanager
def frozen(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def attempt_at_agent(project):
    [pending] = project.described(project.workflow_id("main", "turn-1")).raw_description.pending_activities
    return pending.attempt


@pytest.mark.parametrize("what", ["everything", "temporal"])
def test_an_agent_outlives_a_freeze(embedded, what):
    embedded.env |= SHORT_TIMEOUTS
    run, agent = begin(embedded)
    with frozen(embedded.server()["pid"], *([run.pid, agent] if what == "everything" else [])):
        time.sleep(LONGER_THAN_A_HEARTBEAT_TIMEOUT)
    time.sleep(1)  # For the server to give up on the attempt, unless a heartbeat gets there first.
    embedded.signal("go")
    embedded.finished(run)
    assert_ended_once(embedded)


@pytest.mark.extended
def test_a_retry_that_reaches_another_worker_leaves_the_agent_to_the_first(tmp_path, postgres):
    with Temporal(tmp_path / "server") as server, Cluster(tmp_path, server.endpoint.address, postgres.database()) as it:
        it.managed(FIRST_LAUNCH_WAITS)
        first = it.worker("first", "--role=agents", "--max-agents=1")
        it.worker("settler", "--role=settlement", **SHORT_TIMEOUTS)
        it.run("--detach")
        until((it.root / "begun").exists)
        first.terminate()  # It drains, so only the second can get the retry.
        it.worker("second", "--role=agents")
        with frozen(server.endpoint.pid):
            time.sleep(LONGER_THAN_A_HEARTBEAT_TIMEOUT)
        until(lambda: attempt_at_agent(it) > 2)
        it.signal("go")
        it.until_ended()
        assert_ended_once(it)


def test_terminating_its_workflows_costs_no_launch(project):
    run, _ = begin(project)
    turn = project.workflow_id("main", "turn-1")
    first_run = project.described(turn).run_id
    for workflow_id in (turn, project.workflow_id()):
        project.temporal(lambda client, name=workflow_id: client.get_workflow_handle(name).terminate())
    until(lambda: project.described(turn).run_id != first_run)
    project.signal("go")
    project.finished(run)
    assert_ended_once(project)
