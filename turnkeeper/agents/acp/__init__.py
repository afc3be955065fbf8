from turnkeeper.agents.acp.launcher import run

__all__ = ["run"]
