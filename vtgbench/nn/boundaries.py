"""Predicting a span by its start and end rows, as VSLNet, EMB and GPRank do."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.api import Prediction
from vtgbench.api.spans import best_cell, cells_to_spans, grid_mask, range_mask

HIGHLIGHT_MARGIN = 0.1
HIGHLIGHT_POSITIVE_WEIGHT = 2.0


def boundary_classifier(width: int) -> nn.Module:
    """Return a network from a row's state and fused features [..., 2 * width] to its logit as a boundary [..., 1]."""
    return nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 1))


def highlight_loss(logits: Tensor, mask: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """Return the query-guided highlighting loss: a weighted BCE over the real rows of `logits` [B, T].

    The positives are the rows `first` to `last` [B], and a margin on either side.
    """
    margin = (HIGHLIGHT_MARGIN * (last - first + 1)).round().long()
    positive = range_mask(first - margin, last + margin, mask.shape[1])
    weight = torch.where(positive, HIGHLIGHT_POSITIVE_WEIGHT, 1.0) * mask
    losses = functional.binary_cross_entropy_with_logits(logits.float(), positive.float(), weight, reduction="sum")
    return losses / mask.sum()


def joint_scores(logits: Tensor) -> Tensor:
    """Turn start and end logits [B, 2, T] into span scores [B, T, T]: log Ps(i) + log Pe(j)."""
    start, end = logits.log_softmax(-1).unbind(1)
    return start[:, :, None] + end[:, None]


def best_span(log_scores: Tensor, mask: Tensor) -> Prediction:
    """Predict the best span of `log_scores` [B, T, T], with the score map that the next best are taken from."""
    valid, lengths = grid_mask(mask), mask.sum(1)
    cell, score = best_cell(log_scores, valid)
    scores = log_scores.exp().masked_fill(~valid, -torch.inf)
    return Prediction(cells_to_spans(cell[:, None], lengths), score.exp()[:, None], map=scores, map_cells=lengths)
