"""The record of live workers, and the run lock in it."""

import os
from datetime import timedelta

import pytest

from turnkeeper.ledger.workers import Duty, Registration, served_roles
from turnkeeper.settings import Settings

RUN = {Duty("g@n", "goal"), Duty("g@n", "settlement")}


@pytest.fixture
def settings(tmp_path):
    return Settings.from_environment(tmp_path / "home")


@pytest.fixture
async def holder(rules, settings):
    await rules.configure()
    worker = Registration(rules.ledger, settings)
    assert await worker.announce(RUN) == set()
    return worker


@pytest.mark.each_ledger
async def test_a_goal_that_one_worker_runs_is_refused_to_another(rules, settings, holder):
    assert await Registration(rules.ledger, settings).announce({Duty("g@n", "settlement")}) == {"g@n"}


async def test_a_worker_of_this_home_that_has_died_is_gone_at_once(rules, settings, holder):
    os.close(holder._lock)
    assert await served_roles(rules.ledger, settings, "g@n") == set()


async def test_a_silent_worker_loses_the_run_lock_for_good(rules, settings, holder):
    rules.now += timedelta(seconds=9)
    assert await Registration(rules.ledger, settings).announce(RUN) == set()
    assert await holder.announce(RUN) == {"g@n"}


async def test_a_worker_that_slept_as_long_as_the_holder_does_not_take_over(rules, settings, holder):
    other = Registration(rules.ledger, settings)
    rules.now += timedelta(hours=8)
    assert await other.announce(RUN) == {"g@n"}


async def test_a_worker_that_signs_off_is_gone(rules, settings, holder):
    await holder.announce([])
    assert await served_roles(rules.ledger, settings, "g@n") == set()
