"""Coverage of the intervals, in worlds whose true difference is known."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest

from vtgbench.reports.intervals import Sample, half_widths, student

WORLDS, VIDEOS = 2000, 80
NORMAL = NormalDist()


@pytest.mark.parametrize(("freedom", "value"), [(1, 12.706), (2, 4.303), (4, 2.776), (30, 2.042), (100_000, 1.960)])
def test_critical_values_are_those_of_the_tables(freedom, value):
    assert student(freedom) == pytest.approx(value, abs=0.002)


def runs(rng, owners, difficulty, skill, luck):
    """Hits of a model whose skill varies by video, by seed, by both at once and by query.

    `luck` holds, for each seed, what it adds to the skill everywhere and on each video.
    """
    noise = rng.normal(0, 0.5, VIDEOS)[owners] + rng.normal(0, 0.7, (len(luck), len(owners)))
    hits = skill + difficulty[owners] + np.array([by_video[owners] for by_video in luck.values()]) + noise > 0
    return Sample.of(list(luck), hits[:, None].astype(float), *np.unique(owners, return_inverse=True))


def recall(skill, seed_noise):
    return NORMAL.cdf(skill / np.linalg.norm([1, 0.5, 0.4, seed_noise, 0.7]))


def luck_of(rng, seeds, seed_noise, correlation):
    """Two models' luck, of which a seed that both use decides that share."""

    def draw():
        return rng.normal(0, seed_noise) + rng.normal(0, 0.4, VIDEOS)

    common = {seed: correlation**0.5 * draw() for seed in {*seeds[0], *seeds[1]}}
    return [{seed: common[seed] + (1 - correlation) ** 0.5 * draw() for seed in side} for side in seeds]


def simulate_gains(seeds, seed_noise, correlation=0, paired=True):
    """The share of intervals that hold the true gain, and their mean half-width in points."""
    rng, covered, halves = np.random.default_rng(0), 0, []
    truth = recall(0.3, seed_noise) - recall(0, seed_noise)
    for _ in range(WORLDS):
        owners, difficulty = np.repeat(np.arange(VIDEOS), rng.integers(1, 8, VIDEOS)), rng.normal(0, 1, VIDEOS)
        luck = luck_of(rng, seeds, seed_noise, correlation)
        a, b = (runs(rng, owners, difficulty, *model) for model in zip((0.3, 0), luck, strict=True))
        [half] = half_widths(a, b if paired else replace(b, seeds=[-1 - seed for seed in b.seeds]))
        covered += abs(a.means.mean() - b.means.mean() - truth) <= half
        halves.append(half)
    coverage, width = covered / WORLDS, 100 * np.mean(halves)
    print(f"\n{seeds}, noise {seed_noise}, correlation {correlation}, paired {paired}: {coverage:.1%}, {width:.1f}")
    return coverage, width


THREE, FIVE = [0, 1, 2], [0, 1, 2, 3, 4]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeds", "seed_noise"),
    [
        (([0], [0]), 0),
        (([0, 1], [2, 3]), 0.15),
        *(((THREE, [3, 4, 5]), noise) for noise in (0, 0.15, 0.5)),
        ((FIVE, [5, 6, 7]), 0.15),
        ((FIVE, [5, 6, 7, 8, 9]), 0.5),
    ],
)
def test_gains_are_covered_95_times_in_100(seeds, seed_noise):
    assert 0.935 <= simulate_gains(seeds, seed_noise)[0] <= 0.98


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize(
    "seeds", [([0, 1], [0, 1]), (THREE, THREE), (FIVE, FIVE), (FIVE, THREE), (FIVE, [2, 3, 4, 5, 6])]
)
def test_shared_seeds_are_covered_whether_or_not_their_runs_vary_together(seeds, correlation):
    assert 0.935 <= simulate_gains(seeds, 0.5, correlation)[0] <= 0.995


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize("other", [[1, 2, 3], [2, 3, 4]])
def test_few_shared_seeds_among_more_count_as_independent_which_errs_on_the_wide_side(other, correlation):
    assert simulate_gains((THREE, other), 0.5, correlation)[0] >= 0.935


def test_pairing_narrows_the_interval_where_a_seed_moves_both_models():
    (coverage, paired), (_, independent) = (simulate_gains((THREE, THREE), 0.5, 0.99, way) for way in (True, False))
    assert 0.935 <= coverage <= 0.98
    assert paired < independent / 2


def test_one_seed_does_not_cover_the_noise_of_training_which_is_why_tables_say_so():
    assert simulate_gains(([0], [0]), 0.15)[0] < 0.85


@pytest.mark.slow
@pytest.mark.parametrize("seed_noise", [0, 0.15, 0.5])
def test_drops_are_covered_on_splits_that_share_videos(seed_noise):
    rng, covered = np.random.default_rng(0), 0
    truth = recall(0, seed_noise) - recall(0.3, seed_noise)
    for _ in range(WORLDS):
        difficulty, luck = rng.normal(0, 1, VIDEOS), luck_of(rng, (THREE, THREE), seed_noise, 0)
        splits = [np.repeat(np.arange(first, first + 60), rng.integers(1, 8, 60)) for first in (0, 20)]
        a, b = (runs(rng, split, difficulty, *model) for split, *model in zip(splits, (0.3, 0), luck, strict=True))
        covered += abs(b.means.mean() - a.means.mean() - truth) <= half_widths(b, a)[0]
    print(f"\ndrop, noise {seed_noise}: {covered / WORLDS:.1%}")
    assert 0.935 <= covered / WORLDS <= 0.98


def constant(means):
    """Runs, by seed, that score the same on every query of ten videos."""
    figures = np.array(list(means.values()), float)[:, None, None].repeat(10, 2)
    return Sample.of(list(means), figures, np.arange(10), np.arange(10))


def test_without_noise_between_videos_the_interval_is_the_paired_t_interval():
    a, b = constant({0: 10, 1: 50, 2: 90}), constant({2: 88, 0: 9, 1: 47})
    assert half_widths(a, b) == pytest.approx([4.303 * np.std([1, 3, 2], ddof=1) / 3**0.5], abs=0.005)


def test_queries_that_do_not_count_towards_a_metric_play_no_part():
    rng, owners = np.random.default_rng(0), np.arange(60) // 3
    figures, counted = rng.random((2, 3, 1, 60)), np.arange(60) % 3 > 0
    masked = (Sample.of(THREE, np.where(counted, each, np.nan), np.arange(20), owners) for each in figures)
    without = (Sample.of(THREE, each[..., counted], np.arange(20), owners[counted]) for each in figures)
    assert half_widths(*masked) == pytest.approx(half_widths(*without))
