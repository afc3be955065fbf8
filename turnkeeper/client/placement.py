"""Decides a Goal's `Place`: its folder, its git remote, and whether a cluster's workers run it."""

import socket
from pathlib import Path

from turnkeeper.client.session import Session
from turnkeeper.core.errors import BadInput, Conflict
from turnkeeper.core.models import Goal, Place, branch_name
from turnkeeper.core.spec import GoalSpec
from turnkeeper.ledger.workers import served_roles
from turnkeeper.settings import DEFAULT_QUEUE
from turnkeeper.workspace import git
from turnkeeper.workspace.branch import Branch
from turnkeeper.workspace.owners_repository import existing_tip, find_branch
from turnkeeper.workspace.shared_remote import address_of, publish, remote_tip

NO_REMOTE = "none"
_LOCAL_FILTERS = {
    "lfs": "Git LFS, whose files would not reach the remote",
    "git-crypt": "git-crypt, whose key other hosts do not have",
}


async def new_place(
    session: Session, goal_id: str, spec: GoalSpec, here: Path, remote: str | None
) -> tuple[Place, list[str]]:
    """Choose the `Place` of a new Goal. Also return remarks on anything that the owner might not expect."""
    remarks, branch = [], branch_name(goal_id)
    place = Place(folder=here) if spec.in_place else await git.locate(here)
    if goal_id.endswith("-unapproved"):
        raise BadInput("A Goal's id cannot end with -unapproved, since another Goal's branch may have that name.")
    place.host, place.home = socket.gethostname(), session.settings.home
    if remote != NO_REMOTE and (remote or (place.checkout and (session.is_cluster or session.settings.queue))):
        place.remote = await _address(place, remote)
    place.queue = _queue(session, place)
    if session.is_cluster and not place.queue:
        cause = "works in place" if spec.in_place else "has no git remote"
        remarks.append(f"The Goal {cause}, so it runs on this machine and not on the cluster's workers.")
    if place.checkout:
        repository = git.Git(here)
        if spec.base and not await find_branch(repository, spec.base):
            raise BadInput(f"--base names {spec.base!r}, and the repository has no such branch.")
        if place.remote:
            try:
                tip = await remote_tip(repository, place.remote, f"refs/heads/{branch}")
            except git.GitFailed as failure:
                raise BadInput(f"The remote {place.remote} cannot be read: {failure}") from None
        else:
            tip = await existing_tip(repository, branch)
        if tip not in (None, place.start):
            remarks.append(f"The branch {branch} is already there, so the Goal starts from it and not from your HEAD.")
            place.start = tip
    return place, remarks


async def _address(place: Place, remote: str | None) -> str | None:
    """Return the remote's URL; by default, that of `origin`. Refuse a repository that other hosts could not use."""
    if place.checkout is None:
        raise BadInput("--in-place works with no git, so it cannot have --remote.")
    address = await address_of(git.Git(place.checkout), remote or "origin")
    if remote and address is None:
        raise BadInput(f"The repository {place.checkout} has no remote {remote!r}.")
    for name, cause in _LOCAL_FILTERS.items() if address else ():
        if await git.Git(place.checkout).maybe("grep", "-l", f"filter={name}", "HEAD", "--", "*.gitattributes"):
            raise BadInput(f"This repository uses {cause}. Give --remote none.")
    return address


def _queue(session: Session, place: Place) -> str | None:
    return session.settings.queue or (DEFAULT_QUEUE if place.remote and session.is_cluster else None)


async def known_place(session: Session, goal: Goal, remote: str | None) -> Place:
    """Return the `Place` that an existing Goal is to have. It changes only if `--remote` gives the Goal a remote."""
    place = goal.place
    if not place.queue and not place.folder.is_dir():
        where = "" if session.settings.made_here(goal) else f" It was made on {place.host}."
        raise BadInput(
            f"The folder of Goal {goal.goal_id}, {place.folder}, is gone. Give the command where it is now.{where}"
        )
    if remote is None or (remote == NO_REMOTE and not place.remote) or (place.remote and not place.folder.is_dir()):
        return place
    address = None if remote == NO_REMOTE else await _address(place, remote)
    if place.remote and address != place.remote:
        raise BadInput(f"Goal {goal.goal_id} lives on {place.remote}, and cannot leave it.")
    moved = place.model_copy(update={"remote": address})
    moved.queue = place.queue or _queue(session, moved)
    if moved != place and "goal" in await served_roles(session.ledger, session.settings, goal.ref.workflow_id):
        raise Conflict(f"Goal {goal.goal_id} cannot move while a `run` is driving it. End that first.")
    return moved


async def publish_branch(session: Session, goal_id: str, place: Place, known: Goal | None) -> None:
    """Push the branch of a Goal that is getting a remote. Call it before the ledger records that remote."""
    if not place.remote or (known and known.place.remote):
        return
    assert place.checkout and place.start
    if known is None:
        repository = git.Git(place.checkout)
        if await repository.maybe("cat-file", "-e", place.start) is not None:  # Otherwise it came from the remote.
            await publish(repository, place.remote, goal_id, place.start, [])
        return
    branch = Branch(session.settings, known)
    head = (await branch.tip()).commit
    await branch.fetch_refs()
    turns = await session.ledger.read(goal_id, lambda state: state.numbered(range(1, state.goal.turns + 1)))
    rejected = {turn.snapshot.commit for turn in turns if turn.snapshot and not turn.commit}
    kept = [commit for commit in rejected if await branch.store.has(commit)]
    await publish(branch.store.git, place.remote, goal_id, head, kept)
