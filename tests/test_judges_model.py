"""The score and the review together, in any order and with any repeats, against an independent model."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import count

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from machines import run_machine
from rules import Rules

from turnkeeper.core import execution, review, scoring, settlement, steering
from turnkeeper.core.errors import Superseded
from turnkeeper.core.execution import Failure, UsageReading
from turnkeeper.core.findings import ReviewResult
from turnkeeper.core.goal_state import turn_of
from turnkeeper.core.models import CheckRun, Snapshot
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.scores import Comparison, Measurement, Scoring
from turnkeeper.core.spec import NewTodo

PASSING = [CheckRun(command="judge", exit_code=0)]
ANSWERS = {
    "sound": ReviewResult(findings=[{"severity": "note", "text": "Hm"}]),
    "error": ReviewResult(findings=[{"severity": "error", "text": "No"}]),
    "silence": Failure("failed", "It wrote no result."),
    "usage limit": Failure("usage_limit", "It is at its limit."),
}


@dataclass
class Work:
    ref: TurnRef
    todo: str
    commit: str
    base: str
    is_gain: bool | None = None
    verdict: str | None = None
    silences: int = 0
    has_passed: bool = False
    is_disputed: bool = False


@dataclass
class Model:
    head: str = "start"
    is_diverted: bool = False
    launches: int = 0
    gains: int = 0
    misses: int = 0
    running: list[Work] = field(default_factory=list)
    held: dict[str, Work] = field(default_factory=dict)
    rejections: Counter = field(default_factory=Counter)

    def needs_review(self, work):
        return work.verdict is None and work.silences < 2 and self.rejections[work.todo] < 2


class Judges(RuleBasedStateMachine):
    goals = count()

    def __init__(self, run, beside):
        super().__init__()
        self.run, self.clock, self.model = run, beside, Model()
        self.rules = Rules(beside.folder, f"g{next(self.goals)}", beside=beside)
        options = {"max_misses": 999, "max_launches": 999, "turn_timeout": "999d", "no_replan": True}
        self.run(self.rules.configure_in_git(minimize="bench", reviewer="command:read", **options))

    def do(self, rule, *arguments):
        return self.run(self.rules.do(rule, *arguments))

    def at(self, has_passed):
        return [work for work in self.model.running if work.has_passed == has_passed]

    def pick(self, index, has_passed=False):
        return self.at(has_passed)[index % len(self.at(has_passed))]

    @precondition(lambda self: len(self.model.running) < 2)
    @rule()
    def begin(self):
        model = self.model
        if self.run(self.rules.ledger.goal(self.rules.goal)).open_todos == len(model.running):
            self.do(steering.add_todo, NewTodo(title="idea"))
        ref = self.run(self.rules.admit(f"lane-{self.rules.count}"))
        turn = self.do(turn_of, ref)
        assert (turn.result is not None) == (turn.todo_id in model.held)
        if held := model.held.pop(turn.todo_id, None):
            model.running.append(Work(ref, held.todo, held.commit, held.base, verdict=held.verdict))
            return
        model.running.append(Work(ref, turn.todo_id, ref.turn_id, model.head))
        model.launches += 1
        self.do(execution.submit, ref, TurnResult(outcome="done"), Snapshot(commit=ref.turn_id, base=model.head))

    @precondition(lambda self: self.at(False))
    @rule(index=st.integers(0, 1), is_gain=st.sampled_from([True, True, True, False]))
    def measure(self, index, is_gain):
        work, how = self.pick(index), Scoring(command="bench", is_maximized=False)
        found = Comparison(score=1, base_score=2, margin=0, runs=8, is_gain=is_gain)
        self.do(
            scoring.record, work.ref, Measurement(scoring=how, commit=work.commit, base=work.base, comparison=found)
        )
        work.is_gain = is_gain if work.is_gain is None else work.is_gain

    @precondition(lambda self: self.at(False))
    @rule(index=st.integers(0, 1), answer=st.sampled_from([*ANSWERS, "error", "crash"]))
    def ask_reviewer(self, index, answer):
        model, work = self.model, self.pick(index)
        turn, agent = self.do(review.launch, work.ref)
        assert (agent is not None) == model.needs_review(work)
        model.launches += agent is not None
        if agent is None or answer == "crash":
            return
        used = UsageReading(Usage(), timedelta())
        self.do(review.finish_launch, work.ref, turn.review_launches, ANSWERS[answer], used)
        if answer == "usage limit":
            model.running.remove(work)
            model.held[work.todo] = work
            assert self.run(self.rules.decision("another")).action == "wait"
            self.clock.now += timedelta(hours=1)
        elif answer == "silence":
            work.silences += 1
        else:
            work.verdict = answer

    @precondition(lambda self: self.at(False))
    @rule(index=st.integers(0, 1))
    def validate(self, index):
        model, work = self.model, self.pick(index)
        if work.is_gain is None or (work.is_gain and model.needs_review(work)):
            with pytest.raises(Superseded):
                self.do(settlement.validate, work.ref, PASSING)
            return
        turn = self.do(settlement.validate, work.ref, PASSING)
        closure = "released" if not work.is_gain else "failed" if work.verdict == "error" else None
        assert (turn.ending and turn.ending.closure) == closure
        work.has_passed, work.is_disputed = closure is None, work.verdict is None
        model.running = [other for other in model.running if other is not work or work.has_passed]
        model.misses += closure == "released"
        model.rejections[work.todo] += closure == "failed"

    @precondition(lambda self: self.at(False))
    @rule(index=st.integers(0, 1), answer=st.sampled_from(["sound", "error", "error"]), lands=st.booleans())
    def judge_a_gain(self, index, answer, lands):
        """The usual order of the steps, without which few runs would get as far as a dispute or a rebase."""
        self.measure(index, is_gain=True)
        self.ask_reviewer(index, answer)
        self.validate(index)
        if lands and self.at(True):
            self.land(index)

    @precondition(lambda self: self.at(True))
    @rule(index=st.integers(0, 1))
    def land(self, index):
        model, work = self.model, self.pick(index, has_passed=True)
        landing = Snapshot(commit=f"{work.commit}-on-{model.head}"[:40], base=model.head)
        found = settlement.Findings.of(PASSING, self.do(turn_of, work.ref).dispute)
        model.running.remove(work)
        assert self.do(settlement.record_landing, work.ref, None, landing, found) == (work.base == model.head)
        if work.base != model.head:
            model.held[work.todo] = replace(work, commit=landing.commit, base=landing.base)
            return
        self.do(settlement.write_back, work.ref, landing)
        self.do(settlement.spend, work.ref)
        model.head, model.gains, model.misses = landing.commit, model.gains + 1, 0
        model.is_diverted |= work.is_disputed

    @invariant()
    def agrees(self):
        goal, model = self.run(self.rules.ledger.goal(self.rules.goal)), self.model
        assert (goal.head, goal.is_diverted, goal.launches) == (model.head, model.is_diverted, model.launches)
        assert (goal.search.gains, goal.search.misses) == (model.gains, model.misses)

    def teardown(self):
        assert self.run(self.rules.audit()).problems == []


def test_only_measured_and_reviewed_gains_reach_the_branch_and_no_judge_is_paid_twice(tmp_path):
    run_machine(Judges, tmp_path, steps=40)
