"""NMS, and the ranked spans of heads that name one."""

import numpy as np
import pytest
from helpers import predictions_of, small

from vtgbench.api.windows import iou, nms


def naive_nms(spans, scores, limit, count):
    kept = []
    for place in np.argsort(-scores, kind="stable"):
        if scores[place] > -np.inf and all(iou(spans[place], spans[other]) <= limit + 1e-9 for other in kept):
            kept.append(place)
    return (kept + [-1] * count)[:count]


@pytest.mark.parametrize("limit", [0, 0.4, 0.5, 1])
def test_nms_of_a_list_and_of_a_map_is_the_naive_one(limit):
    rng, cells = np.random.default_rng(0), np.arange(9.0)
    scores = np.where(cells[:, None] <= cells, rng.normal(size=(5, 9, 9)), -np.inf)
    spans = np.stack(np.broadcast_arrays(cells[:, None], cells + 1), -1).reshape(-1, 2)
    expected = [naive_nms(spans, each.ravel(), limit, 12) for each in scores]
    assert nms(cells[None, :, None], cells[None, None] + 1, scores, limit, 12).tolist() == expected
    assert nms(spans[None, :, 0], spans[None, :, 1], scores.reshape(5, -1), limit, 12).tolist() == expected


@pytest.mark.parametrize("head", ["emb", "gprank", "vslnet"])
def test_a_head_with_a_score_map_stores_ranked_distinct_spans(run, own, head):
    [result] = run(*own.data, *small(head), "train.epochs=1")
    for record in predictions_of(result, "test"):
        windows = np.array(record["pred_relevant_windows"])
        assert len(windows) == 10
        assert (np.diff(windows[:, 2]) <= 0).all()
        assert np.triu(iou(windows[:, None, :2], windows[:, :2]), 1).max() <= 0.5 + 1e-6
    assert (
        result["metrics"]["test"]["R5@0.1"] > result["metrics"]["test"]["R1@0.1"]
        or result["metrics"]["test"]["R1@0.1"] == 100
    )
