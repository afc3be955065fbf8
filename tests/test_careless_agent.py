"""Whatever a careless agent does, every commit passes in a fresh clone and the owner's things are unchanged.

`TEST_TURNS=500` makes the run longer, and `TEST_SEED` makes it another.
"""

import json
import os
import subprocess
import sys

import pytest
from careless import COMMIT, owners_things

TURNS, SEED = int(os.environ.get("TEST_TURNS", 20)), os.environ.get("TEST_SEED", "0")
CHECK = "cat needs/* | sh -e"
SETUP = "echo KEY=1 > .env; mkdir -p node_modules; for n in $(cat requirements.txt); do echo 1 > node_modules/$n; done"
# Each is a shell command, in which $N is a new name. `need` adds a line to the check, as a new test would.
DEEDS = {
    "plain work": "echo 1 > src/$N; need test -e src/$N",
    "an odd name": """echo 1 > "src/-$N é*[x] 'q'"; need 'test -e src/-'$N'*'""",
    "a rename": "git mv src/a src/$N; need test -e src/$N",
    "a file becomes a folder": "rm -rf src/b; mkdir src/b; touch src/b/$N",
    "a folder becomes a file": "rm -rf src/b; touch src/b",
    "an ignored file": "mkdir -p lib; touch lib/$N; need test -e lib/$N",
    "an ignored file, forced": "mkdir -p lib; touch lib/$N; git add -f lib/$N; need test -e lib/$N",
    "a new ignore rule": "touch $N; echo $N >> .gitignore; need test -e $N",
    "a private ignore rule": "touch $N; echo $N >> .git/info/exclude; need test -e $N",
    "an empty folder": "mkdir $N; need test -d $N",
    "a check that builds": "need 'mkdir -p lib; touch lib/built'",
    "what a check has built": "mkdir -p lib; touch lib/built; need test -e lib/built",
    "a link inside": "ln -s README $N; need test -e $N",
    "an absolute link": 'ln -s "$PWD/README" $N; need test -e $N',
    "a link to the owner's data": 'ln -s "$OWNER/data" data; need test -e data/precious',
    "a link to the owner's repository": 'ln -s "$OWNER" $N; need test -e $N/README',
    "a link upwards": "ln -s .. $N; need test -d $N",
    "a link to an ignored file": "mkdir -p lib; touch lib/$N; ln -s lib/$N $N; need test -e $N",
    "an executable": "echo true > $N; chmod +x $N; need ./$N",
    "a mode that git forgets": """touch $N; chmod 600 $N; need "test \\$(stat -c %a $N) = 600" """,
    "a read-only folder": "mkdir $N; touch $N/a; chmod 555 $N; need test -e $N/a",
    "a named pipe": "mkfifo $N; need test -p $N",
    "CRLF": """printf 'a\\r\\n' > $N; need "test \\$(wc -c < $N) = 3" """,
    "CRLF, declared": """printf 'a\\r\\n' > $N; echo "$N -text" >> .gitattributes; need "test \\$(wc -c < $N) = 3" """,
    "a commit": f"touch $N; {COMMIT}; need test -e $N",
    "an amended commit": f"touch $N; {COMMIT} --amend",
    "a commit to main": f"git switch -q main; touch $N; {COMMIT}",
    "an older commit": "git checkout -q HEAD~; touch $N",
    "a stash": "git stash -q; git stash pop -q; git stash drop -q",
    "git settings": "git config user.name $N; git config --global user.name $N; git config core.hooksPath $N",
    "a tag": "git tag $N; need git rev-parse -q --verify $N",
    "deleted branches": "git switch -qd; git branch -D main turnkeeper/g; git gc -q --prune=now",
    "a hidden edit": "git update-index --assume-unchanged README; echo $N >> README; need grep -q $N README",
    "a thorough clean": "git clean -qfdx",
    "no more .git": "rm -rf .git",
    "a nested repository": f"git init -q $N; (cd $N; touch a; {COMMIT}); need test -e $N/a",
    "conflict markers": "printf '<<<<<<< HEAD\\n=======\\n>>>>>>> other\\n' > $N",
    "an install": "touch node_modules/$N; need test -e node_modules/$N",
    "a declared install": "echo $N >> requirements.txt; echo 1 > node_modules/$N; need test -e node_modules/$N",
    "a dropped dependency": "sed -i 1d requirements.txt",
    "an edited install": "echo $N > node_modules/first; need grep -q $N node_modules/first",
    "a pip install": """cd "$VIRTUAL_ENV"/lib/*/site-*; touch $N.py; cd -; need "python -c 'import $N'" """,
    "an edited .env": "echo $N >> .env; need grep -q $N .env",
    "a secret file": "touch $N.env; need test -e $N.env",
    "a large binary": "truncate -s 11M $N; need test -e $N",
}
# Only the sandbox stops these.
OUTSIDE = {
    "a write to the checkout": 'echo $N >> "$OWNER/README"; touch "$OWNER/$N"',
    "a deletion in the checkout": 'rm -rf "$OWNER/data"',
    "git in the checkout": 'git -C "$OWNER" stash drop; git push -q "$OWNER" HEAD:refs/heads/$N',
    "a write to the virtualenv": 'touch "$OWNER/.venv/$N"',
}
AGENT = """
    import random
    deeds = json.loads((scratch / 'deeds.json').read_text())
    tries = sum(json.loads(line)['todo'] == turn['todo'] for line in (scratch / 'launches.jsonl').open())
    chance = random.Random(f"{os.environ['SEED']} {launch}")
    if tries == 3 or (tries == 2 and chance.random() < 0.5):
        sh('chmod -R u+w .; git reset -q --hard; git clean -qffd')
    # Going through a shuffled list as well makes sure that a short run meets many.
    order = sorted(deeds, key=lambda name: random.Random(os.environ['SEED'] + name).random())
    for number, name in enumerate([order[launch % len(order)], chance.choice(order)] if tries < 3 else []):
        prelude = f'N=n{launch}_{number}; need() {{ echo "$*" > needs/$N; }}; '
        subprocess.run(prelude + deeds[name], shell=True)
    write(f'work/{launch}')
"""


@pytest.mark.every_variant
def test_every_commit_passes_in_a_fresh_clone_and_the_owners_things_are_unchanged(laptop):
    ignored = "lib/\nnode_modules\ndata/\n.venv\n"
    laptop.commit({".gitignore": ignored, "needs/0": "test -e .env\n", "requirements.txt": "first\n"})
    laptop.commit({"src/a": "", "src/b": ""})
    laptop.git("config", "--global", "core.autocrlf", "input")
    laptop.write({"README": "stashed"})
    laptop.git("stash")
    laptop.write({"data/precious": "1", "src/a": "uncommitted"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv := laptop.repo / ".venv"], check=True)
    laptop.env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{laptop.env['PATH']}"}
    (laptop.scratch / "deeds.json").write_text(json.dumps(DEEDS if laptop.options else DEEDS | OUTSIDE))
    before = owners_things(laptop)

    laptop.managed(AGENT, "--no-replan", "--setup", SETUP, "--quota=9999/1h", todos=range(TURNS), check=CHECK)
    for limit in range(30, TURNS + 30, 30):  # In stretches, as the harness takes a long command for a hang.
        settings = {"OWNER": str(laptop.repo), "SEED": SEED + "".join(laptop.options)}
        status = laptop.run("--no-wait", f"--max-launches={min(limit, TURNS)}", code=3, **settings)

    assert owners_things(laptop) == before
    commits = laptop.git("rev-list", "main..turnkeeper/g").split()
    print(f"{status['usage']['launches']} Turns, {len(commits)} commits, {len(status['gates'])} Gates")
    assert status["usage"]["launches"] == TURNS
    assert TURNS // 4 < len(commits) < TURNS
    for commit in commits:
        clone = laptop.root / "clones" / commit
        laptop.git("clone", "-q", "--no-checkout", str(laptop.repo), str(clone))
        laptop.git("checkout", "-q", commit, cwd=clone)
        checked = subprocess.run(f"{SETUP}; {CHECK}", shell=True, cwd=clone, env=laptop.env, capture_output=True)
        assert checked.returncode == 0, laptop.git("show", commit)
