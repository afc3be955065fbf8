"""A project whose commands run beside the scripted model, where only loopback exists, with pinned agents."""

import asyncio
import json
import os
import shutil
import subprocess
import sys

import scripted_model
import tools
from harness import Project

from turnkeeper.worker.binary import temporal_binary

URL = f"http://127.0.0.1:{scripted_model.PORT}"
KEY = "made-up-key"
# Each agent's program, with its value of `--agent`.
AGENTS = {"codex": "codex", "claude": "claude", "gemini": "gemini", "opencode": "acp:opencode acp --pure"}
CODEX_CONFIG = f"""
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}
features = {{ apps = false, plugins = false, remote_plugin = false, daemon_auto_start = false }}

[model_providers.scripted]
name = "scripted"
base_url = "{URL}/v1"
wire_api = "responses"
env_key = "SCRIPTED_API_KEY"
request_max_retries = 0
stream_max_retries = 0
"""


CLAUDE_ENV = {
    "ANTHROPIC_BASE_URL": URL,
    "ANTHROPIC_API_KEY": KEY,
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    **{f"DISABLE_{feature}": "1" for feature in ("TELEMETRY", "ERROR_REPORTING", "AUTOUPDATER")},
}
GEMINI_ENV = {"GOOGLE_GEMINI_BASE_URL": URL, "GEMINI_API_KEY": KEY}
GEMINI_SETTINGS = {
    "model": {"name": "gemini-2.5-pro"},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 1},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
}
OPENCODE_CONFIG = {
    "model": "scripted/m",
    "autoupdate": False,
    "share": "disabled",
    "enabled_providers": ["scripted"],
    "agent": {"title": {"disable": True}},
    "permission": {"edit": "ask", "bash": "ask", "webfetch": "ask", "external_directory": "ask"},
    "provider": {
        "scripted": {
            "npm": "@ai-sdk/anthropic",
            "options": {"baseURL": f"{URL}/v1", "apiKey": KEY},
            "models": {name: {"limit": {"context": 200000, "output": 8000}} for name in ("m", "other")},
        }
    },
}
OPENCODE_ENV = {
    "OPENCODE_CONFIG_CONTENT": json.dumps(OPENCODE_CONFIG),
    "npm_config_offline": "true",
    **{f"OPENCODE_DISABLE_{part}": "1" for part in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")},
}


class Offline(Project):
    def __init__(self, root, *agents):
        env = {"SCRIPTED_API_KEY": KEY, "TMPDIR": str(root / "tmp"), **CLAUDE_ENV, **GEMINI_ENV, **OPENCODE_ENV}
        super().__init__(root, **env)
        self.confine()
        self.options.append("--no-review")  # Few scripts have a reviewer's lines. `--review` brings it back.
        (root / "tmp").mkdir()
        del self.env["XDG_CACHE_HOME"]
        (root / "bin/temporal").symlink_to(asyncio.run(temporal_binary()))
        (root / "bin/node").symlink_to(tools.conda(tools.NODE) / "node")
        for name in agents:
            (root / "bin" / name).symlink_to(tools.agent(name))
            assert shutil.which(name, path=self.env["PATH"]) == str(root / "bin" / name)
        settings = {".codex/config.toml": CODEX_CONFIG, ".gemini/settings.json": json.dumps(GEMINI_SETTINGS)}
        self.write(settings, root / "user")
        self.script()
        (root / "requests.jsonl").touch()
        as_user = os.geteuid() != 0
        model = [
            "unshare",
            "--net",
            *["--map-current-user", "--keep-caps"] * as_user,
            sys.executable,
            scripted_model.__file__,
            root,
        ]
        self.model = subprocess.Popen(model, stdout=subprocess.PIPE, env=self.env)
        assert self.model.stdout.readline() == b"ready\n", "these tests need network namespaces"
        self.prefix = [
            "nsenter",
            f"--target={self.model.pid}",
            "--net",
            *["--user", "--preserve-credentials"] * as_user,
        ]
        self.namespace, self.joining = self.model.pid, list(self.prefix)

    def __exit__(self, *error):
        try:
            super().__exit__(*error)
        finally:
            self.model.kill()
            self.model.communicate()

    def script(self, *steps):
        with (self.root / "script.jsonl").open("a") as script:
            script.writelines(json.dumps(step) + "\n" for step in steps)

    def requests(self):
        return [json.loads(line) for line in (self.root / "requests.jsonl").read_text().split("\n")[:-1]]

    def asked(self, line):
        """The request that took this line of the script, as text. It holds what the lines before it gave back."""
        return next(json.dumps(each["request"]) for each in self.requests() if each["line"] == line)

    def served(self):
        """The input, cached input and output tokens of all the answers that the model has given."""
        steps = [each["step"] for each in self.requests()]
        answered = [step for step in steps if not step.keys() & {"status", "stream_error", "hang"}]
        return [sum(step.get("usage", scripted_model.USAGE)[part] for step in answered) for part in range(3)]

    def tokens_served(self):
        inputs, _, outputs = self.served()
        return inputs + outputs

    def tokens_recorded(self):
        """The ledger's counts, in the form of `served`."""
        usages = [event["usage"] for event in self.events("UsageRecorded")]
        return [sum(usage[f"{part}_tokens"] for usage in usages) for part in ("input", "cached_input", "output")]

    def install_bubblewrap(self):
        """Give Claude Code the programs that its own sandbox is made of."""
        for name, package in {"bwrap": tools.BUBBLEWRAP, "socat": tools.SOCAT}.items():
            (self.root / "bin" / name).symlink_to(tools.conda(package) / name)

    def log_in_to_subscription(self):
        """Claude Code reports windows only with a subscription's token."""
        del self.env["ANTHROPIC_API_KEY"]
        self.env["CLAUDE_CODE_OAUTH_TOKEN"] = KEY


def write(name):
    return {"shell": f"touch {name}"}


def claim(outcome, **more):
    """A result with every field that the strict schema requires."""
    empty = {"summary": "", "commit_message": None, "learned": [], "todos": [], "skip": []}
    return {"result": {"outcome": outcome, **empty, "question": None, "retry_at": None, **more}}
