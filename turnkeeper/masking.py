"""Finding the secrets in this process's environment, and masking them in text.

Commands inherit the owner's API keys, and a failing test may print one. That output would otherwise reach a log,
the next prompt and the ledger. A secret is known by its variable's name, so one that is read from a file, or is
printed in another encoding, is not masked.
"""

import json
import os
import re

MASK = "[masked]"
_MIN_LENGTH = 8
_MIN_LINE_LENGTH = 32
_SECRET_NAME = re.compile(
    r"(SECRETS?|TOKEN|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE)KEY)(_|$)"
    r"|(^|_)(KEY|PASS|PAT)(_|$)|_(AUTH|PWD)$|WEBHOOK",
    re.IGNORECASE,
)
# These say where a secret is kept or how it is used, as in AWS_WEB_IDENTITY_TOKEN_FILE or GIT_CONFIG_KEY_0.
_ABOUT_A_SECRET = re.compile(
    r"_(FILE|PATH|DIR|NAME|TYPE|HEADER|PREFIX|ENDPOINT|(?<!WEBHOOK_)UR[LI])$|PUBLIC_KEY|^GIT_CONFIG_KEY_", re.IGNORECASE
)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/@]+)@")
# Development passwords such as `postgres`, `changeme` or `test-secret`. Masking them would garble ordinary text.
_COMMONPLACE = re.compile(
    r"[A-Za-z][a-z]{0,11}|[A-Z]{1,12}|\d{1,11}"
    r"|((test|testing|dev|development|dummy|fake|example|local|my|secret|password|token|api|key)[-_ ]?)+\d{0,4}"
)
_PATH = re.compile(r"(~|\.{1,2})/.*|(/[a-z0-9._-]+){2}(/[\w. -]*)*")
# Secrets that this process has come by in another way, such as a token from `gh`.
_remembered: set[str] = set()


def remember(secret: str) -> None:
    """Mask this value too, from now on."""
    _remembered.add(secret)


def secret_values() -> list[str]:
    """Return the values of secret-looking variables and the passwords in URLs, longest first."""
    found = set(_remembered)
    for name, value in os.environ.items():
        if len(value) < _MIN_LENGTH:
            continue
        if "@" in value:
            found.update(_URL_PASSWORD.findall(value))
        if _SECRET_NAME.search(name) and not _ABOUT_A_SECRET.search(name):
            found.add(value.strip())
    return sorted(filter(_is_distinctive, found), key=lambda value: (-len(value), value))


def _is_distinctive(value: str) -> bool:
    is_path = _PATH.fullmatch(value) or (value.startswith("/") and os.path.lexists(value))
    return len(value) >= _MIN_LENGTH and not is_path and not _COMMONPLACE.fullmatch(value)


def spellings() -> list[str]:
    """Return each secret as it is, as JSON escapes it, and line by line as a diff shows it, longest first."""
    found: set[str] = set()
    for value in secret_values():
        lines = [line for line in value.splitlines() if len(line) >= _MIN_LINE_LENGTH and " " not in line]
        found.update([value, json.dumps(value)[1:-1], *lines])
    return sorted(found, key=len, reverse=True)


def mask(text: str) -> str:
    """Replace each secret value in the text with a marker."""
    for value in spellings():
        text = text.replace(value, MASK)
    return text
