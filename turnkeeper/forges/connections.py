"""The forges that one process has open."""

from turnkeeper.core.forge_models import Repository
lazy from turnkeeper.forges.api import Api
lazy from turnkeeper.forges.forge import Forge
lazy from turnkeeper.forges.gitea import Gitea
lazy from turnkeeper.forges.github import GitHub


class Forges:
    """Keeps each forge's connections, ETags and rate limit between calls. It loads nothing until it is used."""

    def __init__(self) -> None:
        self._apis: dict[str, Api] = {}
        self._forges: dict[tuple[str, str], Forge] = {}

    def of(self, repository: Repository) -> Forge:
        key = repository.api, repository.name
        if repository.api not in self._apis:
            self._apis[repository.api] = Api(repository.kind, repository.api)
        if key not in self._forges:
            kind = GitHub if repository.kind == "github" else Gitea
            self._forges[key] = kind(repository, self._apis[repository.api])
        return self._forges[key]

    async def close(self) -> None:
        self._forges.clear()
        while self._apis:
            await self._apis.popitem()[1].close()
