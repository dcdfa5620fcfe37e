"""Baselines that see neither the video nor the sentence."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated

import torch
from annotated_types import Interval
from torch import Tensor

from vtgbench.api import Batch, Head, Inputs, Prediction, Query
from vtgbench.api.spans import iou

GUESSES = 10
LABEL_STEPS = 100  # training moments are rounded to this grid, so that fitting takes bounded time


class PredictAll(Head):
    """A blind baseline that always predicts the whole video."""

    supervision = "none"
    blind = True
    uses_video = False
    uses_text = False
    fit_in_state_dict = True

    def predict(self, batch: Batch) -> Prediction:
        size = len(batch.duration)
        return Prediction(torch.tensor([0.0, 1.0]).expand(size, 1, 2), torch.ones(size, 1))


class Prior(Head):
    """A blind baseline that predicts where the training set's moments usually lie.

    First comes the span with the best mean IoU on them, then those that add the most to it. A span's score is its gain.
    """

    blind = True
    uses_video = False
    uses_text = False
    fit_in_state_dict = True
    spans: Tensor
    scores: Tensor

    def __init__(self, inputs: Inputs, *, steps: Annotated[int, Interval(ge=1, le=LABEL_STEPS)] = 50) -> None:
        """Spans start and end on a grid that divides the video into `steps`."""
        super().__init__(inputs)
        self.steps = steps
        self.register_buffer("spans", torch.zeros(GUESSES, 2))
        self.register_buffer("scores", torch.zeros(GUESSES))

    def fit(self, examples: Sequence[Query], durations: Mapping[str, float]) -> None:
        fractions = [[time / durations[q.video] for time in window] for q in examples for window in q.windows]
        counts = Counter(map(tuple, (torch.tensor(fractions) * LABEL_STEPS).round().tolist()))
        moments = torch.tensor(list(counts)) / LABEL_STEPS
        frequencies = torch.tensor(list(counts.values())) / len(fractions)
        candidates = torch.triu_indices(self.steps + 1, self.steps + 1, offset=1).T / self.steps
        gains = iou(candidates[:, None], moments)  # the IoU that a candidate adds to those chosen so far
        for rank in range(GUESSES):
            self.scores[rank], best = (gains @ frequencies).max(0)
            self.spans[rank] = candidates[best]
            gains = (gains - gains[best]).clamp_(min=0)

    def predict(self, batch: Batch) -> Prediction:
        size = len(batch.duration)
        return Prediction(self.spans.expand(size, -1, -1), self.scores.expand(size, -1))
