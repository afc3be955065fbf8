"""The rules for which paths are protected: those that an agent could change to pass a check without meeting it."""

from dataclasses import dataclass
from functools import lru_cache

from turnkeeper.core.patterns import matches, words

TESTS = words("""
    tests/ test/ __tests__/ __mocks__/ __snapshots__/ spec/ testdata/
    test_*.py *_test.py test.py tests.py *.test.* *.spec.* *_test.go *_test.rs tests.rs
    test.js test.mjs test.cjs test-*.js *-test.js *_test.js *Test.java *Tests.java *.bats
""")
CONFIGURATION = words("""
    /pytest.py /pytest/ /unittest.py /unittest/
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml pyproject.toml setup.cfg setup.py tox.ini noxfile.py
    sitecustomize.py usercustomize.py .coveragerc mypy.ini .mypy.ini ruff.toml .ruff.toml .flake8
    package.json .npmrc jest.config.* jest.setup.* vitest.config.* vitest.workspace.* vite.config.* .mocharc*
    playwright.config.* tsconfig*.json babel.config.* .babelrc* eslint.config.* .eslintrc*
    go.mod go.work .golangci.* Cargo.toml build.rs .cargo/ clippy.toml
    pom.xml .mvn/ mvnw build.gradle* settings.gradle* gradle.properties gradlew
    Makefile makefile GNUmakefile *.mk justfile turnkeeper.toml .gitignore
    test*.sh *[-_]test*.sh check*.sh *[-_]check*.sh run[-_]tests.* runtests.* /check.* /verify.* /.ci/ /ci/
    /scripts/*test* /scripts/check* /scripts/verify* /tools/*test* /tools/check*
""")

_IN_ANY_PROJECT = (".gitignore", "turnkeeper.toml")
_NO_TESTS = ("__init__.py", "conftest.py", ".*", "*.md")


@dataclass(frozen=True)
class Protection:
    """Classifies paths for one Goal, by the default lists, its scripts, `--protect` and `--unprotect`.

    Paths are relative to the top of the repository, or to the folder of an in-place Goal.
    """

    # The files that the Goal's checks and set-up run.
    scripts: frozenset[str]
    protect: tuple[str, ...]
    unprotect: tuple[str, ...]
    # The Goal's folder, when that is not the top. Patterns are tried from both.
    folder: str = ""

    def _has(self, patterns: tuple[str, ...], path: str) -> bool:
        return matches(patterns, path, self.folder)

    def is_configuration(self, path: str) -> bool:
        """Whether the path decides how the checks run, as opposed to being one of the tests."""
        named = path in self.scripts or self._has(self.protect, path) or self._has(CONFIGURATION, path)
        return named and not self._has(self.unprotect, path)

    def is_usual_configuration(self, path: str) -> bool:
        """Whether the path is configuration by the default list, and not by `--protect`."""
        return self._has(CONFIGURATION, path) and not self._has(self.protect, path)

    def sets_up_checks(self, path: str) -> bool:
        """Whether the path is configuration that even an empty project would not have."""
        return self.is_configuration(path) and not matches(_IN_ANY_PROJECT, path)

    def is_test(self, path: str) -> bool:
        return self._has(TESTS, path) and not self._has(self.unprotect, path) and not self.is_configuration(path)

    def is_among_tests(self, path: str) -> bool:
        """Whether the path is a test, or a fixture such as `tests/conftest.py` that lives with the tests."""
        return self._has(TESTS, path) and path not in self.scripts and not self._has(self.protect, path)

    def holds_a_test(self, path: str) -> bool:
        """Whether the path can contain a test, unlike `tests/__init__.py` or `tests/README.md`."""
        return self.is_test(path) and not matches(_NO_TESTS, path)

    def first_tests_among(self, paths: list[str], baseline: list[str]) -> list[str]:
        """If the `baseline` files hold no test, return those of the paths without which a check could not pass.

        Those are the new tests and, in a project that began empty, its new configuration.
        """
        if any(map(self.holds_a_test, baseline)):
            return []
        began_empty = not any(map(self.sets_up_checks, baseline)) and not any(name[0] == "/" for name in self.scripts)
        return [
            path for path in paths if self.is_among_tests(path) or (began_empty and self.is_usual_configuration(path))
        ]

    def covers(self, path: str) -> bool:
        """Whether the path is protected."""
        return self.is_configuration(path) or self.is_test(path)

    def among(self, paths: list[str]) -> list[str]:
        """Return those of the paths that are protected. Answers are cached, since a folder's listing changes little."""
        known = _answers(self)
        if len(known) > 2 * len(paths) + 1000:
            known.clear()
        known.update({path: self.covers(path) for path in paths if path not in known})
        return [path for path in paths if known[path]]


@lru_cache(maxsize=16)
def _answers(rules: Protection) -> dict[str, bool]:
    return {}
