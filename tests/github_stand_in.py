"""A stand-in for GitHub on loopback, with one repository, `team/project`, whose git side is real.

`github_description` judges each request and each reply of the REST API, and whatever it finds ends up in `problems`.
"""

import base64
import hashlib
import json
import shutil
import subprocess
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from github_description import Operation

TOKEN = "ghp_madeUpForTheStandIn0123456789"
PERMISSIONS = {"keeper": "write", "reviewer": "write", "triager": "read", "stranger": "none", "helper[bot]": "write"}


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


class GitHub:
    """What people have done on the forge, the calls that it has answered, and the faults that it is to have."""

    def __init__(self, folder, page_size=100):
        self.git_dir, self.page_size = folder / "team/project.git", page_size
        self.git_dir.mkdir(parents=True)
        self._env = {"PATH": "/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM": "1", "HOME": str(folder)}
        self.git("init", "-q", "--bare", "-b", "main")
        # Each list has the number of its pull request or issue as its key, and checks have their commit.
        self.pulls, self.issues, self.events, self.edits = {}, {}, {}, {}
        self.comments, self.reviews, self.line_comments = {}, {}, {}
        self.check_runs, self.statuses, self.logs = {}, {}, {}
        # Each call as `(operation, status)`, each GraphQL query, and the replies that the next calls get instead.
        self.calls, self.queries, self.faults, self.problems = [], [], [], []
        self.after, self.skew, self._ids, self._lock = (
            lambda operation: None,
            timedelta(),
            count(1000),
            threading.RLock(),
        )
        self._servers = [_server(self._serve), _server(self._serve_log)]
        self.url, self._logs_url = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)
        self.git_url = f"{self.url}/team/project.git"
        self.env = {"GITHUB_API_URL": f"{self.url}/api/v3", "GITHUB_TOKEN": TOKEN}

    def __enter__(self):
        for server in self._servers:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        for server in self._servers:
            server.shutdown()
            server.server_close()
        assert self.problems == []

    def git(self, *arguments):
        command = [shutil.which("git"), f"--git-dir={self.git_dir}", *arguments]
        return subprocess.run(command, env=self._env, capture_output=True, text=True).stdout.strip()

    def tip(self, branch):
        file = self.git_dir / "refs/heads" / branch
        return file.read_text().strip() if file.is_file() else None

    # What people do.

    def now(self):
        return f"{datetime.now(UTC) + self.skew:%Y-%m-%dT%H:%M:%SZ}"

    def _note(self, notes, number, who, text, **more):
        note_id = next(self._ids)
        url = f"{self.url}/team/project/pull/{number}#note-{note_id}"
        notes.setdefault(number, []).append({"id": note_id, "user": user(who), "body": text, "html_url": url, **more})
        self.pulls[number]["updated_at"] = self.now()
        return notes[number][-1]

    def comment(self, who, number, text):
        return self._note(self.comments, number, who, text, created_at=self.now())

    def review(self, who, number, text="", state="COMMENTED", on_lines=(), reply_to=None):
        """`on_lines` has a path, a line and a text for each comment. Return the last of them."""
        with self._lock:
            when = {} if state == "PENDING" else {"submitted_at": self.now()}
            note = review = self._note(self.reviews, number, who, text, state=state, **when)
            for path, line, words in on_lines:
                place = {"path": path, "original_line": line, "diff_hunk": "@@ -0,0 +1 @@\n+x"}
                place |= {"original_commit_id": self.tip(self.pulls[number]["head"]["ref"]), "created_at": self.now()}
                place |= {"in_reply_to_id": reply_to} if reply_to else {}
                note = self._note(self.line_comments, number, who, words, pull_request_review_id=review["id"], **place)
            return note

    def check(self, commit, name, conclusion, log=None, summary=None):
        """Report a check run: a job of Actions if it has a log, and one that is running if it has no conclusion."""
        run = {"id": next(self._ids), "name": name, "conclusion": conclusion, "output": {"summary": summary}}
        run |= {"status": "completed", "completed_at": self.now()} if conclusion else {"status": "in_progress"}
        run["app"] = {"slug": "github-actions" if log else "other-ci"}
        self.logs[run["id"]] = log
        self.check_runs[commit] = [*(each for each in self.check_runs.get(commit, []) if each["name"] != name), run]

    def close(self, number, *, merged):
        self.pulls[number] |= {"state": "closed", "merged_at": self.now() if merged else None, "updated_at": self.now()}

    def issue(self, who, title, text):
        number = len(self.pulls) + len(self.issues) + 1
        url = f"{self.url}/team/project/issues/{number}"
        self.issues[number] = {"number": number, "title": title, "body": text, "user": user(who), "html_url": url}
        self.issues[number] |= {"labels": [], "updated_at": self.now()}
        return number

    def _event(self, who, number, event, **more):
        happened = {"id": next(self._ids), "event": event, "actor": user(who), "created_at": self.now(), **more}
        self.events.setdefault(number, []).append(happened)
        self.issues[number]["updated_at"] = self.now()

    def label(self, who, number, name):
        self.issues[number]["labels"] = [{"name": name}]
        self._event(who, number, "labeled", label={"name": name})

    def rename(self, who, number, title):
        self._event(who, number, "renamed", rename={"from": self.issues[number]["title"], "to": title})
        self.issues[number]["title"] = title

    def edit(self, number, text):
        self.issues[number] |= {"body": text, "updated_at": self.now()}
        self.edits[number] = self.now()

    # The API.

    def _pull(self, number):
        pull = self.pulls[number]
        return pull | {"head": pull["head"] | {"sha": self.tip(pull["head"]["ref"]) or ""}}

    def _open(self, wanted):
        if any(each["head"]["ref"] == wanted["head"] and each["state"] == "open" for each in self.pulls.values()):
            problem = "A pull request already exists."
        elif not self.git("rev-list", f"{wanted['base']}..{wanted['head']}"):
            problem = "No commits between them."
        else:
            number = len(self.pulls) + len(self.issues) + 1
            pull = {"number": number, "node_id": f"PR_{number}", "state": "open", "updated_at": self.now()}
            pull |= {"html_url": f"{self.url}/team/project/pull/{number}", "draft": wanted.get("draft", False)}
            pull |= {end: {"ref": wanted[end]} for end in ("head", "base")}
            self.pulls[number] = pull | {"title": wanted["title"], "body": wanted["body"]}
            return 201, self._pull(number)
        return 422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": problem}]}

    def _answer(self, name, values, query, body):
        """Return the status and the telling members of the reply to an operation."""
        number = int(values.get("pull_number") or values.get("issue_number") or 0)
        match name:
            case "repos/get":
                return 200, {"default_branch": "main"}
            case "users/get-authenticated":
                return 200, {**user("keeper"), "user_view_type": "public"}
            case "git/get-ref":
                tip = self.tip(values["ref"].removeprefix("heads/"))
                return (200, {"object": {"sha": tip}}) if tip else (404, {"message": "Not Found"})
            case "repos/get-collaborator-permission-level":
                return 200, {"permission": PERMISSIONS[values["username"]]}
            case "pulls/list":
                head = query.get("head", "").removeprefix("team:")
                pulls = [self._pull(n) for n, each in self.pulls.items() if head in ("", each["head"]["ref"])]
                return 200, sorted(pulls, key=lambda each: each["updated_at"], reverse=True)
            case "pulls/create":
                return self._open(body)
            case "pulls/get" | "pulls/update":
                self.pulls[number] |= {**body, "updated_at": self.now()} if body else {}
                return 200, self._pull(number)
            case "issues/list-comments" | "pulls/list-reviews" | "pulls/list-review-comments" | "issues/list-events":
                lists = {"comments": self.comments, "reviews": self.reviews, "events": self.events}
                return 200, lists.get(name.partition("list-")[2], self.line_comments).get(number, [])
            case "issues/create-comment":
                return 201, self.comment("keeper", number, body["body"])
            case "pulls/create-reply-for-review-comment":
                for first in self.line_comments[number]:
                    if first["id"] == int(values["comment_id"]) and "in_reply_to_id" not in first:
                        line = first["path"], first["original_line"], body["body"]
                        return 201, self.review("keeper", number, on_lines=[line], reply_to=first["id"])
                return 404, {"message": "Not Found"}
            case "checks/list-for-ref":
                return 200, {"check_runs": self.check_runs.get(values["ref"], [])}
            case "repos/get-combined-status-for-ref":
                return 200, {"statuses": self.statuses.get(values["ref"], [])}
            case "actions/download-job-logs-for-workflow-run":
                return 302, None
            case "issues/list-for-repo":
                return 200, [each for each in self.issues.values() if {"name": query["labels"]} in each["labels"]]
        raise AssertionError(f"The stand-in has no {name}.")

    def _paged(self, path, query, value, headers):
        inside = next((name for name in ("check_runs", "statuses") if isinstance(value, dict) and name in value), None)
        items = value[inside] if inside else value
        if not isinstance(items, list):
            return value
        size, page = min(int(query.get("per_page", 30)), self.page_size), int(query.get("page", 1))
        if page * size < len(items):
            headers["Link"] = f'<{self.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        some = items[(page - 1) * size : page * size]
        return {inside: some} if inside else some

    def _graphql(self, request):
        self.queries.append(request)
        variables = request["variables"]
        if "markPullRequestReadyForReview" in request["query"]:
            self.pulls[int(variables["id"].removeprefix("PR_"))] |= {"draft": False, "updated_at": self.now()}
            return {"data": {"markPullRequestReadyForReview": {"clientMutationId": None}}}
        return {"data": {"repository": {"issue": {"lastEditedAt": self.edits.get(variables["number"])}}}}

    def _rest(self, request, path, query, body):
        operation, headers = Operation.find(request.command, unquote(path.removeprefix("/api/v3"))), {}
        assert operation, f"GitHub has no {request.command} {path}"
        problems = operation.problems_of_request(query, body)
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            status, value = 401, {"message": "Bad credentials"}
        elif self.faults:
            status, headers, message = self.faults.pop(0)
            value = {"message": message}
        else:
            status, value = self._answer(operation.name, operation.path_values, query, body)
            value = self._paged(path, query, value, headers)
        if status == 302:
            headers["Location"] = f"{self._logs_url}/{operation.path_values['job_id']}"
        if status == 200 and request.command == "GET":
            headers["ETag"] = f'"{hashlib.sha256(json.dumps(value).encode()).hexdigest()}"'
            if request.headers["If-None-Match"] == headers["ETag"]:
                status, value, headers = 304, None, {"ETag": headers["ETag"]}
        value, of_reply = operation.reply(status, value)
        self.problems += [f"{operation.name}: {problem}" for problem in problems + of_reply]
        self.calls.append((operation.name, status))
        self.after(operation.name)
        return status, headers, b"" if value is None else json.dumps(value).encode()

    def _serve(self, request, data):
        address = urlsplit(request.path)
        if not address.path.startswith("/api/"):
            return self._serve_git(request, address, data)
        with self._lock:
            try:
                if address.path == "/api/graphql":
                    self.calls.append(("graphql", 200))
                    return 200, {}, json.dumps(self._graphql(json.loads(data))).encode()
                return self._rest(request, address.path, dict(parse_qsl(address.query)), json.loads(data or "null"))
            except Exception as error:
                self.problems.append(repr(error))
                return 500, {}, b""

    def _serve_log(self, request, data):
        """Logs are on another host, as GitHub's are."""
        if request.headers["Authorization"]:
            self.problems.append("The token was sent to the host of the logs.")
        return 200, {"Content-Type": "text/plain"}, self.logs[int(request.path[1:])].encode()

    def _serve_git(self, request, address, data):
        if request.headers["Authorization"] != f"Basic {base64.b64encode(f'x-access-token:{TOKEN}'.encode()).decode()}":
            return 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""
        env = {"GIT_PROJECT_ROOT": str(self.git_dir.parent.parent), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "keeper"}
        env |= {"REQUEST_METHOD": request.command, "PATH_INFO": address.path, "QUERY_STRING": address.query}
        env |= {"CONTENT_TYPE": request.headers.get("Content-Type", "")}
        env |= {"HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", "")}
        command = [shutil.which("git"), "http-backend"]
        output = subprocess.run(command, env=self._env | env, input=data, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        return 200, dict(line.split(": ", 1) for line in head.decode().split("\r\n")), body


def _server(serve):
    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def answer(self):
            status, headers, body = serve(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PATCH = do_PUT = answer

        def handle(self):
            with suppress(ConnectionError):  # The caller may have been killed.
                super().handle()

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.block_on_close = False
    return server
