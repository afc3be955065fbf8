"""`--agent codex`: the Codex CLI, in its own sandbox."""

import json
import shutil

from turnkeeper.agents import stream
from turnkeeper.agents.launch import Launch, read_result
from turnkeeper.core.execution import Failure
from turnkeeper.core.result import TurnResult, Usage
from turnkeeper.core.values import Model

_SETTINGS = (
    "approval_policy=never",
    "features.unbounded_connection_retries=false",
    # This hides the API key from the commands that the model runs.
    "shell_environment_policy.ignore_default_excludes=false",
)


class _Error(Model):
    message: str = ""


class _Event(Model):
    type: str
    usage: Usage | None = None
    error: _Error | None = None


async def run(launch: Launch) -> TurnResult | Failure:
    schema = launch.save("schema.json", json.dumps(stream.result_schema(launch.decision.todo is None)))
    argv = [shutil.which("codex") or "codex", "exec", "--json", "--sandbox", "workspace-write"]
    argv += ["--skip-git-repo-check", "--output-schema", str(schema), "-o", str(launch.result_path)]
    argv += [word for setting in _SETTINGS for word in ("-c", setting)]
    argv += [f"--model={launch.agent.model}"] if launch.agent.model else []
    errors = []

    def handle(event: _Event) -> None:
        if event.type == "turn.completed" and event.usage:
            launch.usage = event.usage
        elif event.type == "turn.failed" and event.error:
            errors.append(event.error.message)

    with launch.save_prompt().open("rb") as prompt:
        stdout = stream.events(_Event, handle, launch.log.write)
        ending = await launch.shell.run([*argv, "-"], launch.log.write, stdin=prompt.fileno(), stdout=stdout)
    if errors:
        return Failure("failed", f"Codex failed: {errors[-1]}")
    return read_result(launch.result_path) or launch.failure(ending)
