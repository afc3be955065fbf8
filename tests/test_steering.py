"""Dependencies, waits, steering, parallel Turns, pools and notifications."""

import asyncio
import json
import socket
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness import until
from rules import Rules

import turnkeeper
from turnkeeper.core import execution, frontier, steering
from turnkeeper.core.errors import BadInput
from turnkeeper.core.hours import next_opening
from turnkeeper.core.spec import NewTodo


async def test_a_todo_is_released_by_its_last_dependency_and_a_cycle_is_refused_by_name(rules):
    await rules.configure("one", "two")
    await rules.do(steering.add_todo, NewTodo(title="both", priority=0, after=["todo-2", "todo-1"]))
    with pytest.raises(BadInput, match=r"cycle: todo-1 \(one\) -> todo-3 \(both\) -> todo-1"):
        await rules.do(steering.edit_todo, "todo-1", {"after": ["todo-3"]})
    await rules.turn()
    held = await rules.admit()
    assert (await rules.decision("b")).action == "wait"
    await rules.settle(held, upto="writeback")
    assert (await rules.decision("b")).todo.title == "both"


async def test_times_and_wakes(rules):
    await rules.configure("first")
    later = rules.now + timedelta(hours=2)
    await rules.do(steering.add_todo, NewTodo(title="timed", not_before=later))
    await rules.do(steering.add_todo, NewTodo(title="asleep", asleep=True))
    await rules.do(steering.add_todo, NewTodo(title="follower", after=["todo-1"], not_before=later))
    await rules.do(frontier.skip_todo, "todo-1", "Not needed")
    await rules.do(steering.resume)
    assert (await rules.decision()).retry_at == later
    assert await rules.do(steering.wake, None) == ["todo-3"]
    assert await rules.do(steering.wake, "todo-4") == ["todo-4"]
    assert [(await rules.turn()).todo.title for _ in range(2)] == ["asleep", "follower"]
    rules.now = later
    assert (await rules.turn()).todo.title == "timed"


@pytest.mark.parametrize(
    ("hours", "now", "opens"),
    [
        ("22:00-06:00 Europe/Berlin", "2030-01-01T04:59", None),
        ("22:00-06:00 Europe/Berlin", "2030-01-01T05:00", "2030-01-01T21:00"),
        ("9-17 America/New_York", "2030-03-09T23:00", "2030-03-10T13:00"),  # The clocks go forward.
        ("02:30-05:00 Europe/Berlin", "2030-03-31T00:00", "2030-03-31T01:30"),  # 02:30 does not exist.
        ("0-24 UTC", "2030-01-01T00:00", None),
    ],
)
def test_hours(hours, now, opens):
    def moment(text):
        return text and datetime.fromisoformat(text).replace(tzinfo=UTC)

    assert next_opening(hours, moment(now)) == moment(opens)


async def test_hours_keep_launches_inside_the_window(rules):
    await rules.configure(hours="09:00-17:00 Asia/Tokyo")
    assert (await rules.decision()).action == "run"
    rules.now += timedelta(hours=8)
    assert (await rules.decision()).retry_at == rules.now + timedelta(hours=16)


@pytest.mark.extended
def test_a_wait_for_a_command_launches_nothing_and_adds_no_history(project):
    project.managed("if todo: write(todo)")
    polls = project.root / "polls"
    project.cli("todo", "add", "g", "after-ci", "--wait-for", f"echo >> {polls}; test -e ../green")
    assert "to succeed" in project.run("--no-wait", code=3)["reason"]
    polls.write_text("")
    run = project.start("run", "--goal", "g")
    until(lambda: len(polls.read_text()) >= 3)
    until(lambda: project.history().events[-1].HasField("marker_recorded_event_attributes"))  # It has looked.
    history = len(project.history().events)
    until(lambda: len(polls.read_text()) >= 5)
    assert (len(project.history().events), len(project.launches())) == (history, 1)
    project.signal("green")
    project.finished(run)
    assert project.files() == ["README", "after-ci", "one"]


def test_a_running_goal_takes_each_change_once(project):
    project.managed("if todo: write(todo)", "--quota=1/1h", todos=["a", "b", "c", "d"])
    run = project.start("run", "--goal", "g")
    until(lambda: project.status()["action"] == "wait" and project.debits())
    project.cli("todo", "add", "g", "e", "--asleep")
    project.cli("todo", "move", "g", "todo-4")
    project.cli("todo", "skip", "g", "todo-2")
    project.cli("todo", "edit", "g", "todo-3", "--after", "todo-5", "--title", "c2")
    project.cli("note", "g", "mind the gap")
    project.cli("goal", "create", "--goal", "g", "--quota", "9/1h")
    until(lambda: "turnkeeper wake g todo-5" in project.status()["reason"])
    project.cli("wake", "g")
    project.finished(run)
    seen = [((launch["todo"] or {}).get("title"), launch["notes"]) for launch in project.launches()]
    assert seen == [("a", []), ("d", ["mind the gap"]), ("e", []), ("c2", []), (None, [])]


def notified(project):
    path = project.root / "notices"
    return [json.loads(line)["event"] for line in path.read_text().splitlines()] if path.exists() else []


def test_a_question_blocks_its_todo_and_dependants_and_one_notification_goes_out(project):
    script = (
        "if todo == 'A' and not turn['notes']: report('blocked', question='Red or $(blue)?')\nelif todo: write(todo)"
    )
    project.managed(script, "--notify", f"cat >> {project.root}/notices", todos=["A", "B"])
    project.cli("todo", "add", "g", "C", "--after", "todo-1")
    for _ in range(2):
        waiting = project.run("--no-wait", code=3)
        assert [(todo["status"], todo["waiting"]) for todo in waiting["todos"]] == [
            ("open", "gate-1"),
            ("done", None),
            ("open", "todo-1"),
        ]
        assert (notified(project), len(project.launches())) == (["gate"], 2)
    assert "Red or $(blue)?" in (project.root / "notices").read_text()
    for _ in range(2):
        project.cli("answer", "g", "gate-1", "Green")
    project.run("--max-launches=3", code=3)
    assert "Green" in project.launches()[2]["prompt"]
    project.cli("run", "--goal=g", "--max-launches=9")
    project.run()
    assert notified(project) == ["gate", "halted", "ended"]


def test_a_crash_or_a_dead_endpoint_loses_no_notification_and_holds_up_no_turn(project):
    notify = f"cd {project.root}; test -e mended && cat >> notices || {{ touch hung; sleep 999; }}"
    script = "if launch == 1: report('blocked')\nelif todo: wait_for('hung'); write(todo)"
    project.managed(script, "--notify", notify, todos=["A", "B"])
    project.cli("run", "--goal=g", code=-9, TURNKEEPER_CRASH_AT="after:quota_spend")
    assert (len(project.debits()), notified(project)) == (1, [])
    project.signal("mended")
    project.run("--no-wait", code=3)
    assert notified(project) == ["gate"]


@pytest.mark.extended
def test_an_apprise_url(project):
    bodies = []

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with socket.socket() as dead, HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        dead.bind(("127.0.0.1", 0))
        project.managed("write('a')", "--notify", f"json://127.0.0.1:{dead.getsockname()[1]}/s3cret")
        project.run()
        done = project.cli("run", "--goal=g", "--notify", f"json://127.0.0.1:{server.server_port}/s3cret")
        server.shutdown()
    assert [body["title"] for body in bodies] == ["Turnkeeper: g ended"]
    assert "s3cret" not in done.stdout + done.stderr


TOGETHER = """
    if todo:
        write(todo); (scratch / f'began-{launch}').touch()
        for number in range(1, LANES + 1): wait_for(f'began-{number}')
"""


def test_parallel_turns_have_a_worktree_each_and_all_land_with_their_ticks(project):
    project.commit({"plan.md": "".join(f"- [ ] item{number}\n" for number in range(9))})
    project.managed(TOGETHER.replace("LANES", "4"), "--parallel=4", "--plan=plan.md", todos=[])
    assert project.run()["usage"]["launches"] == 10
    assert len({launch["workspace"] for launch in project.launches()[:4]}) == 4
    assert len({launch["workspace"] for launch in project.launches()}) == 4
    assert sorted(project.landed()) == sorted(name for name in project.debits() if "todo" in name)
    assert project.git("show", "turnkeeper/g:plan.md").count("[x]") == len(project.files()) - 2 == 9


@pytest.mark.parametrize(
    ("script", "check", "fact"),
    [
        (TOGETHER, "! ls a b", "with both together"),
        (TOGETHER.replace("write(todo)", "write('README', todo)"), "true", "conflict with it in README"),
    ],
)
def test_of_two_turns_that_cannot_both_land_one_does_and_the_other_hears_why(project, script, check, fact):
    project.managed(script.replace("LANES", "2"), "--parallel=2", "--max-launches=2", todos=["a", "b"], check=check)
    halted = project.run(code=3)
    assert len(project.landed()) == len(project.debits()) == 1
    assert [todo["turns"] for todo in halted["todos"] if todo["status"] == "open"] == [0]
    project.run("--max-launches=3", code=3)
    assert fact in project.launches()[2]["prompt"]


@pytest.mark.extended
async def test_fifty_turns_race_for_ten_slots_and_exactly_ten_start(sdk):
    async with turnkeeper.connect() as keeper:
        todos = [str(number) for number in range(50)]
        goal = await keeper.create_goal("Do it", todos=todos, agent_command=sdk.agent(), check="true", quota="10/1h")
        turns = await asyncio.gather(*(goal.start_turn(f"t{number}") for number in range(50)))
        actions = [decision.action for decision in await asyncio.gather(*(turn.result() for turn in turns))]
    assert sorted(actions) == ["settled"] * 10 + ["wait"] * 40
    assert sorted(sdk.landed(goal.goal_id)) == sorted(sdk.debits())
    assert len(sdk.launches()) == 10


def test_goals_that_race_for_a_pools_last_slot_get_it_once(project):
    goals = [f"g{number}" for number in range(4)]
    assert "no pool" in project.json("goal", "create", "x", "--check=true", "--pool=team", code=2)["error"]["message"]
    for goal in goals:
        project.create("--pool", "team=1/1h" if goal == "g0" else "team", goal=goal)
    racers = [project.start("quota", "should-run", *project.turn("t", goal=goal).identity) for goal in goals]
    for racer in racers:
        project.finished(racer)
    assert sorted(json.loads(racer.output.read_text())["action"] for racer in racers) == ["run", "wait", "wait", "wait"]


async def test_no_goal_in_a_pool_starves_and_one_that_never_asks_blocks_nobody(rules):
    goals = [rules, Rules(rules.folder, "h", rules), Rules(rules.folder, "i", rules)]
    for goal in (*goals, Rules(rules.folder, "absent", rules)):
        await goal.configure(*"123456789", pool="team=1/1h")
    served = []
    while len(served) < 9:
        decisions = [await goal.decision() for goal in goals]  # The first always asks first.
        if eager := next((goal for goal, said in zip(goals, decisions, strict=True) if said.action == "run"), None):
            served.append((await eager.turn()).goal_id)
        else:
            rules.now = min(decision.retry_at for decision in decisions)
    assert served == ["g", "h", "i"] * 3


@pytest.mark.parametrize("is_taken", [True, False])
async def test_a_dead_goals_reservation_lapses_and_the_pool_is_never_overdrawn(rules, is_taken):
    other = Rules(rules.folder, "h", rules)
    for goal in (rules, other):
        await goal.configure(pool="team=1/24h", agent="codex")
    dead = await rules.admit(managed=True)
    assert (await other.decision()).action == "wait"
    rules.now += timedelta(minutes=2)
    assert (await (other.turn() if is_taken else other.decision())).action == ("settled" if is_taken else "run")
    assert (await rules.do(execution.launch, dead, None))[0].launches == int(not is_taken)
    assert (await other.decision()).action == "wait"


async def test_no_halt_is_announced_while_the_verdict_is_still_to_come(rules):
    await rules.configure(no_replan=True, max_launches=1, notify="true")
    await rules.turn()
    assert (await rules.ledger.goal("g")).notices_waiting == 0


@pytest.mark.extended
def test_a_slot_that_another_goal_frees_wakes_a_waiting_run(project):
    project.create("--pool=team=2/1h", goal="other", todos=["one", "two"])
    held = [project.turn("t", agent=agent, goal="other") for agent in "ab"]
    for turn in held:
        turn.ask()
    project.managed("write('a')", "--pool=team")
    run = project.start("run", "--goal=g")
    until(lambda: "branch" in run.output.read_text())
    for turn in held:
        turn.submit(code=3)
    project.finished(run)
