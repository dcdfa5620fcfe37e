"""Coverage of the intervals, in worlds whose true difference is known."""

from statistics import NormalDist

import numpy as np
import pytest

from vtgbench.reports.intervals import Sample, half_widths, student

WORLDS, VIDEOS = 2000, 80
NORMAL = NormalDist()


@pytest.mark.parametrize(("freedom", "value"), [(1, 12.706), (2, 4.303), (4, 2.776), (30, 2.042), (100_000, 1.960)])
def test_critical_values_are_those_of_the_tables(freedom, value):
    assert student(freedom) == pytest.approx(value, abs=0.002)


def runs(rng, owners, difficulty, skill, seeds, seed_noise):
    """Hits of a model whose skill varies by video, by seed, by both at once and by query; and its true recall."""
    parts = [rng.normal(0, 0.5, VIDEOS)[owners], rng.normal(0, 0.4, (seeds, VIDEOS))[:, owners]]
    parts += [rng.normal(0, seed_noise, (seeds, 1)), rng.normal(0, 0.7, (seeds, len(owners)))]
    hits = skill + difficulty[owners] + sum(parts) > 0
    spread = np.linalg.norm([1, 0.5, 0.4, seed_noise, 0.7])
    return Sample.of(hits[:, None].astype(float), owners, VIDEOS), NORMAL.cdf(skill / spread)


def coverage(seeds, seed_noise):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(WORLDS):
        owners, difficulty = np.repeat(np.arange(VIDEOS), rng.integers(1, 8, VIDEOS)), rng.normal(0, 1, VIDEOS)
        (a, high), (b, low) = (
            runs(rng, owners, difficulty, *model, seed_noise) for model in zip((0.3, 0), seeds, strict=True)
        )
        [half] = half_widths(VIDEOS, a.summary(), b.summary())
        covered += abs(a.means.mean() - b.means.mean() - (high - low)) <= half
    return covered / WORLDS


@pytest.mark.parametrize(
    ("seeds", "seed_noise"),
    [((1, 1), 0), ((2, 2), 0.15), ((3, 3), 0), ((3, 3), 0.15), ((3, 3), 0.5), ((5, 3), 0.15), ((5, 5), 0.5)],
)
def test_gains_are_covered_95_times_in_100(seeds, seed_noise):
    print(found := coverage(seeds, seed_noise))
    assert 0.935 <= found <= 0.98


def test_one_seed_does_not_cover_the_noise_of_training_which_is_why_tables_say_so():
    print(found := coverage((1, 1), 0.15))
    assert found < 0.85


@pytest.mark.parametrize("seed_noise", [0, 0.15, 0.5])
def test_drops_are_covered_on_splits_that_share_videos(seed_noise):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(WORLDS):
        difficulty = rng.normal(0, 1, VIDEOS)
        splits = [np.repeat(np.arange(first, first + 60), rng.integers(1, 8, 60)) for first in (0, 20)]
        (a, high), (b, low) = (
            runs(rng, *split, 3, seed_noise) for split in zip(splits, [difficulty] * 2, (0.3, 0), strict=True)
        )
        change = (b - a).summary()
        covered += abs(change.means[0] - (low - high)) <= half_widths(60, change)[0]
    print(found := covered / WORLDS)
    assert 0.935 <= found <= 0.98
