"""What the rule that tells a gain from noise keeps, misses and costs. Run this file to print the docs' figures."""

import asyncio
import random
from dataclasses import dataclass
from itertools import count, pairwise

import pytest

from turnkeeper.core.scores import Scoring
from turnkeeper.judges import gains
from turnkeeper.judges.score import score_in

LOWER = Scoring(command="score", is_maximized=False)
# Of 100 candidates, five gain two standard deviations, thirty lose one, and the rest change nothing.
MIX = [2] * 5 + [-1] * 30 + [0] * 65
NOISES = {
    "normal": lambda chance: chance.gauss(0, 1),
    "skewed": lambda chance: chance.expovariate(1),
    "whole numbers": lambda chance: round(chance.gauss(0, 1)),
}


@dataclass
class Tally:
    kept_in_error: float
    gains_kept: float
    runs: float


def measuring(score_of):
    async def measure(side):
        return score_of(side)

    return measure


async def search(seeds, noise):
    """Put the mix through the product's rule, once for each seed."""
    kept, runs = [], 0
    for chance in map(random.Random, range(seeds)):
        for gain in MIX:
            means = {"base": 100, "commit": 100 - gain}
            found = await gains.compare(LOWER, measuring(lambda side, at=means, by=chance: at[side] + noise(by)))
            kept += [gain] if found.is_gain else []
            runs += found.runs
    real = sum(gain > 0 for gain in kept)
    return Tally(1 - real / len(kept), real / (5 * seeds), runs / (len(MIX) * seeds))


@pytest.mark.parametrize(
    "noise", [pytest.param(name, marks=() if name == "normal" else pytest.mark.extended) for name in NOISES]
)
async def test_of_a_hundred_noisy_candidates_it_keeps_the_real_gains_and_little_else_in_few_runs(noise):
    tally = await search(100, NOISES[noise])
    assert tally.kept_in_error < 0.05
    assert tally.gains_kept >= 0.85
    assert tally.runs <= 12


@pytest.mark.parametrize(("score", "is_gain", "runs"), [(80, True, 8), (100, False, 4), (140, False, 4)])
async def test_a_score_with_no_noise_needs_few_runs(score, is_gain, runs):
    found = await gains.compare(LOWER, measuring({"base": 100, "commit": score}.get))
    assert (found.is_gain, found.runs, found.score, found.margin) == (is_gain, runs, score, 0)


async def test_a_maximized_score_gains_by_rising():
    higher = Scoring(command="score", is_maximized=True)
    assert (await gains.compare(higher, measuring({"base": -3, "commit": -2}.get))).is_gain


@pytest.mark.parametrize("drift", [1, -1])
async def test_a_machine_that_speeds_up_or_slows_down_makes_no_gain(drift):
    clock = count(1000, drift)
    assert not (await gains.compare(LOWER, measuring(lambda side: next(clock)))).is_gain


async def test_luck_in_the_screening_runs_counts_for_nothing():
    lucky = iter([1, 2, 3])
    found = await gains.compare(LOWER, measuring(lambda side: next(lucky, 100) if side == "commit" else 100))
    assert (found.is_gain, found.score) == (False, 100)


async def test_the_sides_take_turns_and_swap_their_order():
    sides = []
    await gains.estimate(LOWER, measuring(lambda side: sides.append(side) or len(sides)))
    assert all(first != second for first, second in pairwise(sides[::2]))
    assert all(first != second for first, second in zip(sides[::2], sides[1::2], strict=True))


async def test_the_interval_of_an_estimate_holds_the_true_difference_19_times_in_20():
    chance, means = random.Random(0), {"base": 100, "commit": 98}
    found = [await gains.estimate(LOWER, measuring(lambda side: chance.gauss(means[side], 1))) for _ in range(1000)]
    assert 930 < sum(abs(each.score - each.base_score + 2) <= each.margin for each in found) < 970


@pytest.mark.parametrize(
    ("printed", "score"),
    [
        ("42\n", 42),
        ("ran 3 cases\r\nmean: 12.5ms\r\n", 12.5),
        ("loss=-1.5e-3", -0.0015),
        ("bench: 1,234,567.5 ns/iter", 1234567.5),
        ("1,2,3", 3),
        ("It took .5 seconds.", 0.5),
        ("The score is 7.", 7),
        ("\x1b[32m8\x1b[0m", 8),
        ("9 at p95 on v1.2.3, info", 9),
        ("\N{MINUS SIGN}4", -4),
    ],
)
def test_the_score_is_the_last_number_printed(printed, score):
    assert score_in(printed) == score


@pytest.mark.parametrize("printed", ["", "done", "1 run: NaN", "3 -inf", "Infinity", "1e999", "9" * 5000])
def test_what_is_missing_or_not_finite_is_no_score(printed):
    with pytest.raises(ValueError, match="printed"):
        score_in(printed)


if __name__ == "__main__":
    for name, noise in NOISES.items():
        print(name, asyncio.run(search(1000, noise)))
