"""All that travels through Temporal: ids, never commands, prompts or logs."""

from dataclasses import dataclass, field
from typing import Literal

# Each has its own task queue, so a process can settle Turns without ever launching an agent.
Role = Literal["goal", "agents", "settlement", "background"]
# The agent id of the Turns that `run` starts. With `--parallel`, the other lanes are `main-2` and so on.
MANAGED_AGENT = "main"


def queue_for(shared_queue: str, role: Role) -> str:
    """Return the task queue of one role, for a cluster's queue."""
    return f"{shared_queue}-{role}" if role in ("agents", "background") else shared_queue


@dataclass(frozen=True)
class GoalRef:
    goal_id: str
    nonce: str
    # The queue of a cluster's workers. Without one, the Goal has queues of its own.
    shared_queue: str | None = None

    @property
    def workflow_id(self) -> str:
        return f"{self.goal_id}@{self.nonce}"

    def queue(self, role: Role) -> str:
        return queue_for(self.shared_queue, role) if self.shared_queue else f"{self.workflow_id}:{role}"


@dataclass(frozen=True)
class TurnRef:
    goal_id: str
    agent_id: str
    turn_id: str

    @property
    def options(self) -> str:
        return f"--goal-id {self.goal_id} --agent-id {self.agent_id} --turn-instance-id {self.turn_id}"


@dataclass(frozen=True)
class TurnInput:
    """The input of a Turn's workflow."""

    goal: GoalRef
    turn: TurnRef

    @property
    def workflow_id(self) -> str:
        return f"{self.goal.workflow_id}:{self.turn.agent_id}:{self.turn.turn_id}"


@dataclass(frozen=True)
class StepInput:
    turn: TurnRef
    effect_id: str | None


@dataclass(frozen=True)
class Admission:
    """The answer of `admit`: the Decision's action, and the steps that the Turn has still to do."""

    action: str
    effect_id: str | None = None
    steps: list[str] = field(default_factory=list)
    # The id of the Turn's Todo or replan.
    binding: str | None = None
    # Whether `validate` must run where a cluster's agents do, because only those workers can launch its reviewer.
    validates_with_agents: bool = False


@dataclass(frozen=True)
class BackgroundJob:
    """Work that belongs to no Turn. `kind` is the name of its activity; `verdict` is that of the final check."""

    goal_id: str
    kind: Literal[
        "verdict", "send_notices", "poll_waits", "advance_branch", "publish", "fire_routine", "clear_quiet_run"
    ]
    todo_id: str | None = None


@dataclass(frozen=True)
class Survey:
    """The input of `survey`: a Goal, and the Turns that its workflow is already waiting for."""

    goal_id: str
    running: list[TurnRef]


@dataclass(frozen=True)
class Agenda:
    """What a Goal's workflow is to do next."""

    action: str
    start: list[TurnRef] = field(default_factory=list)
    # Whether to run the final check.
    judge: bool = False
    sleep_seconds: float | None = None
    # Whether the Goal is at rest, so that the workflow should end.
    last: bool = False
    # Whether the namespace has Turnkeeper's search attributes.
    searchable: bool = False
