"""EMB's elastic boundaries, and the losses on them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from vtgbench.api.spans import range_mask

RAMP = (0.3, 0.7)
FINAL_THRESHOLD = 0.5


class Bounds(NamedTuple):
    """The frames that count as a right start and a right end: from `low` to `high`, both included."""

    low: Tensor  # [B, 2], for (start, end)
    high: Tensor

    def widened(self, cell: Tensor) -> "Bounds":
        """Return the bounds extended to include `cell` [B, 2]."""
        return Bounds(torch.minimum(self.low, cell), torch.maximum(self.high, cell))


def threshold(progress: Tensor) -> Tensor:
    """Return the IoU with the label that a pseudo boundary needs. It falls from 1 to 0.5 over the training."""
    return FINAL_THRESHOLD + (1 - FINAL_THRESHOLD) * torch.sigmoid(20 * (0.5 - progress))


def boundary_loss(logits: Tensor, bounds: Bounds) -> Tensor:
    """Return minus the log of the probability inside the bounds. `logits` is [B, 2, T], and -inf on padding."""
    inside = range_mask(bounds.low.flatten(), bounds.high.flatten(), logits.shape[-1]).view_as(logits)
    return (logits.logsumexp(-1) - logits.masked_fill(~inside, -torch.inf).logsumexp(-1)).sum(1).mean()


def masked_bce(logits: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """Return the binary cross-entropy, averaged over the batch's valid entries."""
    return functional.binary_cross_entropy_with_logits(logits, targets, mask.float(), reduction="sum") / mask.sum()


def ranking_loss(logits: Tensor, overlaps: Tensor, mask: Tensor) -> Tensor:
    """Return the BCE of the proposals' logits [B, P] against their IoUs with the label, scaled by `RAMP`."""
    low, high = RAMP
    return masked_bce(logits, ((overlaps - low) / (high - low)).clamp(0, 1), mask)
