"""A Turn beside its yardsticks. They take turns, because a shared machine's speed drifts from second to second."""

import statistics
from collections import defaultdict
from dataclasses import replace

import bare
from measuring import command, folder, gaps, median, new_goal, repository, samples, target, temporal, timing, turn_times
from peers import LoopX, dbos_turns

from turnkeeper.workspace.workspace import Workspace

ROUNDS, TURNS = 10, 20


async def self_driven(keeper, plain) -> int:
    goal = await new_goal(keeper, plain, 30, in_place=True)
    await goal.should_run("warm")
    await goal.turn("warm").submit({"outcome": "done"})
    for number in range(10):
        with timing("SDK `should_run`"):
            await goal.should_run()
        with timing("SDK `should_run`, admitting"):
            await goal.should_run(f"s{number}")
        with timing("SDK `submit`"):
            assert (await goal.turn(f"s{number}").submit({"outcome": "done"})).action == "settled"
    goal = await new_goal(keeper, plain, 30, in_place=True)  # One that this process does not host.
    for number in range(3):
        identity = ["--goal-id", goal.goal_id, "--agent-id", "a", "--turn-instance-id", f"t{number}"]
        with timing("A self-driven Turn as commands"):
            with timing("`quota should-run`, admitting"):
                envelope = command("quota", "should-run", *identity, "--turn-envelope")
            with timing("`turn submit`"):
                command("turn", "submit", *identity, "--result=-", stdin='{"outcome": "done"}')
    return len(envelope.encode())


async def sandbox_cost(keeper, repo):
    """The same command in a Goal's real workspace, with the sandbox and without, by turns."""
    handle = await new_goal(keeper, repo, 1)
    await handle.should_run("only")
    context = keeper._session.context
    goal = await context.ledger.goal(handle.goal_id)
    space = Workspace(context.settings, goal, 1, context.settings.turn_folder(goal, 1))
    async with space.locked(patience=1):
        shells = {"`true`, in the sandbox": space.shell, "`true`, unconfined": replace(space.shell, sandbox=None)}
        for _ in range(200):
            for name, shell in shells.items():
                with timing(name):
                    assert await shell.run("true", print) == 0
    confined, free = map(median, shells)
    target("What the sandbox adds to a command", (confined - free) * 1000, "ms", at_most=10)


async def run(keeper, root):
    client, plain, repo, rounds = await temporal(keeper), folder(root), repository(root), defaultdict(list)
    with LoopX(root) as loopx:
        for _ in range(ROUNDS):
            before = {name: len(values) for name, values in samples.items()}
            for _ in range(2):
                samples["Bare workflow"] += gaps(await bare.debit_times(client, TURNS))
                samples["Turn, in place"] += await turn_times(keeper, plain, TURNS, agent_command="true", in_place=True)
            samples["Turn, with git"] += await turn_times(keeper, repo, TURNS, agent_command="echo >> file")
            loopx.round()
            samples["Five steps on DBOS"] += dbos_turns(root)
            envelope_bytes = await self_driven(keeper, plain)
            for name, values in samples.items():
                rounds[name] += [statistics.median(new)] if (new := values[before.get(name, 0) :]) else []

    def ratio(one, other):
        return statistics.median(a / b for a, b in zip(rounds[one], rounds[other], strict=True))

    turn, ask = "LoopX `turn run-once`", "LoopX `quota should-run`"
    target("Turn in place, against LoopX", ratio(turn, "Turn, in place"), "times less", at_least=10)
    target("Turn in place, against bare Temporal", ratio("Turn, in place", "Bare workflow"), "times", at_most=1.5)
    target("Turn with git, against LoopX", ratio(turn, "Turn, with git"), "times less", at_least=6)
    await sandbox_cost(keeper, repo)
    target("SDK `should_run`, against LoopX's command", ratio(ask, "SDK `should_run`"), "times less", at_least=100)
    target("The same, admitting a Turn", ratio(ask, "SDK `should_run`, admitting"), "times less", at_least=100)
    target(
        "`quota should-run`, against LoopX's", ratio(ask, "`quota should-run`, admitting"), "times less", at_least=1.5
    )
    target("Self-driven Turn, against LoopX", ratio("A self-driven Turn as commands", turn), "times", at_most=1)
    sizes = f"TurnEnvelope of {envelope_bytes} bytes, against LoopX's {loopx.envelope_bytes:,}"
    target(sizes, loopx.envelope_bytes / envelope_bytes, "times smaller", at_least=7)
