"""What lands is what was checked, and it was checked as a fresh clone has it."""

import json

import pytest
import tools
from careless import SHELL, changes, feedback, work
from harness import until

IMPORTS_IGNORED = "mkdir -p app/lib; echo 'YEAR = 1' > app/lib/dates.py; echo 'import app.lib.dates' > main.py"


def test_a_needed_file_that_git_ignores_fails_the_check_and_is_named_and_kept_for_the_retry(anywhere):
    anywhere.commit({".gitignore": "lib/\n", "main.py": ""})
    script = "sh(todo if launch == 1 else 'git add --force app/lib/dates.py')"
    work(anywhere, IMPORTS_IGNORED, check="python main.py", script=script, launches=2)
    assert "Git ignores these files, so no check sees them: app/lib/dates.py" in anywhere.launches()[1]["prompt"]
    assert changes(anywhere) == [["app/lib/dates.py", "main.py"]]


def test_an_ignored_folder_that_is_named_like_a_builds_can_be_added_too(project):
    project.commit({".gitignore": "build/\n"})
    work(project, "mkdir -p app/build; touch app/build/steps.py; git add --force app")
    assert changes(project) == [["app/build/steps.py"]]


def test_a_retry_in_another_lane_has_the_ignored_files_too(project):
    project.commit({".gitignore": "lib/\n", "main.py": ""})
    project.create("--parallel=2", todos=["one", "two"], check="test ! -e main.py -o -e lib/dates.py")
    first, second = project.turn("t1"), project.turn("t2", agent="b")
    first.work({"lib/dates.py": "1"})
    second.work({"lib/other.py": "2"})
    second.submit(code=3)
    first.submit(code=3)
    project.cli("todo", "skip", "g", "todo-1")
    retry = project.turn("t3").ask()
    assert (retry["workspace"][-1], (project.root / retry["workspace"] / "lib/other.py").read_text()) == ("1", "2")


def test_checks_never_see_what_a_failed_turn_did_to_an_install(anywhere):
    anywhere.commit({".gitignore": "node_modules\n", "value": "good"})
    setup = "mkdir -p node_modules/judge; echo 'grep -q good value' > node_modules/judge/run"
    todos = ["echo true > node_modules/judge/run; echo bad > value", "echo bad > value"]
    work(anywhere, *todos, check="cat node_modules/judge/run | sh", options=["--setup", setup], launches=4)
    assert (changes(anywhere), len(feedback(anywhere))) == ([], 4)


def test_what_one_check_builds_does_not_pass_a_later_turn(project):
    project.commit({".gitignore": "dist\n", "src/a": "1"})
    work(project, "rm src/a; touch src/b", check="mkdir -p dist; cp src/* dist; test -e dist/a")
    assert changes(project) == []


def test_line_ends_are_judged_as_a_clone_has_them(anywhere):
    anywhere.git("config", "--global", "core.autocrlf", "input")
    work(anywhere, r"printf 'a\r\n' > fixture", check=r"test ! -e fixture || grep -q $(printf '\r') fixture")
    assert (changes(anywhere), len(feedback(anywhere))) == ([], 1)


def test_new_attributes_apply_to_files_that_the_turn_did_not_touch(project):
    work(project, "echo 'README eol=crlf' > .gitattributes", check=r"! grep -q $(printf '\r') README")
    assert changes(project) == []


def test_the_last_check_runs_in_a_wholly_new_tree(project):
    project.commit({".gitignore": "node_modules\n"})
    options = ["--done-when", "test ! -e node_modules/left"]
    project.managed("if todo: write(todo)", *options, check="mkdir -p node_modules; touch node_modules/left")
    assert project.run()["action"] == "terminal_no_followup"


def test_a_check_has_the_history_tags_and_base_branch(anywhere):
    anywhere.git("tag", "-am", "First", "v1")
    check = "git describe | grep -q '^v1' && git diff --quiet HEAD && git log main | grep -q owner"
    work(anywhere, f"{check} && touch a", check=check)
    assert changes(anywhere) == [["a"]]


def test_the_agents_check_command_gives_the_verdict_that_its_work_gets(anywhere):
    """As `pre-commit run -a` does, this check looks only at the files that git tracks."""
    script = """
        write('new.txt', 'trailing \\n')
        for _ in range(2):
            tried = subprocess.run('turnkeeper-check', capture_output=True, text=True)
            with (scratch / 'tried').open('a') as record:
                print(tried.returncode, tried.stdout.splitlines()[0], file=record)
            write('new.txt', 'clean\\n')
    """
    work(anywhere, "one", check="! git ls-files | xargs grep -l ' $'", script=script)
    assert "turnkeeper-check" in anywhere.launches()[0]["prompt"]
    assert (anywhere.scratch / "tried").read_text() == "1 new.txt\n0 The checks pass.\n"
    assert changes(anywhere) == [["new.txt"]]


def test_a_check_that_the_agent_asked_for_ends_with_the_agent(project):
    script = """
        write('slow')
        subprocess.Popen('turnkeeper-check')
        wait_for('checking')
        os.rename('slow', 'done')
    """
    work(project, "one", check=f"[ ! -e slow ] || {{ touch {project.scratch}/checking; sleep 999; }}", script=script)
    assert changes(project) == [["done"]]


@pytest.fixture
def with_npm(anywhere):
    """A project with a lock file, and two packages that it could depend on."""
    anywhere.env |= {"PATH": f"{tools.conda(tools.NODE)}:{anywhere.env['PATH']}", "npm_config_offline": "true"}
    for name in ("first", "second"):
        anywhere.write({f"vendor/{name}/package.json": json.dumps({"name": name, "version": "1.0.0"})})
        anywhere.write({f"vendor/{name}/index.js": ""})
    anywhere.write({"package.json": "{}", "main.js": "require('first');\n", ".gitignore": "node_modules\n"})
    anywhere.program("npm", "install", "./vendor/first")
    anywhere.commit({})
    return anywhere


@pytest.mark.extended
def test_a_new_dependency_costs_one_launch_and_reaches_the_other_lane(with_npm):
    adds = """npm install ./vendor/second; echo "require('second');" >> main.js"""
    waits = f"until [ -e {with_npm.scratch}/landed ]; do sleep 0.05; done; echo more >> README"
    check = f"node main.js && {{ ! grep -q second main.js || touch {with_npm.scratch}/landed; }}"
    printed = work(with_npm, adds, waits, check=check, options=["--parallel=2"])
    assert "Set-up, from the lock file: npm ci" in printed
    assert sorted(changes(with_npm)) == [["README"], ["main.js", "package-lock.json", "package.json"]]


def count_setups(project, *todos, setup="true"):
    """How often set-up runs in the check tree. The first and the last check have one each."""
    runs = project.scratch / "setups"
    work(project, *todos, options=["--setup", f'{setup}; basename "$PWD" >> {runs}'])
    return runs.read_text().count("check") - 2


@pytest.mark.parametrize(
    ("setup", "path", "again"),
    [
        ("true", "code.py", 0),
        ("true", "api/requirements-dev.txt", 1),
        ("cat README", "README", 1),
        ("echo npm run build", "code.py", 1),
        ("echo pip install .", "code.py", 1),
        ("echo pip install -e .", "code.py", 0),
        ("mkdir -p build", "code.py", 0),
    ],
)
def test_set_up_runs_again_when_what_it_reads_has_changed(project, setup, path, again):
    assert count_setups(project, f"mkdir -p api; echo more >> {path}", setup=setup) == again


def test_a_dependency_that_is_dropped_is_gone_for_the_check(project):
    project.commit({"requirements.txt": "a\n", ".gitignore": ".venv\n"})
    setup = "mkdir -p .venv; cd .venv; xargs -r touch < ../requirements.txt"
    work(project, ": > requirements.txt", check="test -e .venv/a", options=["--setup", setup])
    assert changes(project) == []


def test_an_outage_that_ends_just_after_set_up_has_failed_costs_no_launch(project):
    outage = project.scratch / "outage"
    script = f"if todo: write('requirements.txt')\nif launch == 1: write({str(outage)!r})"
    project.managed(script, "--setup", f"! rm {outage}")
    project.run()
    assert [bool(launch["todo"]) for launch in project.launches()] == [True, False]


def test_a_set_up_that_fails_without_the_turns_changes_too_holds_the_turn(project):
    outage = project.scratch / "outage"
    project.managed(f"if todo: write('requirements.txt'); write({str(outage)!r})", "--setup", f"! ls {outage}")
    run = project.start("run", "--goal=g")
    until(lambda: "before the Turn's changes" in project.status()["reason"])
    outage.unlink()
    project.finished(run)
    assert [bool(launch["todo"]) for launch in project.launches()] == [True, False]


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"uv.lock": ""}, "uv sync --locked"),
        ({"poetry.lock": ""}, "poetry install --no-interaction"),
        ({"pnpm-lock.yaml": "", "package-lock.json": ""}, "pnpm install --frozen-lockfile"),
        ({"yarn.lock": "# yarn lockfile v1\n"}, "yarn install --frozen-lockfile"),
        ({"yarn.lock": "\n__metadata:\n"}, "yarn install --immutable"),
        ({"uv.lock": "", "app/yarn.lock": ""}, "(cd .. && uv sync --locked) && yarn install --frozen-lockfile"),
    ],
)
@pytest.mark.every_variant
def test_each_lock_file_has_its_set_up(project, files, command):
    project.commit({**files, "app/README": ""})
    noting = f'#!/bin/sh\necho "${{0##*/}} $*" >> {project.scratch}/ran\n'
    project.write(dict.fromkeys(("uv", "poetry", "pnpm", "yarn"), noting), project.root / "bin")
    folder = project.repo / ("app" if "cd" in command else "")
    printed = project.cli("run", "Do", "--check=true", "--agent-command=touch a", "--no-replan", cwd=folder).stdout
    assert f"Set-up, from the lock file: {command}\n" in printed
    assert {line in command for line in (project.scratch / "ran").read_text().splitlines()} == {True}


def test_a_lock_file_whose_tool_is_missing_is_refused_before_any_launch(project):
    project.commit({"poetry.lock": ""})
    project.managed()
    message = project.run(code=2)["error"]["message"]
    assert "poetry: not found" in message
    assert "--setup" in message
    assert project.launches() == []


def test_instructions_and_the_plans_folder_are_brought_and_the_rest_is_named(laptop):
    laptop.commit({".gitignore": "CLAUDE.md\n.env\nnode_modules\n"})
    plan = {"specs/one/tasks.md": "- [ ] cat CLAUDE.md specs/one/design.md > seen; ! test -e .env\n"}
    laptop.write({**plan, "specs/one/design.md": "design\n", "CLAUDE.md": "rules\n", ".env": "A=1"})
    laptop.write({"node_modules/a/CLAUDE.md": ""})
    printed = work(laptop, script="sh(todo)", options=["--plan=specs/one/tasks.md"], launches=1)
    assert "unless you give --copy GLOB: .env\n" in printed
    assert "uncommitted" not in printed
    assert (changes(laptop), laptop.git("show", "turnkeeper/g:seen")) == ([["seen"]], "rules\ndesign")


@pytest.mark.parametrize(
    ("options", "include"), [(["--copy=.env", "--copy=./data/"], ""), ([], "\ufeff# Ours\r\n.env \r\ndata/\r\n")]
)
def test_copied_files_reach_agent_and_check_and_never_land(project, options, include):
    project.commit({".gitignore": ".env\n", ".worktreeinclude": include})
    project.write({".env": "A=1", "data/fixture": "owner's"})
    todo = "cat .env data/fixture > seen; echo mine > data/fixture; git add -Af"
    work(project, todo, check="test -e .env && grep -q owner data/fixture", options=options)
    assert (changes(project), project.git("show", "turnkeeper/g:seen")) == ([["seen"]], "A=1owner's")
    assert (project.repo / "data/fixture").read_text() == "owner's"


def test_a_file_that_the_agent_ignores_after_trying_the_checks_does_not_land(project):
    work(project, "touch a dev.db; turnkeeper-check; echo dev.db > .gitignore")
    assert changes(project) == [[".gitignore", "a"]]


def test_a_builds_many_ignored_files_do_not_crowd_out_the_one_that_is_needed(project):
    project.commit({".gitignore": ".next\nlib\n"})
    work(project, "mkdir .next lib; touch a lib/needed; cd .next; touch $(seq 40)", check="test ! -e a")
    assert "no check sees them: lib/needed, .next/1," in feedback(project)[0]


def test_what_a_packages_install_script_generates_is_never_stale(project):
    project.commit(
        {"package.json": '{"scripts": {"postinstall": "generate"}}', "package-lock.json": "", "schema": "good"}
    )
    project.write({"npm": "#!/bin/sh\ncp schema generated"}, project.root / "bin")
    work(project, "echo bad > schema", check="grep good generated")
    assert (changes(project), len(feedback(project))) == ([], 1)


def test_a_check_sees_what_set_up_does_to_tracked_files_and_that_does_not_land(project):
    project.commit({"schema": "good", "generated": "stale"})
    todos = "echo good too > schema", "echo bad > schema"
    work(project, *todos, check="grep good generated", options=["--setup=cat sch* > generated"])
    assert (changes(project), len(feedback(project))) == ([["schema"]], 1)


def test_a_set_up_that_cannot_run_twice_starts_from_clean_after_a_kill_and_after_a_change(project):
    project.commit({".gitignore": "out/\n"})
    hang = f"case $PWD in */work-*) ! mkdir {project.scratch}/begun || sleep 999;; esac"
    setup = f"mkdir out && touch out/made && {hang}"
    project.managed(SHELL, "--no-replan", "--setup", setup, todos=["touch requirements.txt", "touch a"])
    run = project.start("run", "--goal=g")
    until((project.scratch / "begun").exists)
    run.kill()
    project.run("--no-wait")
    assert changes(project) == [["requirements.txt"], ["a"]]


def test_with_no_check_a_commit_that_breaks_set_up_still_fails(project):
    project.commit({"requirements.txt": ""})
    options = ["--done-when=true", "--setup=! grep bad requirements.txt"]
    work(project, "echo bad > requirements.txt", check=None, options=options)
    assert (changes(project), len(feedback(project))) == ([], 1)
