"""What each event does to a Goal's state. Replaying a Goal's events through `apply` rebuilds its tables.

Rules decide which events to record; this module only applies them. It must accept every history that a released version
could write. A changed Turn, Todo or Gate is passed to `state.put`, or the change is not stored. The Goal itself is
always stored.
"""

from turnkeeper.core import branch_projection, forge_projection, lessons, routine_events, score_projection
from turnkeeper.core import events as ev
from turnkeeper.core.goal_state import GoalState, attempts_of
from turnkeeper.core.models import (
    MAX_NOTES,
    Approval,
    Attempts,
    Ending,
    Gate,
    Goal,
    Place,
    Receipt,
    Todo,
    Totals,
    Turn,
    WindowReading,
)
from turnkeeper.core.phases import phase_after
from turnkeeper.core.scores import Search

# How many finished Todos, and how many findings, the Goal lists for its prompts.
_REMEMBERED = 8
# The settings that decide whether a Goal has ended.
_DEFINITION_OF_DONE = ("objective", "final_check", "scoring", "target", "max_misses")


def apply(state: GoalState, event: ev.Event) -> None:
    """Change the state as the event says."""
    match event:
        case ev.TurnAdmitted():
            _add_turn(state, event)
        case ev.TurnEvent():
            turn = state.turn(event.effect_id)
            turn.phase = phase_after(turn, event)
            _apply_to_turn(state, turn, event)
            state.put(turn)
        case ev.TodoAdded():
            _add_todo(state, event)
        case ev.TodoChanged() | ev.TodoClosed() | ev.TodoReopened() | ev.TodoReset():
            _apply_to_todo(state, event)
        case ev.PoolSized():
            state.size_pool(event.pool, event.quota)
        case ev.GateOpened() | ev.GateAnswered():
            state.put(_apply_to_gate(state, event))
        case ev.WaitEnded():
            attempts_of(state, event.todo_id).not_before = None
            if event.todo_id:
                state.put(state.todo(event.todo_id))
            else:
                state.goal.parked, state.goal.woken_at = {}, state.now
        case ev.BranchEvent():
            branch_projection.apply(state.goal, event)
        case routine_events.RoutineEvent():
            routine_events.apply(state.goal, event, state.now)
        case routine_events.MadeByRoutine():
            state.goal.made_by = event.name
        case ev.ScoreEvent():
            score_projection.apply(state.goal, event)
        case ev.RepositoryMoved():
            _follow_repository(state, event.place)
        case ev.GoalCreated():
            state.goal = Goal(**dict(event), head=event.place.start)
        case _:
            _apply_to_goal(state, event)
    forge_projection.apply(state.goal, event)


def _apply_to_goal(state: GoalState, event: ev.Event) -> None:
    goal = state.goal
    match event:
        case ev.GoalConfigured(spec=spec):
            if any(getattr(spec, name) != getattr(goal.spec, name) for name in _DEFINITION_OF_DONE):
                _widen_frontier(goal)  # An earlier `no_followup` was about another objective or check.
                goal.idle_replans = 0
            if spec.scoring != goal.spec.scoring:
                goal.search = Search()
            if (spec.check, spec.setup) != (goal.spec.check, goal.spec.setup):
                goal.baseline = None
            if goal.spec.notify and not spec.notify:  # Drop what is queued. It would be stale by the next `--notify`.
                goal.notices_waiting, goal.notices_sent, goal.announced = 0, state.last_seq, None
            goal.spec, goal.file_fingerprint, goal.cleared = spec, event.filed, False
        case ev.GoalMoved():
            goal.place, goal.free_workspaces = event.place, []  # Those workspaces belong to the former repository.
        case ev.GoalCleared():
            goal.cleared = True
        case ev.GoalStarted():
            goal.started = True
        case ev.GoalStopped():
            goal.stop_reason = event.reason
        case ev.GoalResumed():
            goal.stop_reason, goal.cleared = None, False
        case ev.StallLifted():
            if goal.is_search_over:
                _widen_frontier(goal)
            goal.idle_replans = goal.agent_skips = goal.search.misses = 0
            if goal.verdict and not goal.verdict.run.passed:
                goal.verdict = None
        case ev.NoteLeft():
            goal.notes.append(event.text)
        case ev.LessonEdited():
            lessons.apply_edit(goal, event)
        case ev.BaselineChecked():
            goal.baseline = event.run
        case ev.VerdictRecorded():
            goal.verdict = event.verdict
            goal.flakes += event.verdict.run.flakes
            goal.judged_todos = goal.todos if event.verdict.run.passed else goal.judged_todos
        case ev.PlanImported():
            goal.plans[event.source] = event.digest
        case ev.RestAnnounced():
            goal.announced = event.action
        case ev.NoticeQueued():
            goal.notices_waiting += 1
        case ev.NoticeTried():
            goal.notices_tried = max(goal.notices_tried, event.seq)
            if event.delivered and event.seq > goal.notices_sent:
                goal.notices_sent = event.seq
                goal.notices_waiting -= 1
        case ev.AgentParked():
            goal.parked[event.agent] = event.until
            goal.overloads += event.overloaded


def _follow_repository(state: GoalState, place: Place) -> None:
    """Move the Goal to its repository's new path. Plans are known by full path, so those inside it move too."""
    goal, old, new = state.goal, f"{state.goal.place.checkout}/", f"{place.checkout}/"
    moved = {source: new + source.removeprefix(old) for source in goal.plans if source.startswith(old)}
    goal.place, goal.plans = place, {moved.get(source, source): digest for source, digest in goal.plans.items()}
    for todo in state.todos() if moved else []:
        if todo.origin and todo.origin.source in moved:
            todo.origin = todo.origin.model_copy(update={"source": moved[todo.origin.source]})
            state.put(todo)


def _widen_frontier(goal: Goal) -> None:
    """Note that there is more to do, which reopens a Goal that had ended."""
    goal.was_reopened |= goal.covered_version == goal.frontier_version or goal.current_verdict is not None
    goal.frontier_version += 1


def _add_todo(state: GoalState, event: ev.TodoAdded) -> None:
    goal = state.goal
    goal.todos += 1
    _widen_frontier(goal)
    if event.todo.merges:
        goal.merge_todo = event.todo_id
    goal.cleared = False
    if event.author == "owner":
        goal.owner_todos += not event.done
        goal.replan.not_before, goal.idle_replans = None, 0
    todo = Todo(**dict(event.todo), todo_id=event.todo_id, number=goal.todos, author=event.author)
    todo.position = todo.position or goal.todos
    if event.done:
        todo.status = "done"
        goal.done_todos += 1
    else:
        goal.open_todos += 1
    _update_waits_on(state, todo)


def _update_waits_on(state: GoalState, todo: Todo) -> None:
    """Set `waits_on` to one dependency that is still open, if there is any, and store the Todo.

    The search starts from the last dependency. That one usually closes last, so a Todo with many is seldom looked at
    twice.
    """
    blockers = (other for other in reversed(todo.after) if state.todo(other).status == "open")
    todo.waits_on = next(blockers, None) if todo.status == "open" else None
    state.put(todo)


def _apply_to_todo(state: GoalState, event: ev.TodoChanged | ev.TodoClosed | ev.TodoReopened | ev.TodoReset) -> None:
    goal, todo = state.goal, state.todo(event.todo_id)
    match event:
        case ev.TodoChanged():
            for name, value in event.todo:
                setattr(todo, name, value)
        case ev.TodoReset():
            old = todo.attempts
            todo.attempts = Attempts(feedback=old.feedback, progress=old.progress, rejections=old.rejections)
        case ev.TodoReopened():
            todo.status, todo.summary = "open", ""
            goal.open_todos += 1
            _widen_frontier(goal)
        case ev.TodoClosed():
            todo.status, todo.summary, todo.checked = event.status, event.summary, event.checked
            todo.attempts = Attempts(turns=todo.attempts.turns)
            goal.open_todos -= 1
            goal.frontier_version += 1
            if event.status == "done":
                _count_done(goal, todo, event)
            elif event.author == "agent":
                goal.agent_skips += 1
                # Other Todos may have taken this one's place, and what the owner said holds for them too.
                goal.answered_gates += todo.answered_gates
                todo.answered_gates = []
            for dependant in state.waiting_on(todo.todo_id):
                _update_waits_on(state, dependant)
    _update_waits_on(state, todo)


def _count_done(goal: Goal, todo: Todo, event: ev.TodoClosed) -> None:
    """Count a finished Todo. One that changed nothing is no evidence of progress, since any agent can claim that."""
    goal.done_todos += 1
    todo.changed_nothing = event.changed_nothing
    if event.author == "agent":
        branch_projection.note_done(goal, todo)
        goal.latest_done = [*goal.latest_done, todo.todo_id][-_REMEMBERED:]
    if event.changed_nothing:
        goal.findings = [*goal.findings, todo.todo_id][-_REMEMBERED:]
    if event.changed_nothing and not event.checked:
        goal.agent_skips += 1
    else:
        goal.agent_dones += event.author == "agent" and todo.author != "turnkeeper"
        goal.idle_replans = 0


def _apply_to_gate(state: GoalState, event: ev.GateOpened | ev.GateAnswered) -> Gate:
    if isinstance(event, ev.GateOpened):
        state.goal.gates += 1
        gate = Gate(**dict(event))
        if gate.landed:
            branch_projection.add_unapproved(state.goal, gate)
    elif (gate := state.gate(event.gate_id)).landed:
        gate.answer = event.answer
        branch_projection.change_of(state.goal, gate.gate_id).is_approved = event.approved
        state.goal.answered_gates += [] if event.approved else [gate.gate_id]
    else:
        gate.answer = event.answer
        state.goal.overloads = 0
        attempts = attempts_of(state, gate.todo_id)
        if gate.protected_change:
            _apply_approval_or_refusal(state.goal, gate, attempts, event.approved)
        else:
            attempts.turns = attempts.failures = 0
            if gate.held:  # The owner has settled a dispute with the reviewer.
                attempts.approved, attempts.rejections = gate.held if event.approved else None, []
        if not event.moot:
            (state.todo(gate.todo_id) if gate.todo_id else state.goal).answered_gates.append(gate.gate_id)
    if gate.todo_id and not gate.landed:
        todo = state.todo(gate.todo_id)
        todo.gate_id = gate.gate_id if gate.answer is None else None
        state.put(todo)
    return gate


def _apply_approval_or_refusal(goal: Goal, gate: Gate, attempts: Attempts, approved: bool) -> None:
    """Apply the owner's approval or refusal of a protected change."""
    assert gate.protected_change
    if not approved:
        attempts.snapshot = None
        attempts.feedback = "The owner turned down the previous attempt's changes to protected paths. Start again."
        return
    attempts.approved, goal.verdict = gate.held, None
    if gate.protected_change.commit and gate.protected_change.tracked:
        is_on_branch = gate.held is None or gate.held.snapshot is None
        approval = Approval(commit=gate.protected_change.commit, paths=gate.protected_change.tracked)
        (goal if is_on_branch else attempts).approvals.append(approval)
    goal.approved_untracked |= gate.protected_change.untracked


def _add_turn(state: GoalState, event: ev.TurnAdmitted) -> None:
    goal = state.goal
    goal.turns += 1
    goal.served_at, goal.cleared = state.now, False
    _take_workspace(goal, event.slot)
    turn = Turn(
        **dict(event),
        phase="execute",
        number=goal.turns,
        frontier_version=goal.frontier_version,
        notes=[],
        metered_at=state.now,
    )
    turn.admitted_at, attempts = state.now, attempts_of(state, turn.todo_id)
    turn.session, turn.approvals = attempts.session, attempts.approvals
    if held := attempts.approved:  # This Turn launches no author, so the notes wait for one that does.
        turn.screening, turn.agent, turn.model = held.screening, held.agent, held.model
        turn.review, turn.is_review_waived = held.review, held.is_review_waived
        attempts.approved = None
        if turn.todo_id:
            state.put(state.todo(turn.todo_id))
    else:
        turn.notes, goal.notes = goal.notes[:MAX_NOTES], goal.notes[MAX_NOTES:]
    state.put(turn)


def _take_workspace(goal: Goal, workspace_number: int) -> None:
    goal.workspaces = max(goal.workspaces, workspace_number)
    goal.free_workspaces = [free for free in goal.free_workspaces if free != workspace_number]


def _apply_to_turn(state: GoalState, turn: Turn, event: ev.TurnEvent) -> None:
    goal = state.goal
    if isinstance(event, ev.TurnDelayed) and event.reason:
        turn.delay, turn.delayed_at = event.reason, turn.delayed_at or state.now
    else:
        turn.delay = turn.delayed_at = None
    match event:
        case ev.LeaseRenewed():
            turn.lease_expires_at = event.lease_expires_at
        case ev.WorkspaceReplaced():
            _take_workspace(goal, event.slot)
            turn.workspace_number = event.slot
        case ev.WorkspacePrepared():
            _apply_preparation(state, turn, event)
        case ev.AgentLaunched():
            goal.launches += 1
            known = [agent for agent in goal.spec.all_agents(state.agent_kinds) if agent.label == event.agent]
            turn.agent, turn.model = (known[0].kind, known[0].model) if known else (turn.agent_id, None)
            turn.launches, turn.metered_at = event.launch, state.now
            turn.used, turn.goal_used = turn.used + Totals(launches=1), goal.used
        case ev.UsageRecorded():
            goal.usage += event.usage
            goal.agent_time += event.time
            turn.metered_at, turn.session = state.now, event.session
            turn.used, turn.goal_used = turn.used + Totals.of(0, event.usage, event.time), goal.used
            if turn.review_launches:
                turn.review_used += Totals.of(0, event.usage, event.time)
            else:
                turn.model = event.model or turn.model
            turn.uncosted_tokens = turn.uncosted_tokens + event.usage.tokens if event.usage.cost_usd is None else 0
        case ev.AccountsFound():
            goal.accounts = event.accounts
        case ev.WindowsRead():
            state.put_window_reading(event.account, WindowReading(at=state.now, windows=event.windows))
        case ev.CommandsDenied():
            turn.denials += event.denials
        case ev.ResultStored():
            if turn.launches:  # Held work says nothing of how a provider is doing now.
                goal.overloads = 0
            goal.results += 1
            turn.result, turn.snapshot, turn.lease_expires_at = event.result, event.draft, None
            for text in event.result.learned:
                lessons.learn(goal, text, "agent")
        case ev.ReviewWaived():
            turn.is_review_waived = True
        case ev.SnapshotScreened():
            turn.screening = event.screening
        case ev.ScoreMeasured():
            turn.measurement = event.measurement
        case ev.NothingGained():
            score_projection.count_miss(state, turn)
        case ev.ReviewLaunched():
            _apply_review_launch(state, turn, event)
        case ev.ReviewFailed():
            turn.review_failures.append(event.reason)
        case ev.ReviewStored():
            turn.review, goal.overloads = event.review, 0
        case ev.CheckoutChanged():
            turn.changed_in_checkout += event.paths
        case ev.RebaseBegan():
            turn.rebasing, turn.queued_at = True, state.last_seq
        case ev.CandidateRecorded():
            turn.candidate = event.candidate
        case ev.LandingRecorded():
            turn.landing, turn.checked_by = event.landing, event.checked_by
            turn.lands_unapproved, turn.objection = event.unapproved, event.objection
            goal.flakes += event.flakes
        case ev.Validated():
            turn.receipts.append(Receipt(step=event.step, at=state.now, passed=event.passed))
            turn.checked_by, turn.objection = event.checked_by, event.objection
            goal.flakes += event.flakes
        case ev.WrittenBack():
            turn.receipts.append(Receipt(step=event.step, at=state.now))
            turn.commit, turn.candidate = event.commit, None
            branch_projection.apply_landing(state, turn)
            score_projection.count_gain(state, turn)
            goal.left_out = turn.screening.left_out
            _apply_writeback(state, turn)
        case ev.QuotaSpent():
            turn.receipts.append(Receipt(step=event.step, at=state.now))
            goal.free_workspaces.append(turn.workspace_number)
        case ev.QuotaVoided():
            turn.voided = True
        case ev.TurnClosed():
            _apply_closure(state, turn, event)


def _apply_preparation(state: GoalState, turn: Turn, event: ev.WorkspacePrepared) -> None:
    """Note where a Turn starts. Tests that have come back after a refusal or a revert are the baseline of its work."""
    turn.base, turn.start, turn.is_clean_revert = event.base, event.start, event.is_clean_revert
    if event.start and event.reverted_tests:
        turn.approvals = [*turn.approvals, Approval(commit=event.start, paths=event.reverted_tests)]
    if event.start and turn.todo_id and (restores := state.todo(turn.todo_id).restores):
        restored = Approval(commit=event.start, paths=list(restores.originals), replaces=restores.effect_id)
        turn.approvals = [*turn.approvals, restored]


def _apply_review_launch(state: GoalState, turn: Turn, event: ev.ReviewLaunched) -> None:
    """Count a reviewer's launch as any other. It begins with no conversation."""
    state.goal.launches += 1
    turn.session_before_review, turn.session = turn.authors_session, None
    turn.reviewer, turn.review_launches = event.agent, event.launch
    turn.metered_at, turn.uncosted_tokens = state.now, 0
    turn.used, turn.goal_used = turn.used + Totals(launches=1), state.goal.used
    turn.review_used += Totals(launches=1)


def _apply_writeback(state: GoalState, turn: Turn) -> None:
    """Start the count of failures afresh after a writeback, and count a replan."""
    goal = state.goal
    assert turn.result
    if turn.todo_id:
        todo = state.todo(turn.todo_id)
        # An agent that swaps a Todo of its own for another is replanning, and could otherwise do so for ever.
        goal.idle_replans += todo.author == "agent" and turn.result.outcome == "skipped" and bool(turn.result.todos)
        todo.commits += [turn.commit] if turn.commit and not turn.screening.changed_nothing else []
        todo.attempts = Attempts(
            turns=todo.attempts.turns + 1,
            progress=turn.result.summary,
            session=turn.authors_session,
        )
        state.put(todo)
        return
    goal.replans += 1
    goal.idle_replans += 1
    goal.replan = Attempts()
    if turn.result.outcome == "no_followup":
        goal.covered_version, goal.judged_todos = goal.frontier_version, goal.todos


def _apply_closure(state: GoalState, turn: Turn, event: ev.TurnClosed) -> None:
    """Free what a closed Turn held, and pass its notes, feedback and snapshot on to the next Turn."""
    goal = state.goal
    turn.ending, turn.lease_expires_at = Ending(closure=event.closure, reason=event.reason), None
    turn.snapshot = event.draft or turn.snapshot
    if event.closure != "expired":  # The host of an expired Turn may still be writing in its workspace.
        goal.free_workspaces.append(turn.workspace_number)
    if turn.result is None:  # Only a result shows that an agent has read the notes.
        goal.notes = turn.notes + goal.notes
    attempts = attempts_of(state, turn.todo_id)
    attempts.feedback = event.feedback or attempts.feedback
    attempts.session, attempts.approved = turn.authors_session, event.held
    if turn.snapshot or turn.result:
        attempts.snapshot = turn.snapshot
    if event.not_before:
        attempts.not_before = event.not_before
        attempts.waits += 1
    if event.closure == "failed":
        attempts.turns += 1
        attempts.failures += 1
        attempts.rejections += [turn.review] if turn.review and turn.review.errors else []
        goal.idle_replans += turn.todo_id is None
    if turn.todo_id:
        state.put(state.todo(turn.todo_id))
