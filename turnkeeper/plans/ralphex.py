"""Parses ralphex plans. Each `### Task N:` section is one Todo, and the boxes in it are its steps."""

import re
import shlex
from collections.abc import Iterator
from itertools import groupby, pairwise

from turnkeeper.plans.builder import PlanBuilder
from turnkeeper.plans.markdown_outline import Outline
from turnkeeper.plans.plan import Item

_TASK = re.compile(r"((?:Task|Iteration)\s+\d[\w.]*)\s*:\s*(.*)", re.IGNORECASE)


def recognises(outline: Outline) -> bool:
    """Whether the file has Task sections, and its boxes are not all outside them."""
    tasks = [
        body
        for start, title, body in _sections(outline, 3)
        if outline.headings[start][0] == 3 and _TASK.fullmatch(title)
    ]
    return bool(tasks) and (not outline.boxes or any(number in outline.boxes for body in tasks for number in body))


def _sections(outline: Outline, deepest: int) -> Iterator[tuple[int, str, range]]:
    """Yield the line, title and body of each section whose heading is no deeper than that level."""
    starts = [number for number, (level, _) in outline.headings.items() if level <= deepest]
    for start, end in pairwise([*starts, len(outline.lines)]):
        yield start, outline.headings[start][1], range(start + 1, end)


def _validation(outline: Outline, builder: PlanBuilder) -> str | None:
    """Join the plan's Validation Commands into one check.

    If any of them cannot be read, return None, because half a check would pass work that the owner means to fail.
    """
    deepest, commands = 0, []
    for start, heading, body in _sections(outline, deepest=6):
        level = outline.headings[start][0]
        if heading.lower().rstrip(":") == "validation commands":
            deepest = level
        elif not deepest or level <= deepest or _TASK.fullmatch(heading):
            deepest = 0
            continue
        for is_fenced, numbers in groupby((n for n in body if n not in outline.hidden), outline.fenced.__contains__):
            lines = {number: outline.lines[number].strip() for number in numbers}
            if is_fenced:
                script = [line.removeprefix("$ ") for line in lines.values() if not line.startswith(("```", "~~~"))]
                commands.append("sh -ec " + shlex.quote("\n".join(script)))
                continue
            for number, line in lines.items():
                found = re.findall(r"`([^`]+)`", line)
                if len(found) == 1 and re.match(r"`|[-*+\d]", line):
                    commands.append(
                        found[0] if re.fullmatch(r"[^;&|#()]*", found[0]) else f"sh -c {shlex.quote(found[0])}"
                    )
                elif re.match(r"`|([-*+]|\d+[.)])\s", line):
                    builder.leave_out(
                        number + 1, "the validation commands", "this line is not one command in backticks"
                    )
                    return None
    return " && ".join(commands) or None


def read(outline: Outline, builder: PlanBuilder) -> PlanBuilder:
    builder.format, builder.check = "ralphex", _validation(outline, builder)
    steps: dict[int, list[int]] = {}
    for start, heading, body in _sections(outline, deepest=3):
        boxes = [number for number in body if number in outline.boxes]
        if task := _TASK.fullmatch(heading):
            detail = "\n".join(outline.lines[number].rstrip() for number in body if number not in outline.hidden)
            done = bool(boxes) and all(outline.boxes[number].ticked for number in boxes)
            # By its text and not its number, because inserting a task renumbers the rest.
            builder.add(Item(task[2] or task[1], start + 1, "", detail.strip(), done=done))
            steps[start + 1] = boxes
            for number in boxes:
                if (box := outline.boxes[number]).mark and not box.ticked:
                    builder.leave_out(number + 1, f"the mark [{box.mark}]", "it is taken as not done")
    in_tasks = {number for boxes in steps.values() for number in boxes}
    for number, box in outline.boxes.items():
        if number not in in_tasks:
            builder.leave_out(number + 1, box.text, "it is outside the Task sections")
    builder.tick = lambda item: outline.ticked(steps[item.line])
    return builder
