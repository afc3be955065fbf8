"""Works out where a Goal's pull request is to go, and refuses `--pr` at once if it could never be opened."""

from turnkeeper.client.session import Session
from turnkeeper.core.errors import BadInput, Unavailable
from turnkeeper.core.forge_models import Repository, Target
from turnkeeper.core.models import Goal, Place
from turnkeeper.core.spec import GoalSpec
from turnkeeper.forges.addresses import repository_at
from turnkeeper.forges.api import ForgeFault
from turnkeeper.workspace.git import Git
from turnkeeper.workspace.shared_remote import address_of


async def target_for(
    session: Session, spec: GoalSpec, place: Place, known: Goal | None, *, is_asked: bool
) -> Target | None:
    """Return the target to record for a Goal with `--pr`, or None if the ledger has it already.

    `is_asked` says whether this very call gave the option, which is how to have a reopened pull request watched again.
    """
    pull = known.pull_request if known else None
    if pull and pull.number:
        return Target(**dict(pull)) if is_asked and pull.state == "closed" else None
    if known and pull and (spec.base, spec.forge) == (known.spec.base, known.spec.forge):
        return None
    repository = pull.repository if pull and not place.folder.is_dir() else await repository_of(spec, place)
    base = (spec.base or place.base_branch or "").removeprefix("origin/")
    if not (place.queue and base):  # A cluster's workers have the token, and this machine need not.
        base = await _checked_base(session, repository, base)
    return Target(repository=repository, base=base, issue=pull.issue if pull else None)


async def repository_of(spec: GoalSpec, place: Place) -> Repository:
    if place.checkout is None:
        raise BadInput("--in-place works with no git, so it cannot have a pull request.")
    if not (address := place.remote or await address_of(Git(place.checkout), "origin")):
        raise BadInput(f"A pull request needs the remote `origin`, or --remote, and {place.checkout} has none.")
    return repository_at(address, spec.forge)


async def _checked_base(session: Session, repository: Repository, base: str) -> str:
    """Try the token on the repository. Return the base branch, which by default is the repository's own."""
    forge = session.context.forges.of(repository)
    try:
        about = await forge.about()
        base = base or about.default_branch
        has_base = await forge.branch_tip(base)
    except ForgeFault as fault:
        if fault.status == 404:
            raise BadInput(f"{forge.api.host} has no repository {repository.name} that the token can see.") from None
        if fault.trouble.needs_owner:
            raise BadInput(str(fault)) from None
        if base:  # The forge is only away for now, and the work need not wait for it.
            return base
        raise Unavailable(f"{fault} To go on without it, give --base BRANCH.") from None
    if repository.kind == "gitea" and not about.permissions.push:  # GitHub says the same of an app that may write.
        raise BadInput(f"The token's user has no write access to {repository.name}.")
    if not has_base:
        raise BadInput(f"{repository.name} has no branch {base} for the pull request. Push it, or give --base BRANCH.")
    return base
