"""The owner's repository is safe from agents, and the owner may go on using it."""

import shutil
import subprocess
import sys

import pytest
from careless import COMMIT, changes, contents, destination, feedback, owners_things, work
from harness import until

HELD = "if todo: (scratch / 'begun').touch(); wait_for('go'); write(todo)"


@pytest.mark.every_variant
def test_nothing_that_an_agent_or_set_up_does_with_git_reaches_the_owner(anywhere):
    anywhere.git("config", "--global", "user.name", "Owner")
    anywhere.write({"README": "stashed"})
    anywhere.git("stash")
    if destination(anywhere) != anywhere.repo:
        anywhere.git("push", "-q", "origin", "main")
    before = owners_things(anywhere)
    settings = "git config user.name Agent; git config --global user.name Agent; git config core.hooksPath .husky"
    deeds = (
        f"git stash; git stash pop; {settings}; git switch main; touch a; {COMMIT}; git tag v9; git push origin main"
    )
    work(anywhere, deeds, "false", options=["--setup", settings.replace("--global", "")])
    assert owners_things(anywhere) == before
    assert changes(anywhere) == [["a"]]
    assert anywhere.git("log", "-1", "--format=%an", "turnkeeper/g", cwd=destination(anywhere)) == "Owner"


def test_rejected_work_stays_out_of_the_owners_repository_and_diff_shows_it(project):
    before = project.git("count-objects")
    work(project, "echo wrong > a", check="! ls a")
    assert project.git("count-objects") == before
    assert project.git("for-each-ref", "--format=%(refname)").split() == ["refs/heads/main", "refs/heads/turnkeeper/g"]
    assert "+wrong" in project.cli("diff", "1").stdout


def test_diff_shows_a_whole_goal_and_all_that_a_gate_holds(project):
    project.commit({"judge.sh": "! ls bad\n"})
    work(project, "seq 5000 > long", "touch bad; echo true > judge.sh", check="sh judge.sh")
    assert project.cli("diff").stdout.splitlines()[-5000:] == [f"+{number}" for number in range(1, 5001)]
    held = project.json("diff", "g", "gate-1")["diff"]
    assert [line.split()[-1] for line in held.splitlines() if line.startswith("diff")] == ["b/judge.sh", "b/bad"]


def test_turnkeeper_runs_no_hook_or_filter_that_an_agent_has_set(project):
    trap = f"touch {project.scratch}/ran; cat"
    settings = [f"git config {name} '{trap}'" for name in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge")]
    work(project.unconfine(), "; ".join([*settings, "echo '* filter=x' > .gitattributes"]))
    assert (changes(project), (project.scratch / "ran").exists()) == ([[".gitattributes"]], False)


@pytest.mark.extended
def test_pip_install_leaves_the_active_virtualenv_alone_and_the_check_lacks_the_package(laptop):
    venv = laptop.repo / ".venv"
    laptop.commit({".gitignore": ".venv\n", "main.py": ""})
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    laptop.env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{laptop.env['PATH']}"}
    wheel = {"extra.py": "", "extra-1.dist-info/RECORD": "", "extra-1.dist-info/WHEEL": "Wheel-Version: 1.0\n"}
    laptop.write(
        {**wheel, "extra-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: extra\nVersion: 1\n"}, venv / "w"
    )
    archive = shutil.move(shutil.make_archive(venv / "w", "zip", venv / "w"), venv / "extra-1-py3-none-any.whl")
    before = contents(venv)
    work(laptop, f"pip install {archive} && echo import extra > main.py && python main.py", check="python main.py")
    assert contents(venv) == before
    assert "No module named 'extra'" in feedback(laptop)[0]


def test_with_no_sandbox_a_write_to_the_owners_checkout_is_reported(project):
    check = f"[ ! -e a ] || touch {project.repo}/by-check"
    work(project.unconfine(), f"touch a; rm {project.repo}/README", check=check)
    assert project.json("report")["changed_in_checkout"] == ["README", "by-check"]
    assert "Changed in your checkout during Turns  README, by-check" in project.cli("report").stdout


def test_writeback_waits_for_the_owners_rebase_so_that_aborting_it_loses_nothing(laptop):
    work(laptop, "echo goal > README")
    laptop.commit({"README": "owner\n"})
    laptop.cli("todo", "add", "g", "two")
    run = laptop.start("run", "--goal=g", "--max-launches=2", "--no-follow", "--agent-command", laptop.agent(HELD))
    until((laptop.scratch / "begun").exists)
    with pytest.raises(AssertionError, match="could not apply"):
        laptop.git("rebase", "main", "turnkeeper/g")
    laptop.signal("go")
    until(lambda: "in the middle of a rebase" in laptop.status()["reason"])
    laptop.git("rebase", "--abort")
    laptop.git("switch", "-q", "main")
    laptop.finished(run)
    assert changes(laptop) == [["README"], ["two"]]


def test_after_the_owners_rebase_their_own_changes_to_tests_open_no_gate(project):
    project.commit({"value": "1", "tests/value.sh": "grep -q 1 value"})
    work(project, "touch a", check="sh tests/value.sh")
    project.commit({"value": "2", "tests/value.sh": "grep -q 2 value"})
    project.git("rebase", "main", "turnkeeper/g")
    project.git("switch", "-q", "main")
    project.cli("todo", "add", "g", "touch b")
    project.run("--max-launches=2", "--no-wait")
    assert changes(project) == [["a"], ["b"]]


def test_audit_names_work_that_has_left_the_branch(anywhere):
    work(anywhere, "touch a", "touch b")
    where, tip = destination(anywhere), anywhere.git("rev-parse", "turnkeeper/g", cwd=destination(anywhere))
    anywhere.git("branch", "-f", "turnkeeper/g", f"{tip}~", cwd=where)
    [problem] = anywhere.json("audit", code=1)["problems"]
    anywhere.git("branch", "-f", "turnkeeper/g", tip, cwd=where)
    assert problem.startswith(f"g:main:todo-2:turn-2 landed as {tip[:12]}, but that work has left turnkeeper/g")


def test_after_a_squash_merge_the_goal_goes_on_from_todays_base(anywhere):
    anywhere.commit({"long": "".join(f"{number}\n" for number in range(20))})
    work(anywhere, "sed -i s/^2$/two/ long", "echo 1 > a")
    where = destination(anywhere)
    anywhere.commit({"long": (anywhere.repo / "long").read_text().replace("17", "owner's")})
    anywhere.git("pull", "-q", "--squash", "--no-rebase", str(where), "turnkeeper/g")
    anywhere.commit({})
    anywhere.commit({"a": "edited since"})
    if where != anywhere.repo:
        anywhere.git("push", "-q", "origin", "main")
    anywhere.git("branch", "-D", "turnkeeper/g", cwd=where)
    anywhere.git("reflog", "expire", "--expire=now", "--all", cwd=where)
    anywhere.git("gc", "-q", "--prune=now", cwd=where)
    anywhere.cli("todo", "add", "g", "cp a b")
    anywhere.run("--max-launches=3")
    assert anywhere.git("rev-parse", "turnkeeper/g~", cwd=where) == anywhere.git("rev-parse", "main")
    assert anywhere.git("show", "turnkeeper/g:b", cwd=where) == "edited since"


def test_a_deletion_is_not_taken_for_merged_because_the_owner_edited_the_same_file(project):
    project.commit({"long": "".join(f"{number}\n" for number in range(20))})
    work(project, "sed -i /^2$/d long")
    project.commit({"long": (project.repo / "long").read_text().replace("17", "owner's")})
    project.git("branch", "-D", "turnkeeper/g")
    project.cli("todo", "add", "g", "touch a")
    project.run("--max-launches=2", "--no-follow")
    assert changes(project) == [["long"], ["a"]]


def test_deleting_the_branch_and_pruning_during_a_turn_loses_nothing(project):
    work(project, "touch a")
    project.cli("todo", "add", "g", "two")
    run = project.start("run", "--goal=g", "--max-launches=2", "--agent-command", project.agent(HELD))
    until((project.scratch / "begun").exists)
    project.git("branch", "-D", "turnkeeper/g")
    project.git("gc", "-q", "--prune=now")
    project.signal("go")
    project.finished(run)
    assert changes(project) == [["a"], ["two"]]


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_repository_that_is_renamed_during_a_turn_keeps_its_goal_and_work(laptop, is_killed):
    laptop.commit({"plan.md": "- [ ] one\n"})
    command = ["run", "--plan=plan.md", "--check=true", "--no-replan", "--agent-command", laptop.agent(HELD)]
    crash = {"TURNKEEPER_CRASH_AT": "before:validate"} if is_killed else {}
    run = laptop.start(*command, *laptop.options, **crash)
    until((laptop.scratch / "begun").exists)
    laptop.repo = laptop.repo.rename(laptop.root / "renamed")
    laptop.signal("go")
    laptop.finished(run, code=-9 if is_killed else 0)
    laptop.cli(*command)
    [goal] = laptop.json("status")
    assert (laptop.git("show", f"turnkeeper/{goal['goal_id']}:plan.md"), len(laptop.launches())) == ("- [x] one", 1)


def clone(project, *options):
    """Make the project a clone of what it was."""
    project.commit({"README": "second", "deep/file": "1"})
    project.commit({"README": "third"})
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", *options, f"file://{project.repo}", str(project.root / "clone"))
    project.repo = project.root / "clone"


@pytest.mark.parametrize("options", [["--depth=1"], ["--sparse"], ["--filter=blob:none", "--sparse"]], ids=" ".join)
def test_shallow_sparse_and_partial_clones_work(laptop, options):
    clone(laptop, *options)
    work(laptop, "git log --oneline && cp deep/file a", check="test -e deep/file")
    assert changes(laptop) == [["a"]]


def test_a_daemon_that_git_starts_does_not_keep_the_workspace_locked(project):
    """The cache of `credential.helper=cache` is one, which a partial clone starts when it fetches what it lacks."""
    socket = project.root.parent / f"{project.root.name[-8:]}.d/s"
    remember = (
        rf"printf 'url=https://a.invalid\nusername=a\npassword=b\n' | git credential-cache --socket {socket} store"
    )
    project.commit({".gitattributes": "README filter=login\n"})
    project.git("config", "filter.login.smudge", f"{remember}; cat")
    try:
        work(project, "touch a", "touch b")
        assert (socket.exists(), changes(project)) == (True, [["a"], ["b"]])
    finally:
        project.git("credential-cache", "--socket", str(socket), "exit")


def test_a_linked_worktree_can_be_the_project(project):
    project.git("worktree", "add", "-q", "-b", "feature", str(project.root / "linked"))
    project.repo = project.root / "linked"
    work(project, "touch a")
    assert changes(project) == [["a"]]


def test_git_crypt_files_are_plain_for_checks_and_encrypted_in_commits(laptop):
    laptop.program("git-crypt", "init")
    laptop.commit({".gitattributes": "*.private filter=git-crypt\n", "a.private": "plain"})
    work(laptop, "git status && cp a.private b.private", check="grep -q plain a.private")
    assert laptop.program("sh", "-c", "git show turnkeeper/g:b.private | head -c 9").stdout == "\0GITCRYPT"


def test_a_filter_that_cannot_work_in_a_clone_is_refused_with_the_cause(project):
    project.commit({".gitattributes": "README filter=vault\n"})
    project.git("config", "filter.vault.smudge", "echo the vault is locked >&2; false")
    project.git("config", "filter.vault.required", "true")
    project.managed()
    assert "the vault is locked" in project.run(code=2)["error"]["message"]


def test_large_files_in_git_lfs_reach_the_agent_and_only_landed_ones_reach_the_owner(laptop):
    laptop.git("lfs", "install", "--local")
    laptop.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "content"})
    script = """
        if launch == 1: write('old.bin', 'wrong')
        if launch == 2: sh('git checkout HEAD .; cp old.bin new.bin; truncate -s 11M new.bin')
    """
    work(laptop, "one", check="grep -q content old.bin", script=script, launches=2)
    assert len(list(laptop.repo.glob(".git/lfs/objects/*/*/*"))) == 2
    laptop.git("merge", "-q", "turnkeeper/g")
    assert (laptop.repo / "new.bin").stat().st_size == 11 << 20
