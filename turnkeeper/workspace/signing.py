"""Signing a commit before it lands, where git's settings ask for that."""

from dataclasses import replace

from turnkeeper.workspace.git import Git, GitFailed
from turnkeeper.workspace.store import Store

# A key that asks for a passphrase or a touch must become a failure that is seen.
_SIGN_SECONDS, _TRIAL_SECONDS = 60, 10


async def is_wanted(git: Git) -> bool:
    return await git.maybe("config", "--type=bool", "--get", "commit.gpgSign") == "true"


async def sign(store: Store, commit: str, seconds: float = _SIGN_SECONDS) -> str:
    """Return a signed commit with the same files, parents and message, or raise `GitFailed`."""
    parents, message = await store.parents_and_message(commit)
    git = replace(store.git, env={"SSH_ASKPASS_REQUIRE": "never"}, timeout=seconds)
    try:
        return await git.commit(f"{commit}^{{tree}}", parents, message, signed=True)
    except GitFailed as failure:
        advice = "commit.gpgSign is set, but the key prompts or cannot be used. Unlock it in ssh-agent or gpg-agent."
        raise GitFailed(f"{advice} {failure}") from None


async def why_it_would_fail(store: Store, commit: str) -> str | None:
    """Try signing a commit that goes nowhere, and return what is wrong, such as that the key would prompt."""
    try:
        await sign(store, commit, _TRIAL_SECONDS)
    except GitFailed as failure:
        return str(failure)
    return None
