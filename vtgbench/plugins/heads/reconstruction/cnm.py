"""The CNM head."""

from typing import Annotated, Any, ClassVar

import torch
from annotated_types import Interval
from torch import Tensor, nn

from vtgbench.api import Batch, Inputs, Phase, Positive, Prediction, Target
from vtgbench.api.spans import from_centres
from vtgbench.plugins.heads.reconstruction.trunk import NEGATIVE_MARGIN, REFERENCE_MARGIN, Trunk

MIN_WIDTH = 0.1


class CNM(Trunk):
    """CNM: weakly supervised, with one Gaussian proposal that must explain the sentence better than the rest does.

    "Weakly Supervised Video Moment Localization with Contrastive Negative Sample Mining", Zheng et al., AAAI 2022.
    """

    renames: ClassVar = [("^word_output", "fc_rec"), ("^box", "fc_mask_gen")]

    def __init__(
        self,
        inputs: Inputs,
        *,
        alpha: Positive = 5.0,
        max_width: Annotated[float, Interval(gt=0, le=1)] = 1.0,
        **trunk: Any,
    ) -> None:
        """It takes the settings that it shares with CPL, and these:

        alpha: the sharpness of the Gaussian.
        max_width: the widest proposal, as a fraction of the video.
        """
        super().__init__(inputs, **trunk)
        self.alpha, self.max_width = alpha, max_width
        self.box = nn.Linear(self.width, 2)

    def phases(self) -> list[Phase]:
        trunk = [parameter for name, parameter in self.named_parameters() if not name.startswith("box.")]
        return [Phase(self.reconstruction, trunk), Phase(self.contrast, list(self.box.parameters()), trains_text=False)]

    def propose(self, summary: Tensor) -> tuple[Tensor, Tensor]:
        """Return the proposal's centre and width [B, 2], and its Gaussian [B, N]."""
        centre, width = self.box(summary).float().sigmoid().split(1, dim=1)
        width = self.max_width * width
        weight = torch.exp(-self.alpha * ((self.times(summary.device) - centre) / width.clamp(min=MIN_WIDTH)) ** 2)
        return torch.cat([centre, width], dim=1), weight

    def reconstruction(self, batch: Batch, target: Target) -> dict[str, Tensor]:
        """Return the first update's loss: reconstructing the words from the proposal and from the whole video."""
        x = self.project(batch)
        _, weight = self.propose(self.summary(x))
        losses = self.nll(x, torch.stack([weight, torch.ones_like(weight)]), self.dropout)  # [2, B]
        return {"reconstruction": losses.sum(0).mean()}

    def contrast(self, batch: Batch, target: Target) -> dict[str, Tensor]:
        """Return the second update's loss: the proposal should beat the whole video, and what lies outside it."""
        with torch.no_grad():
            x = self.project(batch)
            summary = self.summary(x)
        _, weight = self.propose(summary)
        with torch.no_grad():
            [whole] = self.nll(x, torch.ones_like(weight)[None], self.dropout)
        positive, negative = self.nll(x, torch.stack([weight, 1 - weight]), self.dropout)
        margins = (positive - whole + REFERENCE_MARGIN).relu() + (positive - negative + NEGATIVE_MARGIN).relu()
        return {"contrast": margins.mean()}

    def predict(self, batch: Batch) -> Prediction:
        box, _ = self.propose(self.summary(self.project(batch)))
        return Prediction(from_centres(box).clamp(0, 1)[:, None], torch.ones_like(box[:, :1]))
