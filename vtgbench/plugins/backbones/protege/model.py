"""The model that ProTéGé pre-trains: two BERT-style encoders under a similarity grid."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vtgbench.api import (
    Batch,
    Corpus,
    Count,
    Head,
    Inputs,
    NonNegative,
    Positive,
    Prediction,
    Query,
    Target,
    Text,
    UserError,
)
from vtgbench.api.spans import best_cell, cells_to_spans, masked_mean, nearest_cell, take
from vtgbench.api.words import MAX_WORDS
from vtgbench.nn.attention import check_heads
from vtgbench.nn.layers import full_precision, gumbel
from vtgbench.plugins.backbones.protege.controls import control
from vtgbench.plugins.backbones.protege.encoders import Architecture, Encoder, VideoEncoder
from vtgbench.plugins.backbones.protege.grid import Grid, contrast
from vtgbench.plugins.backbones.protege.sampling import clean, sample_queries


@dataclass(frozen=True)
class Objective:
    """The weight of each loss, and their constants."""

    ce: NonNegative = 1.0
    dist: NonNegative = 1.0
    inter: NonNegative = 1.0
    intra: NonNegative = 1.0
    logit_scale: Positive = 30.0
    temperature: Positive = 1.0
    top_proposals: Count = 3
    noise: NonNegative = 1.0  # the scale of the Gumbel noise in `inter`


def _windows(values: Tensor, size: int, stride: int) -> Tensor:
    """Cut [B, T, ...] into sliding windows [B * windows, size, ...]. The last is padded with zeros."""
    count = math.ceil(max(values.shape[1] - size, 0) / stride) + 1
    padding = values.new_zeros(len(values), (count - 1) * stride + size - values.shape[1], *values.shape[2:])
    return torch.cat([values, padding], dim=1).unfold(1, size, stride).movedim(-1, 2).flatten(0, 1)


def _encoded(batch: Batch, clips: Tensor, query: Tensor) -> Batch:
    return replace(batch, video=clips, text=Text(query[:, None], batch.text.mask[:, :1], query))


class ProtegeModel(Head):
    """The video and text encoders with their pre-training task. The harness trains it like any head."""

    graph_safe = True
    fit_in_state_dict = True
    resamples = True

    def __init__(self, inputs: Inputs, config: Architecture, objective: Objective, max_query_seconds: float) -> None:
        super().__init__(inputs)
        check_heads(config.width, config.heads)
        if not (objective.ce or objective.dist or objective.inter or objective.intra):
            raise UserError("All four of ProTéGé's losses have weight 0, which would leave its weights random.")
        self.max_clips, self.objective, self.max_query_seconds = config.max_clips, objective, max_query_seconds
        self.video_encoder = VideoEncoder(inputs.video_dim, config)
        self.text_encoder = Encoder(inputs.text_dim, MAX_WORDS, config)
        self.trimmed, self.control = config.task == "trimmed", control(config.task, config.width)

    def examples(self, corpus: Corpus, rng: np.random.Generator) -> Iterable[Query]:
        return sample_queries(corpus, rng, self.max_clips, self.max_query_seconds, self.trimmed)

    def rewrite(self, sentence: str) -> str:
        return clean(sentence)

    def query(self, batch: Batch) -> Tensor:
        """Return the sentence's vector q [B, width]."""
        return masked_mean(self.text_encoder(batch.text.words, batch.text.mask), batch.text.mask)

    def loss(self, batch: Batch, target: Target) -> dict[str, Tensor]:
        clips, query = self.video_encoder(batch.video, batch.video_mask), self.query(batch)
        if self.control is not None:
            return {"span": cast(Tensor, self.control.loss(_encoded(batch, clips, query), target))}
        if self.trimmed:  # the window is the moment, so only whole clips can be told distances
            with full_precision():
                video = functional.normalize(masked_mean(clips, batch.video_mask).float())
                return {"clip": contrast(functional.normalize(query.float()), video, 1 / self.objective.logit_scale)}
        label = nearest_cell(target.window, batch.video_mask.sum(1))
        w, terms = self.objective, {}
        with full_precision():
            grid = Grid(clips, batch.video_mask, query)
            if w.ce:
                terms["ce"] = w.ce * grid.cross_entropy(label, w.logit_scale)
            if w.dist:
                terms["dist"] = w.dist * grid.distance(label)
            if w.inter:
                terms["inter"] = w.inter * grid.inter_video(w.noise * gumbel(grid.scores), w.logit_scale, w.temperature)
            if w.intra:
                terms["intra"] = w.intra * grid.intra_video(w.top_proposals, w.temperature)
        return terms

    def encode(self, video: Tensor, mask: Tensor, stride: int) -> Tensor:
        """Encode videos of any length [B, T, D] as [B, T, width], averaging windows that start every `stride`.

        Positions restart in each window. A video's last window is the first that reaches its end.
        """
        size, length = self.max_clips, video.shape[1]
        if length <= size:
            return self.video_encoder(video, mask)
        positions = _windows(torch.arange(length, device=video.device)[None], size, stride)  # [windows, size]
        real = _windows(mask, size, stride)
        adds_clips = real[:, size - stride] | (positions[:, 0] == 0).repeat(len(video))  # [B * windows]
        is_empty = ~real[:, :1]  # unmask such a window, or its softmax would be NaN
        encoded = self.video_encoder(_windows(video, size, stride), real | is_empty)
        weights = (real & adds_clips[:, None])[..., None]
        parts = torch.cat([encoded, torch.ones_like(encoded[..., :1])], dim=-1) * weights  # the ones count windows
        parts = parts.reshape(len(video), -1, parts.shape[-1])
        sums = parts.new_zeros(len(video), length, parts.shape[-1]).index_add(1, positions.flatten(), parts)
        return sums[..., :-1] / sums[..., -1:].clamp(min=1)

    def predict(self, batch: Batch) -> Prediction:
        """Predict with the grid alone: the best cell of any half-overlapping window."""
        size, stride, videos = self.max_clips, self.max_clips // 2, len(batch.video)
        clips = self.encode(batch.video, batch.video_mask, stride)
        if self.control is not None:
            return self.control.predict(_encoded(batch, clips, self.query(batch)))
        clips = _windows(clips, size, stride)
        query = self.query(batch).repeat_interleave(len(clips) // videos, dim=0)
        grid = Grid(clips, _windows(batch.video_mask, size, stride), query)
        cells, scores = best_cell(grid.scores, grid.valid)
        score, window = scores.view(videos, -1).max(1, keepdim=True)
        cell = take(cells.view(videos, -1, 2), window) + stride * window[..., None]
        return Prediction(cells_to_spans(cell, batch.video_mask.sum(1)), score)
