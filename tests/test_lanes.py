"""No lane and no Goal is held up by another's slow work."""

from harness import until
from temporalio.client import WorkflowExecutionStatus as Status


def runs_of(project, goal="g"):
    async def ask(client):
        return [run async for run in client.list_workflows(f"TurnkeeperGoal = '{goal}'")]

    return [run for run in project.temporal(ask) if run.id.startswith(project.workflow_id(goal=goal))]


def test_a_free_lane_goes_on_through_continue_as_new_and_nothing_is_terminated(project):
    project.env["TURNKEEPER_HISTORY_LIMIT"] = "20"
    todos = ["slow", *(f"quick {number}" for number in range(12))]
    project.managed("if todo == 'slow': wait_for('go')", "--in-place", "--parallel=2", "--no-replan", todos=todos)
    run = project.start("run", "--goal=g")
    until(lambda: len(project.debits()) == 12)
    project.signal("go")
    project.finished(run)
    until(lambda: Status.RUNNING not in {each.status for each in runs_of(project)})
    assert {each.status for each in runs_of(project)} == {Status.COMPLETED, Status.CONTINUED_AS_NEW}
    assert len(project.launches()) == 13


def test_one_goals_wait_takes_no_settlement_slot_from_another(cluster):
    cluster.managed(goal="waits", todos=[])
    wait = f"touch {cluster.root}/polling; sleep 999"
    cluster.cli("todo", "add", "waits", "after CI", "--wait-for", wait)
    cluster.cli("todo", "skip", "waits", "todo-1")
    cluster.cli("run", "--goal=waits", "--detach")
    worker = cluster.worker("worker", "--max-settlements=1")
    until((cluster.root / "polling").exists)
    cluster.managed()
    assert cluster.run()["action"] == "terminal_no_followup"
    worker.terminate()
    cluster.finished(worker)  # A drain does not wait for the poll either.
