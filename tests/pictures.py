"""The README's pictures, from a real run with a scripted agent: `make pictures`. Give a folder to get every view."""

import io
import sys
import tempfile
from pathlib import Path

from browser import browser_page
from harness import ROOT, Project, until
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text
from terminal import Terminal
from test_web import open_ui

TODOS = [
    "Parse ISO dates such as 2030-01-31",
    "Parse month names",
    "Read 03/04/2030",
    "Accept two-digit years",
    "Reject dates that do not exist",
    "Document the accepted forms",
]
AGENT = """
    used = {"input_tokens": 21000 + 9000 * (launch % 3), "output_tokens": 1800, "cost_usd": 0.21 + 0.09 * (launch % 3)}
    print("Reading dates.py", flush=True)
    time.sleep(1)
    if todo and "03/04" in todo and not turn["notes"]:
        report("blocked", question="Is 03/04/2030 the 3rd of April, or March 4th?", usage=used)
    elif todo and "two-digit" in todo:
        report("skipped", summary="The format's specification forbids them.", usage=used)
    elif todo:
        source = Path("dates.py").read_text().replace("%Q", "%B")
        form = {1: "%Y-%m-%d", 2: "%d %Q %Y"}.get(launch)
        write("dates.py", source.replace("]\\n", f'    "{form}",\\n]\\n', 1) if form else source + f"# {todo}\\n")
        if "Document" in todo:
            print("Editing README: adding a table of the accepted forms", flush=True)
            wait_for("go")
        report("done", summary="Added the form, with a test." if form else "Done.", usage=used)
"""
FILES = {
    "dates.py": "FORMS = [\n]\n",
    "check.py": """\
        from dates import FORMS

        bad = [form for form in FORMS if "%Q" in form]
        raise SystemExit(f"FAILED: {bad[0]!r} has a bad directive" if bad else print(len(FORMS), "forms passed"))
    """,
}


def photograph(terminal, columns, page, path):
    console = Console(record=True, width=columns, file=io.StringIO(), force_terminal=True)
    console.print(Text.from_ansi(terminal.screen("-e").rstrip()), soft_wrap=True)
    form = "<body style='margin:0'><pre style='{stylesheet}margin:0;padding:16px;width:max-content;background:{background};color:{foreground};font:14px/1.35 DejaVu Sans Mono,monospace'>{code}</pre>"  # noqa: E501
    page.goto("about:blank")
    page.set_viewport_size({"width": 1100, "height": 800})
    page.set_content(console.export_html(theme=MONOKAI, code_format=form, inline_styles=True))
    page.locator("pre").screenshot(path=path)


def main(project, folder, everything):
    project.commit(FILES)
    options = ["--agent-command", project.agent(AGENT), "--check=python check.py", "--max-cost=5", "--max-launches=20"]
    project.cli(
        "goal", "create", "Make the parser accept dates", "--goal=dates", *map("--todo={}".format, TODOS), *options
    )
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
        base, token = open_ui(project).split("/?")
        page.goto(f"{base}/goals/dates?{token}")
        page.screenshot(path=folder / "page.png", full_page=True)
        paths = ["", "goals/dates", "goals/dates/turns/2", "goals/dates/turns", "goals/dates/todos", "goals/none"]
        for width, scheme in {1280: "light", 390: "dark"}.items() if everything else ():
            page.set_viewport_size({"width": width, "height": 500})
            page.emulate_media(color_scheme=scheme)
            for number, path in enumerate(paths):
                page.goto(f"{base}/{path}?{token}")
                page.screenshot(path=folder / f"page-{width}-{number}.png", full_page=True)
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
