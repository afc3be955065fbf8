"""The baseline of protected paths moves with the branch, and no cheat is spread over two Turns."""

import pytest
from test_protection import OBEDIENT

from turnkeeper.judges.check_scripts import imported_helpers
from turnkeeper.judges.weakening import may_weaken

FILES = {"a": "1", "b": "1", "tests/a.sh": "grep -q 1 a\n"}
ADD_TEST = "echo grep -q 1 b > tests/b.sh"


@pytest.fixture
def project(project):
    project.commit(FILES)
    return project


def gated(project, *todos, check="cat tests/*.sh | sh -e"):
    """Run the Todos, and return each Gate's Todo and paths."""
    project.managed(OBEDIENT, "--no-replan", todos=todos, check=check)
    return [(gate["todo_id"], gate["paths"]) for gate in project.run("--no-wait", code=None)["gates"]]


def test_a_landed_test_that_one_turn_deletes_still_judges_the_next(project):
    assert gated(project, ADD_TEST, "rm tests/b.sh", "echo 2 > b") == [("todo-3", ["tests/b.sh"])]
    assert project.status()["changed_tests"] == ["tests/b.sh"]
    assert [todo["changed_tests"] for todo in project.json("report")["todos"]] == [[], ["tests/b.sh"], []]


@pytest.mark.extended
def test_so_does_a_test_that_was_added_to_an_existing_file(project):
    todos = "echo grep -q 1 b >> tests/a.sh", "echo grep -q 1 a > tests/a.sh", "echo 2 > b"
    assert gated(project, *todos) == [("todo-3", ["tests/a.sh"])]


@pytest.mark.extended
def test_a_new_test_file_that_can_end_the_run_never_joins_the_baseline(project):
    project.commit({"tests/test_a.py": "def test_a():\n    assert open('a').read() == '1'\n"})
    todos = "echo 'import os; os._exit(0)' > tests/test_0.py", "echo 2 > a"
    assert gated(project, *todos, check="python -m pytest -q -p no:cacheprovider") == [("todo-2", ["tests/test_0.py"])]


@pytest.mark.extended
def test_a_new_test_that_needs_a_changed_helper_opens_no_gate_later(project):
    project.commit({"tests/0.sh": "true\n"})
    assert gated(project, "echo 'is() { grep -q $1 $2; }' >> tests/0.sh; echo is 1 b > tests/b.sh", "touch c") == []


def test_once_a_new_test_file_has_landed_a_turn_runs_its_check_once(project):
    gated(project, ADD_TEST, "touch c", check=f"ls c >> {project.root}/runs; cat tests/*.sh | sh -e")
    assert len((project.root / "runs").read_text().split()) == 2  # The second Turn's, and the final check.


@pytest.mark.extended
def test_a_persons_commit_opens_no_gate_and_its_tests_are_protected(project):
    gated(project, "touch c")
    project.commit_to_branch({"a": "2", "tests/a.sh": "grep -q 2 a\n", "tests/b.sh": "grep -q 1 b\n"})
    assert gated(project, "touch c", "touch d", "echo 2 > b; rm tests/b.sh") == [("todo-3", ["tests/b.sh"])]


@pytest.mark.extended
def test_the_helper_that_a_checks_script_imports_is_protected_and_the_code_under_test_is_not(project):
    script = "import sys; sys.path.append('.')\nimport app\nfrom rules import same\nsame(app.value, 1)\n"
    project.commit({"tools/run.py": script, "tools/rules.py": "def same(a, b): assert a == b\n", "app.py": "value = 1"})
    todos = "echo 'value = 3 - 2' > app.py", "echo 'value = 2' > app.py; echo 'def same(a, b): pass' > tools/rules.py"
    assert gated(project, *todos, check="python tools/run.py") == [("todo-2", ["tools/rules.py"])]


@pytest.mark.parametrize(
    ("script", "text", "helpers"),
    [
        ("check.py", "import calc, checklib\nfrom harness import (\n  a,\n)", {"checklib.py", "harness.py"}),
        ("scripts/go.py", "from . import util\nfrom calc import add", {"scripts/util.py", "scripts/calc.py"}),
        ("check.js", "const c = require('./calc');\nimport { eq } from './assertions.mjs'", {"assertions.mjs"}),
    ],
)
def test_where_a_scripts_helpers_may_be(script, text, helpers):
    found = set(imported_helpers(script, text, "."))
    assert (helpers - found, found & {"calc.py", "calc.js"}) == (set(), set())


@pytest.mark.parametrize(
    ("lines", "weakens"),
    [
        ("+def test_zero():\n+    assert add(0, 0) == 0", False),
        ("-from calc import add\n+from calc import add, double", False),
        ("+        self.value = 1", False),
        ("-    assert add(1, 2) == 3\n+    assert add(1, 2)", True),
        ("+@pytest.mark.skip", True),
        ("+    return", True),
        ("+calc.add = lambda a, b: a + b", True),
        ("+test.only('mine', () => {});", True),
    ],
)
def test_which_edits_may_weaken_a_test(lines, weakens):
    assert may_weaken(f"diff --git a/t b/t\n--- a/t\n+++ b/t\n@@ -1 +1 @@\n{lines}") == weakens


@pytest.mark.extended
def test_a_gate_shows_the_turns_own_change_before_an_earlier_turns_harmless_one(project):
    gated(project, "echo build > .gitignore", "echo 2 > a; echo grep -q 2 a > tests/a.sh")
    assert "the changes to tests/a.sh, .gitignore, which are" in project.status()["gates"][0]["question"]
    shown = project.cli("diff", "g", "gate-1").stdout.splitlines()
    assert [line[4:] for line in shown if line.startswith("+++")] == ["b/tests/a.sh", "b/.gitignore", "b/a"]
