"""What the tests of a careless agent share: a short way to run a Goal, and a look at the owner's things."""

import os

COMMIT = "git add -A; git -c user.name=a -c user.email=a@b commit -qm mine"
# Each Todo's title is the shell command that does it. As a real agent does, it goes on after a command fails.
SHELL = "if todo: subprocess.run(todo, shell=True)"


def work(project, *todos, check="true", script=SHELL, options=(), launches=None):
    """Run a Goal until it ends, or has had one launch for each Todo. Returns what `run` printed."""
    limit = f"--max-launches={launches or len(todos)}"
    project.managed(script, "--no-replan", limit, *options, todos=todos, check=check)
    if hasattr(project, "remote"):
        project.git("push", "-q", "--tags", "origin", "main")
        project.worker("worker")
    return project.cli("run", "--goal=g", "--no-wait", code=None).stdout


def destination(project):
    """The repository in which the Goal's branch lives."""
    return getattr(project, "remote", project.repo)


def changes(project):
    """For each commit that has landed, oldest first, the paths that it changes."""
    log = project.git(
        "log", "--reverse", "--name-only", "--format=%x00", "main..turnkeeper/g", cwd=destination(project)
    )
    return [commit.split() for commit in log.split("\0")[1:]]


def feedback(project):
    return [closed["feedback"] for closed in project.events("TurnClosed")]


def contents(folder, but=()):
    """Every file, link and folder under `folder`, with its mode and bytes, apart from paths that start as in `but`."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders + files):  # noqa: PTH118
            if not (name := os.path.relpath(path, folder)).startswith(tuple(but)):
                file = folder / name
                body = file.readlink() if file.is_symlink() else file.read_bytes() if file.is_file() else None
                found[name] = file.lstat().st_mode, body
    return found


def owners_things(project):
    """The checkout with its `.git`, less the Goal's branch and its objects, and the owner's own git settings."""
    ours = (".git/objects/", ".git/refs/heads/turnkeeper", ".git/logs/refs/heads/turnkeeper")
    settings = project.root / "user/.gitconfig"
    return contents(project.repo, ours), settings.exists() and settings.read_text()
