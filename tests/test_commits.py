"""What lands is a commit that a team would merge: its message, the repository's hooks, and its signature."""

import subprocess
from types import SimpleNamespace

import pytest
from harness import until

from turnkeeper.core.result import TurnResult
from turnkeeper.views.commit_message import with_trailers, words_for

LONG_TITLE = "Make the parser accept ISO week dates, ordinal dates and also the internationalisation forms"
CONVENTIONAL = '#!/bin/sh\ngrep -qE "^(feat|fix|docs): " "$1" || { echo "Use Conventional Commits."; exit 1; }\n'
# As the pre-commit framework does, it fails when it has changed a file.
FORMATTER = """#!/bin/sh
for file in $(git diff --cached --name-only --diff-filter=AM); do
    grep -q ' $' "$file" && sed -i 's/ *$//' "$file" && fixed=1
done
exit ${fixed:-0}
"""


def subject(title="Parse dates", own=(), earlier=(), **result):
    todo = SimpleNamespace(title=title, commits=list(earlier))
    return words_for(todo, TurnResult(**{"outcome": "done", **result}), list(own), list(earlier)).partition("\n")[0]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"commit_message": "feat: dates\n\nWhy.", "own": ["wip"]}, "feat: dates"),
        ({"own": ["Add a parser\n\nWhy.", "Fix a typo"]}, "Add a parser"),
        ({"summary": "It parses."}, "Parse dates"),
        ({"title": LONG_TITLE}, "Make the parser accept ISO week dates, ordinal dates and also the…"),
        ({"outcome": "progress", "summary": "Added the lexer. The rest is left."}, "Added the lexer"),
        ({"outcome": "progress", "earlier": ["Parse dates"]}, "Parse dates (part 2)"),
        ({"commit_message": "Clear\x1b[2J it"}, "Clear\\x1b[2J it"),
    ],
)
def test_the_subject(given, expected):
    assert subject(**given) == expected


def test_an_agent_cannot_forge_turnkeepers_trailers_and_keeps_its_own():
    turn = SimpleNamespace(agent="codex", model="small", effect_id="g:main:todo-1:turn-1")
    message = with_trailers("Fix it\n\nFixes: #7\nTurnkeeper-Effect: g:main:todo-9:turn-9", turn)
    trailers = "Fixes: #7\nTurnkeeper-Agent: codex\nTurnkeeper-Model: small\nTurnkeeper-Effect: g:main:todo-1:turn-1\n"
    assert message == f"Fix it\n\n{trailers}"


def sign_with_ssh(project, passphrase=""):
    key = project.root / "key"
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", passphrase, "-f", key], check=True)
    (project.root / "signers").write_text(f"* {key.with_suffix('.pub').read_text()}")
    settings = {"commit.gpgSign": "true", "gpg.format": "ssh", "user.signingKey": key}
    for name, value in (settings | {"gpg.ssh.allowedSignersFile": project.root / "signers"}).items():
        project.git("config", name, str(value))


NIGHT = """
    if todo == 'Who reads README?':
        report('done', summary='Only people read it.')
    elif todo == 'Merge main':
        write('README', 'both\\n')
    elif todo:
        assert 'Only people read it.' in prompt
        write('README', 'ours   \\n'); (scratch / 'begun').touch(); wait_for('go'); (scratch / 'flake').touch()
        report('done', commit_message='docs: greet' if 'Use Conventional Commits.' in prompt else 'Greet')
"""


def test_research_a_flake_a_conflict_two_hooks_and_signing_in_one_goal(laptop):
    project = laptop
    sign_with_ssh(project)
    flaky = f"! rm {project.scratch}/flake 2> /dev/null && ! grep ' $' README"
    project.managed(NIGHT, "--model=small", todos=["Who reads README?", "Greet"], check=flaky)
    project.write({".git/hooks/commit-msg": CONVENTIONAL, ".git/hooks/pre-commit": FORMATTER})
    run = project.start("run", "--goal=g")
    until((project.scratch / "begun").exists)
    project.write({"README": "theirs\n"})
    project.git("commit", "-qam", "docs: a colleague's")
    project.signal("go")
    project.finished(run)

    log = project.git("log", "--first-parent", "--format=%G? %s", "main..turnkeeper/g").splitlines()
    assert log == ["G Merge main", "G docs: greet"]
    assert project.git("show", "turnkeeper/g^:README") == "ours"
    assert "Turnkeeper-Agent: command\nTurnkeeper-Model: small" in project.git("show", "--format=%B", "turnkeeper/g")
    report = project.json("report")
    assert (report["flakes"], report["total"]["launches"]) == (1, 5)
    project.git("merge", "-q", "--ff-only", "turnkeeper/g")


@pytest.mark.extended
def test_an_agents_own_commit_message_is_used(project):
    script = "write('a'); sh('git add a; git -c user.name=a -c user.email=a@b commit -qm \"feat: a\" -m Because.')"
    project.managed(script, "--no-replan")
    project.run()
    assert project.git("log", "-1", "--format=%B", "turnkeeper/g").startswith("feat: a\n\nBecause.\n\nTurnkeeper-")


@pytest.mark.extended
def test_hooks_are_the_owners_even_if_the_agent_edits_them_and_no_hooks_skips_them(project):
    project.commit({".husky/pre-commit": "echo Refused; exit 1\n"})
    project.write(
        {".husky/_/pre-commit": '#!/bin/sh\nsh "$(dirname "$0")/../pre-commit"\n', ".husky/_/.gitignore": "*"}
    )
    project.git("config", "core.hooksPath", ".husky/_")
    project.managed("write('.husky/pre-commit', 'true'); write('a')", "--no-replan", "--max-launches=1")
    project.run(code=3)
    assert "Refused" in project.events("TurnClosed")[0]["feedback"]
    project.run("--no-hooks", "--max-launches=2")


@pytest.mark.extended
def test_a_hook_that_is_a_relative_link_runs(project):
    project.commit({"hooks/refuse": "#!/bin/sh\necho Refused; exit 1\n"})
    (project.repo / ".git/hooks").mkdir(exist_ok=True)
    (project.repo / ".git/hooks/pre-commit").symlink_to("../../hooks/refuse")
    (project.repo / ".git/hooks/pre-push").symlink_to("../../hooks/gone")
    project.managed("write('a')", "--no-replan", "--max-launches=1")
    project.run(code=3)
    assert "Refused" in project.events("TurnClosed")[0]["feedback"]


@pytest.mark.extended
def test_a_hook_runs_in_the_sandbox(project):
    project.confine().write({".git/hooks/pre-commit": f"#!/bin/sh\ntouch {project.repo}/escaped; true\n"})
    project.managed("write('a')", "--no-replan")
    project.run()
    assert not (project.repo / "escaped").exists()


@pytest.mark.extended
def test_run_says_at_the_start_that_the_key_would_prompt(project):
    sign_with_ssh(project, passphrase="made-up")
    project.managed("write('a')", "--quota=0/1h")
    assert "the key prompts" in project.cli("run", "--goal=g", "--no-wait", code=3).stdout
