"""A Goal's files: the store, the branch, the agent's workspace and the check tree."""
