"""Grounding without training, by the cosine between the sentence and each frame in an image-text space."""

import torch
from torch import Tensor
from torch.nn import functional

from vtgbench.api import Backbone, Batch, Dataset, Head, Inputs, Prediction, TextEncoder, UserError
from vtgbench.api.spans import cell_edges, cells_to_spans, grid_mask, iou, masked_mean

SPANS = 10  # as many as any metric reads
DISTINCT_IOU = 0.5
TOGETHER = "Use backbone=frames text=tower, with one model."


class Similarity(Head):
    """A span's score is the area under the standardised cosines, with the video's length as 1.

    The best span thus takes in the frames that suit the sentence better than the video's average does.
    """

    supervision = "none"
    fit_in_state_dict = True

    def __init__(self, inputs: Inputs, *, same_space: bool = False) -> None:
        """`same_space` vouches that features extracted elsewhere are of the text tower's model."""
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
            raise UserError(f"{reason}, and this text encoder has none in common with pictures. {TOGETHER}")
        if image is None:
            foreign = backbone is not None and not backbone.extracts
            if not (foreign and self.same_space):
                hint = f" If the features are from {text.name}, add head.same_space=true." if foreign else ""
                raise UserError(f"{reason}, and this backbone is not known to share the text's. {TOGETHER}{hint}")
        elif image.digest != text.digest:
            raise UserError(f"{reason}, and {image.name} is not {text.name}. Leave text.model out.")

    def predict(self, batch: Batch) -> Prediction:
        mask, lengths = batch.video_mask, batch.video_mask.sum(1)
        cosines = functional.cosine_similarity(batch.video, batch.text.sentence[:, None], dim=-1) * mask
        wide = cosines.double()[..., None]  # so that rounding, which depends on the padding, decides no ranking
        centred = (wide - masked_mean(wide, mask)[:, None]) * mask[..., None]
        standard = (centred / masked_mean(centred**2, mask)[:, None].sqrt().clamp(min=1e-6))[..., 0]
        ends = standard.cumsum(1) / lengths[:, None]
        starts = functional.pad(ends[:, :-1], (1, 0))
        scores = (ends[:, None] - starts[:, :, None]).float().masked_fill(~grid_mask(mask), -torch.inf)
        spans, best = _distinct(scores, lengths)
        return Prediction(spans, best, cosines, map=scores, map_cells=lengths)


def _distinct(scores: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The best cells [B, T, T] that overlap no better one much; the map's top cells are all but the same span."""
    cells = torch.triu_indices(*scores.shape[1:], device=scores.device)
    left, spans = scores[:, cells[0], cells[1]], cell_edges(cells.T)
    found = []
    for _ in range(SPANS):
        score, index = left.max(1)
        found.append((cells.T[index], score))
        left = left.masked_fill(iou(spans, spans[index, None]) > DISTINCT_IOU, -torch.inf)
    chosen, best = (torch.stack(column, dim=1) for column in zip(*found, strict=True))
    return cells_to_spans(chosen, lengths), best
