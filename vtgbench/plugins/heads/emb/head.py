"""The EMB head. GPRank overrides the small methods that are marked as its hooks."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vtgbench.api import Batch, Count, Group, Head, Inputs, NonNegative, Prediction, Rate, Target, TextEncoder
from vtgbench.api.spans import cell_edges, iou, nearest_cell, take
from vtgbench.nn.attention import check_heads
from vtgbench.nn.boundaries import best_span, highlight_loss, joint_scores
from vtgbench.nn.fusion import CQAttention
from vtgbench.nn.layers import Dropout, sinusoids, xavier
from vtgbench.nn.recurrent import Bidirectional
from vtgbench.plugins.heads.emb.checkpoint import adopt_emb
from vtgbench.plugins.heads.emb.encoder import FrameEncoder, FrameStages, ProposalEncoder
from vtgbench.plugins.heads.emb.losses import Bounds, boundary_loss, ranking_loss, threshold
from vtgbench.plugins.heads.emb.proposals import Proposals, Ranker


class Frames(NamedTuple):
    """The frame branch's output, which is all that prediction needs."""

    stages: FrameStages
    words: Tensor  # [B, L, D], as projected, without positions
    highlight: Tensor  # [B, T], logits
    end_states: Tensor  # [B, T, D]
    logits: Tensor  # [B, 2, T], for start and end; -inf on padding


class Boundary(nn.Module):
    """A BiLSTM over the previous states, and a classifier that also reads the fused frames."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = Bidirectional(nn.LSTM, width, width)
        self.project = nn.Linear(2 * width, width)
        self.classify = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, previous: Tensor, fused: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        states = self.project(self.lstm(previous, mask))
        return states, self.classify(torch.cat([states, fused], dim=-1))[..., 0]


class EMB(Head):
    graph_safe = True
    fit_in_state_dict = True
    gpu_batch = 512

    def __init__(
        self,
        inputs: Inputs,
        *,
        width: Count = 128,
        heads: Count = 8,
        dropout: Rate = 0.2,
        highlight_weight: NonNegative = 5.0,
        rank_weight: NonNegative = 1.0,
        authors_ends: bool = True,
    ) -> None:
        super().__init__(inputs)
        check_heads(width, heads)
        self.width, self.authors_ends = width, authors_ends
        self.highlight_weight, self.rank_weight = highlight_weight, rank_weight
        self.dropout = Dropout(dropout)
        self.video_input = nn.Linear(inputs.video_dim, width)
        self.word_input = nn.Linear(inputs.text_dim, width)
        self.frame_encoder = FrameEncoder(width, heads, dropout)
        self.proposal_encoder = ProposalEncoder(width, heads, dropout)
        self.frame_fuser = CQAttention(width, dropout)
        self.proposal_fuser = CQAttention(width, dropout)
        self.highlight = nn.Linear(width, 1)
        self.start = Boundary(width)
        self.end = Boundary(width)
        self.ranker = Ranker(width)
        self.apply(xavier)

    def parameter_groups(self) -> list[Group]:
        """The authors exempt biases and the guides' gains from decay, but not the other layer norms' gains."""
        exempt = {name: "bias" in name or "guide.norm" in name for name, _ in self.named_parameters()}
        return [
            Group([p for name, p in self.named_parameters() if exempt[name] != decay], decay) for decay in (True, False)
        ]

    def frames(self, batch: Batch) -> Frames:
        mask, word_mask = batch.video_mask, batch.text.mask
        video = self.video_input(self.dropout(batch.video))
        words = self.word_input(self.dropout(batch.text.words))
        v0, w0 = (x + sinusoids(torch.arange(x.shape[1], device=x.device), self.width) for x in (video, words))
        stages = self.frame_encoder(v0, mask, w0, word_mask)
        fused = self.frame_fuser(stages.v3, mask, self.words_to_fuse(stages.words, words), word_mask).relu()
        highlight = self.highlight(fused)
        fused = fused * highlight.sigmoid()
        start_states, start = self.start(fused, fused, mask)
        end_states, end = self.end(start_states, fused, mask)
        logits = torch.stack([start, end], dim=1).float().masked_fill(~mask[:, None], -torch.inf)
        return Frames(stages, words, highlight[..., 0], end_states, logits)

    def rank(self, batch: Batch, frames: Frames, proposals: Proposals) -> Tensor:
        """Logits [B, P]. Only training needs them."""
        p0 = self.proposal_features(batch, frames.stages.v0, proposals)
        p3, words = self.proposal_encoder(p0, proposals, frames.stages, batch.text.mask)
        fused = self.proposal_fuser(p3, proposals.mask, self.words_to_fuse(words, frames.words), batch.text.mask)
        return self.ranker(fused.relu(), proposals).float()

    def loss(self, batch: Batch, target: Target) -> dict[str, Tensor]:
        frames, proposals = self.frames(batch), Proposals(batch.video_mask)
        ranks = self.rank(batch, frames, proposals)
        label, gate = nearest_cell(target.window, batch.video_mask.sum(1)), threshold(target.progress)

        overlaps = iou(cell_edges(proposals.cells), cell_edges(label)[:, None])
        eligible = proposals.mask & (overlaps >= gate)
        best = ranks.detach().masked_fill(~eligible, -torch.inf).argmax(1, keepdim=True)
        pseudo = torch.where(eligible.any(1, keepdim=True), take(proposals.cells, best)[:, 0], label)
        if self.authors_ends:  # their code compares an exclusive end with an inclusive one
            pseudo = cell_edges(pseudo).long()
        bounds, terms = self.extend(batch, frames, label, gate, Bounds(label, label).widened(pseudo))

        last = (bounds.low if self.authors_ends else bounds.high)[:, 1]
        highlight = highlight_loss(frames.highlight, batch.video_mask, bounds.low[:, 0], last)
        return {
            "bound": boundary_loss(frames.logits, bounds),
            "highlight": self.highlight_weight * highlight,
            "rank": self.rank_weight * ranking_loss(ranks, overlaps, proposals.mask),
            **terms,
        }

    def predict(self, batch: Batch) -> Prediction:
        return best_span(self.span_scores(self.frames(batch)), batch.video_mask)

    def adopt(self, weights: Mapping[str, Tensor], encoder: TextEncoder | None) -> None:
        adopt_emb(self, weights, encoder)

    # GPRank's hooks

    def words_to_fuse(self, encoded: Tensor, projected: Tensor) -> Tensor:
        return encoded

    def proposal_features(self, batch: Batch, v0: Tensor, proposals: Proposals) -> Tensor:
        return proposals.pool(v0)

    def extend(
        self, batch: Batch, frames: Frames, label: Tensor, gate: Tensor, bounds: Bounds
    ) -> tuple[Bounds, dict[str, Tensor]]:
        """The bounds to train on, and further terms of the loss."""
        return bounds, {}

    def span_scores(self, frames: Frames) -> Tensor:
        """[B, T, T]: log Ps(i) + log Pe(j)."""
        return joint_scores(frames.logits)
