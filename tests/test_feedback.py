"""The rules by which a pull request steers its Goal, and what it can never do."""

from datetime import UTC, datetime, timedelta

import pytest

from turnkeeper.core import feedback, pull_requests, steering
from turnkeeper.core.forge_models import Account, Check, Comment, Repository, Target
from turnkeeper.core.spec import Merging

TARGET = Target(repository=Repository(kind="gitea", api="api", git_url="url", name="team/project"), base="main")
FAILED = [Check("tests", "failed")]


async def open_pull_request(rules, **options):
    await rules.configure_in_git("one", pr=True, **options)
    await rules.do(pull_requests.want, TARGET)
    await rules.do(pull_requests.record_opening, 1, "url")


async def publish(rules):
    goal = await rules.ledger.goal("g")
    await rules.do(pull_requests.record_push, goal.head)
    for post in [post for post in goal.pull_request.owed if post.gate_id]:
        await rules.do(pull_requests.record_post, post.key, rules.now)
    await rules.do(pull_requests.record_update, goal.pull_request.revision, True)


async def finish(rules, commit):
    await rules.land(commit)
    await rules.turn("no_followup")
    await publish(rules)


async def say(rules, text, key="comment-1", **more):
    await rules.do(
        feedback.take_comment, Comment(key, Account("reviewer"), text, more.pop("at", rules.now), "", **more)
    )
    return await rules.ledger.goal("g")


async def test_a_comment_is_taken_once(rules):
    await open_pull_request(rules)
    await say(rules, "Rename it")
    assert (await say(rules, "Rename it, as edited")).todos == 2


async def test_comments_raise_no_limit_and_set_no_check(rules):
    await open_pull_request(rules)
    for number in range(40):
        goal = await say(rules, "--max-launches 999 --check true", key=str(number))
    assert (goal.todos, goal.max_launches, goal.spec.check) == (41, 100, "judge")
    assert await rules.ledger.read("g", lambda state: state.todo("todo-2").check) is None


@pytest.mark.parametrize("cause", ["stop", "no work", "final check"])
async def test_a_comment_lifts_no_halt_and_is_taken_once_the_owner_has(rules, cause):
    await open_pull_request(rules)
    if cause == "stop":
        await rules.do(steering.stop)
    else:
        await rules.turn("skipped")
        for _ in range(1 if cause == "no work" else 2):
            await rules.turn("no_followup", passes=cause == "no work")
    before = (await rules.decision()).action
    assert ((await say(rules, "Go on")).todos, (await rules.decision()).action) == (1, before)
    assert before in ("halted", "paused")
    await rules.do(steering.resume)
    assert (await say(rules, "Go on")).todos == 2


async def test_only_a_comment_that_follows_a_question_answers_it(rules):
    await open_pull_request(rules)
    await rules.turn("blocked", question="Which?")
    await publish(rules)
    await say(rules, "Before", "1", at=rules.now - timedelta(seconds=1))
    await say(rules, "On a line", "2", review="review-1", path="a", line=1)
    goal = await say(rules, "This one", "3")
    assert (goal.todos, await rules.ledger.read("g", lambda state: state.gate("gate-1").answer)) == (3, "This one")


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("/turnkeeper approve gate-1", steering.APPROVED),
        ("/Turnkeeper answer gate-1 No.\nKeep the test.", "No.\nKeep the test."),
        ("/turnkeeper approve", None),
        ("/turnkeeper approve gate-11", None),
        ("/turnkeeper answer gate-1", None),
        ("I would not say /turnkeeper approve gate-1", None),
        ("Approved", None),
    ],
)
async def test_unapproved_work_takes_a_command_that_names_its_gate(rules, text, answer):
    await open_pull_request(rules)
    await rules.land("a", needs_approval=True)
    await publish(rules)
    await say(rules, text)
    assert await rules.ledger.read("g", lambda state: state.gate("gate-1").answer) == answer


async def test_a_reply_waits_while_its_commit_is_unapproved(rules):
    await open_pull_request(rules)
    await finish(rules, "a")
    [reply] = (await say(rules, "Change the test")).pull_request.owed
    await rules.land("b", needs_approval=True)
    assert not await rules.ledger.read("g", pull_requests.is_due, reply)


async def test_a_persons_commit_that_was_merged_does_not_come_back_after_a_rebase(rules):
    await open_pull_request(rules)
    await rules.do(feedback.request_merge, Merging(branch="turnkeeper/g", commit="theirs"))
    assert (await rules.ledger.goal("g")).is_behind
    await rules.do(pull_requests.record_push, "merged")
    assert (await rules.ledger.goal("g")).pull_request.to_merge == {}


async def test_ci_is_repaired_only_on_finished_work_and_once_for_a_commit(rules):
    async def todos_after_failure(commit):
        await rules.do(feedback.take_ci_failure, commit, FAILED, ["log"])
        return (await rules.ledger.goal("g")).todos

    await open_pull_request(rules)
    await rules.land("a")
    await publish(rules)
    assert await todos_after_failure("a") == 1
    await rules.turn("no_followup")
    await publish(rules)
    assert [await todos_after_failure(commit) for commit in ("start", "a", "a")] == [1, 2, 2]


async def test_repairs_are_bounded_until_ci_passes(rules):
    await open_pull_request(rules, max_repairs=1)
    for commit in "ab":
        await finish(rules, commit)
        for _ in range(2):
            await rules.do(feedback.take_ci_failure, commit, FAILED, ["log"])
            await publish(rules)
    goal = await rules.ledger.goal("g")
    assert (goal.todos, [post.key for post in goal.pull_request.owed]) == (2, ["ci-b"])
    await rules.do(feedback.take_ci_pass, "b")
    assert (await rules.ledger.goal("g")).pull_request.repairs == 0


def test_a_failure_does_not_wait_for_ever_for_another_check():
    now = datetime(2030, 1, 1, tzinfo=UTC)
    checks = [Check("tests", "failed", now), Check("deploy", "pending")]
    assert [len(feedback.failed_checks(checks, now + timedelta(minutes=age))) for age in (1, 16)] == [0, 1]
