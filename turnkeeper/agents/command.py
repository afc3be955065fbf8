"""`--agent-command`: any command line. It gets the TurnEnvelope on stdin, and may write a result file."""

from dataclasses import replace
lazy import asyncio

from turnkeeper.agents.adapter import Adapter
lazy from turnkeeper.agents.launch import Launch
lazy from turnkeeper.core.execution import Failure
lazy from turnkeeper.core.result import TurnResult

ADAPTER = Adapter(name="command", takes_command=True, launcher=__name__, is_advertised=False)

_HOW_TO_REPORT = """\
To report, last of all write JSON such as {"outcome": "done", "summary": "...", "todos": [{"title": "..."}]} to the file
that $TURNKEEPER_RESULT names. With no file, exit code 0 reports done, or no_followup on a replan."""
_HOW_TO_REPORT_A_REVIEW = "To report, last of all write JSON such as {} to the file that $TURNKEEPER_RESULT names."


async def run(launch: Launch) -> TurnResult | Failure:
    """Run the command line. Its result is the file that it writes, or else follows from its exit code."""
    how_to_report = _HOW_TO_REPORT_A_REVIEW.format(launch.form.example) if launch.is_review else _HOW_TO_REPORT
    given = {"PROMPT": launch.save_prompt(how_to_report), "RESULT": launch.result_path, "MODEL": launch.agent.model}
    env = {f"TURNKEEPER_{name}": str(value) for name, value in given.items() if value}
    shell = replace(launch.shell, env=launch.shell.env | env)
    envelope = launch.save("envelope.json", launch.decision.envelope().model_dump_json() + "\n")
    finished = asyncio.Event()

    def look_for_result() -> None:
        if not finished.is_set() and isinstance(launch.read_result(), TurnResult):
            finished.set()

    launch.refresh = look_for_result
    with envelope.open("rb") as stdin:
        ending = await shell.run(launch.command_line(), launch.log.write, stdin=stdin.fileno(), finished=finished)
    launch.read_output(launch.log.tail)
    report = launch.read_result()
    if isinstance(report, TurnResult) or (report and isinstance(ending, int)):
        return report
    return launch.default_claim() if ending == 0 else launch.failure(ending)
