"""The README's pictures, from a real run with a scripted agent: `make pictures`. Give a folder to get every view."""

import io
import itertools
import sys
import tempfile
from pathlib import Path

from browser import browser_page
from harness import ROOT, Project, until
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text
from terminal import Terminal
from test_review import reviewer
from test_web import open_ui

TODOS = [
    "Parse ISO dates such as 2030-01-31",
    "Parse month names",
    "Read 03/04/2030",
    "Accept two-digit years",
    "Raise an error for dates that do not exist",
    "Document the accepted forms",
    "Accept a time after the date",
    "Parse “today” and “tomorrow”",
]
AGENT = """
    def replace(name, old, new):
        write(name, Path(name).read_text().replace(old, new, 1))

    used = {"input_tokens": 21000 + 9000 * (launch % 3), "output_tokens": 1800, "cost_usd": 0.21 + 0.09 * (launch % 3)}
    print("Reading dates.py", flush=True)
    time.sleep(1)
    if todo and "03/04" in todo and not turn["notes"]:
        report("blocked", question="Is 03/04/2030 the 3rd of April, or March 4th?", usage=used)
    elif todo and "two-digit" in todo:
        report("skipped", summary="The format's specification forbids them.", usage=used)
    elif todo and "Raise" in todo:
        replace("dates.py", "return None", 'raise ValueError(f"{text!r} is not a date")')
        replace("tests/test_dates.py", 'self.assertIsNone(parse("2030-02-30"))', RAISES)
        report("done", summary="`parse` now raises `ValueError`, and no longer returns None.", usage=used)
    elif todo:
        form = {1: "%Y-%m-%d", 2: "%d %Q %Y"}.get(launch)
        replace("dates.py", *(("]\\n", f'    "{form}",\\n]\\n') if form else ("%Q", "%B")))
        if launch > 3:
            write("README", f"{todo}\\n")
        if "Document" in todo:
            print("Editing README: adding a table of the accepted forms", flush=True)
            wait_for("go")
        report("done", summary="Added the form to `FORMS`.", usage=used)
""".replace("RAISES", repr('self.assertRaises(ValueError, parse, "2030-02-30")'))
REVIEWER = """
    note = {"path": "dates.py", "line": 6, "severity": "note", "text": "`%B` reads English names only."}
    verdict(note) if "month names" in (todo or "") else verdict()
"""
FILES = {
    ".gitignore": "__pycache__/\n",
    "dates.py": """\
        from contextlib import suppress
        from datetime import datetime

        FORMS = [
        ]


        def parse(text):
            for form in FORMS:
                with suppress(ValueError):
                    return datetime.strptime(text, form).date()
            return None
    """,
    "tests/__init__.py": "",
    "tests/test_dates.py": """\
        from unittest import TestCase

        from dates import FORMS, parse


        class Dates(TestCase):
            def test_directives(self):
                self.assertNotIn("%Q", "".join(FORMS))

            def test_a_day_that_does_not_exist(self):
                self.assertIsNone(parse("2030-02-30"))
    """,
}
PAGES = ["", "/turns/2", "/turns/3", "/turns/6", "/turns/7", "/turns", "/todos", "/todos/todo-7", "/changes", "/x"]


def photograph(terminal, columns, page, path):
    console = Console(record=True, width=columns, file=io.StringIO(), force_terminal=True)
    console.print(Text.from_ansi(terminal.screen("-e").rstrip()), soft_wrap=True)
    form = "<body style='margin:0'><pre style='{stylesheet}margin:0;padding:16px;width:max-content;background:{background};color:{foreground};font:14px/1.35 DejaVu Sans Mono,monospace'>{code}</pre>"  # noqa: E501
    page.goto("about:blank")
    page.set_viewport_size({"width": 1100, "height": 800})
    page.set_content(console.export_html(theme=MONOKAI, code_format=form, inline_styles=True))
    page.locator("pre").screenshot(path=path)


def photograph_every_page(page, link, folder):
    base, token = link.split("/?")
    for width, scheme in itertools.product((1280, 390), ("light", "dark")):
        page.set_viewport_size({"width": width, "height": 700})
        page.emulate_media(color_scheme=scheme)
        for path in ["", *(f"goals/dates{path}" for path in PAGES)]:
            page.goto(f"{base}/{path}?{token}")
            page.screenshot(path=folder / f"{width}-{scheme}-{path.replace('/', '-')}.png", full_page=True)


def create_goal(project):
    project.commit(FILES)
    program = project.root / "bin/review"  # On PATH, so that no picture shows a path of this machine.
    program.write_text(f"#!/bin/sh\nexec {reviewer(project, REVIEWER).removeprefix('--reviewer=command:')}\n")
    program.chmod(0o755)
    options = ["--agent-command", project.agent(AGENT), "--reviewer=command:review", "--check=python -m unittest"]
    options += ["--max-cost=5", "--max-launches=30", *map("--todo={}".format, TODOS)]
    project.cli("goal", "create", "Make the parser accept dates", "--goal=dates", *options)


def main(project, folder, everything):
    create_goal(project)
    with (
        Terminal(project, "run", columns=100) as terminal,
        browser_page(viewport={"width": 1100, "height": 800}) as page,
    ):
        terminal.shows("adding a table")
        photograph(terminal, 100, page, folder / "live.png")
        for columns in (80, 160) if everything else ():
            with Terminal(project, "watch", columns=columns) as other:
                other.shows("adding a table")
                photograph(other, columns, page, folder / f"live-{columns}.png")
        if everything:
            project.create(goal="another", todos=[f"Item {number}" for number in range(30)])
        link = open_ui(project)
        page.goto(link.replace("/?", "/goals/dates?"))
        landed = page.locator("#landed").bounding_box()
        top_part = {"x": 0, "y": 0, "width": 1100, "height": landed["y"] + landed["height"] + 10}
        page.screenshot(path=folder / "page.png", full_page=True, clip=top_part)
        if everything:
            photograph_every_page(page, link, folder)
        project.cli("answer", "dates", "gate-2", "--approve")
        project.signal("go")
        project.cli("answer", "dates", "gate-1", "The 3rd of April")
        until(lambda: "[exit" in terminal.screen())
        if everything:
            photograph(terminal, 100, page, folder / "end.png")
            print(
                *(project.cli(*words.split()).stdout for words in ("status", "report dates", "report dates --markdown"))
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Project(Path(scratch)) as project:
        main(project, Path(sys.argv[1]) if sys.argv[1:] else ROOT / "docs/pictures", bool(sys.argv[1:]))
