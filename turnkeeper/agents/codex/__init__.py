from turnkeeper.agents.codex.launcher import run

__all__ = ["run"]
