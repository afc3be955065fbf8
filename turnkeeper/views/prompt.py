"""The prompt that an agent is given for a Turn. Its size does not grow with the length of the Goal's history."""

from pathlib import PurePath

from turnkeeper.core.goal_state import GoalState, attempts_of
from turnkeeper.core.models import Todo, TodoState, Turn
from turnkeeper.core.text import ends, head, one_line

CHECK_COMMAND = "turnkeeper-check"
_LISTED = 20
# The most answers, and characters of them, that a prompt has about the whole Goal, and again about its own Todo.
_MAX_ANSWERS = 10
_MAX_ANSWER_CHARACTERS = 100_000

_WORK = """\
Do this one Todo, in the current folder. Leave your changes uncommitted: they are checked, then kept.
Do not weaken a test or a check to make it pass.

Report one outcome:
- done: the Todo is finished.
- progress: this much is worth keeping, but the Todo is not finished.
- skipped: the Todo is not needed; say why in `summary`.
Name any further work that you found in `todos`."""

_REPLAN = """\
This Turn plans and changes nothing: edits to files do not count. Compare the folder with the objective,
and run the final check.

Report one outcome:
- replanned: you add `todos` (small steps, each of which leaves the check passing; a `priority` below 2 runs
  first), or list in `skip` the ids of open Todos to drop.
- no_followup: the objective is met, no Todo is open and the final check passes."""

_BLOCKED_OR_WAIT = """\
Or report blocked, with a `question` that only the owner can answer; or wait, with a time in `retry_at`."""


def feedback_for(state: GoalState, turn: Turn) -> str:
    """Return the failure that this Turn most needs to know of.

    That is its own last attempt's; else, for a replan, a stalled Todo's; else that of the check before any work.
    """
    goal = state.goal
    if feedback := attempts_of(state, turn.todo_id).feedback:
        return feedback
    if turn.todo_id is None and (stalled := state.todos("stalled", 1)):
        return f"{stalled[0].todo_id}: {stalled[0].attempts.feedback}"
    if goal.baseline and not goal.baseline.passed and not goal.agent_dones and goal.head == goal.place.start:
        return f"Before any work was done, {goal.baseline.verdict}.\n{goal.baseline.output}".strip()
    return ""


def owners_words(state: GoalState, turn: Turn) -> list[str]:
    """Return what the owner has said that this Turn must read: answers about the Goal and its Todo, then notes."""
    about_todo = state.todo(turn.todo_id).answered_gates if turn.todo_id else []
    return [
        *_quote_answers(state, turn, state.goal.answered_gates),
        *_quote_answers(state, turn, about_todo),
        *turn.notes,
    ]


def _quote_answers(state: GoalState, turn: Turn, gate_ids: list[str]) -> list[str]:
    """Quote the latest answers that fit, oldest first, and count those left out. The very latest is always whole."""
    quoted: list[str] = []
    for gate in map(state.gate, reversed(gate_ids[-_MAX_ANSWERS:])):
        about = f" about {gate.todo_id}" if gate.todo_id not in (None, turn.todo_id) else ""
        text = f"Question{about}: {gate.question}\nAnswer: {gate.answer}"
        if quoted and len(text) + sum(map(len, quoted)) > _MAX_ANSWER_CHARACTERS:
            break
        quoted.insert(0, text)
    left_out = len(gate_ids) - len(quoted)
    return [f"(Earlier answers left out for length: {left_out}.)", *quoted] if left_out else quoted


def prompt_for(state: GoalState, turn: Turn, notes: list[str]) -> str:
    """Write the prompt for a Turn, in Markdown. Sections with nothing to say are left out."""
    spec, attempts = state.goal.spec, attempts_of(state, turn.todo_id)
    sections = {"Objective": spec.objective}
    if turn.todo_id:
        todo = state.todo(turn.todo_id)
        sections[f"Your Todo ({todo.todo_id})"] = f"{todo.title}\n\n{todo.detail}".strip()
        if todo.origin:
            where = f"It is under: {todo.origin.section}\n" if todo.origin.section else ""
            sections["The plan"] = (
                f"{where}Leave the plan {PurePath(todo.origin.source).name} as it is; it is kept for you."
            )
        sections["Progress so far"] = head(attempts.progress, 2000)
        sections["Checks that must pass"] = "\n".join(filter(None, [spec.check, todo.check]))
    else:
        sections["Todos that are not getting done"] = _todo_list(state, "stalled")
        sections["Open Todos"] = _todo_list(state, "ready")
        sections["Todos that wait for others, or for the owner"] = _todo_list(state, "blocked")
        sections["Latest done"] = _todo_list(state, "done")
        sections["Skipped"] = _todo_list(state, "skipped")
        sections["Final check"] = spec.final_check or ""
    sections["How to run the checks"] = _how_to_check(state, turn)
    sections["What went wrong last"] = feedback_for(state, turn)
    sections["Left out of the previous Turn's commit"] = ", ".join(state.goal.left_out)
    if attempts.snapshot:
        sections["Earlier work"] = (
            f"The previous attempt's edits (commit {attempts.snapshot.commit}) did not land. They are in the "
            "folder, unless they conflict with what has landed since."
        )
    sections["From the owner"] = "\n\n".join(notes)
    sections["Instructions"] = f"{_WORK if turn.todo_id else _REPLAN}\n{_BLOCKED_OR_WAIT}"
    body = "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items() if text)
    return f"You are doing one Turn of a longer Goal.\n\n{body}\n"


def _how_to_check(state: GoalState, turn: Turn) -> str:
    agent = state.goal.spec.chosen_agent
    kind = state.agent_kinds.get(agent.kind) if agent else None
    has_command = turn.managed and kind and not kind.in_process
    how = f"The command `{CHECK_COMMAND}` runs them exactly as they will be run." if has_command else ""
    if not state.goal.branch:
        return how
    return (
        "They run on a clean copy of your files, without those that git ignores and without what you have installed, "
        f"so declare each new dependency. {how or 'Run `git add -A` before you try them.'}"
    )


def _todo_list(state: GoalState, todo_state: TodoState) -> str:
    """List the first Todos in one state, for a replan."""
    todos = state.todos(todo_state, _LISTED + 1)
    lines = [_todo_line(todo) + _latest_answer(state, todo) for todo in todos[:_LISTED]]
    return "\n".join([*lines, "- and more"] if len(todos) > _LISTED else lines)


def _latest_answer(state: GoalState, todo: Todo) -> str:
    """Quote the owner's latest answer about an open Todo, for a replan that may drop or replace that Todo."""
    if todo.status != "open" or not todo.answered_gates:
        return ""
    gate = state.gate(todo.answered_gates[-1])
    return f"\n  Asked: {one_line(gate.question, 300)} The owner answered: {one_line(gate.answer or '', 1000)}"


def _todo_line(todo: Todo) -> str:
    line = f"- {todo.todo_id}: {one_line(todo.title)}"
    if todo.state == "stalled":
        last = ends(todo.attempts.feedback or todo.attempts.progress, 1000)
        return f"{line} ({todo.attempts.turns} Turns). Last: {last}"
    return f"{line} ({one_line(todo.summary, 300)})" if todo.state == "skipped" else line
