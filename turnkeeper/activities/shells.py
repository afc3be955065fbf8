"""Telling whether this process has the environment of a shell in which a Goal's work was done.

A Goal of one machine has its checks run by whichever process serves it. One in another shell may lack a variable or a
program that the checks need, and then a failure says nothing about the work. Only a hash of each environment is kept.
"""

import hashlib
import os
from pathlib import Path

from turnkeeper.core.models import Goal
from turnkeeper.settings import Settings

_CHANGE_WITHIN_A_SHELL = ("PWD", "OLDPWD", "SHLVL", "_", "COLUMNS", "LINES")


def _mark(settings: Settings, goal: Goal) -> Path:
    variables = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name not in _CHANGE_WITHIN_A_SHELL and not name.startswith("TURNKEEPER_")
    )
    return settings.goal_folder(goal) / f"shell-{hashlib.sha256(ascii(variables).encode()).hexdigest()[:16]}"


def adopt_shell(settings: Settings, goal: Goal) -> None:
    """Record that the Goal's work is being done in this process's environment."""
    settings.make_goal_folder(goal)
    _mark(settings, goal).touch()


def is_another_shell(settings: Settings, goal: Goal) -> bool:
    """Whether none of the Goal's work was done in this environment. A cluster's workers all count as its own."""
    return goal.place.queue is None and not _mark(settings, goal).exists()
