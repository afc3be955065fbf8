"""The prompt that an agent is given for a Turn. Its size does not grow with the length of the Goal's history."""

import textwrap
from pathlib import PurePath

from turnkeeper.core.goal_state import GoalState, attempts_of
from turnkeeper.core.models import Goal, Todo, Turn
from turnkeeper.core.spec import Origin
from turnkeeper.core.text import head
from turnkeeper.views import briefing, scores, todo_lists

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
    if turn.todo_id:
        opening, task = briefing.WORK_OPENING, _work_sections(state, turn, state.todo(turn.todo_id))
    elif briefing.is_planning(goal):
        opening, task = briefing.PLANNING_OPENING, {}
    else:
        opening, task = briefing.REPLAN_OPENING, _replan_sections(state, turn)
    sections = {
        "Objective": goal.spec.objective,
        **task,
        **scores.prompt_sections(goal, scores.FOR_WORK if turn.todo_id else scores.FOR_REPLAN),
        "What earlier Turns have learnt": "\n".join(f"- {lesson.text}" for lesson in goal.lessons),
        "What went wrong last": feedback_for(state, turn),
        "Left out of the previous Turn's commit": ", ".join(goal.left_out),
        "From the owner": "\n\n".join(notes),
        "How to report": briefing.how_to_report(state, turn),
    }
    body = "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items() if text)
    return f"{opening}\n\n{body}\n"


def _work_sections(state: GoalState, turn: Turn, todo: Todo) -> dict[str, str]:
    spec, attempts = state.goal.spec, todo.attempts
    sections = {f"Your Todo ({todo.todo_id})": f"{todo.title}\n\n{todo.detail}".strip()}
    if todo.origin:
        sections["The plan"] = about_plan(state.goal, todo.origin)
    elif _is_whole_objective(state.goal, todo) and not spec.scoring:
        sections["Splitting the work"] = briefing.SPLITTING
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


def _is_whole_objective(goal: Goal, todo: Todo) -> bool:
    """Whether the owner gave only an objective, which is still the one Todo, and lets agents add others."""
    return goal.todos == 1 and todo.title == goal.spec.objective and not goal.spec.no_replan


def about_plan(goal: Goal, origin: Origin) -> str:
    """Say where a Todo's plan is, where the Todo is in it, and what the plan says around it."""
    source, top = PurePath(origin.source), goal.place.checkout
    lines = []
    if source.is_absolute():  # Otherwise it came from stdin, or from GitHub.
        # The agent must read its own copy of the repository, so it is not given a path in the owner's.
        is_inside = top and source.is_relative_to(top)
        path = f"{source.relative_to(top)}, from the top of the repository" if top and is_inside else source
        lines.append(f"Your Todo comes from the plan {path}. Leave that file as it is; it is kept for you.")
    if origin.section:
        lines.append(f"It is under: {origin.section}")
    if origin.context:
        lines.append(f"\nAround it, the plan says:\n{textwrap.indent(origin.context, '> ', lambda line: True)}")
    return "\n".join(lines).strip()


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
