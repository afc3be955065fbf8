"""The rules on a real ledger, with a clock that the test moves and with no worker."""

from datetime import UTC, datetime, timedelta

from turnkeeper.agents import ADAPTERS
from turnkeeper.core import admission, configuring, execution, settlement, steering
from turnkeeper.core.decision import decide
from turnkeeper.core.events import GoalCreated
from turnkeeper.core.goal_state import turn_of
from turnkeeper.core.models import CheckRun, Place, ProtectedChange, Snapshot
from turnkeeper.core.payloads import TurnRef
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.spec import Options
from turnkeeper.ledger.audit import AuditReport, audit_goal
from turnkeeper.ledger.ledger import Ledger
from turnkeeper.views.envelope import describe


class Rules:
    def __init__(self, folder, goal="g", beside=None, url=None):
        self.folder, self.goal, self.now, self.count = folder, goal, datetime(2030, 1, 1, tzinfo=UTC), 0
        self.url = beside.url if beside else url or f"sqlite:///{folder}/ledger.db"
        self.ledger = beside.ledger if beside else Ledger(self.url, clock=lambda: self.now)

    async def configure(self, *todos, place=None, **options):
        given = Options(**{"objective": "The objective", "check": "judge", "in_place": True, **options})
        spec = configuring.settings_for(None, given, Options(), ADAPTERS)
        created = GoalCreated(
            goal_id=self.goal, nonce="n", spec=spec, place=place or Place(folder=self.folder), filed={}
        )
        await self.ledger.create(created, lambda state: configuring.configure(state, given, Options(), list(todos)))

    async def configure_in_git(self, *todos, **options):
        """A Goal with a branch. No git is run, so commits are only names."""
        place = Place(folder=self.folder, checkout=self.folder, git_dir=self.folder, start="start")
        await self.configure(*todos, place=place, in_place=False, **options)

    async def land(self, commit, needs_approval=False):
        """Settle a Turn of a Goal in git, and return it."""
        ref = await self.admit()
        snapshot = Snapshot(commit=commit, base=(await self.ledger.goal(self.goal)).head)
        await self.do(execution.submit, ref, TurnResult(outcome="done"), snapshot)
        change = ProtectedChange(commit=commit, tracked=["test"], untracked={}, diff="") if needs_approval else None
        runs = [CheckRun(command="judge", exit_code=int(needs_approval), protected_change=change)]
        await self.do(settlement.validate, ref, runs)
        assert await self.do(settlement.record_landing, ref, None, snapshot, settlement.Findings.of(runs, None))
        await self.do(settlement.write_back, ref, snapshot)
        return await self.do(settlement.spend, ref)

    async def do(self, rule, *arguments, **options):
        return await self.ledger.change(self.goal, rule, *arguments, **options)

    async def decision(self, agent=None, turn=None):
        return await self.ledger.read(
            self.goal, lambda state: describe(state, decide(state, agent, turn), self._locate)
        )

    def _locate(self, goal, slot):
        return self.folder

    async def admit(self, agent="a", managed=False):
        self.count += 1
        ref = TurnRef(self.goal, agent, f"t{self.count}")
        ruling = await self.do(admission.admit, ref, managed=managed)
        assert ruling.turn and ruling.turn.turn_id == ref.turn_id, ruling
        return ref

    async def settle(self, ref, outcome="done", passes=True, upto="quota_spend", **fields):
        await self.do(execution.submit, ref, TurnResult(outcome=outcome, **fields), None)
        commands = await self.do(lambda state: settlement.checks_for(state, turn_of(state, ref)))
        runs = [CheckRun(command=command, exit_code=int(not passes), output="it broke") for command in commands]
        await self.do(settlement.validate, ref, runs)
        if upto != "validate":
            await self.do(settlement.write_back, ref, None)
        if upto == "quota_spend":
            await self.do(settlement.spend, ref)
        return await self.decision(ref.agent_id, ref.turn_id)

    async def turn(self, outcome="done", **more):
        return await self.settle(await self.admit(), outcome, **more)

    async def launch_fails(self, failure):
        ref = await self.admit(managed=True)
        turn, agent = await self.do(execution.launch, ref, None)
        reading = execution.UsageReading(Usage(), timedelta())
        await self.do(execution.finish_launch, ref, turn.launches, agent.label, failure, reading, None)
        return agent

    async def audit(self):
        return await self.ledger.query(lambda connection: audit_goal(connection, self.goal, AuditReport()), None)


async def eventful_goal(rules):
    await rules.configure("one", "two")
    await rules.turn(passes=False, usage={"input_tokens": 3})
    await rules.turn("blocked", question="Which?")
    await rules.do(steering.answer, "gate-1", "This")
    first = await rules.turn()
    await rules.do(settlement.void, first.settlement.effect_id)
    await rules.turn("skipped")
    await rules.do(steering.stop)
    await rules.do(steering.resume)
    await rules.turn("replanned", todos=["three"])
    await rules.settle(await rules.admit(), upto="writeback")
