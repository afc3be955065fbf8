"""Keeping the machine quiet while a score is measured.

Whatever runs a scored Goal's commands shares one lock, and a measurement takes it whole. So it waits for the agents,
checks and reviewers of other lanes to finish, and keeps new ones from starting. Work that starts while a measurement
only waits is let through. That cannot starve it, since every lane soon waits to measure too, and it cannot deadlock.
"""

from contextlib import AbstractAsyncContextManager, nullcontext

from turnkeeper.core.models import Goal
from turnkeeper.judges.reruns import holding
from turnkeeper.settings import Settings
from turnkeeper.workspace.folder import Folder
from turnkeeper.workspace.locks import locked

_LOCK = "quiet.lock"


def unless_measuring(settings: Settings, goal: Goal) -> AbstractAsyncContextManager[object]:
    """Wait until no score of the Goal is being measured on this machine, and keep any from starting."""
    return locked(settings.make_goal_folder(goal) / _LOCK, shared=True) if goal.spec.scoring else nullcontext()


def in_quiet(tree: Folder) -> AbstractAsyncContextManager[object]:
    """Wait until nothing else of the Goal runs on this machine, and keep it so. Never enter it within the other."""
    return holding(tree, _LOCK, shared=False)
