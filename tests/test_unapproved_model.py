"""The rules of unapproved work against a model: a list of commits, and how far along it the Goal's branch may be."""

from dataclasses import dataclass
from itertools import count

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from machines import run_machine
from rules import Rules

from turnkeeper.core import catching_up, frontier, steering, unapproved
from turnkeeper.core.errors import Conflict
from turnkeeper.core.spec import Merging, NewTodo
from turnkeeper.views.status import status


@dataclass
class Commit:
    name: str
    todo: str
    gate: str | None = None
    answer: str | None = None
    # The place of the commit that has mended this one.
    mended_by: int | None = None


class Nights(RuleBasedStateMachine):
    goals = count()

    def __init__(self, run, beside):
        super().__init__()
        self.run, self.rules = run, Rules(beside.folder, f"g{next(self.goals)}", beside=beside)
        self.run(self.rules.configure_in_git(no_replan=True))
        self.commits, self.on_branch, self.to_mend = [], 0, []

    def allowed(self):
        """The longest start of the commits in which every question is approved, or mended within that start."""

        def is_sound(length):
            asked = [commit for commit in self.commits[:length] if commit.gate and commit.answer != "approved"]
            return all(commit.mended_by is not None and commit.mended_by < length for commit in asked)

        return max(filter(is_sound, range(len(self.commits) + 1)))

    def waiting(self):
        return [commit for commit in self.commits if commit.gate and not commit.answer]

    @rule(needs_approval=st.booleans())
    def land(self, needs_approval):
        if not self.run(self.rules.ledger.goal(self.rules.goal)).open_todos:
            self.run(self.rules.do(steering.add_todo, NewTodo(title="more")))
        name, gates = f"c{len(self.commits)}", sum(bool(commit.gate) for commit in self.commits)
        turn = self.run(self.rules.land(name, needs_approval=needs_approval))
        if self.to_mend:
            self.to_mend.pop(0).mended_by = len(self.commits)
        if self.on_branch == len(self.commits) and not needs_approval:
            self.on_branch += 1
        self.commits.append(Commit(name, turn.todo_id, f"gate-{gates + 1}" if needs_approval else None))

    @precondition(waiting)
    @rule(index=st.integers(0, 3), approves=st.booleans())
    def answer(self, index, approves):
        commit = self.waiting()[index % len(self.waiting())]
        self.run(self.rules.do(steering.answer, commit.gate, None if approves else "No"))
        commit.answer = "approved" if approves else "refused"
        self.to_mend += [] if approves else [commit]

    @rule()
    def advance(self):
        goal = self.run(self.rules.ledger.goal(self.rules.goal))
        if due := unapproved.next_advance(goal):
            target, gate = (due.before.base, due.before.gate_id) if due.before else (goal.head, None)
            self.run(self.rules.do(unapproved.record_advance, target, gate, goal.landings))
        self.on_branch = self.allowed()

    @invariant()
    def agrees(self):
        found = self.run(self.rules.ledger.read(self.rules.goal, status, lambda goal, number: self.rules.folder))
        assert found.head == ["start", *(commit.name for commit in self.commits)][self.on_branch]
        kept_aside = {commit.todo for commit in self.commits[self.on_branch :]}
        assert {todo.todo_id for todo in found.todos if todo.status == "unapproved"} == kept_aside
        assert found.todo_counts.get("unapproved", 0) == len(kept_aside)

    def teardown(self):
        assert self.run(self.rules.audit()).problems == []


def test_the_branch_moves_exactly_as_far_as_the_answers_allow(tmp_path):
    run_machine(Nights, tmp_path, steps=25)


@pytest.fixture
async def waiting(rules):
    """A Goal whose work is all done and replanned, with one change that waits for approval."""
    await rules.configure_in_git()
    await rules.land("c0", needs_approval=True)
    await rules.turn("no_followup")
    return rules


async def test_a_goal_neither_ends_nor_replans_again_while_a_change_waits(waiting):
    assert (await waiting.decision()).action == "wait"


async def test_it_does_not_end_on_approval_until_its_branch_has_moved(waiting):
    await waiting.do(steering.answer, "gate-1", None)
    assert (await waiting.decision()).action == "wait"
    await waiting.do(unapproved.record_advance, "c0", None, 1)
    assert (await waiting.decision()).action == "terminal_no_followup"


async def test_the_todo_that_mends_a_refusal_cannot_be_skipped(waiting):
    await waiting.do(steering.answer, "gate-1", "No")
    with pytest.raises(Conflict):
        await waiting.do(frontier.skip_todo, "todo-2", "Never mind")
    assert (await waiting.turn("skipped")).outcome.status == "failed"


async def test_nor_can_the_merge_of_a_persons_commits_to_the_goals_own_branch(waiting):
    await waiting.do(steering.answer, "gate-1", None)
    await waiting.do(catching_up.add_merge_todo, Merging(branch="turnkeeper/g", commit="theirs"), ["README"], None)
    with pytest.raises(Conflict):
        await waiting.do(frontier.skip_todo, "todo-2", "Never mind")
    assert (await waiting.turn("skipped")).outcome.status == "failed"


async def test_audit_finds_a_branch_that_moved_past_a_question(tmp_path):
    rules = Rules(tmp_path)
    await rules.configure_in_git()
    await rules.land("c0", needs_approval=True)
    await rules.do(lambda state: state.record(unapproved.ev.BranchAdvanced(commit="c0", before_gate=None)))
    assert "neither approved nor mended" in (await rules.audit()).problems[0]
    await rules.ledger.close()
