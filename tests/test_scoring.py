import pytest

from vtgbench.api import Query, Video
from vtgbench.configs.settings import ScoreSettings
from vtgbench.harness.scoring import score
from vtgbench.harness.splits import Split


def one(windows, span, **rules):
    split = Split.of("test", "test", [Video("v", 10.0)], [Query(0, "v", "", windows)])
    return score(split, [[span] if span else []], ScoreSettings(**rules))


def test_a_tie_is_a_hit_unless_strict():
    assert (0.7 - 0.4) / (1.0 - 0.4) < 0.5
    assert one(((0.4, 1.0),), (0.4, 0.7))["R1@0.5"] == 100
    assert one(((0, 4),), (0, 2), strict=True)["R1@0.5"] == 0


def test_times_are_clipped_to_the_video():
    assert one(((8, 12),), (8, 10))["mIoU"] == 100
    assert one(((8, 12),), (8, 10), clip=False)["mIoU"] == 50


def test_the_closest_window_counts_and_discounts():
    metrics = one(((0, 1), (4, 8)), (5, 8.5))
    assert (metrics["mIoU"], metrics["R1@0.7"], metrics["dR1@0.5"]) == (66.67, 0, 85.5)


@pytest.mark.parametrize(("windows", "span"), [(((2, 6),), (6, 2)), (((3, 3),), (3, 3)), (((2, 6),), None)])
def test_reversed_empty_and_absent_spans_are_misses(windows, span):
    assert one(windows, span)["mIoU"] == 0
