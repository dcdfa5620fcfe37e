from dataclasses import replace
from statistics import mean

import numpy as np
import pytest

from vtgbench.api import Answer, Measures, Query, Video
from vtgbench.configs.settings import ScoreSettings
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.scoring import score
from vtgbench.registry import load_task

MEASURES = Measures(True, {"short": (0, 3), "long": (3, 99)}, 2.0, {"Fair": 2, "VeryGood": 4})


def one(windows, span, **rules):
    split = Split.of("test", "test", [Video("v", 10.0)], [Query(0, "v", "", windows)])
    return score(split, [Answer([[*span, 1]] if span else [])], ScoreSettings(**rules))


def test_a_tie_is_a_hit_unless_strict():
    assert (0.7 - 0.4) / (1.0 - 0.4) < 0.5
    assert one(((0.4, 1.0),), (0.4, 0.7))["R1@0.5"] == 100
    assert (0.4 - 0.1) / (0.7 - 0.1) > 0.5
    assert one(((0.1, 0.7),), (0.1, 0.4), strict=True)["R1@0.5"] == 0


def test_times_are_clipped_to_the_video():
    assert one(((8, 12),), (8, 10))["mIoU"] == 100
    assert one(((8, 12),), (8, 10), clip=False)["mIoU"] == 50


def test_the_closest_window_counts_and_discounts():
    metrics = one(((0, 1), (4, 8)), (5, 8.5))
    assert (metrics["mIoU"], metrics["R1@0.7"], metrics["dR1@0.5"]) == (66.67, 0, 85.5)


@pytest.mark.parametrize(("windows", "span"), [(((2, 6),), (6, 2)), (((3, 3),), (3, 3)), (((2, 6),), None)])
def test_reversed_empty_and_absent_spans_are_misses(windows, span):
    assert one(windows, span)["mIoU"] == 0


def overlap(a, b):
    common = min(a[1], b[1]) - max(a[0], b[0])
    return common / (max(a[1], b[1]) - min(a[0], b[0])) if common > 0 else 0


def naive_ap(spans, windows, hit):
    free, right = list(windows), []
    for span in sorted(spans[:10], key=lambda span: -span[2]):
        best = max(reversed(range(len(free))), key=lambda i: overlap(span, free[i]), default=None)
        right.append(best is not None and hit(overlap(span, free[best])))
        if right[-1]:
            del free[best]
    precision = [sum(right[: k + 1]) / (k + 1) for k in range(len(right))]
    return sum(max(precision[k:]) for k in range(len(right)) if right[k]) / len(windows)


def naive_highlight_ap(liked, scores):
    cuts = sorted(set(scores), reverse=True)
    chosen = [[like for like, s in zip(liked, scores, strict=True) if s >= cut] for cut in cuts]
    steps = [k for k in range(len(cuts)) if sum(chosen[k]) > (sum(chosen[k - 1]) if k else 0)]
    return mean([max(sum(c) / len(c) for c in chosen[k:]) for k in steps] or [0])


def naive(query, duration, answer, rules):
    """One query's share of each metric, from the definitions."""

    def inside(span):
        return [*(min(max(time, 0), duration) if rules.clip else time for time in span[:2]), *span[2:]]

    def hit(threshold):
        return lambda value: value > threshold + 1e-9 if rules.strict else value >= threshold - 1e-9

    spans, windows = [inside(span) for span in answer.windows], [inside(window) for window in query.windows]
    pairs = [(span, max(windows, key=lambda window: overlap(span, window))) for span in spans]
    shares = {"mIoU": overlap(*pairs[0]) if pairs else 0}
    for rank in (1, 5):
        for m in (0.1, 0.3, 0.5, 0.7):
            hits = [(s, w) for s, w in pairs[:rank] if hit(m)(overlap(s, w))]
            discounts = [np.prod([max(0, 1 - abs(s[i] - w[i]) / duration) for i in (0, 1)]) for s, w in hits]
            shares |= {f"R{rank}@{m}": bool(hits), f"dR{rank}@{m}": max(discounts, default=0)}
    for prefix, (low, high) in {"": (-99, 99), "short-": (0, 3), "long-": (3, 99)}.items():
        if wanted := [window for window in windows if low < window[1] - window[0] <= high]:
            thresholds = [percent / 100 for percent in range(50, 100, 5)]
            for m in thresholds:
                shares[f"{prefix}mAP@{m}"] = naive_ap(spans, wanted, hit(m))
                shares[f"{prefix}R1@{m}"] = any(hit(m)(overlap(s, w)) for s in spans[:1] for w in wanted)
            shares[f"{prefix}mAP"] = mean(shares[f"{prefix}mAP@{m}"] for m in thresholds)
    clips, given = len(query.saliency), answer.saliency
    for level, least in MEASURES.saliency_levels.items():
        raters = [[rating >= least for rating in rater] for rater in zip(*query.saliency, strict=True)]
        peak = given.index(max(given)) if given else clips
        shares[f"HL-{level}-Hit1"] = peak < clips and any(rater[peak] for rater in raters)
        scores = (given + [0] * clips)[:clips]
        shares[f"HL-{level}-mAP"] = mean(naive_highlight_ap(rater, scores) for rater in raters) if given else 0
    return shares


@pytest.mark.parametrize("seed", range(12))
def test_every_metric_equals_a_naive_scorers(seed):
    """Whole seconds make ties in IoU and in score common; some spans are empty, reversed or outside."""
    rng, rules = np.random.default_rng(seed), ScoreSettings(clip=bool(seed % 2), strict=bool(seed // 2 % 2))

    def spans(count):
        starts = rng.integers(-1, 10, count) + rng.random(count) * (seed >= 8)
        return np.stack([starts, starts + rng.integers(-1, 7, count), rng.integers(4, size=count)], 1).tolist()

    videos = [Video(str(number), float(rng.integers(6, 14))) for number in range(8)]
    queries, answers = [], []
    for number in range(60):
        video = videos[rng.integers(8)]
        ratings = tuple(map(tuple, rng.integers(5, size=(int(video.duration // 2), 3)).tolist()))
        queries.append(Query(number, video.id, "", tuple((a, b) for a, b, _ in spans(rng.integers(1, 4))), ratings))
        answers.append(Answer(spans(rng.integers(13)), rng.integers(-2, 3, rng.integers(9)).tolist()))
    split = replace(Split.of("test", "test", videos, queries), task=load_task("moments", MEASURES))
    shares = [naive(q, split.videos[q.video].duration, a, rules) for q, a in zip(queries, answers, strict=True)]
    names = {name for share in shares for name in share}
    expected = {name: 100 * np.mean([share[name] for share in shares if name in share]) for name in names}
    assert score(split, answers, rules) == pytest.approx(expected | {"queries": 60}, abs=0.00501)


def test_intervals_resample_videos_and_not_queries():
    def interval(copies):
        videos = [Video(str(number), 10.0) for number in range(400)]
        queries = [Query(f"{v.id}-{copy}", v.id, "", ((0, 5),)) for v in videos for copy in range(copies)]
        answers = [Answer([[0, 5, 1]] if int(query.video) % 2 else []) for query in queries]
        return score(Split.of("test", "test", videos, queries), answers, ScoreSettings(), 4000)["intervals"]["R1@0.5"]

    margin = 1.96 * 100 * (0.5 * 0.5 / 400) ** 0.5
    assert interval(1) == pytest.approx([50 - margin, 50 + margin], abs=0.4)
    assert interval(9) == interval(1)
