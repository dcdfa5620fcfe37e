"""The paper's control experiments: other heads in place of the similarity grid."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.api import Batch, Head, Inputs, Prediction, Target
from vtgbench.api.spans import from_centres
from vtgbench.plugins.heads.tan.head import TAN


class Regression(Head):
    """A head that regresses a span from the clips that the query attends to, and from their positions."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        width = inputs.video_dim
        self.box = nn.Sequential(nn.Linear(2 * width + 1, width), nn.ReLU(), nn.Linear(width, 2))

    def span(self, batch: Batch) -> Tensor:
        """Return the predicted span [B, 2]."""
        clips, mask, query = batch.video, batch.video_mask, batch.text.sentence
        positions = (torch.arange(mask.shape[1], device=mask.device) + 0.5) / mask.sum(1, keepdim=True)
        scores = (query[:, None] @ clips.mT * clips.shape[-1] ** -0.5).masked_fill(~mask[:, None], -torch.inf)
        pooled = (scores.softmax(-1) @ torch.cat([clips, positions[..., None]], dim=-1))[:, 0]
        return from_centres(self.box(torch.cat([pooled, query], dim=-1)).float().sigmoid())

    def loss(self, batch: Batch, target: Target) -> Tensor:
        return functional.l1_loss(self.span(batch), target.window)

    def predict(self, batch: Batch) -> Prediction:
        return Prediction(self.span(batch).clamp(0, 1)[:, None], torch.ones_like(batch.duration)[:, None])


def control(task: str, width: int) -> Head | None:
    """Return the head of a control task, or None if the task has none.

    2D-TAN gets two layers: under its usual eight, hardly any gradient would reach the encoder.
    """
    inputs = Inputs(width, width)
    if task == "2d-tan":
        return TAN(inputs, width=width, clips=16, rows=64, kernel=5, layers=2)
    return Regression(inputs) if task == "regression" else None
