"""Running git by its command line, with no hooks and no prompts, and never on the owner's files or index."""

import asyncio
import os
import re
import signal
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from turnkeeper.core.errors import BadInput, Delay
from turnkeeper.core.models import Place, branch_name
from turnkeeper.core.text import ends, one_line
from turnkeeper.runner.environment import REPOSITORY_VARIABLES

_CONFIG = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.ignoreStat=false",
    "core.untrackedCache=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.safecrlf=false",
    # The ledger must not name a commit that a power cut can take away.
    "core.fsync=objects,reference",
    "core.fsyncMethod=batch",
    "gc.auto=0",
    "maintenance.auto=false",
    "rerere.enabled=false",
    "submodule.recurse=false",
)
_SAFE_OPTIONS = tuple(word for setting in _CONFIG for word in ("-c", setting))
_UNHELPFUL_LINES = re.compile(r"^(To |hint:|error: failed to push some refs).*", re.MULTILINE)


def literally(paths: Iterable[str]) -> list[str]:
    """Return pathspecs for exactly these paths, in which no character is a wildcard."""
    return [f":(literal){path}" for path in paths]


class GitFailed(Delay):
    """A git command failed. The cause may pass, so the step is retried."""


class GitHung(GitFailed):
    """A git command gave no answer in time, and was killed. It may have taken effect."""


@dataclass(frozen=True)
class Git:
    """Runs git commands with fixed options. Call it with the command's arguments: `await git("write-tree")`."""

    cwd: Path
    options: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    # An open lock file that git is to hold too, so that it stays taken if this process dies first. Git gets it as
    # its standard input, because a daemon that git starts closes that descriptor and would keep any other.
    lock: int | None = None
    timeout: float | None = None

    @classmethod
    def of(cls, git_dir: Path) -> Git:
        """Return a `Git` for commands that need a repository and no working tree."""
        return cls(Path("/"), (f"--git-dir={git_dir}",))

    async def __call__(self, *arguments: str, stdin: str | int = "", stdout: int = asyncio.subprocess.PIPE) -> str:
        """Run a command and return what it prints, or raise `GitFailed`.

        `stdin` is a text or a file descriptor, and `stdout` can be a file descriptor.
        """
        inherited = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
        source, data = self._input(stdin)
        process = await asyncio.create_subprocess_exec(
            "git",
            *_SAFE_OPTIONS,
            *self.options,
            *arguments,
            cwd=self.cwd,
            env={**inherited, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C", **self.env},
            stdin=source,
            stdout=stdout,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,  # A Ctrl-C must not leave a ref half moved.
        )
        try:
            async with asyncio.timeout(self.timeout):
                output, errors = await process.communicate(data)
        except TimeoutError:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise GitHung(f"git {arguments[0]} gave no answer in {self.timeout} s.") from None
        if process.returncode:
            cause = _UNHELPFUL_LINES.sub("", errors.decode(errors="replace"))
            raise GitFailed(f"git {arguments[0]} failed: {one_line(ends(cause, 500), 600)}")
        return os.fsdecode(output or b"").removesuffix("\n")

    def _input(self, stdin: str | int) -> tuple[int, bytes | None]:
        """Return what to give git as its standard input, and the bytes to write if that is a pipe."""
        if isinstance(stdin, int):
            return stdin, None
        if self.lock is None:
            return (asyncio.subprocess.PIPE, os.fsencode(stdin)) if stdin else (asyncio.subprocess.DEVNULL, None)
        if stdin:
            os.ftruncate(self.lock, os.pwrite(self.lock, os.fsencode(stdin), 0))
            os.lseek(self.lock, 0, os.SEEK_SET)
        return self.lock, None

    async def maybe(self, *arguments: str, stdin: str = "") -> str | None:
        """Run a command and return what it prints, or None if it fails."""
        try:
            return await self(*arguments, stdin=stdin)
        except GitFailed:
            return None

    async def paths(self, *arguments: str) -> list[str]:
        """Run a command that has `-z` among its arguments, and return the entries that it prints."""
        return [entry for entry in (await self(*arguments)).split("\0") if entry]

    async def on_paths(self, paths: Iterable[str], *arguments: str) -> None:
        """Run a command on exactly these paths, however many there are."""
        await self(*arguments, "--pathspec-from-file=-", "--pathspec-file-nul", stdin="\0".join(literally(paths)))

    async def commit(self, tree: str, parents: list[str], message: str, *, signed: bool = False) -> str:
        """Make a commit and return its id. The author is the owner, or Turnkeeper where no name or email is set."""
        ancestry = (word for parent in parents for word in ("-p", parent))
        git = await self.with_identity()
        return await git("commit-tree", "--gpg-sign" if signed else "--no-gpg-sign", *ancestry, tree, stdin=message)

    async def with_identity(self) -> Git:
        """Return a `Git` that has a name and an email, which committing and merging need."""
        known = await self.maybe("config", "--get-regexp", r"^user\.(name|email)$", ".") or ""
        defaults = {"user.name": "Turnkeeper", "user.email": os.environ.get("EMAIL") or "turnkeeper@localhost"}
        identity = (word for key, value in defaults.items() if key not in known for word in ("-c", f"{key}={value}"))
        return replace(self, options=(*self.options, *identity))


def repository_top(folder: Path) -> Path | None:
    """Return the top of the repository around a folder. It does not run git, which an in-place Goal may not have."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


async def locate(folder: Path) -> Place:
    """Describe the repository that `folder` is in. Raise `BadInput` if there is none, or if it has no commit."""
    git = Git(folder)
    try:
        found = await git("rev-parse", "--show-toplevel", "--git-common-dir")
    except FileNotFoundError:
        raise BadInput("git is not installed. Install it, or work without it by giving --in-place.") from None
    except GitFailed as failure:
        cause = "" if "not a git repository" in str(failure) else f" ({failure})"
        raise BadInput(f"{folder} is not in a git repository{cause}. Run git init, or give --in-place.") from None
    checkout, git_dir = found.split("\n")
    start = await git.maybe("rev-parse", "--verify", "HEAD^{commit}")
    if start is None:
        raise BadInput(f"The repository {checkout} has no commit yet. Make one first.")
    branch = await git("branch", "--show-current")
    return Place(
        folder=folder,
        checkout=Path(checkout),
        git_dir=(folder / git_dir).resolve(),
        start=start,
        base_branch=branch if branch and not branch.startswith(branch_name("")) else None,
    )
