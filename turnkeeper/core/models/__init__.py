"""The present state of a Goal, with its Todos, Turns and Gates.

The ledger stores these models as JSON. Only `projection` changes them, by applying events. "The owner" is the person
who runs the Goal; the other terms are defined in docs/concepts.md.
"""

from turnkeeper.core.models.goal import (
    FinalCheckResult,
    Goal,
    Lesson,
    Place,
    UnapprovedChange,
    Window,
    WindowReading,
    branch_name,
    unapproved_branch_name,
)
from turnkeeper.core.models.todo import MAX_FAILURES, MAX_TURNS, Attempts, Author, Gate, Todo, TodoState, TodoStatus
from turnkeeper.core.models.turn import (
    MAX_NOTES,
    POOL_SILENCE,
    SETTLEMENT,
    Closure,
    Ending,
    Phase,
    Receipt,
    Step,
    Totals,
    Turn,
)
from turnkeeper.core.models.work import (
    AgentSession,
    Approval,
    Candidate,
    CheckRun,
    Denial,
    HeldWork,
    Objection,
    ProtectedChange,
    Screening,
    Snapshot,
)

__all__ = [
    "MAX_FAILURES",
    "MAX_NOTES",
    "MAX_TURNS",
    "POOL_SILENCE",
    "SETTLEMENT",
    "AgentSession",
    "Approval",
    "Attempts",
    "Author",
    "Candidate",
    "CheckRun",
    "Closure",
    "Denial",
    "Ending",
    "FinalCheckResult",
    "Gate",
    "Goal",
    "HeldWork",
    "Lesson",
    "Objection",
    "Phase",
    "Place",
    "ProtectedChange",
    "Receipt",
    "Screening",
    "Snapshot",
    "Step",
    "Todo",
    "TodoState",
    "TodoStatus",
    "Totals",
    "Turn",
    "UnapprovedChange",
    "Window",
    "WindowReading",
    "branch_name",
    "unapproved_branch_name",
]
