"""Finding the scripts that a command runs: those on its command line, and those that they, make and npm run in turn.

Nothing is executed. Shell lines, Makefiles and `package.json` are read as text, so a script whose name is computed is
missed. Call `scripts_run_by` on the command, and then `scripts_run_within` on each file found.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

_SHELL = re.compile(r"(?:ba|da|z|k)?sh|source|\.")
_INTERPRETER = re.compile(r"(?:python|pypy)[\d.]*|node|tsx|deno|bun|ruby|perl")
_RUNNERS = {"pytest", "py.test", "unittest", "jest", "mocha", "vitest", "bats"}
_WRAPPERS = {"env", "exec", "time", "timeout", "nice", "uv", "poetry", "run", "npx", "!", "if", "then", "do", "{"}
_TAKES_VALUE = re.compile(r"[-+]\w*[oO]|-[WX]")
_COMPARERS = {"grep", "diff", "cmp"}
_NAMED_LIKE_A_CHECK = re.compile(r"(?:^|[^a-z])(?:tests?|checks?|verify|judge|lint|ci)(?:[^a-z]|$)")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


@dataclass(frozen=True)
class ScriptUse:
    """A file that a command runs from `folder`. `entry` is the make target or npm script that it asks for."""

    path: str
    folder: str
    entry: str | None = None


def _simple_commands(line: str) -> Iterator[tuple[list[str], bool]]:
    """Split a shell line into commands, and yield each one's words with whether its output is captured or compared.

    Such a command is the program under test, and not the test.
    """
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    parts: list[tuple[str, list[str]]] = [("", [])]
    with suppress(ValueError):
        for word in lexer:
            if set(word) <= set(";&|()"):
                parts.append(("$(" if word == "(" and "".join(parts[-1][1]).endswith("$") else word, []))
            else:
                parts[-1][1].append(word)
    for (before, words), (after, following) in pairwise([*parts, ("", [])]):
        while words and (words[0] in _WRAPPERS or re.match(r"\w+=|-|\d+[smh]?$", words[0])):
            words = words[1:]
        if words:
            yield words, before == "$(" or (after == "|" and bool(_COMPARERS & set(following[:1])))


def scripts_run_by(command: str, folder: str, variables: dict[str, str]) -> Iterator[ScriptUse]:
    """Yield the files that a shell command runs directly, when it starts in `folder` with those variables.

    Paths are absolute, or relative to whatever `folder` is relative to.
    """
    for name, value in variables.items():
        command = re.sub(rf"\$(?:{name}\b|\{{{name}\}}|\({name}\))", lambda _, text=value: text, command)  # type: ignore[misc]
    command = re.sub(r"(?<!\S)~(?=/)", lambda _: variables.get("HOME", "~"), command.replace("\\\n", " "))
    for line in command.splitlines():
        for words, is_compared in _simple_commands(line):
            if words[0] == "cd" and words[1:]:
                folder = posixpath.normpath(posixpath.join(folder, words[1]))
                continue
            for use in _scripts_of_program(words, folder, variables):
                if not is_compared or use.entry is not None or _NAMED_LIKE_A_CHECK.search(use.path):
                    yield use


def _scripts_of_program(words: list[str], folder: str, variables: dict[str, str]) -> Iterator[ScriptUse]:
    """Yield the files that one program runs, given its name and arguments."""

    def use(path: str, entry: str | None = None, start: str = folder) -> ScriptUse:
        return ScriptUse(posixpath.normpath(posixpath.join(start, path)), posixpath.normpath(start), entry)

    program, arguments = posixpath.basename(words[0]), words[1:]
    values = dict(pairwise(arguments))
    plain = [word for before, word in pairwise(words) if word[:1] != "-" and before not in ("-C", "-f", "--prefix")]
    if program == "make":
        start = posixpath.join(folder, values.get("-C", ""))
        for makefile in [values["-f"]] if "-f" in values else _MAKEFILES:
            yield from (use(makefile, target, start) for target in [w for w in plain if "=" not in w] or [""])
    elif program in ("npm", "yarn", "pnpm"):
        for name in [word for word in plain if word not in ("run", "run-script")][:1]:
            yield use("package.json", name, posixpath.join(folder, values.get("--prefix", "")))
    elif program in _RUNNERS or (program == "node" and "--test" in arguments):
        files = (word.partition("::")[0] for word in plain if "--doctest-modules" not in arguments)
        yield from (use(file) for file in files if re.search(r"\.(py|[cm]?[jt]sx?|bats)$", file))
    elif _SHELL.fullmatch(program) or _INTERPRETER.fullmatch(program):
        for index, (before, word) in enumerate(pairwise(words), 1):
            if before == "-m" and program.startswith("py"):  # A file of that name would run in the module's place.
                yield from (use(word.replace(".", "/") + ending) for ending in (".py", "/__main__.py"))
                yield from _scripts_of_program(words[index:], folder, variables) if word in _RUNNERS else ()
            elif re.fullmatch(r"-\w*c", before) or (before == "-e" and not _SHELL.fullmatch(program)):
                yield from scripts_run_by(word, folder, variables) if _SHELL.fullmatch(program) else ()
            elif word[:1] in "-+<" or (index > 1 and _TAKES_VALUE.fullmatch(before)):
                continue
            else:
                yield use(word)
            return
    elif "/" in words[0]:
        yield use(words[0])


def scripts_run_within(use: ScriptUse, text: str, variables: dict[str, str]) -> Iterator[ScriptUse]:
    """Yield the files that a shell script, npm script or make target runs. `text` is the content of its file."""
    if use.entry is None:
        if use.path.endswith((".sh", ".bash")) or re.match(r"#!.*\b(ba|da|z|k)?sh\b", text):
            own = posixpath.relpath(posixpath.dirname(use.path) or ".", use.folder) if use.path[0] != "/" else ""
            here = own or posixpath.dirname(use.path)
            text = re.sub(r"""\$\(dirname "?\$\{?(?:0|BASH_SOURCE[^})"]*)\}?"?\)""", lambda _: here, text)
            yield from scripts_run_by(text, use.folder, variables)
    elif use.path.endswith("package.json"):
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            scripts = json.loads(text)["scripts"]
            for name in (f"pre{use.entry}", use.entry, f"post{use.entry}"):
                yield from scripts_run_by(scripts.get(name, ""), use.folder, variables)
    else:
        yield from _scripts_of_make_target(use, text.replace("\\\n", " "), variables)


def _scripts_of_make_target(use: ScriptUse, makefile: str, variables: dict[str, str]) -> Iterator[ScriptUse]:
    """Yield a make target's prerequisites, and the files that its recipe runs."""
    assigned = dict(reversed(re.findall(r"^(\w+)[ \t]*[:?]?=[ \t]*(.*)$", makefile, re.MULTILINE)[:200]))
    variables = {"MAKE": "make", "CURDIR": ".", **assigned, **variables}
    rules = re.findall(r"^([^\s:#=][^:#=\n]*):(?!=)([^\n;]*);?(.*\n?(?:(?:\t.*|#.*|)\n)*(?:\t.*)?)", makefile, re.M)
    wanted = use.entry or next((targets.split()[0] for targets, _, _ in rules if targets[0] != "."), "")
    for targets, prerequisites, recipe in rules:
        if wanted in targets.split():
            yield from (ScriptUse(use.path, use.folder, name) for name in prerequisites.split())
            for line in recipe.splitlines():
                yield from scripts_run_by(line.lstrip("\t @+-").replace("$$", "$"), use.folder, variables)
