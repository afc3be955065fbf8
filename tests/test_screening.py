"""Only an agent's own work lands: no secret, install, large file, stray link or conflict, and no undoing of others'."""

import pytest
from careless import COMMIT, changes, destination, feedback, owners_things, work

KEY = "made-up-key-0123456789abcdef"


def test_running_pytest_adds_nothing_to_a_commit(anywhere):
    anywhere.commit({"test_a.py": "def test_a(): pass\n"})
    todos = [f"env -u PYTHONDONTWRITEBYTECODE python -m pytest -q; touch {name}" for name in "ab"]
    work(anywhere, *todos)
    assert changes(anywhere) == [["a"], ["b"]]


def test_what_set_up_makes_never_lands(anywhere):
    setup = "echo KEY=1 > .env; echo made > settings.ini"
    work(anywhere, f"touch a; git add -Af; {COMMIT}", check="test -e settings.ini", options=["--setup", setup])
    assert changes(anywhere) == [["a"]]


def test_a_link_to_the_owners_data_does_not_land_so_the_merge_spares_that_data(anywhere):
    anywhere.commit({".gitignore": "data/\n"})
    anywhere.write({"data/precious": "1"})
    work(anywhere, f"ln -s {anywhere.repo}/data data; touch a")
    assert changes(anywhere) == [["a"]]
    anywhere.git("pull", "-q", str(destination(anywhere)), "turnkeeper/g")
    assert (anywhere.repo / "data/precious").read_text() == "1"


def test_secrets_binaries_and_installs_are_left_out_before_git_stores_them_and_are_named(anywhere):
    script = """
        if launch == 1:
            write('.env', 'KEY=1'); write('a')
            with open('model.bin', 'wb') as file:
                file.write(b'\\0' + os.urandom(1 << 20)); file.truncate(120 << 20)
            for number in range(2000): write(f'node_modules/p{number // 20}/{number}.js', str(number))
        else:
            write('b')
    """
    work(anywhere, "one", "two", script=script)
    named = [".env (it may hold secrets)", "model.bin (120 MB)", "node_modules/ (an install or a cache)"]
    assert changes(anywhere) == [["a"], ["b"]]
    assert sorted(anywhere.json("report", "g")["todos"][0]["left_out"]) == named
    assert [name for name in named if name not in anywhere.launches()[1]["prompt"]] == []
    assert [name for name in named if name not in anywhere.cli("report", "g").stdout] == []
    stores = [destination(anywhere), *anywhere.root.glob("*/goals/*/store.git"), *anywhere.root.glob("*/repositories")]
    assert sum(file.stat().st_size for store in stores for file in store.rglob("*") if file.is_file()) < 500_000
    assert [file.name for file in sorted(anywhere.root.glob("*/goals/*/left-out/todo-1/*"))] == [".env", "model.bin"]


def test_each_kind_of_file_is_left_out_or_let_in(project):
    project.commit({".gitignore": "cache/\n", ".env.shared": "A=1", "site/node_modules/a.js": "", "old/kept": "1"})
    project.write({"cache/precious": "1"})
    project.env["SOME_API_KEY"] = KEY
    left_out = {
        "up": "ln -s ../elsewhere up",
        "absolute": 'ln -s "$PWD/README" absolute',
        "hooks": "ln -s .git/hooks hooks",
        "chained": "ln -s up chained",
        "old": "rm -r old; ln -s /tmp old",
        "cache": "ln -s site cache",
        "deploy/.env.local": "mkdir deploy; touch deploy/.env.local",
        "server.pem": "echo '-----BEGIN RSA PRIVATE KEY-----' > server.pem",
        "README": "echo $SOME_API_KEY >> README",
        "env/": "mkdir env; touch env/pyvenv.cfg env/tool",
    }
    let_in = {
        ".env.example": "touch .env.example",
        ".env.shared": "echo B=2 >> .env.shared",
        "allowed.p12": "touch allowed.p12",
        "inside": "ln -s site/node_modules inside",
        "site/node_modules/b.js": "touch site/node_modules/b.js",
    }
    work(project, "; ".join([*left_out.values(), *let_in.values()]), options=["--allow-file=*.p12"])
    assert changes(project) == [sorted(let_in)]
    assert sorted(entry.split()[0] for entry in project.json("report")["todos"][0]["left_out"]) == sorted(left_out)


def test_a_turn_whose_only_file_is_left_out_is_told_so(project):
    work(project, "touch .env")
    assert ".env (it may hold secrets). Only the owner can let one in, with --allow-file" in feedback(project)[0]


@pytest.mark.parametrize(
    "careless",
    [
        f"git checkout -q main~; touch c; {COMMIT}",
        "git reset -q --hard HEAD~2; touch c",
        "git reset -q --soft HEAD~2; touch c",
    ],
)
def test_work_on_an_older_commit_lands_as_its_own_change_alone(laptop, careless):
    laptop.commit({"owners": "1"})
    work(laptop, "touch a", careless)
    assert changes(laptop) == [["a"], ["c"]]


def test_work_on_an_older_commit_that_clashes_fails_and_says_why(anywhere):
    work(anywhere, "echo new > README", "git checkout -q HEAD~; echo other > README")
    assert changes(anywhere) == [["README"]]
    assert "would undo other work in README" in feedback(anywhere)[0]


def test_amending_the_last_commit_is_ordinary_work(project):
    work(project, "echo 1 > a", f"echo 2 > a; {COMMIT} --amend")
    assert (changes(project), project.git("show", "turnkeeper/g:a")) == ([["a"], ["a"]], "2")


def test_conflict_markers_fail_the_turn_which_names_the_lines_until_they_are_gone(anywhere):
    anywhere.commit({"guide.rst": "Merging\n=======\n<<<<<<< ours\n"})
    script = """
        if launch == 1: write('a.py', 'x\\n<<<<<<< HEAD\\n1\\n=======\\n2\\n>>>>>>> theirs\\n')
        if launch == 2: sh('echo more >> guide.rst')
        if launch == 3: write('a.py', '1')
    """
    work(anywhere, "one", script=script, launches=3)
    assert feedback(anywhere) == ["Conflict markers are left at a.py:2, a.py:6."] * 2
    assert changes(anywhere) == [["a.py", "guide.rst"]]


def test_the_files_of_a_scaffolders_repository_land_as_plain_files(anywhere):
    scaffold = f"git init -q app; cd app; echo out > .gitignore; touch out main; {COMMIT}; git init -q in; touch in/a"
    work(anywhere, f"touch top; {scaffold}")
    assert changes(anywhere) == [["app/.gitignore", "app/in/a", "app/main", "top"]]


def test_a_link_to_another_repository_is_left_out_and_that_repository_is_left_alone(laptop):
    laptop.commit({"vendor/repo/a": ""})
    before = owners_things(laptop)
    work(laptop, f"ln -s {laptop.repo} original; rm -r vendor; ln -s {laptop.root} vendor; touch a")
    assert (changes(laptop), owners_things(laptop)) == ([["a"]], before)


def test_files_that_the_project_has_already_can_be_moved(project):
    files = {".env.development": "A=1", "key.pem": "-----BEGIN PRIVATE KEY-----", "node_modules/a.js": "1"}
    project.commit({**files, "guide.md": "<<<<<<< ours\n"})
    work(project, "mkdir web; git mv .env.* node_modules guide.md web; mv key.pem web/id.pem; echo >> web/guide.md")
    assert project.files() == ["README", "web/.env.development", "web/guide.md", "web/id.pem", "web/node_modules/a.js"]


def test_a_plan_is_never_ticked_through_a_link_to_the_owners_copy(project):
    project.commit({"specs/plan.md": "- [ ] one\n"})
    before = owners_things(project)
    script = f"sh('rm -r specs; ln -s {project.repo}/specs specs; touch a')"
    work(project, script=script, options=["--plan=specs/plan.md"], launches=1)
    assert (changes(project), owners_things(project)) == ([["a"]], before)
