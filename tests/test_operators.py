"""Stuck Turns, and what an operator can do to a workflow."""

import asyncio
import os
import subprocess
from datetime import datetime, timedelta
from urllib.parse import quote

import pytest
from browser import browser_page
from harness import ROOT, until
from playwright.sync_api import expect
from temporalio import workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker
from test_cluster import REPLAN, WORK, metric

import turnkeeper
from turnkeeper.worker.server import free_port
from turnkeeper.worker.stuck import is_executing

STUCK_QUERY = "TurnkeeperStuck = true AND ExecutionStatus = 'Running'"
STEPS = ["execute", "validate", "writeback", "quota_spend"]


@pytest.fixture
def operator(cluster, temporal_command):
    def run(*arguments):
        done = subprocess.run([temporal_command, *arguments], env=cluster.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return run


def flagged(cluster):
    async def ask(client):
        return [found.id async for found in client.list_workflows(STUCK_QUERY)]

    return cluster.temporal(ask)


def stuck_by(cluster, cause):
    return until(lambda: [turn for turn in cluster.json("stuck") if turn["cause"] == cause and turn["effect_id"]])[0]


async def first_delay(keeper):
    (caught_up := asyncio.Event()).set()
    delays = [entry.at async for entry in keeper.goal("g").events(until=caught_up) if entry.kind == "TurnDelayed"]
    return pytest.approx(delays[0], abs=timedelta(milliseconds=1))


@pytest.mark.extended
def test_a_rejected_push_is_found_by_stuck_and_in_the_temporal_ui_and_settles_once_mended(cluster):
    cluster.managed()
    cluster.reject_pushes()
    cluster.worker("worker", "--listen", str(port := free_port()))
    cluster.run("--detach")
    workflow_id = cluster.workflow_id("main", "turn-1")
    until(lambda: workflow_id in flagged(cluster))
    until(lambda: cluster.described(workflow_id).search_attributes.get("TurnkeeperStep") == ["writeback"])
    assert cluster.described(workflow_id).search_attributes["TurnkeeperGoal"] == ["g"]
    turn = stuck_by(cluster, "step_failing")
    assert (turn["effect_id"], turn["step"], turn["attempts"] > 1) == (WORK, "writeback", True)
    assert datetime.fromisoformat(turn["since"]) == cluster.sdk(first_delay)
    assert "The branch is frozen" in turn["last_error"] and turn["link"] in cluster.cli("stuck").stdout
    until(lambda: metric(port, "turnkeeper_delayed_turns") == 1)
    assert metric(port, "turnkeeper_oldest_unsettled_turn_seconds") > 0
    assert STUCK_QUERY in (ROOT / "docs/runbook.md").read_text()

    with browser_page(viewport={"width": 1280, "height": 1000}) as page:
        page.goto(f"{turn['link'].rpartition('/')[0]}?query={quote(STUCK_QUERY)}")
        page.get_by_role("link", name=workflow_id).click()
        page.get_by_role("tab", name="Pending Activities").click()
        expect(page.get_by_text("The branch is frozen").first).to_be_visible()
        expect(page.get_by_text("writeback", exact=True).first).to_be_visible()
        page.goto(turn["link"])
        expect(page.get_by_role("tab", name="Pending Activities")).to_be_visible()
        if picture := os.environ.get("STUCK_PICTURE"):
            page.get_by_role("tab", name="Pending Activities").click()
            expect(page.get_by_text("The branch is frozen").first).to_be_visible()
            page.screenshot(path=picture, clip={"x": 0, "y": 0, "width": 1280, "height": 650})

    cluster.signal("mended")
    cluster.until_ended()
    assert (cluster.landed(), cluster.debits(), cluster.json("stuck")) == ([WORK], [WORK, REPLAN], [])
    until(lambda: workflow_id not in flagged(cluster))
    until(lambda: metric(port, "turnkeeper_oldest_unsettled_turn_seconds") == 0)


HOLDER = """
import asyncio, sys, turnkeeper
from pathlib import Path
from turnkeeper.activities import definitions

def held(step):
    async def wait_then_run(context, ref):
        if step.__name__ in ref.goal_id and ref.turn_id == TURN[step.__name__ in ("execute", "validate")]:
            Path(sys.argv[1], f"at-{ref.goal_id}").touch()
            while not Path(sys.argv[1], f"go-{ref.goal_id}").exists():
                await asyncio.sleep(0.05)
        return await step(context, ref)
    return wait_then_run

TURN = ["turn-2", "turn-1"]
for name in sys.argv[2:]:
    setattr(definitions, name, held(getattr(definitions, name)))

async def main():
    async with turnkeeper.connect() as keeper:
        await keeper.serve(max_agents=40, max_settlements=40)

asyncio.run(main())
"""


@pytest.mark.extended
def test_terminate_reset_and_complete_at_every_step_charge_once_and_land_nothing_unchecked(cluster, operator):
    """Each Goal's first Turn fails its check. The operator meets that one at the first two steps, else the next."""
    acts = {
        "terminate": lambda name, step: ["workflow", "terminate", "-w", name],
        "reset": lambda name, step: ["workflow", "reset", "-w", name, "--type=FirstWorkflowTask", "--reason=test"],
        "complete": lambda name, step: [
            "activity",
            "complete",
            "-w",
            name,
            f"--activity-id={step}",
            '--result="settle"',
        ],
        "lie": lambda name, step: ["activity", "complete", "-w", name, f"--activity-id={step}", '--result="settled"'],
        "cancel": lambda name, step: ["workflow", "cancel", "-w", name],
        "reset-goal": lambda name, step: acts["reset"](name.partition(":")[0], step),
    }
    goals = {f"{act}.{step}": (act, step) for act in acts for step in STEPS}
    script = "if todo: write('a'); write('bad') if turn['turn_instance_id'] == 'turn-1' else os.remove('bad')"
    options = {"folder": cluster.repo, "agent_command": cluster.agent(script), "check": "test ! -e bad"}

    async def start_all(keeper):
        for goal in goals:
            await (await keeper.create_goal("The objective", goal_id=goal, **options)).start()

    cluster.sdk(start_all)
    cluster.start_program("-c", HOLDER, cluster.root, *STEPS, TURNKEEPER_HOME=str(cluster.root / "worker"))
    for goal, (act, step) in goals.items():
        until((cluster.root / f"at-{goal}").exists)
        turn = "turn-1" if step in STEPS[:2] else "turn-2"
        operator(*acts[act](cluster.workflow_id("main", turn, goal=goal), step))
        cluster.signal(f"go-{goal}")
    until(lambda: {status["action"] for status in cluster.json("status")} == {"terminal_no_followup"})
    debits = cluster.debits()
    for goal in goals:
        work = f"{goal}:main:todo-1:turn-2"
        assert [debit for debit in debits if debit.startswith(f"{goal}:")] == [work, f"{goal}:main:replan-1:turn-3"]
        assert (cluster.landed(goal), cluster.files(goal)) == ([work], ["README", "a"])


@pytest.mark.extended
def test_no_worker_is_said_at_once_by_status_run_and_stuck(cluster):
    cluster.managed()
    assert cluster.status()["no_worker"] is None
    assert "No worker is polling" in cluster.cli("run", "--goal=g", "--detach").stdout
    assert [turn["cause"] for turn in cluster.json("stuck")] == ["no_worker"]
    cluster.worker("settler", "--role=settlement")
    turn = stuck_by(cluster, "no_worker")
    assert turn["step"] == "execute"
    until(lambda: "for agents." in cluster.cli("status", "g").stdout)
    until(lambda: turn["workflow_id"] in flagged(cluster))
    cluster.worker("agents", "--role=agents")
    cluster.until_ended()
    assert cluster.status()["no_worker"] is None


def test_no_worker_is_said_of_a_laptops_goal_as_soon_as_its_run_has_died(project):
    project.managed()
    project.cli("run", "--goal=g", code=-9, TURNKEEPER_CRASH_AT="after:validate")
    assert "turnkeeper run --goal g" in project.status()["no_worker"]
    assert [(turn["step"], turn["cause"]) for turn in project.json("stuck")] == [("writeback", "no_worker")]


@pytest.mark.extended
def test_a_paused_step_is_listed_and_retry_lets_it_go_on(cluster, operator):
    cluster.managed()
    cluster.reject_pushes()
    cluster.worker("worker")
    cluster.run("--detach")
    turn = stuck_by(cluster, "step_failing")
    operator("activity", "pause", "-w", turn["workflow_id"], "--activity-id=writeback")
    until(lambda: not is_executing(cluster.described(turn["workflow_id"])))
    cluster.signal("mended")
    assert stuck_by(cluster, "paused")["effect_id"] == WORK
    until(lambda: f"turnkeeper stuck --retry {WORK}" in str(cluster.status()["needs"]))
    assert cluster.json("stuck", "--retry", "g:main:todo-9:turn-9", code=2)["error"]["code"] == "bad_input"
    cluster.cli("stuck", "--retry", WORK)
    cluster.until_ended()
    assert cluster.debits() == [WORK, REPLAN]


@workflow.defn(name="TurnWorkflow", sandboxed=False)
class TurnOfAnotherVersion:
    @workflow.run
    async def run(self, order):
        await workflow.sleep(3600)


@pytest.mark.extended
async def test_a_workflow_that_cannot_be_replayed_shows_in_status_and_retry_replaces_it(cluster, monkeypatch):
    cluster.managed()
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    async with turnkeeper.connect() as keeper:
        turn = await keeper.goal("g").start_turn("t")
        client = (await keeper._session.worker()).client
        options = {"workflows": [TurnOfAnotherVersion], "workflow_runner": UnsandboxedWorkflowRunner()}
        handle = client.get_workflow_handle(cluster.workflow_id("sdk", "t"))
        async with Worker(client, task_queue=cluster.env["TURNKEEPER_TASK_QUEUE"], max_cached_workflows=0, **options):
            while (await handle.describe()).history_length < 5:
                await asyncio.sleep(0.02)
        await handle.signal("stuck", False)  # So that it has a workflow task to fail.
        cluster.worker("worker")
        until(lambda: "workflow task keeps failing" in str(cluster.status()["unfinished"]))
        await keeper.retry(stuck_by(cluster, "workflow_failing")["effect_id"])
        assert (await turn.result()).action == "settled"


@workflow.defn(name="GoalWorkflow", sandboxed=False)
class GoalOfAnotherVersion:
    @workflow.run
    async def run(self, goal):
        await workflow.sleep(3600)


def test_a_goals_workflow_that_cannot_be_replayed_gives_way_to_a_new_one(project):
    project.managed()
    name = project.workflow_id()

    async def start_another_version(client):
        options = {"workflows": [GoalOfAnotherVersion], "workflow_runner": UnsandboxedWorkflowRunner()}
        async with Worker(client, task_queue=f"{name}:goal", max_cached_workflows=0, **options):
            goal = {"goal_id": "g", "nonce": name.partition("@")[2]}
            handle = await client.start_workflow("GoalWorkflow", goal, id=name, task_queue=f"{name}:goal")
            while (await handle.describe()).history_length < 5:
                await asyncio.sleep(0.02)

    project.temporal(start_another_version)
    assert project.run()["action"] == "terminal_no_followup"


@pytest.mark.extended
def test_a_namespace_without_the_search_attributes_works_and_one_command_adds_them(cluster, operator):
    cluster.env["TEMPORAL_NAMESPACE"] = name = cluster.env["TURNKEEPER_TASK_QUEUE"]
    operator("operator", "namespace", "create", "-n", name)
    cluster.managed()
    until(lambda: cluster.cli("run", "--goal=g", "--detach", code=None).returncode == 0)
    cluster.reject_pushes()
    cluster.worker("worker")
    turn = stuck_by(cluster, "step_failing")
    assert f"/namespaces/{name}/" in turn["link"]
    assert len(cluster.json("register")["added"]) == 3
    until(lambda: cluster.json("register")["added"] == [])
    until(lambda: "TurnkeeperStuck" in cluster.described(turn["workflow_id"]).search_attributes)
    cluster.signal("mended")
    cluster.until_ended()
