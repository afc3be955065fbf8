"""The standing instructions of a prompt: what an agent is to do, and every rule by which its Turn can fail."""

from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal, Turn
from turnkeeper.core.result import MAX_PROPOSED_TODOS
from turnkeeper.core.values import format_duration

WORK_OPENING = """\
You are one of a series of engineers who work toward an objective while its owner is away. Each does one Todo, in the
current folder. Yours is below. Nobody will read your messages, so decide what you reasonably can by yourself."""

REPLAN_OPENING = """\
You are reviewing progress toward an objective while its owner is away, to decide what is left to do. This Turn only
plans: edits to files are thrown away."""

PLANNING_OPENING = """\
You are writing a plan for an objective. Its owner will edit the plan, and then a series of engineers will each do one
of its tasks, with little knowledge of the others. This Turn only plans: edits to files are thrown away."""

SPLITTING = """\
Your Todo is the whole objective. If that is too much for one commit, you may split it: do only a first step that leaves
the checks passing, report done, and list the remaining steps in `todos`, in order. Say in each `detail` how to tell
that the step is done."""

_PLANNING = f"""\
Read the code, its tests and its conventions first, and plan only what is missing.

Report one outcome:
- replanned, with the tasks in `todos`: at most {MAX_PROPOSED_TODOS}, in the order in which to do them.
- no_followup: the objective is met already.
- blocked, with a `question`: no useful plan can be made without the owner's answer.

Make each task a small step: one commit, with its tests, that leaves the project working. Its `title` says what to do,
in one line and with no number. Its `detail` is Markdown with no headings, in this form:

    What to change, and in which files.

    Done when:
    - [ ] Something that can be checked
    - [ ] Another such thing

    Depends on: 1, 3

The last line names the tasks that must be done first, by their places in `todos`, from 1. Leave it out if there are
none. Tasks that do not depend on each other may be done at the same time.

Also report `summary`: the approach, and what all of the engineers need to know. It opens the plan."""

_LEARNED = """\
- `learned`: at most three facts about this project that would save the next engineer time, such as a command or a trap.
  One sentence each. Leave out what is obvious, or listed already."""

_BLOCKED_OR_WAIT = """\
- blocked, with a `question`: only the owner can decide or provide something. That may take all night.
- wait, with a time in `retry_at`: nothing can be done before then."""

_REPLAN = f"""\
Read the code, and run the final check. Do not trust a Todo's summary: compare what is there with the objective, and
with what each Todo asked for.

Report one outcome:
- replanned: you add `todos`, or list in `skip` the ids of open Todos to drop. It fails if it does neither. Make each
  Todo a small step that leaves the checks passing, and say in its `detail` how to tell that it is done. A `priority`
  below 2 runs first.
- no_followup: the objective is met. It fails if a Todo is open or proposed, or if the final check fails.
{_BLOCKED_OR_WAIT}

Also report:
- `summary`: what you found, in a few sentences.
{_LEARNED}"""

_TESTS_IN_GIT = """\
You may add tests, and update existing ones when the Todo really changes their behaviour. If the checks pass only
  because you changed existing tests or how they run, the work is kept aside until the owner approves it. Never weaken,
  skip or special-case a test to make it pass."""

_TESTS_IN_PLACE = """\
You may add tests. If the checks pass only because you changed existing tests or how they run, the Todo waits for the
  owner. Never weaken, skip or special-case a test to make it pass."""


def is_planning(goal: Goal) -> bool:
    """Whether the Goal is there to have a plan written. Every other Goal begins with a Todo."""
    return not goal.todos


def how_to_report(state: GoalState, turn: Turn) -> str:
    """Return the outcomes that this Turn may claim, and the other fields of its result."""
    if turn.todo_id is None:
        return _PLANNING if is_planning(state.goal) else _REPLAN
    lines = [
        "Report one outcome:",
        "- done: the Todo is finished.",
        "- progress: this much passes the checks and is worth keeping, but the Todo is not finished.",
        "- skipped: the Todo is not needed. No file is kept.",
        _BLOCKED_OR_WAIT,
        "",
        "Also report:",
        "- `summary`: what you did or found, and what is left. Later engineers and the owner read it.",
    ]
    if state.goal.branch:
        lines.append("- `commit_message`: for your changes, in the style of this project's `git log`.")
    return "\n".join([*lines, _LEARNED, "- `todos`: further work that the objective needs and no Todo covers."])


def rules_for_work(state: GoalState, turn: Turn) -> str:
    """Return the rules that decide whether a work Turn's changes are kept."""
    goal = state.goal
    rules = [f"You have {format_duration(goal.spec.turn_timeout)}. Whatever you leave running is ended."]
    if not goal.branch:
        return "\n".join(f"- {rule}" for rule in [*rules, _TESTS_IN_PLACE])
    rules += [
        "Your files become one commit, whether or not you commit them. Stay on the commit that you start from, and "
        "do not push.",
        "The checks run on a clean copy of that commit, without ignored files and without what you have installed. "
        "So declare each new dependency, and update the lock file.",
        _TESTS_IN_GIT,
        "Secrets, installs, large binaries, links out of the project and changes inside submodules are left out of "
        "the commit. Conflict markers fail the Turn.",
        "If the Todo needs no change, as when it only asks a question, report done with your finding in `summary`. "
        "Any other claim of done or progress fails if no file has changed.",
    ]
    if goal.spec.is_reviewed:
        rules.append(
            "Once the checks pass, a reviewer who has not seen this conversation compares your work with the Todo. "
            "It rejects unmet criteria, stubs, code that recognises the tests, weakened tests and bugs."
        )
    if not goal.spec.no_hooks:
        rules.append("The repository's commit hooks, if it has any, must accept the commit and its message.")
    return "\n".join(f"- {rule}" for rule in rules)
