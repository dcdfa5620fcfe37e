"""Moment-DETR's losses: on a matched set of moments, and on pairs of clips."""

import torch
from torch import Tensor
from torch.nn import functional

from vtgbench.api import Target
from vtgbench.api.spans import from_centres, take
from vtgbench.nn.detr.matching import match

L1_WEIGHT, CLASS_WEIGHT, BACKGROUND_WEIGHT = 10.0, 4.0, 0.1
MAX_WINDOWS = 5
SALIENCY_MARGIN = 0.2


def generalised_iou(a: Tensor, b: Tensor) -> Tensor:
    """Return the generalised IoU of spans [..., 2]: a gap between two spans counts as a negative overlap."""
    overlap = torch.minimum(a[..., 1], b[..., 1]) - torch.maximum(a[..., 0], b[..., 0])
    return overlap / (torch.maximum(a[..., 1], b[..., 1]) - torch.minimum(a[..., 0], b[..., 0])).clamp(min=1e-12)


def set_losses(boxes: Tensor, logits: Tensor, windows: Tensor, mask: Tensor) -> dict[str, Tensor]:
    """Match predictions to windows [B, W, 2], and return the L1, gIoU and class losses, summed over decoder layers.

    `boxes` are centres and widths, and `logits` are for foreground and background: both [layers, B, Q, 2].
    """
    limit = min(MAX_WINDOWS, boxes.shape[2])
    if windows.shape[1] > limit:  # keep a random choice, real windows before padding
        chosen = (mask + torch.rand_like(windows[..., 0])).topk(limit).indices
        windows, mask = take(windows, chosen), mask.gather(1, chosen)
    truth = torch.stack([windows.mean(-1), windows[..., 1] - windows[..., 0]], dim=-1)
    distance = (boxes[..., None, :] - truth[:, None]).abs().sum(-1)  # [layers, B, Q, W]
    overlap = generalised_iou(from_centres(boxes)[..., None, :], windows[:, None])
    costs = L1_WEIGHT * distance - overlap - CLASS_WEIGHT * logits.softmax(-1)[..., :1]
    pairs = match(costs.flatten(0, 1), mask.repeat(len(boxes), 1)).view_as(costs)
    foreground, background = logits.log_softmax(-1).unbind(-1)
    likelihood = torch.where(pairs.any(-1), foreground, BACKGROUND_WEIGHT * background)
    return {
        "span": L1_WEIGHT * (distance * pairs).sum() / (2 * mask.sum()),
        "giou": ((1 - overlap) * pairs).sum() / mask.sum(),
        "class": -CLASS_WEIGHT * likelihood.mean((1, 2)).sum(),
    }


def saliency_pairs(target: Target, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Choose two pairs of rows for each query: return those that should score higher [B, 2], and lower [B, 2].

    One pair is the best and the worst rated inside the windows, and one is drawn from inside and outside them.
    Without ratings both are drawn.
    """
    assert target.windows is not None and target.window_mask is not None
    centres = ((torch.arange(mask.shape[1], device=mask.device) + 0.5) / mask.sum(1, keepdim=True))[:, None]
    # How far each row's centre is from the nearest window, [B, T]; negative inside one.
    distance = torch.maximum(target.windows[..., :1] - centres, centres - target.windows[..., 1:])
    distance = distance.masked_fill(~target.window_mask[..., None], torch.inf).amin(1).masked_fill(~mask, torch.inf)
    inside = distance <= distance.amin(1, keepdim=True).clamp(min=0)  # the nearest row, if no centre is in a window
    outside = mask & ~inside

    def draw(among: Tensor) -> Tensor:
        return (among + torch.rand_like(distance)).argmax(1)

    has_outside = outside.any(1)
    if target.saliency is None:
        high = draw(inside)
        low = torch.where(has_outside, draw(outside), high)
    else:
        high = mask.shape[1] - 1 - target.saliency.masked_fill(~inside, -torch.inf).flip(1).argmax(1)  # last of ties
        low = target.saliency.masked_fill(~inside, torch.inf).argmin(1)
    drawn_high = torch.where(has_outside, draw(inside), high)
    drawn_low = torch.where(has_outside, draw(outside), low)
    return torch.stack([high, drawn_high], dim=1), torch.stack([low, drawn_low], dim=1)


def saliency_loss(scores: Tensor, high: Tensor, low: Tensor) -> Tensor:
    """Return the hinge loss that puts the `scores` [B, T] of rows `high` above those of rows `low`."""
    return 2 * functional.relu(SALIENCY_MARGIN + scores.gather(1, low) - scores.gather(1, high)).mean()
