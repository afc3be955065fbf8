"""What the Temporal UI says of a Turn is true."""

import pytest
from cluster import Cluster, Postgres
from harness import Project, until
from test_cluster import last_failure
from test_operators import flagged, stuck_by


@pytest.fixture(scope="module")
def ended(tmp_path_factory, shared_server):
    """A Goal whose Turns were: one that failed its check, one that settled, the replan, and the terminal stop."""
    with Project(tmp_path_factory.mktemp("ended"), TEMPORAL_ADDRESS=shared_server) as project:
        project.managed("if launch == 1: write('bad')\nelif todo: os.remove('bad'); write('a')", check="test ! -e bad")
        project.run()
        yield project


def result(project, turn):
    return project.temporal(lambda client: client.get_workflow_handle(project.workflow_id("main", turn)).result())


def test_a_failed_turns_result_says_why(ended):
    assert result(ended, "turn-1") == "closed: the check failed"


def test_a_settled_turns_result_says_so(ended):
    assert result(ended, "turn-2") == "settled"


def test_a_turns_steps_name_its_todo(ended):
    summaries = [event.user_metadata.summary.data for event in ended.history("main", "turn-2").events]
    assert b'"The agent works on todo-1"' in summaries


def test_the_last_workflow_is_labelled_as_the_terminal_stop(ended):
    attributes = ended.described(ended.workflow_id("main", "turn-4")).search_attributes
    assert attributes["TurnkeeperStep"] == ["terminal_stop"]


@pytest.mark.extended
def test_a_slow_healthy_turn_shows_its_step_and_gets_no_signal(project):
    project.managed("time.sleep(20); write('a'); (scratch / 'hold').touch()", check=project.held_check())
    project.start("run", "--goal=g")
    until((project.root / "checking").exists)
    assert project.described(project.workflow_id("main", "turn-1")).search_attributes["TurnkeeperStep"] == ["validate"]
    events = project.history("main", "turn-1").events
    assert not any(event.HasField("workflow_execution_signaled_event_attributes") for event in events)


@pytest.mark.extended
def test_a_turn_that_moves_again_gets_no_event_named_stuck(cluster):
    cluster.managed("wait_for('go')")
    cluster.worker("settler", "--role=settlement")
    cluster.run("--detach")
    workflow_id = cluster.workflow_id("main", "turn-1")
    until(lambda: workflow_id in flagged(cluster))
    cluster.worker("agents", "--role=agents")
    until(lambda: workflow_id not in flagged(cluster))
    signals = [event.workflow_execution_signaled_event_attributes for event in cluster.history("main", "turn-1").events]
    assert [signal.signal_name for signal in signals if signal.signal_name][-1] == "moving_again"


def test_a_goal_with_no_workflow_yet_gets_no_link(cluster):
    cluster.managed()
    cluster.run("--detach")
    assert [(entry["cause"], entry["link"]) for entry in cluster.json("stuck")] == [("no_worker", None)]


@pytest.mark.extended
def test_retry_says_when_no_worker_is_there_to_take_it(cluster):
    cluster.managed()
    cluster.reject_pushes()
    settler = cluster.worker("settler", "--role=settlement")
    cluster.worker("agents", "--role=agents")
    cluster.run("--detach")
    turn = stuck_by(cluster, "step_failing")
    settler.terminate()
    cluster.finished(settler)
    said = cluster.cli("stuck", "--retry", turn["effect_id"]).stdout
    assert "cannot be tried again yet" in said
    assert "--role settlement" in said


@pytest.mark.extended
def test_a_ledger_that_is_down_is_named_in_the_pending_activity(tmp_path, shared_server):
    with Postgres(tmp_path / "pg") as postgres, Cluster(tmp_path, shared_server, postgres.database(), "down") as it:
        it.managed()
        it.reject_pushes()
        it.worker("worker")
        it.run("--detach")
        workflow_id = stuck_by(it, "step_failing")["workflow_id"]
        postgres.stop()
        try:
            until(lambda: last_failure(it, workflow_id).startswith("The ledger postgresql://"))
        finally:
            postgres.start()
