"""A real Gitea from conda-forge, on loopback, with the people of a small team and a runner for its Actions."""

import base64
import os
import subprocess
import uuid
from contextlib import suppress
from datetime import UTC, datetime

import httpx2
import tools
from harness import PATIENCE, until

from turnkeeper.worker.server import free_port

# The owner has the repositories. Turnkeeper logs in as `keeper`, who may write to them, as may the reviewer.
PEOPLE = ("owner", "keeper", "reviewer", "stranger")
PASSWORD = "made-up-gitea-password"
_SETTINGS = """\
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$50
[api]
MAX_RESPONSE_ITEMS = 5
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea:
    """Its pages hold five items, so that every list of any length is paged."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url, self.tokens = f"http://127.0.0.1:{self.port}", {}
        programs = tools.conda(tools.GITEA)
        # It refuses to run as root.
        prefix = ["unshare", "--user", "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []
        self._command = [*prefix, programs / "gitea", "--work-path", folder, "--config", folder / "app.ini"]
        self._env = {"PATH": f"{programs}:/usr/bin:/bin", "HOME": str(folder), "USER": "git"}
        self.http = httpx2.Client(base_url=self.url, timeout=PATIENCE, trust_env=False)

    def __enter__(self):
        (self.folder / "app.ini").write_text(_SETTINGS.format(port=self.port))
        self._run("migrate")
        login = ["--username", "admin0", "--password", PASSWORD, "--email", "admin@example.invalid"]
        printed = self._run("admin", "user", "create", "--admin", "--access-token", *login)
        self.tokens["admin"] = next(line.split()[-1] for line in printed.splitlines() if "Access token" in line)
        self.start()
        for name in PEOPLE:
            person = {"username": name, "password": PASSWORD, "email": f"{name}@example.invalid"}
            self.call("admin", "POST", "/admin/users", **person, must_change_password=False)
            self.tokens[name] = self.new_token(name)
        return self

    def __exit__(self, *error):
        self.stop()
        self.http.close()

    def _run(self, *arguments):
        done = subprocess.run([*self._command, *arguments], env=self._env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self):
        with (self.folder / "output").open("a") as log:
            self._process = subprocess.Popen([*self._command, "web"], env=self._env, stdout=log, stderr=log)
        until(self._answers)

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "output").read_text()
        with suppress(httpx2.TransportError):
            return self.http.get("/api/v1/version").is_success

    def stop(self):
        self._process.kill()
        self._process.wait()

    def new_token(self, name):
        wanted = {"name": uuid.uuid4().hex, "scopes": ["all"]}
        return self.http.post(f"/api/v1/users/{name}/tokens", json=wanted, auth=(name, PASSWORD)).json()["sha1"]

    def call(self, who, method, path, /, **body):
        headers = {"Authorization": f"token {self.tokens[who]}"}
        reply = self.http.request(method, f"/api/v1{path}", json=body or None, headers=headers)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None


class Repository:
    """A new repository, and what the team does in it."""

    def __init__(self, gitea, organisation=None, *, private=True):
        self.gitea, name = gitea, f"project-{uuid.uuid4().hex[:8]}"
        self.name = f"{organisation or 'owner'}/{name}"
        place = f"/orgs/{organisation}/repos" if organisation else "/user/repos"
        gitea.call("owner", "POST", place, name=name, default_branch="main", private=private)
        for person, permission in {"keeper": "write", "reviewer": "write", "stranger": "read"}.items():
            self.call("owner", "PUT", f"/collaborators/{person}", permission=permission)
        self.url = f"{gitea.url}/{self.name}.git"
        self.owners_url = self.url.replace("://", f"://owner:{gitea.tokens['owner']}@")

    def call(self, who, method, path, /, **body):
        return self.gitea.call(who, method, f"/repos/{self.name}{path}", **body)

    def pulls(self):
        return self.call("owner", "GET", "/pulls?state=all")

    def comments(self, number):
        return [comment["body"] for comment in self.call("owner", "GET", f"/issues/{number}/comments")]

    def comment(self, who, number, text):
        return self.call(who, "POST", f"/issues/{number}/comments", body=text)

    def review(self, who, number, path, line, text, summary=""):
        comments = [{"path": path, "new_position": line, "body": text}]
        self.call(who, "POST", f"/pulls/{number}/reviews", event="COMMENT", body=summary, comments=comments)

    def add_label(self, name):
        self.call("owner", "POST", "/labels", name=name, color="#00aabb")

    def issue(self, who, title, text):
        return self.call(who, "POST", "/issues", title=title, body=text)["number"]

    def label(self, who, number, name):
        self.call(who, "POST", f"/issues/{number}/labels", labels=[name])

    def commit(self, branch, path, text, *, is_new=True):
        """Commit one file, as the owner does in the browser."""
        content = base64.b64encode(text.encode()).decode()
        if is_new:
            return self.call("owner", "POST", f"/contents/{path}", branch=branch, content=content)
        sha = self.call("owner", "GET", f"/contents/{path}?ref={branch}")["sha"]
        return self.call("owner", "PUT", f"/contents/{path}", branch=branch, content=content, sha=sha)

    def merge(self, number):
        until(lambda: self.call("owner", "GET", f"/pulls/{number}")["mergeable"])
        self.call("owner", "POST", f"/pulls/{number}/merge", Do="merge", delete_branch_after_merge=True)


class Runner:
    """A runner for one repository's Actions. It runs nothing, and reports what the test tells it to."""

    def __init__(self, repository):
        self._http, self._login = repository.gitea.http, {}
        token = repository.call("owner", "POST", "/actions/runners/registration-token")["token"]
        runner = self._call("Register", name="runner", token=token, labels=["anywhere"])["runner"]
        self._login = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    def _call(self, name, /, **body):
        reply = self._http.post(f"/api/actions/runner.v1.RunnerService/{name}", json=body, headers=self._login)
        assert reply.is_success, reply.text
        return reply.json()

    def finish(self, commit, *, failing_with=None):
        """Take jobs until one is for this commit, and pass it, or fail it with that log."""
        while (task := until(lambda: self._call("FetchTask").get("task")))["context"]["sha"] != commit:
            self._report(task, None)
        self._report(task, failing_with)

    def _report(self, task, log):
        now = datetime.now(UTC).isoformat()
        rows = [{"time": now, "content": line} for line in (log or "All is well.").splitlines()]
        self._call("UpdateLog", taskId=task["id"], index=0, rows=rows, noMore=True)
        result = "RESULT_FAILURE" if log else "RESULT_SUCCESS"
        self._call("UpdateTask", state={"id": task["id"], "result": result, "stoppedAt": now})
