"""Workspaces, checks and feedback: only work that passes lands, and the owner's checkout is left alone."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from harness import Project, until

import turnkeeper
from turnkeeper.runner.output import MAX_LOG_BYTES


def test_run_shows_why_the_check_fails_before_any_work_and_the_halt_has_its_summary(project):
    project.commit({"judge.sh": "seq 1000; echo 'No module named version'; exit 2"})
    project.managed("write(str(launch)); report('done')", check="sh judge.sh")
    opening, _, ending = project.cli("run", "--goal=g", code=3).stdout.partition("Getting nowhere")
    assert "  No module named version" in opening and "exited with 2. 1000 No module named version" in ending


def test_false_completion_closes_nothing_and_the_next_prompt_has_the_checks_output(project):
    project.commit({"plan.md": "- [ ] one\n", "judge.sh": "echo 'expected 4, got 5'; exit 1"})
    project.managed("print(prompt, 'ALL DONE'); write('plan.md', '- [x] one'); report('done')", check="sh judge.sh")
    status = project.run("--max-launches", "2", code=3)
    assert (status["todos"][0]["status"], status["quota"]["spent"], project.landed()) == ("open", 0, [])
    first, second = project.launches()
    assert "Before any work" in first["prompt"]
    assert "expected 4, got 5" in second["prompt"] and "expected 4, got 5" in second["feedback"]
    assert "Before any work" not in second["prompt"]
    assert "ALL DONE" in project.cli("logs", "g").stdout


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("report('done')", "changed no file"),
        ("report('progress')", "changed no file"),
        ("write('a'); sys.exit(7)", "exited with 7"),
        ("write('a'); report('no_followup')", "must be one of"),
        ("write('a'); write(os.environ['TURNKEEPER_RESULT'], '{oops')", "not JSON"),
    ],
)
def test_a_turn_with_nothing_sound_to_show_fails_uncharged(project, script, reason):
    project.managed(script, "--max-launches", "1")
    assert project.run(code=3)["quota"]["spent"] == 0
    [closed] = project.events("TurnClosed")
    assert closed["closure"] == "failed" and reason in closed["reason"]


def test_the_checks_judge_and_not_the_exit_code_or_extra_fields(project):
    project.managed("if todo: write('a'); report('done', mood='glad', usage={'input_tokens': 5}); sys.exit(1)")
    status = project.run()
    assert (project.files(), status["usage"]["tokens"], status["usage"]["cost_usd"]) == (["README", "a"], 5, None)


def test_the_owners_checkout_stays_byte_for_byte_and_none_of_it_is_committed(project):
    project.commit({"staged": "old", "unstaged": "old"})
    project.write({"staged": "new"})
    project.git("add", "staged")
    hook = f"#!/bin/sh\ntouch {project.root}/hooked; exit 1"
    hooks = {f".git/hooks/{name}": hook for name in ("post-commit", "post-checkout", "reference-transaction")}
    project.write({"unstaged": "new", "untracked": "new", **hooks})
    project.managed("(scratch / 'begun').touch(); wait_for('go'); write('unstaged', 'agent')")
    run = project.start("run", "--goal", "g")
    until((project.root / "begun").exists)
    project.write({"README": "edited during the Turn"})
    before = project.checkout_state()
    project.signal("go")
    project.finished(run)

    assert project.checkout_state() == before
    assert project.git("diff", "--name-only", "main", "turnkeeper/g") == "unstaged"
    assert "uncommitted files: staged, unstaged, untracked" in run.output.read_text()
    assert not (project.root / "hooked").exists()


@pytest.mark.parametrize("work", ["mkdir old/empty", "mkdir old/__pycache__; touch old/__pycache__/a.cpython-311.pyc"])
async def test_an_empty_folder_cannot_land_so_no_check_sees_it(sdk, work):
    sdk.commit({".gitignore": "*.pyc\n", "old/a.py": ""})
    async with turnkeeper.connect() as keeper:
        options = {"agent_command": f"{work}; rm old/a.py", "check": "test ! -e old", "no_replan": True}
        goal = await keeper.create_goal("Remove it", goal_id="g", max_launches=1, **options)
        await goal.run()
    assert sdk.files() == [".gitignore", "README"]


def test_a_rejected_tree_seeds_its_own_retry_stays_recoverable_and_leaks_nowhere(project):
    project.commit({".gitignore": "cache/\n"})
    script = """
        if todo == 'one':
            write(f'bad-{launch}'); write('cache/kept')
        elif todo:
            write('good', str(os.path.exists('cache/kept')))
    """
    project.managed(script, "--max-launches", "2", todos=["one", "two"], check="! ls bad-*")
    project.run(code=3)
    project.cli("todo", "skip", "g", "todo-1")
    project.run("--max-launches", "9")
    assert project.files() == [".gitignore", "README", "good"]
    assert project.git("show", "turnkeeper/g:good") == "True"
    project.git("gc", "-q", "--prune=now")
    assert re.findall(r"^\+\+\+ b/(.*)", project.cli("diff", "g", "2").stdout, re.MULTILINE) == ["bad-1", "bad-2"]


@pytest.mark.parametrize(
    "trick",
    [
        "git update-index --assume-unchanged README",
        "git update-index --skip-worktree README",
        "rm -rf .git",
        "touch $(git rev-parse --git-dir)/index.lock",
        "git switch -q turnkeeper/g; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m unchecked",
    ],
)
def test_nothing_that_an_agent_does_to_git_changes_what_lands(project, trick):
    project.managed(f"if todo: sh({trick!r}); write('README', 'mended')", check="grep -q mended README")
    project.run()
    assert project.git("show", "turnkeeper/g:README") == "mended"
    assert project.git("rev-list", "--count", "main..turnkeeper/g") == "1"


COMMIT = "git add -A; git -c user.name=a -c user.email=a@b commit -qm unchecked"


@pytest.mark.parametrize(
    "trick",
    [
        f"git switch -q turnkeeper/g; {COMMIT}",
        f"git switch -q turnkeeper/g; {COMMIT}; git switch -qc elsewhere",
        f"git switch -qd; {COMMIT}; git branch -f turnkeeper/g",
    ],
)
def test_an_agents_commit_to_the_branch_never_reaches_it_and_the_owners_stays(project, trick):
    project.managed(f"(scratch / 'begun').touch(); wait_for('go'); write('bad'); sh({trick!r})", check="! ls bad")
    run = project.start("run", "--goal", "g", "--max-launches", "1")
    until((project.root / "begun").exists)
    project.commit_to_branch({"owners": "1"})
    owners = project.git("rev-parse", "turnkeeper/g")
    project.signal("go")
    project.finished(run, code=3)
    assert project.git("rev-parse", "turnkeeper/g") == owners


def test_what_the_check_needs_lands_even_where_it_is_ignored_or_beside_set_ups_files(project):
    project.commit({".gitignore": "lib/\n"})
    script = "if todo: write('data/fixture'); write('lib/helper'); sh('git add -f lib/helper')"
    project.managed(script, "--setup", "mkdir data; touch data/made", check="ls data/fixture lib/helper")
    project.run()
    assert project.files() == [".gitignore", "README", "data/fixture", "lib/helper"]


def test_the_workspace_recovers_from_git_clean_and_from_a_read_only_folder(project):
    project.commit({".gitignore": "tool\n"})
    check = "test -e tool && mkdir -p out/locked && touch out/locked/file && chmod 555 out/locked"
    project.managed("if todo: sh('git clean -fdxq'); write(todo)", "--setup=touch tool", check=check, todos=["a", "b"])
    project.run()
    assert project.files() == [".gitignore", "README", "a", "b"]


def test_work_that_breaks_the_set_up_fails_and_does_not_hang(project):
    project.commit({".gitignore": "tool\n"})
    project.managed("sh('git clean -fdxq; rm README')", "--setup=cp README tool", "--max-launches=1")
    project.run(code=3)
    assert "`cp README tool` exited with 1" in project.events("TurnClosed")[0]["reason"]


@pytest.mark.extended
def test_a_submit_killed_during_a_slow_snapshot_loses_no_work(project):
    project.commit({".gitattributes": "big filter=slow\n"})
    slow = f"cd {project.root}; [ -e adding ] || {{ touch adding; sleep 5; }}; cat"
    project.git("config", "filter.slow.clean", slow)
    project.create()
    turn = project.turn("t")
    turn.work({"big": "1"})
    project.write({"result.json": '{"outcome": "done"}'}, project.root)
    submit = project.start("turn", "submit", *turn.identity, "--result", str(project.root / "result.json"))
    until((project.root / "adding").exists)
    submit.kill()
    turn.submit()
    assert "big" in project.files()


@pytest.mark.extended
def test_a_shell_that_lacks_the_checks_program_holds_the_turn_and_does_not_fail_it(project):
    project.write({"extra/judge": "#!/bin/sh\n"}, project.root)
    right = {"PATH": f"{project.root}/extra:{project.env['PATH']}"}
    project.managed(check="judge")
    project.cli("run", "--goal", "g", code=-9, TURNKEEPER_CRASH_AT="before:validate", **right)
    assert "no program 'judge'" in project.run(code=2)["error"]["message"]
    held = project.json("turn", "submit", *project.turn("turn-1", agent="main").identity, code=3)
    assert (held["action"], "not on this worker's PATH" in held["reason"]) == ("settle", True)
    assert project.run(**right)["usage"]["launches"] == 2


def test_skipping_a_todo_ends_its_running_check(project):
    project.managed("if todo: write('a'); (scratch / 'hold').touch()", "--max-launches=1", check=project.held_check())
    run = project.start("run", "--goal", "g")
    until((project.root / "checking").exists)
    project.cli("todo", "skip", "g", "todo-1")
    project.finished(run, code=3)
    assert (project.landed(), project.status()["quota"]["reserved"]) == ([], 0)


def test_a_branch_that_is_already_there_is_named_and_carried_on(project):
    project.git("branch", "turnkeeper/g")
    project.commit({"newer": "1"})
    created = project.cli("goal", "create", "Do it", "--goal=g", "--check=true")
    assert "starts from it and not from your HEAD" in created.stdout


def test_writeback_waits_and_says_why_while_the_owner_has_the_branch_checked_out(project):
    project.managed()
    project.git("switch", "-q", "turnkeeper/g")
    run = project.start("run", "--goal", "g")
    until(lambda: "is checked out in" in project.status()["reason"])
    assert project.landed() == []
    project.git("switch", "-q", "main")
    project.finished(run)
    assert len(project.landed()) == 1


def test_a_deleted_branch_and_workspace_are_made_again(project):
    project.managed()
    project.run()
    shutil.rmtree(project.launches()[0]["workspace"])
    project.git("branch", "-D", "turnkeeper/g")
    project.cli("todo", "add", "g", "two")
    project.run()
    assert project.files() == ["README", "todo-1", "todo-2"]


def test_setup_runs_once_in_each_tree_and_what_it_makes_survives_without_being_committed(project):
    runs = project.root / "setups"
    project.commit({"go.sum": ""})
    setup = f"echo >> {runs}; mkdir 'made [here]'; touch 'made [here]/tool'; echo dirt >> go.sum"
    project.managed("if todo: write(todo)", "--setup", setup, todos=["one", "two"], check="test -e 'made [here]/tool'")
    project.run()
    assert runs.read_text() == "\n" * 3  # The workspace, its check tree, and the new one for the last check.
    assert project.git("diff", "--name-only", "main", "turnkeeper/g").split() == ["one", "two"]


def test_submodules_are_there_and_edits_inside_one_do_not_fool_the_check(project):
    library = project.root / "library"
    project.write({"value": "good"}, library)
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"]):
        project.git(*command, cwd=library)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "vendor/lib")
    project.commit({})
    before = project.checkout_state()
    script = "if todo: write('copy', Path('vendor/lib/value').read_text()); write('vendor/lib/value', 'edited')"
    project.managed(script, "--setup=touch vendor/lib/built", check="cd vendor/lib; grep good value && ls built")
    project.run()
    assert project.json("report")["todos"][0]["left_out"] == ["vendor/lib/value (inside a submodule)"]
    assert project.git("show", "turnkeeper/g:copy") == "good"
    assert project.checkout_state() == before


def test_a_goal_begun_in_a_subfolder_works_there(project):
    project.commit({"service/marker": ""})
    agent = project.agent("if todo: write('made')")
    project.cli(
        "run", "Do", "--goal=g", "--agent-command", agent, "--check=test -e marker", cwd=project.repo / "service"
    )
    assert "service/made" in project.files()


def test_the_folder_of_goals_can_be_a_link_to_another_disk(project):
    project.home.mkdir()
    (project.root / "disk").mkdir()
    (project.home / "goals").symlink_to(project.root / "disk")
    project.managed()
    project.run()
    assert project.files() == ["README", "todo-1"]


def test_in_place_needs_no_git(project):
    folder = project.root / "plain"
    folder.mkdir()
    agent = project.agent("if todo: write('made')")
    project.cli("run", "Do", "--in-place", "--agent-command", agent, "--check", "test -e made", cwd=folder)
    assert [path.name for path in folder.iterdir()] == ["made"]


def test_odd_paths_and_text_work_with_no_git_identity(tmp_path, shared_server):
    root = tmp_path / "mein Büro 作業"
    root.mkdir()
    with Project(root, "dépôt $(x) 'q'", TEMPORAL_ADDRESS=shared_server) as project:
        titles = ["Naïve 日本語 $(touch pwned) `touch pwned`", "--force \x1b[31m"]
        project.managed("if todo: write(f'größe {launch}.txt', todo)", todos=titles)
        output = project.cli("run", "--goal", "g").stdout + project.cli("status", "g").stdout
        assert project.files() == ["README", "größe 1.txt", "größe 2.txt"]
        assert project.git("log", "--format=%an: %s", "main..turnkeeper/g").splitlines() == [
            "Turnkeeper: --force \\x1b[31m",
            f"Turnkeeper: {titles[0]}",
        ]
        assert "日本語" in output and "\x1b" not in output
        assert not list(tmp_path.rglob("pwned"))


def test_floods_of_output_go_to_disk_and_leave_history_and_memory_small(project):
    script = """
        if todo:
            for _ in range(100): sys.stdout.buffer.write(b'\\xff\\xfe flood' * 125_000)
            print('the last words'); write('a'); (scratch / 'hold').touch()
    """
    project.managed(script, check=f"head -c 10000000 /dev/urandom; {project.held_check()}")
    run = project.start("run", "--goal", "g")
    until((project.root / "checking").exists)
    peak = next(line for line in Path(f"/proc/{run.pid}/status").read_text().splitlines() if "VmHWM" in line)
    project.signal("release")
    project.finished(run)
    assert int(peak.split()[1]) < 200_000
    assert len(project.launches()) == 2
    assert max(path.stat().st_size for path in project.home.glob("goals/*/turns/*/*.log")) <= MAX_LOG_BYTES
    assert "the last words" in project.cli("logs", "g", "--turn", "1").stdout
    assert len(project.history("main", "turn-1").to_json()) < 50_000
    assert (project.home / "ledger.db").stat().st_size < 500_000


def test_three_megabytes_of_todos_never_reach_temporal(project):
    todos = ", ".join(f'"{number} {"words " * 5000}"' for number in range(100))
    project.write({"turnkeeper.toml": f"todo = [{todos}]"})
    project.cli("run", "--goal=g", "--agent-command", project.agent(), "--check=true", "--max-launches=1", code=3)
    assert len(project.status()["todos"]) == 100
    assert project.launches()[0]["bytes"] <= 8192
    assert "words" not in project.history("main", "turn-1").to_json() + project.history().to_json()


def test_credentials_reach_no_agent_or_check(project):
    project.managed("write('agent.env', str(dict(os.environ)))", "--in-place", check="env > check.env")
    project.run(TURNKEEPER_LEDGER=f"sqlite:///{project.home}/ledger.db", OWNERS_OWN="kept")
    for name in ("agent.env", "check.env"):
        seen = (project.repo / name).read_text()
        assert "OWNERS_OWN" in seen and "TEMPORAL_" not in seen and "ledger.db" not in seen
    assert not psutil.pid_exists(project.launches()[0]["pid"])


LAYOUTS = {"src": "src/shop/__init__.py", "flat": "shop/__init__.py"}


def install_editable(project, layout):
    """Activate a virtualenv in which the owner's checkout is installed editable, by pip and setuptools."""
    packages = '[tool.setuptools]\npackages = ["shop"]\n' if layout == "flat" else ""
    project.commit(
        {
            "pyproject.toml": f'[project]\nname = "shop"\nversion = "1"\n{packages}',
            LAYOUTS[layout]: "PRICE = 1\n",
            "tools/price.py": "import shop; assert shop.PRICE == 1",
            ".gitignore": "*.egg-info\n.venv\n__pycache__\n",
        }
    )
    venv = project.repo / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "-q"]
    subprocess.run([*pip, "-e", project.repo, "pip", "setuptools"], check=True, capture_output=True)
    project.env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{project.env['PATH']}"}
    return venv


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.extended
def test_with_an_editable_install_the_check_judges_the_worktree(project, layout):
    install_editable(project, layout)
    script = f"""
        source = {LAYOUTS[layout]!r}
        if launch == 1: write(source, 'PRICE = 2\\n')
        if launch == 2: os.remove(source); os.rmdir(os.path.dirname(source))
        if launch == 3: write(source, 'PRICE = 1  # mended\\n')
    """
    pythons = ["python", "PYTHONPATH=tools python", "python -I", ".venv/bin/python"]
    # It passes if any of them does, so a Python that still imported the owner's code would let a broken Turn land.
    runs = [f"{python.replace('.venv', str(project.repo / '.venv'))} tools/price.py" for python in pythons]
    project.managed(script, "--no-replan", "--done-when", " && ".join(runs), check=" || ".join(runs))
    project.run()
    assert project.landed() == ["g:main:todo-1:turn-3"]


@pytest.mark.extended
def test_setup_does_not_change_the_owners_virtualenv(project):
    venv = install_editable(project, "src")
    before = {path: path.read_bytes() for path in venv.rglob("*") if path.is_file()}
    setup = "pip install -q --no-index --no-build-isolation -e ."
    project.managed("if todo: write('a')", "--setup", setup, check="python -I tools/price.py")
    project.run()
    assert {path: path.read_bytes() for path in venv.rglob("*") if path.is_file()} == before
