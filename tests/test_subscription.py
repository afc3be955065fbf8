"""The rules that pace a Goal by a subscription's windows, and that price its tokens."""

import json
from datetime import timedelta
from decimal import Decimal

import pytest
from rules import Rules

from turnkeeper.agents.accounts import accounts_of
from turnkeeper.agents.claude.events import RateLimit
from turnkeeper.cli.status import describe
from turnkeeper.client.options import parse_options
from turnkeeper.core import execution, steering
from turnkeeper.core.agent_choice import AgentChoice
from turnkeeper.core.errors import BadInput
from turnkeeper.core.execution import Failure, UsageReading
from turnkeeper.core.models import AgentSession, Window
from turnkeeper.core.result import Usage
from turnkeeper.core.spec import GoalSpec, Price
from turnkeeper.views.status import status

HOUR = timedelta(hours=1)
ACCOUNTS = {"claude": "mine", "codex": "other"}


def reading(rules, five_hour, weekly=0):
    windows = [
        Window(name="five-hour", used_percent=five_hour, resets_at=rules.now + HOUR),
        Window(name="weekly", used_percent=weekly, resets_at=rules.now + 50 * HOUR),
    ]
    return UsageReading(Usage(), timedelta(), AgentSession(agent="claude", session_id="s"), ("claude", windows))


async def launched(rules, accounts=ACCOUNTS):
    ref = await rules.admit(managed=True)
    return ref, (await rules.do(execution.launch, ref, None, accounts))[1]


async def launch_reports(rules, used):
    ref, _ = await launched(rules)
    await rules.do(execution.finish_launch, ref, 1, "claude", Failure("interrupted", "Over."), used, None)


@pytest.fixture
async def second(rules):
    await rules.configure("one", agent="claude", leave="20%")
    await (other := Rules(rules.folder, "h", beside=rules)).configure("one", agent="claude", leave="20%")
    return other


@pytest.mark.parametrize(("five_hour", "weekly", "hours"), [(79.9, 79.9, None), (80, 0, 1), (0, 80, 50), (95, 85, 50)])
async def test_a_goal_waits_for_the_last_window_that_has_too_little_left(rules, five_hour, weekly, hours):
    await rules.configure("one", agent="claude", leave="20%")
    await launch_reports(rules, reading(rules, five_hour, weekly))
    assert (await rules.decision()).retry_at == (hours and rules.now + hours * HOUR)


async def test_a_goal_goes_on_at_the_reset(rules, second):
    await launch_reports(rules, reading(rules, 90))
    rules.now += HOUR
    assert (await rules.decision()).action == "run"


@pytest.mark.each_ledger
async def test_a_new_goal_on_the_same_account_launches_nothing(rules, second):
    await launch_reports(rules, reading(rules, 90))
    assert (await launched(second))[1] is None
    assert (await second.decision()).reason == "The five-hour window of claude is 90% used, and --leave is 20%."


async def test_a_goal_on_another_account_is_not_held(rules, second):
    await launch_reports(rules, reading(rules, 90))
    assert (await launched(second, {"claude": "theirs"}))[1].kind == "claude"


async def test_the_latest_reading_counts_whichever_goal_took_it(rules, second):
    await launch_reports(rules, reading(rules, 10))
    rules.now += timedelta(seconds=1)
    await launch_reports(second, reading(rules, 90))
    assert (await rules.decision()).action == "wait"


async def test_a_late_report_of_a_window_does_not_undo_a_fuller_one(rules, second):
    slow, _ = await launched(second)
    await launch_reports(rules, reading(rules, 81))
    rules.now += timedelta(seconds=1)
    await second.do(execution.meter, slow, reading(rules, 79))
    assert (await rules.decision()).action == "wait"


@pytest.mark.parametrize(
    ("info", "windows"),
    [
        ({"unifiedWindows": {"five_hour": {"utilization": 0.42, "resetsAt": 9}}}, {"five-hour": 42}),
        ({"rateLimitType": "seven_day", "utilization": 0.9, "resetsAt": 9}, {"weekly": 90}),
        ({"rateLimitType": "seven_day_opus", "utilization": 1, "resetsAt": 9}, {}),
        ({"rateLimitType": "five_hour", "isUsingOverage": True, "resetsAt": 9}, {"five-hour": 100}),
    ],
)
def test_claude_codes_windows_are_read_in_each_form(info, windows):
    found = RateLimit.model_validate({"status": "allowed", **info}).windows()
    assert {window.name: window.used_percent for window in found} == windows


def test_logins_are_told_apart_without_storing_a_secret(tmp_path):
    def account(**env):
        return accounts_of([AgentChoice("claude")], {"HOME": str(tmp_path), **env})["claude"]

    found = [account(CLAUDE_CODE_OAUTH_TOKEN="made-up-one"), account(CLAUDE_CODE_OAUTH_TOKEN="made-up-two")]
    for user in ("ann", "bob", "ann"):
        (tmp_path / ".claude.json").write_text(json.dumps({"oauthAccount": {"accountUuid": user}}))
        found.append(account())
    assert (len(set(found)), found[2] == found[4], "made-up" in str(found)) == (4, True, False)


@pytest.mark.parametrize(("fallback", "label"), [("codex", "codex"), ("claude/small", None)])
async def test_only_a_fallback_on_another_account_takes_over(rules, fallback, label):
    await rules.configure("one", agent="claude", leave="20%", fallback=fallback)
    await launch_reports(rules, reading(rules, 90))
    agent = (await launched(rules))[1].label if (await rules.decision()).action == "run" else None
    assert agent == label


async def test_resume_allows_one_launch_which_reads_the_windows_again(rules, second):
    await launch_reports(rules, reading(rules, 90))
    await rules.do(steering.resume)
    rules.now += timedelta(seconds=1)
    await launch_reports(rules, reading(rules, 91))
    assert (await rules.decision()).action == "wait"


@pytest.mark.parametrize(
    ("options", "used", "is_ended"), [({}, 100, True), ({"max_cost": 5}, 100, False), ({"leave": "20%"}, 99, False)]
)
async def test_a_running_agent_is_ended_only_to_keep_it_out_of_paid_overage(rules, options, used, is_ended):
    await rules.configure("one", agent="claude", **options)
    ref, _ = await launched(rules)
    reason = await rules.ledger.read("g", execution.why_agent_must_end, ref, 1, reading(rules, used))
    assert ("paid overage" in (reason or "")) == is_ended


async def test_status_shows_each_window(rules, second):
    await launch_reports(rules, reading(rules, 42, 7))
    shown = describe(await rules.ledger.read("g", status, rules._locate))
    assert "claude five-hour 42% used, stops at 80%" in shown
    assert "claude weekly 7% used" in shown


async def test_leave_is_refused_for_an_agent_that_reports_no_windows(rules):
    with pytest.raises(BadInput, match="--leave cannot hold"):
        await Rules(rules.folder, "h", beside=rules).configure(agent_command="true", leave="20%")
    await rules.configure()


@pytest.mark.parametrize(("given", "share"), [("20%", 20), (" 20 % ", 20), (20, 20), ("0.5%", 0.5), ("0", 0)])
def test_a_share_is_read_and_stored_as_a_percentage(given, share):
    stored = parse_options({"leave": given}, "test").model_dump_json(include={"leave"})
    assert GoalSpec.model_validate_json(stored).leave == share


@pytest.mark.parametrize("given", ["100%", "-5%", 0.2, "some", "nan", True])
def test_a_share_that_is_unclear_or_leaves_nothing_to_use_is_refused(given):
    with pytest.raises(BadInput, match="is not a share such as 20%"):
        parse_options({"leave": given}, "test")


@pytest.mark.parametrize(("price", "dollars"), [("4/20", "1.40"), ("4/20/0.2", "1.22"), ("4/20/4", "4.64")])
def test_cached_input_is_priced_apart(price, dollars):
    usage = Usage(input_tokens=1_000_000, cached_input_tokens=900_000, output_tokens=32_000)
    assert execution.cost_of(usage, Price.model_validate(price)) == Decimal(dollars)


async def test_a_price_is_stored_while_a_key_is_in_the_environment(rules, monkeypatch):
    monkeypatch.setenv("CODEX_API_KEY", "sk-made-up-0123456789")
    await rules.configure("one", agent="codex", price="4/20")
    assert str((await rules.ledger.goal("g")).spec.price) == "4/20"


async def test_a_killed_launch_with_mostly_cached_tokens_is_estimated_at_their_price(rules):
    await rules.configure("one", agent="claude")
    usage = Usage(input_tokens=2_000_000, cached_input_tokens=1_980_000, output_tokens=2000)
    await launch_reports(rules, UsageReading(usage, HOUR, AgentSession(agent="claude", session_id="s", total=usage)))
    assert (await rules.ledger.goal("g")).usage.cost_usd == Decimal("0.516")
