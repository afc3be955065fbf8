"""A long Goal, a large repository, a large plan, and many Turns at once."""

import json
import statistics
import time

from measuring import folder, median, name, new_goal, repository, samples, sh, target, timing, turn_times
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


def plans_of(count):
    """A plan with that many Todos in each of the main forms, by file name."""
    numbers = range(1, count + 1)
    needs = {n: [m for m in (n // 2, n - 7) if m > 0] for n in numbers}
    stories = [{"id": n, "title": f"Story {n}", "passes": False, "dependsOn": needs[n]} for n in numbers]
    return {
        "prd.json": json.dumps({"userStories": stories}),
        "tasks.yaml": "".join(f"- id: {n}\n  title: Do\n  status: todo\n  depends_on: {needs[n]}\n" for n in numbers),
        "tasks.md": "".join(f"- [ ] T{n:05} Do (depends on T{n // 2:05})\n" for n in numbers),
        "sections.md": "".join(
            f"## Task {n}: Do\nDepends on: Task {n // 2}\n- [ ] Write\n- [ ] Test\n" for n in numbers
        ),
    }


async def large_plan(keeper, root):
    """Time reading a plan and storing its Todos. The plans of two sizes take turns, as the Goals above do."""
    for _ in range(3):
        for count in (2500, 10_000):
            for file, text in plans_of(count).items():
                (plan := folder(root) / file).write_text(text)
                with timing(f"Import {file}, {count:,} Todos"):
                    goal = await keeper.create_goal(goal_id=name(), plan=plan, check="true")
                assert await goal.todo(f"todo-{count}")
    large, small = ([median(f"Import {file}, {count} Todos") for file in plans_of(0)] for count in ("10,000", "2,500"))
    target("Import 10,000 Todos, slowest form", max(large), "s", at_most=1.5)
    growth = max(big / (4 * little) for big, little in zip(large, small, strict=True))
    target("Import time for each Todo, 10,000 against 2,500", growth, "times", at_most=1.3)


async def run(keeper, root):
    await long_goal(keeper, root)
    await large_repository(keeper, root)
    await large_plan(keeper, root)
