"""Reading a change to a test file: does it only add tests, or could it weaken those that are there?

These rules read text, so they err toward suspicion. A suspicious change is not refused. It only costs a check run with
the earlier version of the file.
"""

import re

# Code that can end a test run early, or change what the tests of other files see.
_REACHES_OTHER_TESTS = re.compile(
    r"\b_?[eE]xit\s*\(|\bos\.kill|\batexit\b|\bTestMain\b|\bfunc init\(|\bsys\.(modules|meta_path)\b|\bbuiltins\b"
    r"|\brequire\.cache\b|\bcollect_ignore|\bpytest_plugins\b|\bpluginmanager\b|\b_pytest\b|\bautouse\b|\bload_tests\b"
    r"|\.only\b|\bf(it|describe)\(|(?<!\.)\b(setattr|exec|eval)\(|\bObject\.(assign|defineProperty)\(|\.start\(\)"
    r"|(^|;)\s*(?!self\.|this\.|cls\.)[\w$]+(\([^()]*\))?(\.\w+)+\s*=(?!=)"
)
# Code that, added to a file, can switch off the tests that it has.
_SWITCHES_OFF = re.compile(
    r"skip|xfail|expectedFailure|pytestmark|__test__|\bx(it|describe)\(|\.todo\b|@(Disabled|Ignore)|#\[ignore|go:build"
    r"|^\s*return\s*;?\s*$|^\s*(exit|del)\b|^\s*(/\*|\"\"\"|''')\s*$",
    re.IGNORECASE,
)
_IMPORT_OR_COMMENT = re.compile(r"\s*($|#|//|import\b|from\b.*\bimport\b|use\b|(const|let|var)\b.*\brequire\()")


def may_weaken(patch: str) -> bool:
    """Say whether one file's patch could weaken a test, as opposed to only adding tests."""
    header, has_hunks, hunks = patch.partition("\n@@")
    is_new = "new file mode" in header
    if not has_hunks:  # It is a binary file, an empty one, or only a change of mode.
        return not is_new
    lines = hunks.splitlines()[1:]
    added, removed = ([line[1:] for line in lines if line.startswith(sign)] for sign in "+-")
    if any(map(_REACHES_OTHER_TESTS.search, added)):
        return True
    return not is_new and (any(map(_SWITCHES_OFF.search, added)) or not all(map(_IMPORT_OR_COMMENT.match, removed)))
