"""The 2D-TAN head."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

import torch
from annotated_types import Interval
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.api import Batch, Count, Fraction, Head, Inputs, Prediction, Target, TextEncoder, UserError
from vtgbench.api.renaming import load_renamed
from vtgbench.api.spans import cell_edges, iou, stretch, take
from vtgbench.plugins.heads.tan.adjacent import AdjacentNetwork
from vtgbench.plugins.heads.tan.moments import MomentMap

RENAMES = [
    ("^video_input", "frame_layer.vis_conv"),
    (r"^moments\.layers\.(\d+)_", r"prop_layer.layers.\1."),
    ("^lstm", "fusion_layer.textual_encoder"),
    ("^sentence_output", "fusion_layer.tex_linear"),
    ("^moment_output", "fusion_layer.vis_conv"),
    (r"^adjacent\.layers\.(\d+)\.convolution", r"map_layer.convs.\1"),
    ("^score", "pred_layer"),
]
NO_WORD = "unknownword0"  # in no list of word vectors


class TAN(Head):
    """2D-TAN: lays all candidate moments on a 2D map, and scores them with convolutions over their neighbours.

    "Learning 2D Temporal Adjacent Networks for Moment Localization with Natural Language", Zhang et al., AAAI 2020.
    """

    graph_safe = True
    fit_in_state_dict = True
    cells: Tensor

    def __init__(
        self,
        inputs: Inputs,
        *,
        width: Count = 512,
        clips: Annotated[int, Interval(ge=2, le=256)] = 64,
        rows: Count = 256,
        centred: bool = True,
        variant: Literal["pool", "conv"] = "pool",
        kernel: Annotated[int, Interval(ge=1, le=17)] = 9,
        layers: Count = 4,
        min_iou: Fraction = 0.5,
        max_iou: Fraction = 1.0,
        authors_words: Literal["no", "yes", "but-the-full-stop"] = "no",
    ) -> None:
        """Settings:

        width: the hidden size.
        rows, clips: a video is resampled to `rows`, which are averaged into `clips`, the side of the map.
        centred: resample at each row's centre. The authors' code shows the video half a row early.
        variant: whether a moment's features are max-pooled or convolved from its clips.
        kernel, layers: the size and number of the convolutions over the map.
        min_iou, max_iou: the IoUs with the label at which a moment's target is 0 and 1.
        authors_words: split sentences at spaces alone, as the authors do, perhaps after dropping the full stop.
        """
        super().__init__(inputs)
        if clips.bit_count() != 1 or rows % clips:
            raise UserError(f"head.clips must be a power of two that divides head.rows ({rows}), and is {clips}.")
        if kernel % 2 == 0 or min_iou >= max_iou:
            raise UserError("2D-TAN needs an odd head.kernel, and head.min_iou below head.max_iou.")
        self.clips, self.rows, self.centred, self.authors_words = clips, rows, centred, authors_words
        self.min_iou, self.max_iou = min_iou, max_iou
        self.pooled_rows = clips
        self.video_input = nn.Linear(inputs.video_dim, width)
        self.moments = MomentMap(clips, width, variant == "conv")
        self.lstm = nn.LSTM(inputs.text_dim, width, 3, batch_first=True)
        self.sentence_output = nn.Linear(width, width)
        self.moment_output = nn.Linear(width, width)
        self.adjacent = AdjacentNetwork(self.moments.cells, width, kernel, layers)
        self.score = nn.Linear(width, 1)
        self.register_buffer("cells", torch.from_numpy(self.moments.cells), persistent=False)

    def rewrite(self, sentence: str) -> str:
        """Under `authors_words`, make a word unknown if it has punctuation attached, as splitting at spaces does."""
        if self.authors_words == "no":
            return sentence
        if self.authors_words == "but-the-full-stop":
            sentence = sentence.strip().removesuffix(".")
        return " ".join(word if re.fullmatch(r"\w+([-/]\w+)*|\W", word) else NO_WORD for word in sentence.split())

    def adopt(self, weights: Mapping[str, Tensor], encoder: TextEncoder | None) -> None:
        if encoder is not None and any(parameter.requires_grad for parameter in encoder.parameters()):
            raise UserError("It needs the frozen word vectors it was trained on: text=glove text.unknown=zero.")
        load_renamed(self, weights, RENAMES)

    def logits(self, batch: Batch) -> Tensor:
        """Return the logits [B, P] of the P moments in `cells`."""
        rows = stretch(self.video_input(batch.video).relu(), batch.video_mask, self.rows, self.centred)
        clips = rows.unflatten(1, (self.clips, -1)).mean(2)  # [B, N, D]
        moments = self.moment_output(self.moments(clips))  # [B, P, D]
        last_state = take(self.lstm(batch.text.words)[0], batch.text.mask.sum(1, keepdim=True) - 1)  # [B, 1, D]
        fused = functional.normalize((self.sentence_output(last_state) * moments).float(), dim=-1)
        return self.score(self.adjacent(fused))[..., 0].float()

    def loss(self, batch: Batch, target: Target) -> Tensor:
        overlaps = iou(cell_edges(self.cells) / self.clips, target.window[:, None])
        scaled_iou = ((overlaps - self.min_iou) / (self.max_iou - self.min_iou)).clamp(0, 1)
        return functional.binary_cross_entropy_with_logits(self.logits(batch), scaled_iou)

    def predict(self, batch: Batch) -> Prediction:
        logits = self.logits(batch)
        ranked, order = logits.sort(dim=1, descending=True, stable=True)
        scores = logits.new_full((len(logits), self.clips, self.clips), -torch.inf)
        scores[:, self.cells[:, 0], self.cells[:, 1]] = logits.sigmoid()
        spans = cell_edges(self.cells[order]) / self.clips
        return Prediction(spans, ranked.sigmoid(), map=scores, map_cells=torch.full_like(order[:, 0], self.clips))
