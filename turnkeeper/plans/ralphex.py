"""ralphex plans: each `### Task N:` section is one Todo, and its boxes are its steps."""

import re
from collections.abc import Iterator

from turnkeeper.core.plan import Item
from turnkeeper.plans.outline import Outline
from turnkeeper.plans.reading import Reading

_TASK = re.compile(r"((?:Task|Iteration)\s+\d[\w.]*)\s*:\s*(.*)", re.IGNORECASE)


def recognises(outline: Outline) -> bool:
    return any(level == 3 and _TASK.fullmatch(title) for level, title in outline.headings.values())


def _sections(outline: Outline, deepest: int) -> Iterator[tuple[int, str, range]]:
    starts = [number for number, (level, _) in outline.headings.items() if level <= deepest]
    for start, end in zip(starts, [*starts[1:], len(outline.lines)], strict=True):
        yield start, outline.headings[start][1], range(start + 1, end)


def _commands(outline: Outline, body: range) -> Iterator[str]:
    for number in body:
        line = outline.lines[number].strip()
        if number in outline.fenced:
            if line and not line.startswith(("```", "~~~", "#")):
                yield line.removeprefix("$ ")
        elif number not in outline.hidden and (found := re.match(r"(?:(?:[-*+]|\d+[.)])\s[^`]*)?`([^`]+)`", line)):
            yield found[1]


def read(outline: Outline, reading: Reading) -> Reading:
    reading.format = "ralphex"
    steps: dict[int, list[int]] = {}
    for start, heading, body in _sections(outline, deepest=3):
        boxes = [number for number in body if number in outline.boxes]
        if task := _TASK.fullmatch(heading):
            detail = "\n".join(outline.lines[number].rstrip() for number in body if number not in outline.hidden)
            done = bool(boxes) and all(outline.boxes[number].ticked for number in boxes)
            # By its text and not its number, because inserting a task renumbers the rest.
            reading.add(Item(task[2] or task[1], start + 1, "", detail.strip(), done=done))
            steps[start + 1] = boxes
        elif heading.lower().rstrip(":") == "validation commands":
            commands = list(_commands(outline, body))
            plain = all(re.fullmatch(r"[^;&|#()]*", text) and not text.startswith("cd ") for text in commands)
            reading.check = " && ".join(text if plain else f"({text}\n)" for text in commands) or None
    in_tasks = {number for boxes in steps.values() for number in boxes}
    for number, box in outline.boxes.items():
        if number not in in_tasks:
            reading.leave_out(number + 1, box.text, "it is outside the Task sections")
    reading.tick = lambda item: outline.ticked(steps[item.line])
    return reading
