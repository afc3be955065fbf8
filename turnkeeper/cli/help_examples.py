"""The examples that `--help` shows under each command."""

from turnkeeper import agents

_AGENT = agents.PROGRAMS[0]
_AGENT_WITH_COST = next(name for name in agents.PROGRAMS if agents.ADAPTERS[name].reports in ("cost", "cost_at_end"))

EXAMPLES = {
    "": f"""\
turnkeeper demo
turnkeeper init
turnkeeper run "Make the parser accept dates" --agent {_AGENT} --check "pytest -q"
turnkeeper status""",
    "run": f"""\
turnkeeper run "Make the parser accept dates" --agent {_AGENT} --check "pytest -q"
turnkeeper run --plan tasks.md --agent {_AGENT_WITH_COST} --done-when "make test" --max-cost 20
turnkeeper run --goal GOAL      # carry on, after a crash or anything else

Exit codes: 0 the Goal ended; 1 error; 2 bad input; 3 stopped, halted or waiting.""",
    "plan": f"""\
turnkeeper plan "Make the parser accept dates" -o tasks.md --agent {_AGENT}
turnkeeper run --plan tasks.md --agent {_AGENT} --check "pytest -q\"""",
    "status": "turnkeeper status\nturnkeeper status GOAL --json",
    "watch": "turnkeeper run --goal GOAL --detach\nturnkeeper watch GOAL",
    "report": "turnkeeper report GOAL\nturnkeeper report GOAL --markdown > pull-request.md",
    "logs": "turnkeeper logs GOAL -f\nturnkeeper logs GOAL --turn 3",
    "diff": "turnkeeper diff GOAL\nturnkeeper diff GOAL 3\nturnkeeper diff GOAL gate-1",
    "ui": "turnkeeper ui\nturnkeeper ui --port 8600",
    "answer": 'turnkeeper answer GOAL gate-1 "Use ISO 8601"\nturnkeeper answer GOAL gate-2 --approve',
    "revise": 'turnkeeper revise GOAL 4 "Keep the old name as an alias"',
    "revert": "turnkeeper revert GOAL 4",
    "note": 'turnkeeper note GOAL "The fixture moved to tests/data"',
    "stop": "turnkeeper stop GOAL",
    "resume": "turnkeeper resume GOAL",
    "wake": "turnkeeper wake GOAL todo-4",
    "worker": "turnkeeper worker\nturnkeeper worker --role agents --max-agents 2 --listen 9464 --drain-timeout 65m",
    "stuck": "turnkeeper stuck\nturnkeeper stuck --retry GOAL:main:todo-1:turn-1",
    "export": "turnkeeper export backup.jsonl\nturnkeeper export --goal GOAL",
    "import": "turnkeeper import backup.jsonl",
    "mcp": "\n".join(sorted(adapter.mcp_command for adapter in agents.ADAPTERS.values() if adapter.mcp_command)),
    "goal create": 'turnkeeper goal create "Add a greeting" --goal hello --check "test -s greeting"',
    "goal remove": "turnkeeper goal remove GOAL",
    "todo add": 'turnkeeper todo add GOAL "Accept week dates" --after todo-2 --check "pytest -q -k week"',
    "todo edit": "turnkeeper todo edit GOAL todo-3 --priority 0",
    "todo move": "turnkeeper todo move GOAL todo-5 --before todo-2",
    "todo skip": 'turnkeeper todo skip GOAL todo-3 --reason "Not needed"',
    "todo import": "turnkeeper todo import GOAL tasks.md --dry-run",
    "routine add": f"""\
turnkeeper routine add deps "Update the dependencies" --every "0 3 * * 1 Europe/Berlin" --agent {_AGENT} --pr
turnkeeper routine add issues --label turnkeeper --agent {_AGENT_WITH_COST} --max-cost 5 --cap-cost 50/7d""",
    "quota should-run": "turnkeeper quota should-run --goal-id GOAL --agent-id me --turn-instance-id t1",
    "turn submit": "turnkeeper turn submit --goal-id GOAL --agent-id me --turn-instance-id t1 --result result.json",
}
