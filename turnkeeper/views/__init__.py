"""What people and agents are shown, computed from a Goal's state with no I/O: Decision, prompt, status and report."""
