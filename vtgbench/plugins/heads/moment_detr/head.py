"""The Moment-DETR head."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vtgbench.api import (
    Batch,
    Count,
    Group,
    Head,
    Inputs,
    NonNegative,
    Positive,
    Prediction,
    Rate,
    Target,
    TextEncoder,
    UserError,
)
from vtgbench.api.renaming import load_renamed
from vtgbench.api.spans import from_centres, take
from vtgbench.nn.attention import key_bias
from vtgbench.nn.detr import losses
from vtgbench.nn.detr.transformer import Transformer
from vtgbench.nn.layers import Dropout, pad_to, sinusoids

MAX_WORDS = 32
RENAMES = [
    (r"^video_input", "input_vid_proj"),
    (r"^word_input", "input_txt_proj"),
    (r"proj\.0\.", "proj.0.LayerNorm."),
    (r"proj\.2\.", "proj.0.net.1."),
    (r"proj\.4\.", "proj.1.LayerNorm."),
    (r"proj\.6\.", "proj.1.net.1."),
    (r"\.(encoder|decoder)\.", r".\1.layers."),
    *((rf"norms\.{index}", f"norm{index + 1}") for index in range(3)),
    (r"^transformer\.norm", "transformer.decoder.norm"),
    *((rf"^boxes\.{2 * index}", f"span_embed.layers.{index}") for index in range(3)),
    ("^classes", "class_embed"),
    ("^queries", "query_embed.weight"),
    ("^saliency", "saliency_proj"),
]
UNUSED = "^txt_position_embed|^contrastive_align"


class DETROutput(NamedTuple):
    """The Q moment queries' predictions after each decoder layer, and the encoder's saliency."""

    boxes: Tensor  # [layers, B, Q, 2], centre and width
    logits: Tensor  # [layers, B, Q, 2], foreground and background
    saliency: Tensor  # [B, T]


def _projection(inputs: int, width: int, dropout: float) -> nn.Sequential:
    first = nn.LayerNorm(inputs), Dropout(dropout), nn.Linear(inputs, width), nn.ReLU()
    return nn.Sequential(*first, nn.LayerNorm(width), Dropout(dropout), nn.Linear(width, width))


class MomentDETR(Head):
    """Moment-DETR: a Transformer that detects a query's moments as a set, and rates each clip's saliency.

    "QVHighlights: Detecting Moments and Highlights in Videos via Natural Language Queries", Lei et al., NeurIPS 2021.
    """

    graph_safe = True
    fit_in_state_dict = True
    decoding_settings = ("snap_seconds",)
    gpu_batch = 512

    def __init__(
        self,
        inputs: Inputs,
        *,
        width: Count = 256,
        heads: Count = 8,
        layers: Count = 2,
        queries: Count = 10,
        dropout: Rate = 0.1,
        input_dropout: Rate = 0.5,
        saliency_weight: NonNegative = 1.0,
        snap_seconds: Positive | None = None,
    ) -> None:
        """Settings:

        width, heads, layers: the hidden size, the number of attention heads, and the depth of encoder and decoder.
        queries: the number of moments that it predicts.
        dropout, input_dropout: the dropout rates in the Transformer and in the input projections.
        saliency_weight: the weight of the saliency loss.
        snap_seconds: round predicted times to multiples of this.
        """
        super().__init__(inputs)
        self.width, self.saliency_weight, self.snap_seconds = width, saliency_weight, snap_seconds
        self.video_input = _projection(inputs.video_dim + 2, width, input_dropout)
        self.word_input = _projection(inputs.text_dim, width, input_dropout)
        self.transformer = Transformer(width, heads, layers, dropout)
        self.queries = nn.Parameter(torch.randn(queries, width))
        self.boxes = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2)
        )
        self.classes = nn.Linear(width, 2)
        self.saliency = nn.Linear(width, 1)

    def parameter_groups(self) -> list[Group]:
        return [Group(list(self.parameters()))]  # the authors decay biases and gains too

    def adopt(self, weights: Mapping[str, Tensor], encoder: TextEncoder | None) -> None:
        if encoder is not None and any(parameter.requires_grad for parameter in encoder.parameters()):
            raise UserError("It needs the frozen text encoder that it was trained on: text=tower text.pieces=true.")
        load_renamed(self, weights, RENAMES, UNUSED)

    def detect(self, batch: Batch) -> DETROutput:
        """Run the Transformer over the video's rows and the words."""
        rows, lengths = batch.video.shape[1], batch.video_mask.sum(1, keepdim=True)
        indices = torch.arange(rows, device=lengths.device)
        edges = torch.stack([indices / lengths, (indices + 1) / lengths], dim=-1)  # temporal endpoint features
        words, word_mask = batch.text.words[:, :MAX_WORDS].float(), batch.text.mask[:, :MAX_WORDS]
        words = self.word_input(words / (words.norm(dim=-1, keepdim=True) + 1e-5))
        x = torch.cat([self.video_input(torch.cat([batch.video, edges], dim=-1)), words], dim=1)  # [B, T + L, D]
        positions = pad_to(sinusoids(2 * math.pi * edges[..., 1], self.width), x.shape[1])  # none for words
        bias = key_bias(torch.cat([batch.video_mask, word_mask], dim=1))
        encoded, states = self.transformer(x, positions, bias, self.queries)
        saliency = self.saliency(encoded[:, :rows])[..., 0].float()
        return DETROutput(self.boxes(states).float().sigmoid(), self.classes(states).float(), saliency)

    def loss(self, batch: Batch, target: Target) -> dict[str, Tensor]:
        assert target.windows is not None and target.window_mask is not None
        output = self.detect(batch)
        saliency = losses.saliency_loss(output.saliency, *losses.saliency_pairs(target, batch.video_mask))
        terms = losses.set_losses(output.boxes, output.logits, target.windows, target.window_mask)
        return terms | {"saliency": self.saliency_weight * saliency}

    def predict(self, batch: Batch) -> Prediction:
        output = self.detect(batch)
        scores, order = output.logits[-1].softmax(-1)[..., 0].sort(dim=1, descending=True, stable=True)
        spans = take(from_centres(output.boxes[-1]), order).clamp(0, 1)
        if self.snap_seconds:
            step = self.snap_seconds / batch.duration[:, None, None].double()
            spans = ((spans / step).round() * step).clamp(max=1)
        return Prediction(spans, scores, output.saliency)
