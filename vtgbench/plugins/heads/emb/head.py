"""The EMB head. D is its width, and P the number of proposals."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vtgbench.api import Batch, Count, Group, Head, Inputs, NonNegative, Prediction, Rate, Target, TextEncoder
from vtgbench.api.spans import cell_edges, iou, nearest_cell, take
from vtgbench.nn.attention import check_heads
from vtgbench.nn.boundaries import best_span, boundary_classifier, highlight_loss, joint_scores
from vtgbench.nn.fusion import CQAttention
from vtgbench.nn.layers import Dropout, sinusoids, xavier
from vtgbench.nn.recurrent import Bidirectional
from vtgbench.plugins.heads.emb.checkpoint import adopt_emb
from vtgbench.plugins.heads.emb.encoder import FrameEncoder, FrameStages, ProposalEncoder
from vtgbench.plugins.heads.emb.losses import Bounds, boundary_loss, ranking_loss, threshold
from vtgbench.plugins.heads.emb.proposals import Proposals, Ranker


class FrameOutputs(NamedTuple):
    """The frame branch's output, which is all that prediction needs."""

    stages: FrameStages
    words: Tensor  # [B, L, D], as projected, without positions
    highlight: Tensor  # [B, T], logits
    end_states: Tensor  # [B, T, D]
    logits: Tensor  # [B, 2, T], for start and end; -inf on padding


class BoundaryPredictor(nn.Module):
    """Predicts a start or an end: a BiLSTM, and a classifier that also reads the fused frames."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = Bidirectional(nn.LSTM, width, width)
        self.project = nn.Linear(2 * width, width)
        self.classify = boundary_classifier(width)

    def forward(self, previous: Tensor, fused: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the new states [B, T, D] and the logits [B, T], from the `previous` states."""
        states = self.project(self.lstm(previous, mask))
        return states, self.classify(torch.cat([states, fused], dim=-1))[..., 0]


class EMB(Head):
    """EMB: predicts a start and an end frame, and learns from boundaries that a proposal branch makes elastic.

    "Video Activity Localisation with Uncertainties in Temporal Boundary", Huang et al., ECCV 2022.
    """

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
        """Settings:

        width, heads, dropout: the hidden size, the number of attention heads and the dropout rate.
        highlight_weight, rank_weight: the weights of the highlight and proposal losses beside the boundary loss.
        authors_ends: keep two slips of the authors' code in the end of the pseudo boundary and of the highlight.
        """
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
        self.start = BoundaryPredictor(width)
        self.end = BoundaryPredictor(width)
        self.ranker = Ranker(width)
        self.apply(xavier)

    def parameter_groups(self) -> list[Group]:
        """Exempt biases and the guides' gains from decay, but not the other layer norms' gains, as the authors do."""
        decayed: list[nn.Parameter] = []
        exempt: list[nn.Parameter] = []
        for name, parameter in self.named_parameters():
            (exempt if "bias" in name or "guide.norm" in name else decayed).append(parameter)
        return [Group(decayed), Group(exempt, decay=False)]

    def frames(self, batch: Batch) -> FrameOutputs:
        """Run the frame branch: encode, fuse with the words, highlight, and score starts and ends."""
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
        return FrameOutputs(stages, words, highlight[..., 0], end_states, logits)

    def rank(self, batch: Batch, frames: FrameOutputs, proposals: Proposals) -> Tensor:
        """Run the proposal branch, which only training needs, and return its logits [B, P]."""
        p0 = self.proposal_features(batch, frames.stages.v0, proposals)
        p3, words = self.proposal_encoder(p0, proposals, frames.stages, batch.text.mask)
        fused = self.proposal_fuser(p3, proposals.mask, self.words_to_fuse(words, frames.words), batch.text.mask)
        return self.ranker(fused.relu(), proposals).float()

    def loss(self, batch: Batch, target: Target) -> dict[str, Tensor]:
        frames, proposals = self.frames(batch), Proposals(batch.video_mask)
        ranks = self.rank(batch, frames, proposals)
        label = nearest_cell(target.window, batch.video_mask.sum(1))  # [B, 2]
        min_iou = threshold(target.progress)

        # The pseudo boundaries are those of the best-ranked proposal that overlaps the label enough.
        overlaps = iou(cell_edges(proposals.cells), cell_edges(label)[:, None])
        eligible = proposals.mask & (overlaps >= min_iou)
        best = ranks.detach().masked_fill(~eligible, -torch.inf).argmax(1, keepdim=True)
        pseudo = torch.where(eligible.any(1, keepdim=True), take(proposals.cells, best)[:, 0], label)
        if self.authors_ends:  # their code compares an exclusive end with an inclusive one
            pseudo = cell_edges(pseudo).long()
        bounds, terms = self.extend(batch, frames, label, min_iou, Bounds(label, label).widened(pseudo))

        first = bounds.low[:, 0]
        last = bounds.low[:, 1] if self.authors_ends else bounds.high[:, 1]
        highlight = highlight_loss(frames.highlight, batch.video_mask, first, last)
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
        """Return the words [B, L, D] that the video is fused with."""
        return encoded

    def proposal_features(self, batch: Batch, v0: Tensor, proposals: Proposals) -> Tensor:
        """Return the proposals' input features [B, P, D], from the frames `v0` [B, T, D]."""
        return proposals.pool(v0)

    def extend(
        self, batch: Batch, frames: FrameOutputs, label: Tensor, min_iou: Tensor, bounds: Bounds
    ) -> tuple[Bounds, dict[str, Tensor]]:
        """Return the bounds to train on, and any further terms of the loss."""
        return bounds, {}

    def span_scores(self, frames: FrameOutputs) -> Tensor:
        """Return the log score of every span [B, T, T]: log Ps(i) + log Pe(j)."""
        return joint_scores(frames.logits)
