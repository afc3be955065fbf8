"""Reads the "Validation Commands" section of a plan, as ralphex writes it."""

import re
import shlex
from itertools import groupby

from turnkeeper.plans.builder import PlanBuilder
from turnkeeper.plans.markdown_sections import Section, Tree


def _own_lines(section: Section) -> list[int]:
    """Return the lines of a section and of its subsections, up to the first that is a numbered task."""
    end = next((inner.line for inner in section.walk() if inner.label and inner.label.kind == "task"), section.end)
    return list(range(section.line + 1, end))


def validation_commands(tree: Tree, builder: PlanBuilder) -> str | None:
    """Join the plan's Validation Commands into one check.

    If any of them cannot be read, return None, because half a check would pass work that the owner means to fail.
    Commands inside one numbered task are that task's own, and no check for the whole Goal.
    """
    outline, commands = tree.outline, []
    for section in tree.root.walk():
        is_in_task = any(above.label and not above.is_file_title for above in section.lineage)
        if section.heading.lower().rstrip(":") != "validation commands" or is_in_task:
            continue
        visible = (number for number in _own_lines(section) if number not in outline.hidden)
        for is_fenced, numbers in groupby(visible, outline.fenced.__contains__):
            lines = {number: outline.lines[number].strip() for number in numbers}
            if is_fenced:
                script = [line.removeprefix("$ ") for line in lines.values() if not line.startswith(("```", "~~~"))]
                commands.append("sh -ec " + shlex.quote("\n".join(script)))
                continue
            for number, line in lines.items():
                found = re.findall(r"`([^`]+)`", line)
                if len(found) == 1 and re.match(r"`|[-*+\d]", line):
                    is_simple = re.fullmatch(r"[^;&|#()]*", found[0])
                    commands.append(found[0] if is_simple else f"sh -c {shlex.quote(found[0])}")
                elif re.match(r"`|([-*+]|\d+[.)])\s", line):
                    why = "this line is not one command in backticks"
                    builder.leave_out(number + 1, "the validation commands", why)
                    return None
    return " && ".join(commands) or None
