"""Routines on real workers and a real Temporal server, with their Schedules."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from browser import browser_page
from cluster import Temporal
from harness import WRITES_A_FILE, Project, until
from playwright.sync_api import expect
from test_web import open_ui

from turnkeeper.core.events import KINDS

pytestmark = pytest.mark.extended


def add(project, script, every, *options):
    agent = ["--agent-command", project.agent(script), "--check", "true"]
    return project.json("routine", "add", "r", "Tidy up", "--every", every, *agent, *options)


def add_a_day_ago(project, script, **options):
    """An hourly routine, whose next time is half an hour away."""

    async def earlier(keeper):
        keeper._session.ledger.clock = lambda: datetime.now(UTC) - timedelta(days=1)
        every = f"{(datetime.now(UTC).minute + 30) % 60} * * * * UTC"
        usual = {"agent_command": project.agent(script), "check": "true", "folder": project.repo}
        return await keeper.add_routine("r", "Tidy up", every=every, **usual, **options)

    return project.sdk(earlier)


def routine(project):
    [found] = project.json("routine", "list")
    return found


def schedule(project, schedule_id):
    async def described(client):
        listed = [each.id async for each in await client.list_schedules()]
        return await client.get_schedule_handle(schedule_id).describe() if schedule_id in listed else None

    return project.temporal(described)


def firings(project):
    entries = project.sdk(lambda keeper: keeper._session.ledger.entries("r.routine", 0, KINDS["RoutineFired"]))
    return [(entry.event.run.due, entry.at) for entry in entries]


def test_it_fires_once_for_each_due_time_through_a_restart_and_a_wiped_temporal(tmp_path):
    gap = timedelta(seconds=15)
    with (
        Temporal(tmp_path / "server") as server,
        Project(tmp_path, TEMPORAL_ADDRESS=server.endpoint.address) as project,
    ):

        def until_fired_by_its_schedule():
            """A worker's own trigger comes seconds after the due time, and the Schedule's at the time itself."""
            runs = len(firings(project))
            until(
                lambda: (
                    len(firings(project)) > runs
                    and (found := schedule(project, added["schedule_id"]))
                    and any(action.scheduled_at.timestamp() % gap.seconds == 0 for action in found.info.recent_actions)
                )
            )

        added = add(project, WRITES_A_FILE, "*/15 * * * * * UTC", "--no-replan")
        worker = project.start("worker")
        until_fired_by_its_schedule()
        worker.kill()
        worker = project.start("worker")
        until_fired_by_its_schedule()
        server.stop(wipe=True)
        server.start()
        until_fired_by_its_schedule()
        project.cli("routine", "pause", "r")
        until(lambda: routine(project)["latest_state"] == "ended")
        fired = firings(project)
        assert all(due <= at for due, at in fired)
        assert all(at < due <= at + gap for (_, at), (due, _) in pairwise(fired))  # None is repeated, or passed over.
        assert len(project.launches()) >= len(project.debits()) == len(fired) == len(project.json("status"))


def test_after_a_day_with_no_worker_it_fires_once(project):
    added = add_a_day_ago(project, WRITES_A_FILE)
    assert "No worker is there to run this routine" in project.cli("status").stdout
    project.start("worker")
    until(lambda: routine(project)["latest_state"] == "ended")
    project.temporal(lambda client: client.get_schedule_handle(added.schedule_id).trigger())
    until(lambda: (info := schedule(project, added.schedule_id).info).num_actions > 1 and not info.running_actions)
    assert (routine(project)["runs"], routine(project)["no_worker"], project.files("r.1")) == (
        1,
        None,
        ["README", "todo-1"],
    )


@pytest.mark.parametrize("place", ["project", "cluster"])
def test_a_run_that_finds_nothing_to_do_leaves_nothing_and_tells_nobody(request, place):
    project = request.getfixturevalue(place)
    add_a_day_ago(project, "if todo: report('done', summary='All is tidy.')", notify=f"touch {project.root}/told")
    project.worker("worker") if place == "cluster" else project.start("worker")
    until(lambda: project.events("GoalCleared"))
    assert (routine(project)["latest_state"], project.json("status")) == ("found nothing to do", [])
    assert project.git("branch", "--list", "turnkeeper/*", cwd=getattr(project, "remote", None)) == ""
    assert project.events("NoticeQueued") == [] and "All is tidy." in project.cli("report", "r.1").stdout


def test_the_page_shows_a_routine_and_says_when_no_worker_is_there(project):
    add_a_day_ago(project, WRITES_A_FILE)
    with browser_page() as page:
        page.goto(open_ui(project))
        expect(page.locator("#routines")).to_contain_text("No worker is there to run this routine")
        project.start("worker")
        expect(page.locator("#routines")).to_contain_text("r.1 (ended)")
        expect(page.locator("#routines")).to_contain_text("Next due")


def test_the_schedule_follows_pause_change_and_remove(project):
    schedule_id = add(project, WRITES_A_FILE, "0 3 29 2 * Europe/Berlin")["schedule_id"]
    project.start("worker")
    [first, *_] = until(lambda: schedule(project, schedule_id)).info.next_action_times
    assert first == datetime.fromisoformat(routine(project)["next_due"])
    project.cli("routine", "pause", "r")
    until(lambda: schedule(project, schedule_id).schedule.state.paused)
    project.cli("routine", "add", "r", "--every", "0 4 29 2 * Europe/Berlin")
    until(lambda: schedule(project, schedule_id).info.next_action_times[0] == first + timedelta(hours=1))
    project.cli("routine", "remove", "r")
    until(lambda: schedule_id not in project.temporal(_schedule_ids))
    assert project.json("routine", "list") == []


async def _schedule_ids(client):
    return [each.id async for each in await client.list_schedules()]
