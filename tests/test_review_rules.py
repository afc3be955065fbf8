"""The rules of the review, on a ledger with no worker and no reviewer."""

import json
from datetime import timedelta

import pytest
from rules import Rules

from turnkeeper.agents import ADAPTERS
from turnkeeper.core import configuring, execution, review, settlement, steering
from turnkeeper.core.errors import BadInput, MalformedResult, Superseded
from turnkeeper.core.events import Validated
from turnkeeper.core.execution import Failure, UsageReading
from turnkeeper.core.findings import MAX_FINDINGS, ReviewResult
from turnkeeper.core.goal_state import turn_of
from turnkeeper.core.models import AgentSession, CheckRun, ProtectedChange, Snapshot
from turnkeeper.core.result import TurnResult, Usage, parse_result
from turnkeeper.core.spec import GoalSpec, Options
from turnkeeper.views.report import report

PASSING = [CheckRun(command="judge", exit_code=0)]
WORK = Snapshot(commit="work", base="start")
SOUND = ReviewResult(findings=[])
NOTHING_USED = UsageReading(Usage(), timedelta())


def rejecting(text="It is a stub."):
    return ReviewResult(findings=[{"path": "a.py", "line": 3, "severity": "error", "text": text}])


def settings(**options):
    return configuring.settings_for(None, Options(check="judge", **options), Options(), ADAPTERS)


def reviewers(spec):
    return [agent.label for agent in spec.reviewers(ADAPTERS)]


async def author(rules, outcome="done", snapshot=WORK, used=NOTHING_USED, **fields):
    """Take a managed Turn as far as its stored result."""
    ref = await rules.admit(managed=True)
    turn, agent = await rules.do(execution.launch, ref, None)
    result = TurnResult(outcome=outcome, **fields)
    await rules.do(execution.finish_launch, ref, turn.launches, agent.label, result, used, snapshot)
    return ref


async def ask_reviewer(rules, ref, answer, used=NOTHING_USED):
    turn, agent = await rules.do(review.launch, ref)
    assert agent
    return await rules.do(review.finish_launch, ref, turn.review_launches, answer, used)


async def validate(rules, ref, runs=None):
    commands = await rules.do(lambda state: settlement.checks_for(state, turn_of(state, ref)))
    return await rules.do(settlement.validate, ref, runs or (PASSING if commands else []))


async def rejected(rules, text="It is a stub.", **claim):
    await ask_reviewer(rules, ref := await author(rules, **claim), rejecting(text))
    return await validate(rules, ref)


@pytest.fixture
async def reviewed(rules):
    await rules.configure_in_git("one", agent="claude")
    return rules


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"agent": "codex", "model": "m"}, ["codex/m"]),
        ({"agent": "codex", "fallback": "claude"}, ["codex", "claude"]),
        ({"agent": "codex", "fallback": "command:mine"}, ["codex"]),
        ({"agent": "codex", "reviewer": "big"}, ["codex/big"]),
        ({"agent": "codex", "reviewer": "claude/big", "fallback": "small"}, ["claude/big"]),
        ({"reviewer": "command:./review"}, ["command:./review"]),
        ({"agent": "codex", "no_review": True}, []),
        ({"agent": "codex", "in_place": True}, []),
        ({"agent_command": "mine"}, []),
        ({"agent": "acp:mine"}, []),
    ],
)
def test_who_reviews_a_new_goal(options, expected):
    assert reviewers(settings(**options)) == expected


@pytest.mark.parametrize(
    "options", [{"reviewer": "big"}, {"reviewer": "loopx:x"}, {"reviewer": "codex", "in_place": True}]
)
def test_a_reviewer_that_cannot_work_is_refused(options):
    with pytest.raises(BadInput, match="--reviewer"):
        settings(**options)


async def test_a_goal_from_before_reviews_gets_none_until_it_asks(reviewed):
    goal = await reviewed.ledger.goal("g")
    goal.spec = GoalSpec.model_validate(goal.spec.model_dump(exclude={"reviewer", "no_review"}))
    assert reviewers(configuring.settings_for(goal, Options(model="m"), Options(), ADAPTERS)) == []
    assert goal.max_launches == 100
    assert reviewers(configuring.settings_for(goal, Options(no_review=False), Options(), ADAPTERS)) == ["claude"]


async def test_the_default_limit_on_launches_allows_for_reviews(reviewed):
    assert (await reviewed.ledger.goal("g")).max_launches == 200


@pytest.mark.parametrize(
    "answer",
    [
        {},
        [],
        {"outcome": "done"},
        {"findings": None},
        {"findings": "none"},
        {"findings": [{"text": "Bad"}]},
        {"findings": [{"severity": "fatal", "text": "Bad"}]},
        {"findings": [{"severity": "error", "text": " "}]},
    ],
)
def test_a_malformed_verdict_is_refused(answer):
    with pytest.raises(MalformedResult):
        parse_result(json.dumps(answer), ReviewResult)


def test_no_number_of_notes_pushes_out_an_error():
    findings = [{"severity": "note", "text": "Hm"}] * 500 + [{"severity": "error", "text": "Bad\0"}]
    kept = parse_result(json.dumps({"findings": findings}), ReviewResult).findings
    assert (len(kept), kept[0].text) == (MAX_FINDINGS, "Bad")


@pytest.mark.parametrize(
    ("outcome", "snapshot"), [("done", WORK), ("progress", WORK), ("done", None), ("skipped", None)]
)
async def test_no_claim_passes_before_its_review(reviewed, outcome, snapshot):
    with pytest.raises(Superseded):
        await validate(reviewed, await author(reviewed, outcome, snapshot, summary="Found"))


async def test_work_that_fails_a_command_needs_no_review(reviewed):
    turn = await validate(reviewed, await author(reviewed), [CheckRun(command="judge", exit_code=1)])
    assert (turn.ending.closure, turn.review_launches) == ("failed", 0)


async def test_an_error_fails_the_turn_and_reaches_the_next_attempt(reviewed):
    assert (await rejected(reviewed)).ending.closure == "failed"
    ref = await reviewed.admit(managed=True)
    assert "- a.py:3: It is a stub." in (await reviewed.decision(ref.agent_id, ref.turn_id)).prompt


async def test_the_next_attempt_resumes_the_authors_conversation_and_not_the_reviewers(reviewed):
    def in_session(name):
        return UsageReading(Usage(), timedelta(), AgentSession(agent="claude", session_id=name))

    ref = await author(reviewed, used=in_session("author"))
    await ask_reviewer(reviewed, ref, rejecting(), in_session("reviewer"))
    await validate(reviewed, ref)
    ref = await reviewed.admit(managed=True)
    assert (await reviewed.do(turn_of, ref)).session.session_id == "author"


async def test_the_report_has_the_notes_and_what_reviews_used(reviewed):
    ref = await author(reviewed, used=UsageReading(Usage(input_tokens=30, cost_usd=3), timedelta()))
    noting = ReviewResult(findings=[{"severity": "note", "text": "Slow"}])
    await ask_reviewer(reviewed, ref, noting, UsageReading(Usage(input_tokens=10, cost_usd=1), timedelta()))
    assert (await validate(reviewed, ref)).phase == "writeback"
    found = await reviewed.do(report, lambda goal, number: reviewed.folder)
    assert [note.text for note in found.todos[0].notes] == ["Slow"]
    assert [(part.launches, part.tokens, part.cost_usd) for part in (found.review, found.total)] == [
        (1, 10, 1),
        (2, 40, 4),
    ]


async def test_after_two_rejections_the_owner_is_shown_both_sides(reviewed):
    for text in ("First doubt", "Second doubt"):
        await rejected(reviewed, text)
    ref = await author(reviewed, summary="It is no stub")
    assert (await reviewed.do(review.launch, ref))[1] is None
    question = (await validate(reviewed, ref)).objection.question
    assert [words for words in ("First doubt", "Second doubt", "It is no stub") if words not in question] == []


async def test_a_replan_does_not_start_the_dispute_afresh(reviewed):
    for _ in range(2):
        await rejected(reviewed)
    await validate(reviewed, await author(reviewed), [CheckRun(command="judge", exit_code=1)])
    await reviewed.turn("replanned", todos=["two"])
    assert (await validate(reviewed, await author(reviewed))).dispute


def test_a_dispute_and_a_protected_change_make_one_question():
    change = ProtectedChange(commit="work", tracked=["test"], untracked={}, diff="")
    runs = [CheckRun(command="judge", exit_code=1, protected_change=change)]
    objection = settlement.Findings.of(runs, "The reviewer objects.").objection
    assert objection.protected_change and "protected" in objection.question and "objects" in objection.question


@pytest.mark.parametrize("outcome", ["done", "skipped"])
async def test_a_disputed_claim_with_no_commit_waits_and_approval_settles_it_with_no_launch(reviewed, outcome):
    claim = {"outcome": outcome, "snapshot": None, "summary": "Nothing to do"}
    for _ in range(2):
        await rejected(reviewed, **claim)
    await validate(reviewed, await author(reviewed, **claim))
    assert "--approve" in (await reviewed.decision()).reason
    await reviewed.do(steering.answer, "gate-1", None)
    turn = await validate(reviewed, await reviewed.admit(managed=True))
    assert (turn.phase, turn.used.launches) == ("writeback", 0)


async def test_a_reviewer_that_twice_gives_no_verdict_passes_nothing(reviewed):
    ref = await author(reviewed)
    for _ in range(2):
        await ask_reviewer(reviewed, ref, Failure("failed", "It crashed."))
    assert "It crashed." in (await validate(reviewed, ref)).dispute


async def test_a_replaced_reviewers_verdict_is_refused(reviewed):
    await reviewed.do(review.launch, ref := await author(reviewed))
    await reviewed.do(review.launch, ref)
    with pytest.raises(Superseded):
        await reviewed.do(review.finish_launch, ref, 1, SOUND, NOTHING_USED)


async def test_a_usage_limit_parks_the_review_and_the_author_is_not_paid_again(rules):
    await rules.configure_in_git("one", "two", agent="claude", reviewer="codex")
    reset = rules.now + timedelta(hours=2)
    await ask_reviewer(rules, await author(rules), Failure("usage_limit", "At its limit", retry_at=reset))
    assert ((waiting := await rules.decision()).action, waiting.retry_at) == ("wait", reset)
    rules.now = reset
    await ask_reviewer(rules, ref := await rules.admit(managed=True), SOUND)
    turn = await validate(rules, ref)
    assert (turn.phase, turn.snapshot, turn.launches, turn.agent) == ("writeback", WORK, 0, "claude")


async def test_the_fallback_reviews_while_the_usual_agent_is_at_its_limit(rules):
    await rules.configure_in_git("one", agent="claude", fallback="codex")
    await ask_reviewer(rules, ref := await author(rules), Failure("usage_limit", "At its limit"))
    assert (await ask_reviewer(rules, ref, SOUND)).review.reviewer == "codex"


async def test_an_overloaded_reviewer_is_waited_for_longer_each_time(reviewed):
    ref, waits = await author(reviewed), []
    for _ in range(3):
        await ask_reviewer(reviewed, ref, Failure("overload", "Busy"))
        retry_at = (await reviewed.decision()).retry_at
        waits.append((retry_at - reviewed.now).total_seconds())
        reviewed.now = retry_at
        ref = await reviewed.admit(managed=True)
    assert waits == [15, 30, 60]


async def test_a_reviewer_that_needs_the_owner_opens_a_gate(reviewed):
    await ask_reviewer(reviewed, await author(reviewed), Failure("needs_owner", "It is logged out."))
    assert "The reviewer cannot run. It is logged out." in (await reviewed.decision()).reason


async def test_a_limit_halts_before_the_review_and_raising_it_launches_only_the_reviewer(rules):
    await rules.configure_in_git("one", agent="claude", max_launches=1)
    assert (await rules.do(review.launch, await author(rules)))[1] is None
    assert (await rules.decision()).action == "halted"
    await rules.configure_in_git("one", agent="claude", max_launches=2)
    await ask_reviewer(rules, ref := await rules.admit(managed=True), SOUND)
    assert (await validate(rules, ref)).phase == "writeback"


@pytest.mark.parametrize(("answer", "problem"), [(None, "gave no verdict"), (rejecting(), "rejected it")])
async def test_audit_finds_work_that_passed_without_its_reviewers_leave(tmp_path, answer, problem):
    rules = Rules(tmp_path)
    await rules.configure_in_git("one", agent="claude")
    ref = await author(rules)
    turn = await (ask_reviewer(rules, ref, answer) if answer else rules.do(turn_of, ref))
    await rules.do(lambda state: state.record(Validated(effect_id=turn.effect_id, passed=True, checked_by=[])))
    assert problem in (await rules.audit()).problems[0]
    await rules.ledger.close()
