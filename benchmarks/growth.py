"""A long Goal, a large repository, a large plan, and many Turns at once."""

import json
import statistics
import time

from measuring import command, folder, median, name, new_goal, repository, samples, sh, target, timing, turn_times
from surfaces import fill

BLOCK = 50


async def long_goal(keeper, root):
    """A young Goal and an old one run by turns, so that the machine's drift does not pass for growth."""
    plain, ratios = folder(root), []
    old = await new_goal(keeper, plain, 5000 + 6 * BLOCK, agent_command="true", in_place=True)
    await fill(keeper, old.goal_id, 5000)
    for block in range(1, 7):
        young = (await turn_times(keeper, plain, 25 + BLOCK, agent_command="true", in_place=True))[-BLOCK:]
        await keeper.create_goal(goal_id=old.goal_id, folder=plain, max_launches=5000 + block * BLOCK)
        await old.run()
        ends = [turn.receipts[-1].at.timestamp() for turn in await old.turns(limit=BLOCK) if turn.outcome.charged]
        assert len(ends) == BLOCK
        samples["Turn 50 of a Goal"] += young
        samples["Turn 5,000 of a Goal"] += (late := [a - b for a, b in zip(ends, ends[1:], strict=False)])  # noqa: RUF007
        ratios.append(statistics.median(late) / statistics.median(young))
    target("Turn 5,000, against Turn 50", statistics.median(ratios), "times", at_most=1.2)


async def large_repository(keeper, root):
    repo, ours, plain = repository(root, 50_000), "Turn in a repository of 50,000 files", "`git status` and `commit -a`"
    time.sleep(1)  # So that git can trust the times in its index.
    for _ in range(2):
        sh("git status", repo)
        for _ in range(8):
            with timing(plain):
                sh("echo >> file && git status && git commit -qam more", repo)
        samples[ours] += (await turn_times(keeper, repo, 14, agent_command="echo >> file"))[3:]
    target("50,000 files, against plain git", median(ours) / median(plain), "times", at_most=3)
    samples["Turn in place, among 50,000 files"] += await turn_times(
        keeper, repo, 8, agent_command="true", in_place=True
    )


def large_plan(root):
    needs = [[m for m in (n // 2, n - 7) if 0 <= m < n] for n in range(10_000)]
    stories = [{"id": n, "title": f"Story {n}", "passes": False, "dependsOn": each} for n, each in enumerate(needs)]
    (root / "prd.json").write_text(json.dumps({"userStories": stories}))
    (root / "tasks.md").write_text("".join(f"- [ ] T{n:05} Do (depends on T{n // 2:05})\n" for n in range(1, 10_001)))
    for plan in ("prd.json", "tasks.md") * 3:
        with timing(f"`goal create --plan {plan}`, 10,000 Todos"):
            command("goal", "create", "--goal", name(), "--plan", root / plan, "--check=true")


def lanes():
    options = [*(f"--todo={n}" for n in range(16)), '--agent-command=sleep 2; touch "$(date +%N)"', "--check=true"]
    with timing("16 agents of 2 s, `--parallel 8`"):
        command("run", name(), *options, "--no-replan", "--parallel=8")


async def run(keeper, root):
    await long_goal(keeper, root)
    await large_repository(keeper, root)
    large_plan(root)
    lanes()
