"""Recognising a Goal's repository after its owner has renamed or moved it."""

from contextlib import suppress
from pathlib import Path

from turnkeeper.core.errors import BadInput
from turnkeeper.core.models import Goal, Place
from turnkeeper.workspace.git import Git, locate, repository_top


async def new_place_of(goal: Goal, folder: Path | None) -> Place | None:
    """Return the Goal's new place if its repository has moved to around `folder`, and otherwise None.

    `folder` is the working folder by default. Another clone of the project is not taken for the moved repository,
    because it has neither the Goal's branch nor any commit that the Goal has landed.
    """
    old = goal.place
    if old.checkout is None or old.git_dir is None or old.remote or (old.git_dir.is_dir() and old.checkout.is_dir()):
        return None
    with suppress(BadInput, FileNotFoundError):
        top = repository_top(folder or Path.cwd())
        if top is None or await Git(top).maybe("cat-file", "-e", f"{goal.head}^{{commit}}") is None:
            return None
        if goal.head != old.start or await Git(top).maybe("rev-parse", "--verify", f"refs/heads/{goal.branch}"):
            moved = {"checkout": top, "git_dir": (await locate(top)).git_dir}
            moved["folder"] = top / old.folder.relative_to(old.checkout)
            return old.model_copy(update={**moved, "first_checkout": old.first_checkout or old.checkout})
    return None
