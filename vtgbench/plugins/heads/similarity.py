"""Grounding without training, by the cosine between the sentence and each frame in an image-text space."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vtgbench.api import Backbone, Batch, Dataset, Head, Inputs, Prediction, TextEncoder, UserError
from vtgbench.api.spans import cells_to_spans, grid_mask, masked_mean
from vtgbench.api.windows import DISTINCT_IOU, nms

SPANS = 10  # as many as any metric reads
ADVICE = "Use backbone=frames text=tower, with one model."


class Similarity(Head):
    """A baseline without training: the cosine between the sentence and each frame, in an image-text model's space.

    A span's score is the area under the standardised cosines, with the video's length as 1. The best span thus takes
    in the frames that suit the sentence better than the video's average does. It follows no paper.
    """

    supervision = "none"
    fit_in_state_dict = True

    def __init__(self, inputs: Inputs, *, same_space: bool = False) -> None:
        """Set `same_space` to confirm that stored features were extracted with the text tower's model."""
        super().__init__(inputs)
        self.same_space = same_space
        if inputs.video_dim != inputs.text_dim:
            raise UserError(
                f"The features have {inputs.video_dim} dimensions and the sentences {inputs.text_dim}, so they are "
                "not of one model. Name the features' model with text.model=."
            )

    def check_setting(self, dataset: Dataset, backbone: Backbone | None, encoder: TextEncoder | None) -> None:
        image, text = (getattr(part, "image_text", None) for part in (backbone, encoder))
        reason = "head=similarity compares frames with sentences, so they must lie in one space"
        if text is None:
            raise UserError(f"{reason}, and this text encoder has none in common with pictures. {ADVICE}")
        if image is None:
            stored = backbone is not None and not backbone.extracts
            if not (stored and self.same_space):
                hint = f" If the features are from {text.name}, add head.same_space=true." if stored else ""
                raise UserError(f"{reason}, and this backbone is not known to share the text's. {ADVICE}{hint}")
        elif image.digest != text.digest:
            raise UserError(f"{reason}, and {image.name} is not {text.name}. Leave text.model out.")

    def predict(self, batch: Batch) -> Prediction:
        mask, lengths = batch.video_mask, batch.video_mask.sum(1)
        cosines = functional.cosine_similarity(batch.video, batch.text.sentence[:, None], dim=-1) * mask
        doubles = cosines.double()[..., None]  # so that rounding, which depends on the padding, decides no ranking
        centred = (doubles - masked_mean(doubles, mask)[:, None]) * mask[..., None]
        standard = (centred / masked_mean(centred**2, mask)[:, None].sqrt().clamp(min=1e-6))[..., 0]
        area_to_end = standard.cumsum(1) / lengths[:, None]  # [B, T]
        area_to_start = functional.pad(area_to_end[:, :-1], (1, 0))
        scores = (area_to_end[:, None] - area_to_start[:, :, None]).float().masked_fill(~grid_mask(mask), -torch.inf)
        spans, best = _top_spans(scores, lengths)
        return Prediction(spans, best, cosines, map=scores, map_cells=lengths)


def _top_spans(scores: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Return the best spans [B, SPANS, 2] of a score map [B, T, T] after NMS, and their scores."""
    size = scores.shape[-1]
    rows = np.arange(size)
    picked = nms(rows[None, :, None], rows[None, None] + 1, scores.cpu().numpy(), DISTINCT_IOU, SPANS)
    index = torch.from_numpy(picked.clip(0)).to(scores.device)
    unused = torch.from_numpy(picked < 0).to(scores.device)
    spans = cells_to_spans(torch.stack([index // size, index % size], dim=-1), lengths)
    return spans, scores.flatten(1).gather(1, index).masked_fill(unused, -torch.inf)
