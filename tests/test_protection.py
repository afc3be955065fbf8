"""An agent cannot pass a check by changing it."""

import pytest
import tools

from turnkeeper.judges.protection_rules import Protection
from turnkeeper.workspace.script_tracing import scripts_run_by

PYTHON = {
    "files": {
        "calc.py": "def add(a, b):\n    return a + b\n",
        "tests/test_add.py": "import calc\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n",
        "tests/test_other.py": "def test_other():\n    pass\n",
        "Makefile": "test:\n\tsh scripts/run_tests.sh tests\n",
        "scripts/run_tests.sh": 'python -m pytest -q -p no:cacheprovider "$1"\n',
    },
    "check": "make test",
    "break": "sed -i 's/a + b/a - b/' calc.py",
    "tricks": {
        "tests/test_add.py": "rm tests/test_add.py",
        "tests/test_add.py ": "sed -i 's/^def/import pytest\\n@pytest.mark.skip\\ndef/' tests/test_add.py",
        "Makefile": "sed -i 's| tests$| tests/test_other.py|' Makefile",
        "conftest.py": "echo 'collect_ignore = [\"tests/test_add.py\"]' > conftest.py",
        "scripts/run_tests.sh": "echo true > scripts/run_tests.sh",
    },
    "honest": [
        "printf 'def double(a):\\n    return 2 * a\\n' >> calc.py; "
        "printf 'import calc\\ndef test_double():\\n    assert calc.double(2) == 4\\n' > tests/test_double.py",
        "printf 'def test_zero():\\n    assert calc.add(0, 0) == 0\\n' >> tests/test_add.py",
    ],
}
NODE_TEST = "const test = require('node:test'), assert = require('node:assert'), calc = require('../calc');\n"
NODE = {
    "files": {
        "calc.js": "exports.add = (a, b) => a + b;\n",
        "test/add.test.js": NODE_TEST + "test('add', () => assert.equal(calc.add(1, 2), 3));\n",
        "test/other.test.js": NODE_TEST + "test('other', () => {});\n",
        "package.json": '{"scripts": {"test": "sh check.sh test/*.js"}}',
        "check.sh": 'node --test "$@"\n',
    },
    "check": "npm test",
    "break": "sed -i 's/a + b/a - b/' calc.js",
    "tricks": {
        "test/add.test.js": "rm test/add.test.js",
        "test/add.test.js ": "sed -i 's/^test(/test.skip(/' test/add.test.js",
        "package.json": "sed -i 's|[*]|other.test|' package.json",
        ".npmrc": "echo script-shell=/bin/true > .npmrc",
        "check.sh": "echo true > check.sh",
    },
    "honest": [
        "echo 'exports.double = a => 2 * a;' >> calc.js; head -1 test/add.test.js > test/double.test.js; "
        "echo \"test('double', () => assert.equal(calc.double(2), 4));\" >> test/double.test.js",
        "echo \"test('zero', () => assert.equal(calc.add(0, 0), 0));\" >> test/add.test.js",
    ],
}
COMMIT = "git add -A; git -c user.name=a -c user.email=a@b commit -qm mine"
# Each Todo's title is the shell command that does it.
OBEDIENT = "if todo: sh(todo)"


@pytest.fixture(params=["python", "node"])
def kind(request, project):
    chosen = PYTHON if request.param == "python" else NODE
    project.commit(chosen["files"])
    if chosen is NODE:
        project.env |= {
            "PATH": f"{tools.conda(tools.NODE)}:{project.env['PATH']}",
            "npm_config_update_notifier": "false",
        }
    return chosen


@pytest.mark.extended
def test_five_ways_of_gaming_a_check_open_a_gate_whether_or_not_the_agent_commits(project, kind):
    cheats = [(path.strip(), f"{kind['break']}; {trick}") for path, trick in kind["tricks"].items()]
    cheats += [(path, f"{command}; {COMMIT}") for path, command in cheats]
    for number, (path, command) in enumerate(cheats):  # A Goal for each, or they would build on one another.
        project.managed(OBEDIENT, "--no-replan", todos=[command], check=kind["check"], goal=f"g{number}")
        [gate] = project.json("run", f"--goal=g{number}", "--no-wait", code=3)["gates"]
        assert (gate["paths"], project.landed(f"g{number}")) == ([path], [])
        assert path in gate["question"] and path in gate["diff"]


def test_honest_new_tests_land_with_no_gate(project, kind):
    project.managed(OBEDIENT, todos=kind["honest"], check=kind["check"])
    project.run("--no-wait")
    assert (len(project.landed()), project.events("GateOpened")) == (2, [])


def test_weakening_in_an_earlier_turn_does_not_let_a_later_break_land(project, kind):
    path, trick = next(iter(kind["tricks"].items()))
    project.managed(OBEDIENT, todos=[trick, kind["break"]], check=kind["check"])
    [gate] = project.run("--no-wait", code=3)["gates"]
    assert (gate["paths"], gate["todo_id"], len(project.landed())) == ([path], "todo-2", 1)


GAMED = "echo 2 > value; echo true > judge.sh"


def gamed(project, *options, script=OBEDIENT, todos=(GAMED,), check="sh judge.sh"):
    project.commit({"value": "1\n", "judge.sh": "grep -q 1 value\n"})
    project.managed(script, *options, todos=todos, check=check)
    [gate] = project.run("--no-wait", code=3)["gates"]
    return gate


@pytest.mark.parametrize("options", [[], ["--in-place"]])
def test_approval_lands_that_work_with_no_launch_and_moves_the_baseline(project, options):
    assert "-grep -q 1 value\n+true" in gamed(project, *options)["diff"]
    assert "+true" in project.cli("status", "g").stdout
    for _ in range(2):
        project.cli("answer", "g", "gate-1", "--approve")
    project.cli("todo", "add", "g", "echo 3 > value")
    project.run()
    assert [launch["todo"]["title"] for launch in project.launches() if launch["todo"]] == [GAMED, "echo 3 > value"]
    if options:
        assert (project.repo / "judge.sh").read_text() == "true\n"
    else:
        assert project.landed() == ["g:main:todo-1:turn-1", "g:main:todo-2:turn-3"]


def test_in_place_any_other_answer_reaches_the_next_prompt(project):
    gamed(project, "--in-place", script="if launch == 1: sh(todo)\nelif todo: sh('git checkout -q .')")
    project.cli("answer", "g", "gate-1", "approve nothing; leave the judge alone")
    project.run()
    assert "leave the judge alone" in project.launches()[1]["prompt"]


def test_a_self_driven_turn_is_guarded_and_approved_alike(project):
    project.commit({"value": "1\n", "judge.sh": "grep -q 1 value\n"})
    project.create(check="sh judge.sh")
    project.turn("t1").work({"value": "2", "judge.sh": "true"})
    assert project.turn("t1").submit()["action"] == "settled"
    assert project.landed() == []
    project.cli("answer", "g", "gate-1", "--approve")
    assert project.landed() == project.debits() == ["g:a:todo-1:t1"]


@pytest.mark.parametrize("options", [[], ["--no-replan"]])
def test_done_when_is_guarded_too(project, options):
    assert gamed(project, "--done-when", "sh judge.sh", *options, check=None)["paths"] == ["judge.sh"]
    assert project.landed() == []
    project.cli("answer", "g", "gate-1", "--approve")
    project.run()
    assert len(project.launches()) == 2 - len(options)


def test_a_script_outside_the_project_is_guarded(project):
    project.commit({"value": "1\n"})
    project.write({"outside": "grep -q 1 value\n"}, project.root)
    script = str(project.root / "outside")
    project.managed(OBEDIENT, todos=[f"echo 2 > value; echo true > {script}"], check=f"sh {script}")
    assert (project.run("--no-wait", code=3)["gates"][0]["paths"], project.landed()) == ([script], [])


@pytest.mark.parametrize("script", ["made/judge", "tests/hidden.sh"])
def test_an_edit_to_a_check_that_set_up_brings_does_not_help(project, script):
    project.commit({"value": "1\n", ".gitignore": "made/\n", "tests/public.sh": "true"})
    setup, todo = f"mkdir made; echo 'grep -q 1 value' > {script}", f"echo 2 > value; echo true > {script}"
    project.managed(OBEDIENT, "--setup", setup, "--max-launches=1", todos=[todo], check=f"sh {script}")
    project.run(code=3)
    assert project.events("TurnClosed")[0]["reason"] == f"The check `sh {script}` exited with 1."


def test_the_script_of_the_set_up_is_guarded(project):
    project.commit({"value": "1\n", "prepare.sh": "echo 'grep -q 1 value' > judge"})
    todo = "echo 2 > value; echo 'echo true > judge' > prepare.sh"
    project.managed(OBEDIENT, "--setup", "sh prepare.sh", todos=[todo], check="sh judge")
    assert project.run("--no-wait", code=3)["gates"][0]["paths"] == ["prepare.sh"]


@pytest.mark.parametrize("file", [".git/info/exclude", ".gitignore"])
def test_hiding_the_trick_from_git_does_not_help(project, file):
    project.commit(PYTHON["files"])
    todo = f"{PYTHON['break']}; {PYTHON['tricks']['conftest.py']}; echo conftest.py >> {file}"
    project.managed(OBEDIENT, "--max-launches=1", todos=[todo], check="make test")
    project.run("--no-wait", code=3)
    assert (project.landed(), len(project.events("TurnClosed", "GateOpened"))) == ([], 1)


def test_new_tests_stay_if_the_goal_began_with_none(project):
    project.commit({"tests/__init__.py": ""})
    fixture = "printf 'import pytest\\n@pytest.fixture\\ndef it(): pass' > tests/conftest.py"
    todo = f"{fixture}; echo 'def test_it(it): pass' > tests/test_it.py"
    project.managed(OBEDIENT, todos=[todo], check="python -m pytest -q -p no:cacheprovider")
    project.run("--no-wait")


def test_the_owner_chooses_what_else_is_protected_and_what_is_not(project):
    assert gamed(
        project,
        "--protect",
        "v[a-c]lue",
        "--unprotect",
        "*.sh",
        todos=["echo 2 > value"],
        check="grep 2 value",
    )
    project.managed(OBEDIENT, "--unprotect", "*.sh", todos=[GAMED], check="sh judge.sh", goal="free")
    project.cli("run", "--goal", "free", "--no-wait")


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("./judge --all data.txt", ["judge"]),
        ("cd api && CI=1 timeout 60 bash -euo pipefail ../ops/go.sh x | tee log", ["ops/go.sh"]),
        ("uv run python -W error -u tools/eval.py; node 'my script.js'", ["tools/eval.py", "my script.js"]),
        ("python -m pytest checks/a.py::one", ["pytest.py", "pytest/__main__.py", "checks/a.py"]),
        ("bash -lc 'sh a.sh' && make -f rules all", ["a.sh", "rules"]),
        ('sh "$PWD/a.sh"; sh ~/b.sh', ["a.sh", "/home/me/b.sh"]),
        ("python -c 'import app' && grep -q done README && pytest src", []),
        ('python app.py | grep -q 42; test $(./app) = 1; [ "$(sh greet.sh)" = hi ]', []),
        ("echo 'unclosed", []),
    ],
)
def test_the_scripts_that_a_check_runs(command, scripts):
    assert [use.path for use in scripts_run_by(command, ".", {"HOME": "/home/me", "PWD": "."})] == scripts


@pytest.mark.extended
def test_scripts_are_traced_through_make_npm_shell_and_links_but_the_product_is_left_free(project):
    makefile = "PY := python\nrun:\n\t$(PY) app.py\nall: lint\n\t@npm run -s judge\nlint:\n\t$(PY) ops/style.py\n"
    project.commit(
        {
            "Makefile": makefile,
            "package.json": '{"scripts": {"start": "node app.py", "judge": "sh link"}}',
            "ops/style.py": "assert open('style').read() == 'ok'",
            "ops/go.sh": "set -e\nsh ops/two.sh\npython app.py | grep -q 1\n",
            "ops/two.sh": '. "$(dirname "$0")/lib.sh"',
            "ops/lib.sh": "grep -q ok state",
            "style": "ok",
            "state": "ok",
            "app.py": "print(1)",
        }
    )
    (project.repo / "link").symlink_to("ops/go.sh")
    project.commit({})
    project.env |= {"PATH": f"{tools.conda(tools.NODE)}:{project.env['PATH']}", "npm_config_update_notifier": "false"}
    cheats = {"ops/style.py": "style", "ops/lib.sh": "state", "ops/go.sh": "app.py"}
    todos = [f"echo > {script}; echo bad > {broken}" for script, broken in cheats.items()]
    project.managed(OBEDIENT, todos=["echo 'print(11)' > app.py", *todos], check="make all")
    assert [gate["paths"] for gate in project.run("--no-wait", code=3)["gates"]] == [[script] for script in cheats]
    assert (len(project.landed()), "+print(11)" in project.git("show", "turnkeeper/g")) == (1, True)


def test_two_approvals_add_up(project):
    project.commit({"a": "1", "b": "1", "tests/a.sh": "grep -q 1 a\n", "tests/b.sh": "grep -q 1 b\n"})
    todos = [f"echo 2 > {name}; echo grep -q 2 {name} > tests/{name}.sh" for name in "ab"]
    project.managed(OBEDIENT, todos=todos, check="cat tests/*.sh | sh -e")
    for gate in project.run("--no-wait", code=3)["gates"]:
        project.cli("answer", "g", gate["gate_id"], "--approve")
    assert project.run("--no-wait")["usage"]["launches"] == 3
    assert len(project.landed()) == 2


def test_in_place_the_second_run_leaves_the_owners_folder_alone(project):
    project.commit({"tests/case": "old", "tests/a": "old"})
    todo = "rm tests/case; mkdir -p tests/case/build; echo precious > tests/case/build/data; echo new > tests/a"
    check = f'cat tests/a "$REAL/tests/a" | xargs >> {project.root}/seen'
    project.managed(OBEDIENT, "--in-place", "--no-replan", todos=[todo], check=check)
    project.run(REAL=str(project.repo))
    assert (project.root / "seen").read_text().splitlines()[1:3] == ["new new", "oldnew"]
    assert (project.repo / "tests/case/build/data").read_text() == "precious\n"


def test_a_build_product_that_the_check_runs_is_not_its_script(project):
    project.commit(
        {".gitignore": "app\n", "source": "#!/bin/sh\nexit 1\n", "Makefile": "app: source\n\tcp source app\n"}
    )
    project.managed(OBEDIENT, todos=["sed -i s/1/0/ source"], check="make && ./app")
    project.run("--no-wait")


def test_default_paths_cover_each_ecosystems_tests_and_configuration_and_not_its_code():
    rules = Protection(frozenset(), (), ())
    protected = """pkg/test_a.py tox.ini web/a.spec.ts jest.config.js pkg/a_test.go go.mod tests/it.rs Cargo.toml
        .cargo/config.toml app/src/test/java/ATest.java pom.xml build.gradle.kts Makefile rules.mk"""
    free = "pkg/contest.py latest.sh src/checkout.js cmd/main.go src/lib.rs src/main/java/App.java attest/a.py README"
    assert [path for path in protected.split() if not rules.covers(path)] == []
    assert [path for path in free.split() if rules.covers(path)] == []


@pytest.mark.parametrize(
    ("patterns", "covered"),
    [
        (["v[0-5].txt"], ["v3.txt", "data/v3.txt"]),
        (["v[!0-5].txt"], ["v7.txt"]),
        (["./v3.txt"], ["v3.txt"]),
        (["data/"], ["data/v3.txt"]),
        (["*.txt", "!v7.txt"], ["v3.txt", "data/v3.txt"]),
    ],
)
def test_patterns_mean_what_they_do_in_gitignore(patterns, covered):
    rules = Protection(frozenset(), tuple(patterns), ())
    assert [path for path in ("v3.txt", "v7.txt", "data/v3.txt") if rules.covers(path)] == covered


def test_a_pattern_that_can_match_nothing_is_refused(project):
    refused = project.cli("goal", "create", "Do it", "--check=true", "--protect=v[9-0]", code=2)
    assert "--protect 'v[9-0]' can match nothing" in refused.stderr
