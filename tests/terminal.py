"""A real terminal: tmux, with a server of its own."""

import shlex
import shutil
import subprocess
import tempfile

from harness import BIN, until


class Terminal:
    def __init__(self, project, *arguments, columns=80, rows=40, **env):
        assert shutil.which("tmux"), "These tests need tmux."
        self.folder = tempfile.TemporaryDirectory()  # A socket's path must be short.
        self.command = [shutil.which("tmux"), "-u", "-f", "/dev/null", "-S", f"{self.folder.name}/socket"]
        self.env = project.env | {"SHELL": "/bin/sh"} | env
        line = f'trap : INT; {shlex.join([str(BIN / "turnkeeper"), *arguments])}; echo "[exit $?]"; exec cat'
        self.tmux("new-session", "-d", "-x", str(columns), "-y", str(rows), "-c", project.repo, line)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.tmux("kill-server")
        self.folder.cleanup()

    def tmux(self, *arguments):
        return subprocess.run([*self.command, *arguments], env=self.env, capture_output=True, text=True).stdout

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options).replace("\xa0", " ")

    def shows(self, *texts):
        return until(lambda: (screen := self.screen("-J", "-S", "-")) and all(t in screen for t in texts) and screen)
