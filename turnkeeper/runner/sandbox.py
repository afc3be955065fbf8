"""The sandbox's policy: which paths a Goal's commands may write to, and which they may not read.

There are two kinds of writable path. Those that are named (the command's own tree, and `--allow-write`) are
writable whole. Those that are only customary (temporary folders, caches and agents' state) yield to anything of the
owner's inside them, such as a repository under /tmp. Landlock cannot make an exception within a writable folder,
so such a folder is then not writable itself, and a variable points commands to a substitute.
"""

# Paths are strings here, for the reason given in `access`.
# ruff: noqa: PTH102, PTH103, PTH108, PTH111, PTH114, PTH118, PTH119, PTH120, PTH123, PTH208, PTH211

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import platformdirs

from turnkeeper.agents import FOOTPRINTS
from turnkeeper.core.errors import CannotRun
from turnkeeper.core.models import Goal, Place
from turnkeeper.core.spec import GoalSpec
from turnkeeper.runner import locations
from turnkeeper.runner.access import Access, Command, Mechanism, NoSandbox, beneath, is_within
from turnkeeper.settings import Settings
lazy from turnkeeper.runner.landlock import Landlock
lazy from turnkeeper.runner.seatbelt import Seatbelt

# Paths that every Goal on this machine may write to, separated as in PATH.
ALLOW_WRITE = "TURNKEEPER_ALLOW_WRITE"


def mechanism() -> Mechanism:
    """Return this machine's sandbox, or raise `CannotRun`. Each kind is imported only where it can work."""
    try:
        if sys.platform == "darwin":
            return Seatbelt()
        if sys.platform == "linux":
            return Landlock()
        raise NoSandbox(f"Turnkeeper has none for {sys.platform}")
    except NoSandbox as reason:
        raise CannotRun(f"There is no sandbox here: {reason}. To run commands unconfined, give --no-sandbox.") from None


def require_sandbox(spec: GoalSpec, place: Place) -> None:
    """Raise `CannotRun` unless this machine can confine commands as the Goal asks. It writes nothing."""
    if not spec.no_sandbox:
        mechanism()
        own = [] if place.checkout else [place.folder]
        _refuse_hidden_in_writable(
            _existing(_absolute(spec.hide, place)), _existing([*own, *allowed_writes(spec, place)])
        )


@dataclass(frozen=True)
class Policy:
    """The sandbox of one tree's commands. The disk is not looked at until a command is about to run."""

    settings: Settings
    goal: Goal
    write: tuple[Path, ...]
    read: tuple[Path, ...]
    # Locations of agents' state, under the name of the program that keeps it there.
    state: tuple[tuple[str, Sequence[str]], ...] = ()

    def for_agent(self, turn_folder: Path) -> Policy:
        """Add what an agent needs and a check does not: the folder for its result, and its state."""
        state = tuple((program, footprint.state) for program, footprint in FOOTPRINTS.items())
        return replace(self, write=(*self.write, turn_folder), state=state)

    def confine(self, command: Command, cwd: Path) -> tuple[AbstractContextManager[Command], Access]:
        """Return a context that gives the confined command, and the access that the command will have."""
        enforcer = mechanism()
        access, variables = self.resolve(command, cwd)
        return enforcer.confine(replace(command, env=command.env | variables), access), access

    def resolve(self, command: Command, cwd: Path) -> tuple[Access, dict[str, str]]:
        """Work out a command's access, and the variables that point it to substitutes. Missing caches are made."""
        spec, place = self.goal.spec, self.goal.place
        env = {"HOME": os.path.expanduser("~"), **command.env}
        allowed = allowed_writes(spec, place)
        _create(allowed)
        named, hide = _existing([cwd, *self.write, *allowed]), _existing(_absolute(spec.hide, place))
        _refuse_hidden_in_writable(hide, named)

        checkout = _existing(filter(None, [place.folder, place.checkout, place.git_dir]))
        private, credentials = _existing(self._private()), _existing(locations.expand(locations.CREDENTIALS, env))
        shown = checkout | _existing([*self.read, *_absolute(spec.allow_read, place)])
        readable = dict.fromkeys(private | credentials, False) | dict.fromkeys(shown, True) | dict.fromkeys(hide, False)

        owners = checkout | private | hide | _existing([env["HOME"], *_virtualenvs()])
        temporary, temporary_variables = _temporary_folders(owners | credentials, env)
        caches, cache_variables = _caches(owners | credentials, env)
        state = _without_protected(_existing(_locate(self.state, env, " ".join(command.argv))), owners)
        writable = frozenset([*named, *temporary, *caches, *state, *locations.DEVICES])
        access, variables = Access(writable, readable), temporary_variables | cache_variables
        return access, variables | _pnpm_home(access, env | variables)

    def _private(self) -> list[str | Path]:
        """Return Turnkeeper's home, which holds Temporal's database, and the ledger's files wherever they are."""
        found: list[str | Path] = [self.settings.home, self.goal.place.home or self.settings.home]
        scheme, _, rest = self.settings.ledger.strip().partition("://")
        if scheme == "file":
            found.append(unquote(rest))
        elif scheme == "sqlite":
            database = os.path.realpath(os.path.expanduser(rest[1:]))
            found += [database + suffix for suffix in ("", "-wal", "-shm", "-journal")]
        return found


def sandbox_for(settings: Settings, goal: Goal, *, write: Sequence[Path], read: Sequence[Path]) -> Policy | None:
    """Return the policy for a Goal's commands, or None with `--no-sandbox`.

    `write` is the command's own tree and virtualenv. `read` is what it needs from inside Turnkeeper's home.
    A path that does not exist when a command starts is passed over.
    """
    return None if goal.spec.no_sandbox else Policy(settings, goal, tuple(write), tuple(read))


def _absolute(paths: Iterable[str], place: Place) -> list[str]:
    """Return the owner's paths with `~` expanded, and relative ones starting from the Goal's folder."""
    return [os.path.join(place.folder, os.path.expanduser(path)) for path in paths]


def allowed_writes(spec: GoalSpec, place: Place) -> list[str]:
    """Return the paths that the owner has made writable, for this Goal or for the whole machine."""
    return _absolute([*spec.allow_write, *filter(None, os.environ.get(ALLOW_WRITE, "").split(os.pathsep))], place)


def _existing(paths: Iterable[str | Path]) -> set[str]:
    """Return those of the paths that exist, with links resolved."""
    return {os.path.realpath(path) for path in set(paths) if os.access(path, os.F_OK)}


def _refuse_hidden_in_writable(hidden: set[str], writable: set[str]) -> None:
    for path in hidden:
        for folder in writable:
            if is_within(path, folder):
                raise CannotRun(f"--hide cannot hide {path}, because commands may write to all of {folder}.")


def _create(paths: Iterable[str]) -> None:
    """Make each path that is missing. A rule needs a path that exists, and the command could not make it itself."""
    for path in paths:
        if not os.access(path, os.F_OK):
            with suppress(OSError):
                content = locations.FILES.get(os.path.basename(path))
                os.makedirs(path if content is None else os.path.dirname(path), exist_ok=True)
                if content is not None:
                    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                        file.write(content)


def _locate(table: Iterable[tuple[str, Sequence[str]]], env: Mapping[str, str], command_line: str = "") -> list[str]:
    """Expand each program's locations, and create them if the program is on PATH or in the command line."""
    found, search = [], os.get_exec_path(env)
    for program, places in table:
        found += (paths := locations.expand(places, env))
        if program in command_line or any(os.access(f"{folder}/{program}", os.X_OK) for folder in search):
            _create(paths)
    return found


def _virtualenvs() -> list[str]:
    """Return the Python environments that the owner's shell and Turnkeeper itself use."""
    on_path = [os.path.dirname(folder) for folder in os.get_exec_path()]
    active = locations.expand(["$VIRTUAL_ENV", "$CONDA_PREFIX"], os.environ)
    return [sys.prefix, *active, *(folder for folder in on_path if os.access(f"{folder}/pyvenv.cfg", os.F_OK))]


def _without_protected(folders: Iterable[str], protected: set[str]) -> Iterator[str]:
    """Yield each folder, or if it holds something protected, those of its entries that do not."""
    for folder in folders:
        if folder in protected:
            continue
        if inside := beneath(folder, protected):
            with suppress(OSError), os.scandir(folder) as entries:
                yield from _without_protected([entry.path for entry in entries if not entry.is_symlink()], set(inside))
        else:
            yield folder


def _temporary_folders(owners: set[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """Return the temporary folders that hold nothing of the owner's, and variables for a substitute if one does."""
    folders = _existing(locations.expand(locations.TEMPORARY, env))
    free = [folder for folder in folders if folder not in owners and not beneath(folder, owners)]
    usual, system = os.path.realpath(env.get("TMPDIR") or "/tmp"), os.path.realpath("/tmp")
    if usual in free and system in free:
        return free, {}
    if usual not in free:
        free.append(usual := _own_folder_in(usual if usual in folders else system))
    # Java and some agents use /tmp whatever TMPDIR says.
    java = f'"-Djava.io.tmpdir={usual}" {env.get("JAVA_TOOL_OPTIONS", "")}'.strip()
    of_agents = {name: usual for agent in FOOTPRINTS.values() for name in agent.tmpdir_variables}
    return free, {"TMPDIR": usual, **of_agents, "JAVA_TOOL_OPTIONS": java}


def _own_folder_in(shared: str) -> str:
    folder = f"{shared}/turnkeeper-{os.getuid()}"
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    is_ours = os.lstat(folder).st_uid == os.getuid() and not os.path.islink(folder)
    return folder if is_ours else tempfile.mkdtemp(prefix="turnkeeper-", dir=shared)


def _caches(owners: set[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """Return the caches, less the programs in them that run outside the sandbox, and variables for a substitute."""
    programs = _existing([platformdirs.user_cache_dir("turnkeeper"), *os.get_exec_path()])
    general = locations.expand(locations.GENERAL_CACHES, env)
    moved = locations.expand([f"${name}" for name in locations.CACHE_VARIABLES], env)
    _create([*general[:1], *moved])
    protected, variables = owners | programs, {}
    for folder in _existing(general[:1]):
        if beneath(folder, protected):
            with suppress(OSError):
                variables["XDG_CACHE_HOME"] = _mirror(folder)
    return list(
        _without_protected(_existing([*general, *moved, *_locate(locations.CACHES.items(), env)]), protected)
    ), variables


def _pnpm_home(access: Access, env: Mapping[str, str]) -> dict[str, str]:
    """Give pnpm a home in the cache. Its own holds programs, and without one it puts its store in the tree."""
    own, substitute = (locations.expand([location], env) for location in ("$PNPM_HOME", "$XDG_CACHE_HOME/pnpm-home"))
    return {"PNPM_HOME": substitute[0]} if own and substitute and not access.can_write(own[0]) else {}


def _mirror(cache: str) -> str:
    """Return a folder that links to each entry of the cache, and in which tools can also start new ones."""
    name = "turnkeeper-sandbox"
    os.makedirs(mirror := f"{cache}/{name}", exist_ok=True)
    present, mirrored = set(os.listdir(cache)) - {name}, set(os.listdir(mirror))
    for entry in present ^ mirrored:
        with suppress(OSError):  # Another command may be doing the same.
            if entry in present:
                os.symlink(f"../{entry}", f"{mirror}/{entry}")
            elif os.path.islink(f"{mirror}/{entry}"):
                os.unlink(f"{mirror}/{entry}")
    return mirror
