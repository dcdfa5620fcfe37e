"""The CPL head."""

from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from vtgbench.api import Batch, Count, Inputs, NonNegative, Positive, Prediction, Target
from vtgbench.api.spans import from_centres, iou, take
from vtgbench.plugins.heads.reconstruction.transformer import RecordedDropout
from vtgbench.plugins.heads.reconstruction.trunk import NEGATIVE_MARGIN, REFERENCE_MARGIN, Projected, Trunk

MIN_WIDTH = 0.01


def gaussian(times: Tensor, centre: Tensor, width: Tensor, sigma: float) -> Tensor:
    """Return Gaussians [..., N] over `times` [N], scaled so that each one's largest value is 1."""
    exponent = -(((times - centre[..., None]) * sigma / width.clamp(min=MIN_WIDTH)[..., None]) ** 2) / 2
    return (exponent - exponent.amax(-1, keepdim=True)).exp()


class CPL(Trunk):
    """CPL: weakly supervised, with several Gaussian proposals ranked by how well they reconstruct masked words.

    "Weakly Supervised Temporal Sentence Grounding with Gaussian-based Contrastive Proposal Learning",
    Zheng et al., CVPR 2022.
    """

    decoding_settings = ("vote", "voters")
    renames: ClassVar = [("^summary_row", "pred_vec"), ("^word_output", "fc_comp"), ("^boxes", "fc_gauss")]

    def __init__(
        self,
        inputs: Inputs,
        *,
        proposals: Count = 8,
        sigma: Positive = 9.0,
        gamma: NonNegative = 0.5,
        curriculum_epochs: Count = 30,
        lambda_: NonNegative = 0.146,
        contrast_weight: NonNegative = 1.0,
        diversity_weight: NonNegative = 5.0,
        vote: bool = False,
        voters: Literal["all", "near-best"] = "near-best",
        **trunk: Any,
    ) -> None:
        """It takes the settings that it shares with CNM, and these:

        proposals, sigma: the number of proposals, and a proposal's width divided by its standard deviation.
        gamma, curriculum_epochs: how fast the negatives close in on the positive, and over how many epochs.
        lambda: the diversity loss's target for a proposal's overlap with itself. A lower one widens proposals.
        contrast_weight, diversity_weight: the weights of those losses beside the reconstruction loss.
        vote, voters: put first the proposal that overlaps the others most; all of them, or those near the best.
        """
        super().__init__(inputs, **trunk)
        self.sigma, self.gamma, self.curriculum_epochs, self.lambda_ = sigma, gamma, curriculum_epochs, lambda_
        self.contrast_weight, self.diversity_weight = contrast_weight, diversity_weight
        self.vote, self.voters = vote, voters
        self.summary_row = nn.Parameter(torch.zeros(inputs.video_dim))
        self.boxes = nn.Linear(self.width, 2 * proposals)

    def video_rows(self, batch: Batch) -> Tensor:
        """Return the resampled video with the learned summary vector after it: [B, rows + 1, video_dim]."""
        return torch.cat([super().video_rows(batch), self.summary_row.expand(len(batch.video), 1, -1)], dim=1)

    def propose(self, x: Projected) -> tuple[Tensor, Tensor]:
        """Return the proposals' centres and widths [B, P, 2], and their Gaussians [B, P, N]."""
        boxes = self.boxes(self.summary(x)).float().sigmoid().unflatten(1, (-1, 2))
        return boxes, gaussian(self.times(boxes.device), boxes[..., 0], boxes[..., 1], self.sigma)

    def negatives(self, box: Tensor, epoch: Tensor) -> tuple[Tensor, Tensor]:
        """Return Gaussians [B, N] before and after the box [B, 2]. They close in on it as training goes on."""
        reach = ((epoch + 1) / self.curriculum_epochs).clamp(max=1) ** self.gamma / 2
        start, end = from_centres(box).unbind(-1)
        before, after = reach * start.clamp(min=0), reach * (1 - end).clamp(min=0)  # their widths
        times = self.times(box.device)
        return gaussian(times, before, before, self.sigma / 2), gaussian(times, 1 - after, after, self.sigma / 2)

    def loss(self, batch: Batch, target: Target) -> dict[str, Tensor]:
        """Return the three losses. Gradients are kept only for the best proposal, its negatives and the whole video."""
        x = self.project(batch)
        dropout = RecordedDropout(self.dropout.rate if self.training else 0.0)
        boxes, weights = self.propose(x)
        with torch.no_grad():
            best = self.nll(x, weights.detach().transpose(0, 1), dropout.record).argmin(0)
        box, weight = take(boxes, best[:, None])[:, 0], take(weights, best[:, None])[:, 0]
        passes = torch.stack([weight, torch.ones_like(weight), *self.negatives(box, target.epoch)])
        positive, whole, *negatives = self.nll(x, passes, dropout.replay(best))

        contrast = (positive - whole + REFERENCE_MARGIN).relu()
        for negative in negatives:
            contrast = contrast + (positive - negative + NEGATIVE_MARGIN).relu()
        masks = weights / weights.sum(-1, keepdim=True)
        gram = (masks[:, None] * masks[:, :, None]).sum(-1)  # not a matrix product, which autocast would round
        diversity = (gram - self.lambda_ * torch.eye(masks.shape[1], device=masks.device)).square().sum((1, 2))
        return {
            "reconstruction": (positive + whole).mean() / 2,
            "contrast": self.contrast_weight * contrast.mean(),
            "diversity": self.diversity_weight * diversity.mean(),
        }

    def predict(self, batch: Batch) -> Prediction:
        x = self.project(batch)
        boxes, weights = self.propose(x)
        spans = from_centres(boxes).clamp(0, 1)
        scores = (-self.nll(x, weights.transpose(0, 1), self.dropout, always_end_mark=True).T).exp()
        scores, order = scores.sort(dim=1, descending=True, stable=True)
        spans = take(spans, order)
        if self.vote:  # the winner moves to the front
            overlaps = iou(spans[:, None], spans[:, :, None])
            votes = (overlaps if self.voters == "all" else overlaps * overlaps[:, :1]).sum(-1)
            winner = torch.zeros_like(scores).scatter(1, votes.argmax(1, keepdim=True), 1.0)
            scores, order = (scores + winner).sort(dim=1, descending=True, stable=True)
            spans = take(spans, order)
        return Prediction(spans, scores)
