"""Git worktrees, and the child processes that run in them."""
