"""The MCP tools with which an interactive agent asks for Turns and submits them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from turnkeeper.client.goal import GoalHandle
from turnkeeper.client.keeper import Keeper
from turnkeeper.core.errors import Delay, Refusal, UnknownTurn
from turnkeeper.core.result import Claim, ProposedTodo, Usage
from turnkeeper.views.envelope import Decision
from turnkeeper.views.status import Status, TodoView

_INSTRUCTIONS = """\
Turnkeeper hands out a Goal's work in Turns, and judges each by the owner's checks.
Call should_run with a new turn_id, and act on `action`:
- run or replan: do what `prompt` says, in the folder `workspace` and nowhere else. Then call submit.
- settle: call settle with the `turn_instance_id` that it names.
- settled or closed: that Turn is over. Go on with a new turn_id.
- wait, paused or halted: tell the user the `reason`, and stop.
- terminal_no_followup: the Goal is met. Stop.
After any error or restart, call should_run again with the same turn_id. Nothing is ever done or charged twice."""
_AGENT_ID = "mcp"
_LISTED_TODOS = 20

GoalId = Annotated[str | None, Field(description="It can be left out in a repository that has one Goal.")]
TurnId = Annotated[str, Field(description="Your name for this Turn: letters, digits, '-' and '_'.")]
AgentId = Annotated[str, Field(description="Agents that share a Goal each need their own.")]


def server_for(keeper: Keeper) -> MCPServer[None]:
    """Build the server. Each tool's docstring is the description that the agent's model reads."""
    server: MCPServer[None] = MCPServer("turnkeeper", instructions=_INSTRUCTIONS, log_level=None)
    repeatable = ToolAnnotations(destructive_hint=False, idempotent_hint=True, open_world_hint=False)

    @asynccontextmanager
    async def opened(goal_id: str | None) -> AsyncIterator[GoalHandle]:
        """Yield the Goal's handle, and turn expected errors into tool errors that the model can act on."""
        try:
            yield keeper.goal(goal_id) if goal_id else await keeper.goal_here()
        except UnknownTurn as refusal:
            raise ToolError(
                f"{refusal.code}: No such Turn has begun. Call should_run with that turn_id first."
            ) from None
        except Refusal as refusal:
            raise ToolError(f"{refusal.code}: {refusal}") from None
        except (Delay, OSError) as fault:
            raise ToolError(f"failed: {fault}") from None

    @server.tool(annotations=repeatable)
    async def should_run(
        turn_id: TurnId | None = None, goal_id: GoalId = None, agent_id: AgentId = _AGENT_ID
    ) -> Decision:
        """Ask what to do. A new turn_id begins a Turn if one may run; the same again renews its lease.

        With no turn_id it only looks.
        """
        async with opened(goal_id) as goal:
            return await goal.should_run(turn_id, agent_id=agent_id)

    @server.tool(annotations=repeatable)
    async def submit(
        turn_id: TurnId,
        outcome: Claim,
        summary: str = "",
        todos: Annotated[list[ProposedTodo] | None, Field(description="Further work that you found.")] = None,
        skip: Annotated[list[str] | None, Field(description="For a replan: ids of open Todos to drop.")] = None,
        question: Annotated[str | None, Field(description="For the outcome blocked.")] = None,
        retry_at: Annotated[str | None, Field(description="For the outcome wait: an RFC 3339 time.")] = None,
        commit_message: str = "",
        learned: Annotated[list[str] | None, Field(description="Facts that would save later Turns time.")] = None,
        usage: Usage | None = None,
        goal_id: GoalId = None,
        agent_id: AgentId = _AGENT_ID,
    ) -> Decision:
        """Hand in the Turn. The owner's checks judge the workspace; if they fail, `feedback` says why."""
        claim = {"outcome": outcome, "summary": summary, "todos": todos, "skip": skip, "question": question}
        more = {"retry_at": retry_at, "commit_message": commit_message, "learned": learned, "usage": usage}
        async with opened(goal_id) as goal:
            return await goal.turn(turn_id, agent_id=agent_id).submit({**claim, **more})

    @server.tool(annotations=repeatable)
    async def settle(turn_id: TurnId, goal_id: GoalId = None, agent_id: AgentId = _AGENT_ID) -> Decision:
        """Finish a Turn that was handed in and then interrupted."""
        async with opened(goal_id) as goal:
            return await goal.turn(turn_id, agent_id=agent_id).submit()

    @server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
    async def status(goal_id: GoalId = None) -> Status:
        """Where the Goal stands: its Todos, usage and open questions."""
        async with opened(goal_id) as goal:
            return await goal.status(todo_limit=_LISTED_TODOS)

    @server.tool(annotations=repeatable)
    async def propose_todos(todos: list[ProposedTodo], goal_id: GoalId = None) -> list[TodoView]:
        """Add work that the Goal needs. A title that is open already is passed over."""
        async with opened(goal_id) as goal:
            return await goal.propose_todos(todos)

    return server
