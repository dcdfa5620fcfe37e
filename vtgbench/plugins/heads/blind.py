"""Baselines that see neither the video nor the sentence."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from vtgbench.api import Batch, Count, Head, Inputs, Prediction, Query
from vtgbench.api.spans import iou

LABEL_STEPS = 200  # training moments are rounded to this grid, so that fitting takes bounded time


class PredictAll(Head):
    """Always the whole video."""

    supervision = "none"
    uses_video = False
    uses_text = False

    def predict(self, batch: Batch) -> Prediction:
        size = len(batch.duration)
        return Prediction(torch.tensor([0.0, 1.0]).expand(size, 1, 2), torch.ones(size, 1))


class Prior(Head):
    """Spans on a grid of `steps`, ranked by their mean IoU with the training moments."""

    uses_video = False
    uses_text = False
    spans: Tensor
    scores: Tensor

    def __init__(self, inputs: Inputs, *, steps: Count = 50) -> None:
        super().__init__(inputs)
        self.register_buffer("spans", torch.triu_indices(steps + 1, steps + 1, offset=1).T / steps)
        self.register_buffer("scores", torch.zeros(len(self.spans)))

    def fit(self, examples: Sequence[Query], durations: Mapping[str, float]) -> None:
        fractions = [[time / durations[q.video] for time in window] for q in examples for window in q.windows]
        moments, counts = (torch.tensor(fractions) * LABEL_STEPS).round().unique(dim=0, return_counts=True)
        moments, shares = moments / LABEL_STEPS, counts / counts.sum()
        scores = torch.cat([iou(part[:, None], moments) @ shares for part in self.spans.split(64)])
        self.scores, order = scores.sort(descending=True, stable=True)
        self.spans = self.spans[order]

    def predict(self, batch: Batch) -> Prediction:
        size = len(batch.duration)
        return Prediction(self.spans.expand(size, -1, -1), self.scores.expand(size, -1))
