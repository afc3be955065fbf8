"""The ledger against a small model of the receipt contract that shares none of its code, on each kind of ledger."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from itertools import count

import pytest
from harness import KINDS, SEEDED
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from rules import Rules

from turnkeeper.core import admission, execution, settlement, steering
from turnkeeper.core.errors import Refusal
from turnkeeper.core.goal_state import turn_of
from turnkeeper.core.models import CheckRun
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import TurnResult
from turnkeeper.core.spec import NewTodo

STEPS = ["submit", "validate", "writeback", "quota_spend"]
LEASE, WINDOW = 600, 3600


@dataclass
class Turn:
    agent: str
    name: str
    todo: str | None
    frontier: int
    lease: int
    done: int = 0
    claim: str = ""
    closed: bool = False
    charged_at: int | None = None

    @property
    def is_open(self):
        return not self.closed and self.done < len(STEPS)


class Model:
    def __init__(self, quota):
        self.quota, self.now, self.stopped, self.turns = quota, 0, False, []
        self.open, self.todos, self.frontier, self.covered = ["todo-1", "todo-2"], 2, 0, None

    def spent(self):
        return sum(turn.charged_at is not None and turn.charged_at > self.now - WINDOW for turn in self.turns)

    def unfinished(self):
        return [turn for turn in self.turns if turn.is_open]

    def fresh(self, agent):
        """What a new Turn of that agent is told, and the Todo that it would get."""
        held = [turn.todo for turn in self.unfinished()]
        if self.stopped:
            return "paused", None
        if any(turn.done and turn.agent == agent for turn in self.unfinished()):
            return "settle", None
        if self.covered == self.frontier:
            return "wait" if held else "terminal_no_followup", None
        if self.spent() + len(held) >= self.quota:
            return "wait", None
        if not self.open:
            return "wait" if None in held else "replan", None
        return next((("run", todo) for todo in self.open if todo not in held), ("wait", None))

    def action(self, turn):
        if self.stopped:
            return "paused"
        if not turn.is_open:
            return "closed" if turn.closed else "settled"
        return "settle" if turn.done else "run" if turn.todo else "replan"

    def submit(self, turn, claim):
        if turn.claim or turn.closed:
            return None if turn.claim == claim else "conflict" if turn.claim else "late_result"
        turn.claim, turn.done = claim, 1

    def step(self, turn, step, passes):
        index = STEPS.index(step)
        if turn.closed or turn.done > index:
            return None
        if turn.done < index:
            return "out_of_order"
        if self.stopped:
            return None
        is_overtaken = turn.todo is None and turn.frontier != self.frontier
        if (step == "validate" and not passes) or (is_overtaken and step != "quota_spend"):
            turn.closed = True
            return None
        turn.done += 1
        if step == "quota_spend":
            turn.charged_at = self.now
        elif step == "writeback" and turn.claim == "no_followup":
            self.covered = self.frontier
        elif step == "writeback" and turn.claim == "done":
            self.open.remove(turn.todo)
            self.frontier += 1


class Ledgers(RuleBasedStateMachine):
    """Each example is a new Goal in one ledger."""

    goals = count()

    def __init__(self, run, beside):
        super().__init__()
        self.run, self.clock, self.model = run, beside, None
        self.rules = Rules(beside.folder, f"g{next(self.goals)}", beside=beside)

    def configure(self, *todos):
        options = {"quota": f"{self.model.quota}/{WINDOW}s", "turn_timeout": f"{LEASE}s", "max_time": "3000d"}
        self.run(self.rules.configure(*todos, **options))

    def refusal(self, rule, *arguments):
        """If the model says that it changes nothing, it must append nothing."""
        self.run(self.rules.do(lambda state: None))  # The end of any lease is written first.
        self.before = self.position(), repr(self.model.turns)
        try:
            self.run(self.rules.do(rule, *arguments))
        except Refusal as refusal:
            return refusal.code

    def position(self):
        return self.run(self.rules.ledger.position(self.rules.goal))

    def wrote_only_if_the_model_changed(self):
        assert (self.position() != self.before[0]) == (repr(self.model.turns) != self.before[1])

    def ref(self, turn):
        return TurnRef(self.rules.goal, turn.agent, turn.name)

    def pick(self, index):
        return self.model.turns[-1 - index % len(self.model.turns)]

    def has_turns(self):
        return self.model.turns

    @initialize(quota=st.integers(1, 6))
    def create(self, quota):
        self.model = Model(quota)
        self.configure("one", "two")

    @rule(agent=st.sampled_from("abc"))
    def admit(self, agent):
        model, name = self.model, f"t{len(self.model.turns)}"
        action, todo = model.fresh(agent)
        ruling = self.run(self.rules.do(admission.admit, TurnRef(self.rules.goal, agent, name), False))
        assert ruling.action == action
        if action in ("run", "replan"):
            assert ruling.turn.todo_id == todo
            model.turns.append(Turn(agent, name, todo, model.frontier, model.now + LEASE))

    @precondition(has_turns)
    @rule(index=st.integers(0, 3))
    def ask_again(self, index):
        ruling = self.run(self.rules.do(admission.admit, self.ref(turn := self.pick(index)), False))
        assert (ruling.action, ruling.turn.todo_id) == (self.model.action(turn), turn.todo)
        turn.lease = self.model.now + LEASE

    @precondition(has_turns)
    @rule(index=st.integers(0, 3), step=st.sampled_from(STEPS), good=st.booleans())
    def any_step(self, index, step, good):
        self.take(self.pick(index), step, good)

    @precondition(lambda self: self.model.unfinished())
    @rule(index=st.integers(0, 3), steps=st.integers(1, 4), good=st.sampled_from([True, True, True, False]))
    def next_steps(self, index, steps, good):
        turn = self.model.unfinished()[index % len(self.model.unfinished())]
        for step in STEPS[turn.done :][:steps]:
            self.take(turn, step, good)

    def take(self, turn, step, good):
        model, ref = self.model, self.ref(turn)
        # Enough failures would call for a replan or a halt, which this model leaves out.
        good = good or turn.todo is None or sum(other.todo == turn.todo for other in model.turns) > 2
        if step == "submit":
            claim = "no_followup" if turn.todo is None else "done" if good else "progress"
            assert self.refusal(execution.submit, ref, TurnResult(outcome=claim), None) == model.submit(turn, claim)
            self.wrote_only_if_the_model_changed()
            return
        runs = [CheckRun(command="judge", exit_code=int(not good))]
        call = {"validate": (settlement.validate, ref, runs), "writeback": (settlement.write_back, ref, None)}
        assert self.refusal(*call.get(step, (settlement.spend, ref))) == model.step(turn, step, good)
        self.wrote_only_if_the_model_changed()

    @precondition(has_turns)
    @rule(index=st.integers(0, 5))
    def void(self, index):
        turn = self.pick(index)
        code = self.refusal(lambda state: settlement.void(state, turn_of(state, self.ref(turn)).effect_id))
        assert code == (None if turn.done == len(STEPS) else "out_of_order")
        turn.charged_at = None
        self.wrote_only_if_the_model_changed()

    @rule(seconds=st.sampled_from([1, LEASE - 1, LEASE, WINDOW]))
    def wait(self, seconds):
        self.model.now += seconds
        self.clock.now += timedelta(seconds=seconds)
        for turn in self.model.unfinished():
            turn.closed = not turn.done and turn.lease <= self.model.now

    @rule(stop=st.sampled_from([True, False, False]))
    def stop_or_resume(self, stop):
        self.model.stopped = stop
        self.run(self.rules.do(steering.stop if stop else steering.resume))

    @rule(quota=st.integers(0, 8))
    def change_quota(self, quota):
        self.model.quota = quota
        self.configure()

    @precondition(lambda self: len(self.model.open) < 2 and self.model.todos < 4)
    @rule()
    def add_todo(self):
        self.model.todos += 1
        self.model.frontier += 1
        self.model.open.append(self.run(self.rules.do(steering.add_todo, NewTodo(title="more"))).todo_id)

    @invariant()
    def agrees(self):
        model, decision = self.model, self.run(self.rules.decision("a"))
        assert decision.action == model.fresh("a")[0]
        assert (decision.quota.spent, decision.quota.reserved) == (model.spent(), len(model.unfinished()))
        for turn in model.turns[-4:]:
            told = self.run(self.rules.decision(turn.agent, turn.name))
            assert (told.action, told.settlement.completed) == (model.action(turn), STEPS[1 : turn.done])
            assert (told.todo and told.todo.todo_id) == turn.todo

    def teardown(self):
        if self.model:
            assert self.run(self.rules.audit()).problems == []


@pytest.mark.parametrize("kind", KINDS)
def test_any_order_of_steps_repeats_expiries_stops_voids_and_quotas_agrees_with_the_model(tmp_path, new_ledger, kind):
    with asyncio.Runner() as runner:
        beside = Rules(tmp_path, url=new_ledger(kind))
        try:
            options = settings(SEEDED, max_examples=SEEDED.max_examples // 4, stateful_step_count=60)
            run_state_machine_as_test(lambda: Ledgers(runner.run, beside), settings=options)
        finally:
            runner.run(beside.ledger.close())
