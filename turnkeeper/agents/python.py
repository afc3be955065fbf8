"""`--agent python:MODULE:NAME`: a Python function as the agent. It gets the Decision, and returns a result or None.

It runs inside the worker's process, so no sandbox can confine it.
"""

from turnkeeper.agents.adapter import Adapter
lazy from turnkeeper.agents.launch import Launch
lazy from turnkeeper.core.errors import CannotRun, MalformedResult
lazy from turnkeeper.core.execution import Failure
lazy from turnkeeper.core.result import TurnResult
lazy from turnkeeper.core.values import parse
lazy from turnkeeper.runner import functions

ADAPTER = Adapter(name="python", takes_command=True, in_process=True, launcher=__name__, is_advertised=False)


async def run(launch: Launch) -> TurnResult | Failure:
    """Call the function, and validate what it returns as a result."""
    try:
        function = functions.find(launch.goal.goal_id, f"python:{launch.agent.command}")
    except CannotRun as error:
        return Failure("needs_owner", str(error))
    call = await functions.call(function, launch.decision, launch.shell)
    launch.abandoned = call.still_running
    if call.still_running and call.ending == "deadline" and launch.goal.spec.in_place:
        return Failure("needs_owner", "The agent function is still running past --turn-timeout, and cannot be ended.")
    if call.ending == "raised":
        launch.log.write(call.error.encode(errors="replace"))
        return Failure("failed", "The agent function raised an exception.", launch.log.tail)
    if call.ending != "returned":
        return launch.failure(call.ending)
    try:
        value = launch.default_claim() if call.value is None else call.value
        result = parse(launch.form, value, "The result is malformed", MalformedResult)
    except MalformedResult as error:
        return Failure("failed", str(error))
    launch.keep(result.model_dump_json())
    return result
