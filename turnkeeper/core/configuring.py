"""Works out a Goal's settings from their three sources, and applies a change to them.

The sources are the settings that the ledger has stored, `turnkeeper.toml` (`from_file`), and the options of this call,
on the command line or in the SDK (`from_caller`). The caller's options always win. A key of the file wins over the
stored setting only if it has been edited since the Goal last read the file. Otherwise every `run` would undo the
options that an earlier one was given. The Goal stores a fingerprint of the file to detect such edits.
"""

from collections import Counter
from collections.abc import Callable

from turnkeeper.core import events as ev
from turnkeeper.core.agent_choice import AgentKinds
from turnkeeper.core.closing import ask_if_stalled
from turnkeeper.core.decision import getting_nowhere
from turnkeeper.core.errors import BadInput
from turnkeeper.core.goal_state import GoalState
from turnkeeper.core.models import Goal
from turnkeeper.core.patterns import refuse_malformed
from turnkeeper.core.spec import GoalSpec, NewTodo, Options, Quota
from turnkeeper.core.steering import add_todo, lift_stall

# Adds a plan's tasks to a Goal, and returns a line for each change.
PlanImport = Callable[[GoalState], list[str]]
_TODO_SOURCES = ("todo", "plan")


def fingerprint(from_file: Options) -> dict[str, str]:
    """Return each of the file's settings as text. For Todos and plans, record only that the file has them."""
    names = from_file.model_fields_set & {*GoalSpec.model_fields, *_TODO_SOURCES}
    return {name: "" if name in _TODO_SOURCES else str(getattr(from_file, name)) for name in names}


def applicable_part(from_file: Options, from_caller: Options, goal: Goal | None) -> Options:
    """Return the part of the file that applies to this Goal.

    The file's objective, Todos and id describe one Goal, so any other Goal gets only its settings. Todos or a plan from
    the caller replace the file's.
    """
    named = [
        name for name in ("objective", "goal") if name in from_file.model_fields_set & from_caller.model_fields_set
    ]
    if goal:
        is_own = bool({"objective", *_TODO_SOURCES} & goal.file_fingerprint.keys())
    else:
        is_own = all(getattr(from_file, name) == getattr(from_caller, name) for name in named)
    if not is_own:
        return from_file.without("objective", "goal", *_TODO_SOURCES)
    return from_file.without(*_TODO_SOURCES) if from_caller.todo or from_caller.plan else from_file.without()


def settings_for(goal: Goal | None, from_caller: Options, from_file: Options, kinds: AgentKinds) -> GoalSpec:
    """Merge the three sources into the settings that the Goal is to have, and refuse any that cannot work."""
    unchanged = [
        name for name, text in fingerprint(from_file).items() if goal and goal.file_fingerprint.get(name) == text
    ]
    spec = (goal.spec if goal else GoalSpec()).updated(from_file.without(*unchanged)).updated(from_caller)
    spec = spec.model_copy(update={name: getattr(GoalSpec(), name) for name in from_caller.unset})
    if spec.no_review is None and (goal is None or "no_review" in from_caller.unset):
        spec.no_review = False
    if spec.final_check is None:
        raise BadInput(
            "A Goal needs a command that judges its work: give --check or --done-when, or run: turnkeeper init"
        )
    for name, option in spec.declared().items():
        if option.is_glob and (goal is None or getattr(spec, name) != getattr(goal.spec, name)):
            refuse_malformed(f"--{name.replace('_', '-')}", getattr(spec, name))
    if spec.scoring and spec.in_place:
        raise BadInput("A score compares two commits, and a Goal with --in-place has none.")
    if spec.target is not None and not spec.scoring:
        raise BadInput("--target is a score, so it needs --minimize CMD or --maximize CMD.")
    _refuse_unfit_reviewer(spec, kinds)
    _refuse_unenforceable_limits(spec, kinds)
    if goal and spec.in_place != goal.spec.in_place:
        raise BadInput(f"Goal {goal.goal_id} cannot switch --in-place on or off. Start another with --goal ID.")
    return spec


def _refuse_unfit_reviewer(spec: GoalSpec, kinds: AgentKinds) -> None:
    if spec.reviewer and spec.in_place and not spec.no_review:
        raise BadInput("--reviewer needs a diff and a copy to run things in, and a Goal with --in-place has neither.")
    for agent in spec.reviewers(kinds) if spec.reviewer else []:
        if not agent.is_one_of(kinds):
            raise BadInput(f"--reviewer {spec.reviewer!r} is not an agent. Write AGENT/MODEL, or command:CMD.")
        if not kinds[agent.kind].can_review:
            raise BadInput(f"{kinds[agent.kind].title or agent.kind} cannot be the --reviewer.")


def _refuse_unenforceable_limits(spec: GoalSpec, kinds: AgentKinds) -> None:
    """Refuse a Limit on something that one of the Goal's agents does not report."""
    for kind in (kinds[agent.kind] for agent in spec.all_agents(kinds) if agent.kind in kinds):
        title = kind.title or kind.name
        if kind.reports == "tokens" and spec.max_cost and not spec.price:
            raise BadInput(
                f"{title} reports no cost, so --max-cost needs --price IN/OUT, in dollars for a million tokens."
            )
        if kind.reports == "nothing" and (spec.max_cost or spec.max_tokens):
            raise BadInput(f"{title} reports no usage, so --max-cost and --max-tokens cannot hold.")
    used = [kinds[agent.kind] for agent in spec.all_agents(kinds) if agent.kind in kinds]
    if spec.leave is not None and used and not any(kind.reports_windows for kind in used):
        able = " and ".join(kind.name for kind in kinds.values() if kind.reports_windows)
        raise BadInput(f"Only {able} report a subscription's windows, so --leave cannot hold.")


def _deserves_another_try(old: GoalSpec, new: GoalSpec, kinds: AgentKinds) -> bool:
    """Whether a setting has changed that could have been the cause of a stall."""
    names = [name for name, option in new.declared().items() if option.lifts_stall]
    has_other_agents = old.all_agents(kinds) != new.all_agents(kinds)
    return has_other_agents or any(getattr(old, name) != getattr(new, name) for name in names)


def _describe_changes(old: GoalSpec, new: GoalSpec) -> list[str]:
    before, after = old.model_dump(mode="json"), new.model_dump(mode="json")
    lines = []
    for name, option in new.declared().items():
        if before[name] != after[name]:
            values = "" if option.is_secret else f": {before[name]} -> {after[name]}"
            lines.append(f"Changed {name.replace('_', '-')}{values}")
    return lines


def replace_settings(state: GoalState, spec: GoalSpec, from_file: Options | None) -> bool:
    """Record the settings and the file that they were read with, and say whether either has changed."""
    goal = state.goal
    file_fingerprint = fingerprint(from_file) if from_file else goal.file_fingerprint
    has_changed = spec.model_dump() != goal.spec.model_dump() or file_fingerprint != goal.file_fingerprint
    if has_changed:
        state.record(ev.GoalConfigured(spec=spec, filed=file_fingerprint))
    return has_changed


def configure(
    state: GoalState,
    from_caller: Options,
    from_file: Options | None,
    titles: list[str],
    import_plan: PlanImport | None = None,
) -> list[str]:
    """Record the Goal's new settings and Todos, and return a line for each change. Repeating it changes nothing.

    `from_file` is None if the Goal's `turnkeeper.toml` is on another machine, and the file then counts as unchanged.
    `import_plan` adds a plan's tasks, and returns its own lines.
    """
    goal = state.goal
    old, spec = goal.spec, settings_for(goal, from_caller, from_file or Options(), state.agent_kinds)
    was_stalled = getting_nowhere(state)
    if replace_settings(state, spec, from_file):
        if goal.open_todos and was_stalled and _deserves_another_try(old, spec, state.agent_kinds):
            lift_stall(state)
        for todo in state.todos("stalled"):
            ask_if_stalled(state, todo.todo_id)
    join_pool(state, old, from_caller)
    changes = _describe_changes(old, spec)
    is_new = goal.todos == 0
    if import_plan:
        changes += import_plan(state)
    elif is_new and not titles:
        titles = [spec.objective]
    known = Counter(todo.title for todo in state.titled(set(titles)))
    for title in titles:
        known[title] -= 1
        if known[title] < 0:
            todo = add_todo(state, NewTodo(title=title))
            changes += [] if is_new else [f"Added {todo.todo_id}: {title}"]
    return changes


def join_pool(state: GoalState, old: GoalSpec, from_caller: Options) -> None:
    """Check that the Goal's pool exists, and set its size if `--pool` gives one.

    A stored size is not applied again by later calls, so that the Goals of a pool do not undo each other's changes.
    """
    spec = state.goal.spec
    if spec.pool is None:
        return
    name, sized, size = spec.pool.partition("=")
    pool = state.pool(name)
    if not sized and pool is None:
        raise BadInput(f"There is no pool {name!r} yet. Make it with --pool {name}=50/24h.")
    is_news = from_caller.pool or spec.pool != old.pool or state.goal.todos == 0
    if sized and is_news and (pool is None or str(pool.quota) != size):
        state.record(ev.PoolSized(pool=name, quota=Quota.model_validate(size)))
