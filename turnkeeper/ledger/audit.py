"""Checking a Goal's raw events against the receipt contract, and its tables against those events.

This module shares no code with the rules that wrote the events, so that a bug in a rule cannot hide itself here.
"""

import bisect
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from turnkeeper.ledger.tables import events, goals, todos, turns

_ORDER = ["ResultStored", "Validated", "WrittenBack", "QuotaSpent", "QuotaVoided"]
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_MOST_TOKENS = 10**15
_Body = dict[str, Any]


@dataclass
class AuditReport:
    """What an audit counted and found. `ok` means that there are no `problems`."""

    ok: bool = True
    goals: int = 0
    events: int = 0
    turns: int = 0
    debits: int = 0
    # Written back and not yet charged. That is sound: the spend is owed, not lost.
    owed: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # A sentence for each Goal whose repository is out of this machine's reach.
    unread: list[str] = field(default_factory=list)


@dataclass
class _Turn:
    """What the events so far say of one Turn."""

    binding: str
    steps: list[str] = field(default_factory=list)
    claim: str = ""
    passed: bool = False
    closed: bool = False
    landing: str | None = None
    has_objection: bool = False
    is_disputed: bool = False
    # Whether its reviewer found an error. None if it has no verdict.
    is_rejected: bool | None = None
    is_review_waived: bool = False
    # Whether it changed files, and the commit that it was shown to beat.
    has_changes: bool = False
    changed_nothing: bool = False
    gained_over: str | None = None
    needs_gain: bool = False
    lands_unapproved: bool = False
    charged_at: float | None = None


def _is_reviewed(spec: _Body) -> bool:
    has_built_in_agent = spec.get("agent") and not re.match("[^:/]*:", spec["agent"])
    is_on = spec.get("reviewer") or (has_built_in_agent and spec.get("no_review") is False)
    return bool(is_on and not spec.get("no_review") and not spec["in_place"])


def _has_error(review: _Body | None) -> bool | None:
    return any(finding["severity"] == "error" for finding in review["findings"]) if review else None


class _Recount:
    """One Goal's state, worked out again from its events in order. Each method yields the problems that it finds."""

    def __init__(self, goal_id: str) -> None:
        self.goal_id = goal_id
        self.turns: dict[str, _Turn] = {}
        self.holders: dict[str, str] = {}
        self.todos: dict[str, str] = {}
        self.needs: dict[str, list[str]] = {}
        self.open_todos = self.seq = self.launches = self.tokens = self.allowed = 0
        self.window = 0.0
        self.stopped = False
        self.debits: list[float] = []
        self.finished: set[str] = set()
        # The Gates of the commits that are on the unapproved branch alone, oldest first, and those that are approved.
        self.unapproved: list[str] = []
        self.approved: set[str] = set()
        # For each Todo that mends a refusal, its Gate; and for each such Gate, the others that were open by its end.
        self.mending: dict[str, str] = {}
        self.mended_after: dict[str, set[str]] = {}
        self.is_reviewed = self.is_scored = False
        # The Todos that Turnkeeper itself has added, which need no gain.
        self.unscored: set[str] = set()
        # Work that is held for a later Turn: by its Gate until that is answered, and then by its Todo.
        self.held: dict[str, _Body] = {}
        self.gate_todos: dict[str, str] = {}

    def read(self, seq: int, at: float, kind: str, body: _Body) -> Iterator[str]:
        if seq != self.seq + 1:
            yield f"event {self.seq + 1} is missing"
        self.seq = seq
        if kind in ("GoalCreated", "GoalConfigured"):
            allowed, window = body["spec"]["quota"].split("/")
            self.allowed, self.is_reviewed = int(allowed), _is_reviewed(body["spec"])
            self.is_scored = bool(body["spec"].get("minimize") or body["spec"].get("maximize"))
            self.window = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(r"([\d.]+)(\w)", window))
        elif kind in ("GoalStopped", "GoalResumed"):
            self.stopped = kind == "GoalStopped"
        elif kind.startswith("Todo"):
            yield from self._todo(kind, body["todo_id"], body)
        elif kind == "GateOpened" and body.get("landed"):
            self.unapproved.append(body["gate_id"])
        elif kind == "GateOpened" and body.get("held"):
            self.held[body["gate_id"]], self.gate_todos[body["gate_id"]] = body["held"], body["todo_id"]
        elif kind == "GateAnswered" and body["approved"]:
            self.approved.add(body["gate_id"])
            if body["gate_id"] in self.held:
                self.held[self.gate_todos[body["gate_id"]]] = self.held.pop(body["gate_id"])
        elif kind == "BranchAdvanced":
            yield from self._advance(body["before_gate"])
        elif kind == "TurnAdmitted":
            yield from self._admission(at, body)
        elif "effect_id" in body:
            turn = self.turns.get(body["effect_id"])
            wrong = self._turn_event(turn, at, kind, body) if turn else ["it was never admitted"]
            yield from (f"{body['effect_id']}: {problem}" for problem in wrong)

    def _todo(self, kind: str, todo_id: str, body: _Body) -> Iterator[str]:
        if "todo" in body:
            self.needs[todo_id] = body["todo"]["after"]
            if body.get("author") == "turnkeeper" or body["todo"].get("amends"):
                self.unscored.add(todo_id)
            if restores := body["todo"].get("restores"):
                self.mending[todo_id] = restores["gate_id"]
        if kind == "TodoClosed" and body["status"] == "done" and todo_id in self.mending:
            self.mended_after[self.mending[todo_id]] = set(self.unapproved)
        added = "done" if body.get("done") else "open"
        moves = {
            "TodoAdded": (None, added),
            "TodoClosed": ("open", body.get("status")),
            "TodoReopened": ("skipped", "open"),
        }
        if kind not in moves:
            return
        before, status = moves[kind]
        if self.todos.get(todo_id) != before:
            yield f"{todo_id} became {status} from {self.todos.get(todo_id)}"
        if status == "done" and body["author"] != "owner" and todo_id not in self.finished:
            yield f"{todo_id} is done, but no Turn wrote that back"
        self.todos[todo_id] = str(status)
        self.open_todos += (status == "open") - (before == "open")

    def _advance(self, before_gate: str | None) -> Iterator[str]:
        stop = self.unapproved.index(before_gate) if before_gate else len(self.unapproved)
        passed, self.unapproved = self.unapproved[:stop], self.unapproved[stop:]
        for gate_id in passed:
            is_mended = gate_id in self.mended_after and self.mended_after[gate_id].isdisjoint(self.unapproved)
            if gate_id not in self.approved and not is_mended:
                yield f"the branch moved past {gate_id}, which was neither approved nor mended"

    def _admission(self, at: float, body: _Body) -> Iterator[str]:
        effect_id, binding = body["effect_id"], body["todo_id"] or body["obligation_id"]
        spent = len(self.debits) - bisect.bisect_right(self.debits, at - self.window + 0.001)
        faults = {
            "twice": effect_id in self.turns,
            "under an id that is not its own": effect_id
            != ":".join([self.goal_id, body["agent_id"], binding, body["turn_id"]]),
            "while the Goal was stopped": self.stopped,
            f"while another Turn held {binding}": binding in self.holders,
            "for a Todo that was not open": body["todo_id"] and self.todos.get(binding) != "open",
            "before its dependencies": any(self.todos.get(need) == "open" for need in self.needs.get(binding, [])),
            "past the Quota": spent + len(self.holders) >= self.allowed,
        }
        yield from (f"{effect_id}: admitted {fault}" for fault, found in faults.items() if found)
        held = self.held.pop(binding, {})
        self.turns[effect_id] = _Turn(
            binding, is_rejected=_has_error(held.get("review")), is_review_waived=held.get("is_review_waived", False)
        )
        self.turns[effect_id].changed_nothing = held.get("screening", {}).get("changed_nothing", False)
        self.holders[binding] = effect_id

    def _turn_event(self, turn: _Turn, at: float, kind: str, body: _Body) -> Iterator[str]:
        if kind == "UsageRecorded":
            self.tokens += body["usage"]["input_tokens"] + body["usage"]["output_tokens"]
            return
        if turn.closed:
            yield f"{kind} after the Turn closed"
        held = kind in ("AgentLaunched", "ReviewLaunched", "Validated", "LandingRecorded", "QuotaSpent")
        if self.stopped and (held or (kind == "WrittenBack" and not turn.landing)):
            yield f"{kind} while the Goal was stopped"
        if kind in _ORDER:
            yield from self._step(turn, at, kind, body)
        elif kind == "AgentLaunched":
            self.launches += 1
            if turn.steps:
                yield "launched after its result was stored"
        elif kind in ("ReviewLaunched", "ReviewStored"):
            self.launches += kind == "ReviewLaunched"
            if turn.is_rejected is not None:
                yield "reviewed again after its verdict"
            turn.is_rejected = _has_error(body.get("review"))
        elif kind == "ReviewWaived":
            turn.is_review_waived = True
        elif kind == "SnapshotScreened":
            turn.changed_nothing = body["screening"].get("changed_nothing", False)
        elif kind == "ScoreMeasured":
            found = body["measurement"]
            turn.gained_over = found["base"] if found["comparison"] and found["comparison"]["is_gain"] else None
        elif kind == "LandingRecorded":
            if turn.needs_gain and self.is_scored and turn.gained_over != body["landing"]["base"]:
                yield "landing with no gain over the commit before it"
            turn.landing = body["landing"]["commit"]
            turn.has_objection, turn.lands_unapproved = bool(body.get("objection")), body.get("unapproved", False)
            if not turn.passed:
                yield "landing with no passed validation"
        elif kind == "TurnClosed":
            turn.closed = True
            self.held[turn.binding] = body.get("held") or {}
            self.holders.pop(turn.binding, None)
            if "WrittenBack" in turn.steps:
                yield "released after its writeback"

    def _step(self, turn: _Turn, at: float, kind: str, body: _Body) -> Iterator[str]:
        if turn.steps != _ORDER[: _ORDER.index(kind)]:
            yield f"{kind} {'twice' if kind in turn.steps else 'out of order'}"
        turn.steps.append(kind)
        if kind == "ResultStored":
            turn.claim = body["result"]["outcome"]
            turn.has_changes = bool(body["draft"]) and turn.claim in ("done", "progress") and not turn.changed_nothing
        elif kind == "Validated":
            turn.passed, turn.is_disputed = body["passed"], bool((body.get("objection") or {}).get("dispute"))
            turn.needs_gain = self.is_scored and turn.has_changes and turn.binding not in self.unscored
            is_excused = turn.is_disputed or turn.is_review_waived or turn.claim in ("replanned", "no_followup")
            if turn.passed and self.is_reviewed and turn.is_rejected is not False and not is_excused:
                yield "passed, though its reviewer " + ("rejected it" if turn.is_rejected else "gave no verdict")
        elif kind == "WrittenBack":
            if not turn.passed:
                yield "written back with no passed validation"
            if body["commit"] not in (None, turn.landing):
                yield "wrote back a commit that it had not recorded"
            is_unapproved = turn.has_objection or turn.is_disputed or self.unapproved
            if body["commit"] and is_unapproved and not turn.lands_unapproved:
                yield "put unapproved work, or work built on it, on the Goal's branch"
            if turn.claim == "no_followup" and self.open_todos:
                yield "covered a frontier that was not empty"
            if turn.claim == "done":
                self.finished.add(turn.binding)
        elif kind == "QuotaSpent":
            turn.charged_at = at
            bisect.insort(self.debits, at)
            self.holders.pop(turn.binding, None)
        elif turn.charged_at is not None:
            self.debits.remove(turn.charged_at)
            turn.charged_at = None

    def compare(self, connection: sa.Connection) -> Iterator[str]:
        """Yield each way in which the tables differ from what the events say."""

        def rows(*columns: sa.Column[Any]) -> Iterator[Any]:
            yield from connection.execute(sa.select(*columns).where(columns[0].table.c.goal_id == self.goal_id))

        [(seq, body)] = rows(goals.c.seq, goals.c.body)
        goal, held = json.loads(body), {effect_id: binding for binding, effect_id in self.holders.items()}
        stored_turns = rows(turns.c.effect_id, turns.c.holds, turns.c.charged_at)
        tokens = goal["usage"]["input_tokens"] + goal["usage"]["output_tokens"]
        pairs = {
            "number of events": (seq, self.seq),
            "launches": (goal["launches"], self.launches),
            "tokens": (min(tokens, _MOST_TOKENS), min(self.tokens, _MOST_TOKENS)),
            "stop": (goal["stop_reason"] is not None, self.stopped),
            "work that waits for approval": ([each["gate_id"] for each in goal.get("unapproved", [])], self.unapproved),
            "number of open Todos": (goal["open_todos"], self.open_todos),
            "Todos": (
                {i: s if s in ("done", "skipped") else "open" for i, s in rows(todos.c.todo_id, todos.c.state)},
                self.todos,
            ),
            "reservations and debits": (
                {effect_id: (holds, charged_at) for effect_id, holds, charged_at in stored_turns},
                {effect_id: (held.get(effect_id), turn.charged_at) for effect_id, turn in self.turns.items()},
            ),
        }
        yield from (f"the tables and the events differ on the {name}" for name, (a, b) in pairs.items() if a != b)


def audit_goal(connection: sa.Connection, goal_id: str, report: AuditReport) -> AuditReport:
    """Audit one Goal, and add the findings to `report`."""
    recount, problems = _Recount(goal_id), []
    history = sa.select(events.c.seq, events.c.at, events.c.kind, events.c.body).order_by(events.c.seq)
    try:
        for seq, at, kind, body in connection.execute(history.where(events.c.goal_id == goal_id)):
            problems += list(recount.read(seq, at, kind, json.loads(body)))
        problems += recount.compare(connection)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        problems.append(f"unreadable at event {recount.seq}: {error!r}")
    report.goals += 1
    report.events += recount.seq
    report.turns += len(recount.turns)
    report.debits += len(recount.debits)
    report.owed += [name for name, turn in recount.turns.items() if turn.steps[-1:] == ["WrittenBack"]]
    report.problems += [f"Goal {goal_id}: {problem}" for problem in problems]
    report.ok = not report.problems
    return report
