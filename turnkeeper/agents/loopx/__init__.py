from turnkeeper.agents.loopx.launcher import run

__all__ = ["run"]
