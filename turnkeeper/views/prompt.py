"""The prompt that an agent is given for a Turn. Its size does not grow with the length of the Goal's history."""

from pathlib import PurePath

from turnkeeper.core.goal_state import GoalState, attempts_of
from turnkeeper.core.models import Todo, Turn
from turnkeeper.core.text import head
from turnkeeper.views import briefing, todo_lists

CHECK_COMMAND = "turnkeeper-check"
# The most answers, and characters of them, that a prompt has about the whole Goal, and again about its own Todo.
_MAX_ANSWERS = 10
_MAX_ANSWER_CHARACTERS = 100_000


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
    goal = state.goal
    sections = {
        "Objective": goal.spec.objective,
        **(_work_sections(state, turn, state.todo(turn.todo_id)) if turn.todo_id else _replan_sections(state, turn)),
        "What earlier Turns have learnt": "\n".join(f"- {lesson.text}" for lesson in goal.lessons),
        "What went wrong last": feedback_for(state, turn),
        "Left out of the previous Turn's commit": ", ".join(goal.left_out),
        "From the owner": "\n\n".join(notes),
        "How to report": briefing.how_to_report(state, turn),
    }
    body = "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items() if text)
    return f"{briefing.WORK_OPENING if turn.todo_id else briefing.REPLAN_OPENING}\n\n{body}\n"


def _work_sections(state: GoalState, turn: Turn, todo: Todo) -> dict[str, str]:
    spec, attempts = state.goal.spec, todo.attempts
    sections = {f"Your Todo ({todo.todo_id})": f"{todo.title}\n\n{todo.detail}".strip()}
    if todo.origin:
        where = f"It is under: {todo.origin.section}\n" if todo.origin.section else ""
        sections["The plan"] = (
            f"{where}Leave the plan {PurePath(todo.origin.source).name} as it is; it is kept for you."
        )
    sections["Progress so far"] = head(attempts.progress, 2000)
    if attempts.snapshot:
        sections["Earlier work"] = (
            f"The previous attempt's edits (commit {attempts.snapshot.commit}) did not land. They are in the "
            "folder, unless they conflict with what has landed since."
        )
    sections["Done before you"] = todo_lists.earlier_work(state, todo)
    sections["Other Todos, which are not yours"] = todo_lists.other_open_todos(state, todo)
    if checks := list(dict.fromkeys(filter(None, [spec.check, todo.check]))):
        sections["Checks that must pass"] = "\n".join([*checks, "", _how_to_check(state, turn)]).strip()
    if spec.final_check not in checks:
        sections["Final check"] = (
            f"This must pass once every Todo is done, and may fail until then:\n{spec.final_check}"
        )
    sections["Rules"] = briefing.rules_for_work(state, turn)
    return sections


def _replan_sections(state: GoalState, turn: Turn) -> dict[str, str]:
    return {
        "Todos that are not getting done": todo_lists.todos_in_state(state, "stalled"),
        "Open Todos": todo_lists.todos_in_state(state, "ready"),
        "Todos that wait for others, or for the owner": todo_lists.todos_in_state(state, "blocked"),
        "Done": todo_lists.done_todos_to_review(state),
        "Skipped": todo_lists.todos_in_state(state, "skipped"),
        "Final check": f"{state.goal.spec.final_check}\n\n{_how_to_check(state, turn)}".strip(),
    }


def _how_to_check(state: GoalState, turn: Turn) -> str:
    """Return how the agent can try the checks before it reports."""
    agent = state.goal.spec.chosen_agent
    kind = state.agent_kinds.get(agent.kind) if agent else None
    if turn.managed and kind and not kind.in_process:
        return f"Before you report, run `{CHECK_COMMAND}`. It runs them exactly as they will be run."
    return "Run `git add -A` before you try them." if state.goal.branch else ""
