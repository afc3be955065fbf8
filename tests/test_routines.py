"""When a routine fires, on a real ledger and repository, with a clock that the test moves and with no worker."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from rules import Rules

import turnkeeper
from turnkeeper.activities import fire_routine as firing
from turnkeeper.core import cron, steering
from turnkeeper.core.events import NoticeQueued

BERLIN = ZoneInfo("Europe/Berlin")


class Bench:
    """The routine `r`, with the means to ask it to fire, as its Schedule would."""

    def __init__(self, keeper, project):
        self.keeper, self.project, self.context = keeper, project, keeper._session.context
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.ledger = self.context.ledger
        self.ledger.clock, self.url = lambda: self.now, self.context.settings.ledger

    async def add(self, objective="Tidy up", **options):
        usual = {"every": "0 3 * * * UTC", "agent_command": "true", "check": "true", "no_sandbox": True}
        return await self.keeper.add_routine("r", objective, **usual | options)

    async def ask(self, **later):
        self.now += timedelta(**later)
        await firing.fire_routine(self.context, "r.routine")
        return await self.keeper.goal_ids()

    async def ask_and_end(self, **later):
        for goal_id in (goals := await self.ask(**later))[-1:]:
            await self.ledger.change(goal_id, steering.stop)
        return goals

    def rules(self, goal_id):
        return Rules(self.project.repo, goal_id, beside=self)


@pytest.fixture
async def bench(sdk):
    async with turnkeeper.connect() as keeper:
        yield Bench(keeper, sdk)


async def test_it_fires_once_for_a_due_time_however_often_it_is_asked(bench):
    await bench.add()
    assert await bench.ask(hours=2, minutes=59) == []
    assert [await bench.ask_and_end(minutes=1) for _ in range(3)] == [["r.1"]] * 3
    assert await bench.ask(days=1) == ["r.1", "r.2"]


async def test_missed_times_collapse_into_one_run(bench):
    await bench.add(every="@hourly UTC")
    assert [await bench.ask_and_end(days=1, minutes=5), await bench.ask(minutes=5)] == [["r.1"], ["r.1"]]


async def test_a_clock_that_is_set_back_repeats_no_run(bench):
    await bench.add()
    assert [await bench.ask_and_end(hours=hours) for hours in (3, -2, 2, 1)] == [["r.1"]] * 4


@pytest.mark.parametrize(
    ("day", "expected"),
    [
        ((3, 30), ["30 02:30 CET", "31 03:00 CEST", "01 02:30 CEST"]),
        ((10, 26), ["26 02:30 CEST", "27 02:30 CEST", "28 02:30 CET"]),
    ],
    ids=["spring", "autumn"],
)
def test_a_time_that_a_change_of_clocks_skips_or_repeats_is_due_once(day, expected):
    since, fired = datetime(2030, *day, tzinfo=BERLIN).astimezone(UTC), []
    for now in [since + timedelta(minutes=10 * step) for step in range(6 * 71)]:
        if cron.next_due("30 2 * * * Europe/Berlin", since) <= now:
            since = now
            fired.append(f"{now.astimezone(BERLIN):%d %H:%M %Z}")
    assert fired == expected


@pytest.mark.parametrize(
    "every", ["15 9 1,15 * 1 UTC", "0 0 L * * UTC", "0 0 LW * * UTC", "0 6 * * 7#2 UTC", "*/20 8-10 * 2 mon-fri UTC"]
)
def test_the_schedules_calendars_match_every_due_time(every):
    (calendars, _), due = cron.calendars(every), datetime(2030, 1, 1, tzinfo=UTC)
    for _ in range(30):
        due = cron.next_due(every, due)
        fields = due.second, due.minute, due.hour, due.day, due.month, due.isoweekday() % 7
        assert any(all(map(set.__contains__, vars(each).values(), fields, strict=True)) for each in calendars)


async def test_runs_do_not_overlap(bench):
    await bench.add()
    assert [await bench.ask(days=1) for _ in range(3)] == [["r.1"]] * 3
    assert (await bench.keeper.routines())[0].held == "The next run waits for Goal r.1."
    await bench.keeper.goal("r.1").stop()
    assert await bench.ask(seconds=1) == ["r.1", "r.2"]


@pytest.mark.extended
async def test_a_pause_is_not_made_up_for(bench):
    await bench.add()
    await bench.keeper.pause_routine("r")
    assert await bench.ask(days=2) == []
    await bench.keeper.resume_routine("r")
    assert [await bench.ask(hours=1), await bench.ask(hours=2)] == [[], ["r.1"]]


async def test_a_crash_between_the_record_and_the_goal_loses_no_run(bench, monkeypatch):
    await bench.add()
    with monkeypatch.context() as patch:
        patch.setattr(firing, "_make_goal", None)
        assert await bench.ask(days=1) == []
    assert [await bench.ask(days=1), await bench.ask(seconds=1)] == [["r.1"], ["r.1"]]


@pytest.mark.extended
async def test_each_goal_starts_from_todays_base_even_where_nobody_pulls(bench):
    project = bench.project
    project.git("clone", "-q", ".", str(other := project.root / "other"))
    project.git("remote", "add", "origin", str(other))
    await bench.add()
    project.git("commit", "--allow-empty", "-m", "A colleague's", cwd=other)
    await bench.ask_and_end(days=1)
    project.commit({"own": "x"})
    await bench.ask(days=1)
    starts = [(await bench.keeper.goal(name).status()).start for name in ("r.1", "r.2")]
    assert starts == [project.git("rev-parse", "HEAD", cwd=other), project.git("rev-parse", "HEAD")]


@pytest.mark.extended
async def test_each_goal_reads_the_plan_as_the_base_has_it(bench):
    bench.project.commit({"tasks.md": "- [ ] One\n"})
    await bench.add(None, plan="tasks.md")
    bench.project.commit({"tasks.md": "- [x] One\n- [ ] Two\n"})
    await bench.ask(days=1)
    todos = await bench.keeper.goal("r.1").todos()
    assert [todo.title for todo in todos if todo.status == "open"] == ["Two"]


@pytest.mark.extended
async def test_a_base_branch_that_is_gone_is_shown_and_the_run_is_not_lost(bench):
    await bench.add()
    bench.project.git("branch", "-m", "trunk")
    assert await bench.ask(days=1) == []
    assert "There is no branch main" in (await bench.keeper.routines())[0].trouble
    await bench.keeper.add_routine("r", base="trunk")
    assert await bench.ask(seconds=1) == ["r.1"]


async def test_the_cap_holds_every_goal_of_the_routine_until_it_is_raised_or_its_window_passes(bench):
    await bench.add(in_place=True, cap_launches="3/7d")
    await bench.ask(days=1)
    first = bench.rules("r.1")
    await first.turn()
    await first.turn("no_followup")
    await bench.ask(days=1)
    await (second := bench.rules("r.2")).turn(passes=False)
    await bench.keeper.goal("r.1").add_todo("A repair")
    for goal in (first, second):
        assert (await goal.decision()).reason.startswith("The routine r has used 3 of 3 launches")
    await bench.keeper.add_routine("r", cap_launches="4/7d")
    await second.turn(passes=False)
    assert (await first.decision()).action == "wait"
    bench.now += timedelta(days=6, seconds=1)
    assert (await second.decision()).action == "run"


@pytest.mark.extended
async def test_no_goal_is_made_once_the_cap_on_cost_is_reached(bench):
    await bench.add(in_place=True, cap_cost="5/7d")
    await bench.ask(days=1)
    await bench.rules("r.1").turn(usage={"cost_usd": 6})
    assert (await bench.keeper.goal("r.1").status()).limits.cost_usd == 5
    assert [await bench.ask(days=1), await bench.ask(days=7)] == [["r.1"], ["r.1", "r.2"]]


@pytest.mark.every_variant
@pytest.mark.parametrize(("outcome", "notices"), [("skipped", 0), ("done", 1)])
async def test_only_a_run_that_has_done_something_tells_anyone(bench, outcome, notices):
    await bench.add(in_place=True, notify="true")
    await bench.ask(days=1)
    await (goal := bench.rules("r.1")).turn(outcome)
    await goal.turn("no_followup")
    assert (await goal.decision()).action == "terminal_no_followup"
    assert len(await bench.ledger.entries("r.1", 0, NoticeQueued)) == notices


@pytest.mark.each_ledger
async def test_a_routine_travels_with_an_export(bench, tmp_path):
    await bench.add()
    await bench.ask(days=1)
    await bench.keeper.export(tmp_path / "export")
    async with turnkeeper.connect(ledger=f"sqlite:///{tmp_path}/other.db") as other:
        await other.import_events(tmp_path / "export")
        assert await other.routines() == await bench.keeper.routines()


async def test_a_routine_is_no_goal(bench):
    await bench.add()
    assert await bench.keeper.goals() == []
    with pytest.raises(turnkeeper.Refusal, match="cannot end with"):
        await bench.keeper.create_goal(goal_id="r.routine")


@pytest.mark.extended
async def test_a_schedule_with_no_time_zone_gets_the_machines(bench, monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Asia/Tokyo")
    assert (await bench.add(every="0 3 * * mon-fri")).every == "0 3 * * mon-fri Asia/Tokyo"


async def test_bad_input_is_refused_and_writes_nothing(bench):
    for options, message in [
        ({"every": None}, "either --every CRON or --label"),
        ({"label": "go"}, "either --every CRON or --label"),
        ({"every": "61 * * * *"}, "bad minute"),
        ({"every": "0 0 30 2 *"}, "bad day-of-month"),
        ({"every": "daily"}, "is not a schedule"),
        ({"every": "0 3 * * * Mars/Olympus"}, "is not a time zone"),
        ({"objective": None}, "Say what the routine is to do"),
        ({"cap_cost": "lots"}, "is not dollars in a window"),
        ({"detach": True}, "cannot have --detach"),
        ({"every": None, "label": "go"}, "needs the remote"),
    ]:
        with pytest.raises(turnkeeper.Refusal, match=message):
            await bench.add(**options)
    assert await bench.ledger.positions() == {}
