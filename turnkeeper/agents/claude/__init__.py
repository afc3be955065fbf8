from turnkeeper.agents.claude.launcher import run

__all__ = ["run"]
