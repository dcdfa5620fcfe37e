"""EMB's guided-attention encoder: eleven layers in a frame branch and a proposal branch."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vtgbench.nn.attention import key_bias
from vtgbench.plugins.heads.emb.attention import Attention, BoundaryGuided, ContentGuided
from vtgbench.plugins.heads.emb.proposals import Proposals

MASKED = -1e30


class FrameStages(NamedTuple):
    """The frame branch's states, named as in the table of docs/methods/emb.md."""

    v0: Tensor
    v1: Tensor
    v2: Tensor
    v3: Tensor
    w1: Tensor
    words: Tensor  # Wv'


class FrameEncoder(nn.Module):
    """The frame branch: self-attention, cross-attention between frames and words, and self-attention again."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.frames_first = ContentGuided(width, heads, dropout)
        self.words_first = Attention(width, heads, dropout)
        self.frames_to_words = ContentGuided(width, heads, dropout)
        self.words_to_frames = Attention(width, heads, dropout)
        self.frames_last = ContentGuided(width, heads, dropout)
        self.words_last = Attention(width, heads, dropout)

    def forward(self, v0: Tensor, mask: Tensor, w0: Tensor, word_mask: Tensor) -> FrameStages:
        """Encode the frames V0 [B, T, D] and the words W0 [B, L, D]."""
        frame_bias, word_bias = key_bias(mask), key_bias(word_mask)
        v1 = self.frames_first(v0, mask, frame_bias)
        w1 = self.words_first(w0, word_bias)
        # In the authors' code a padded frame attends evenly to as many word slots as the batch's longest
        # sentence has. That reaches the proposals' boundary guides, and so the training, but no real frame.
        padded_bias = torch.where(word_mask.any(0), MASKED, -torch.inf)
        v2 = self.frames_to_words(v1, mask, torch.where(mask[:, None, :, None], word_bias, padded_bias), w1)
        words = self.words_last(self.words_to_frames(w1, frame_bias, v1), word_bias)
        return FrameStages(v0, v1, v2, self.frames_last(v2, mask, frame_bias), w1, words)


class ProposalEncoder(nn.Module):
    """The proposal branch: the same three stages, each guided by the frame branch's states."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.proposals_first = BoundaryGuided(width, heads, dropout)
        self.proposals_to_words = BoundaryGuided(width, heads, dropout)
        self.words_to_proposals = Attention(width, heads, dropout)
        self.proposals_last = BoundaryGuided(width, heads, dropout)
        self.words_last = Attention(width, heads, dropout)

    def forward(
        self, p0: Tensor, proposals: Proposals, stages: FrameStages, word_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Encode the proposals P0 [B, P, D], and return P3 [B, P, D] and the words Wp' [B, L, D]."""
        bias, word_bias = key_bias(proposals.mask), key_bias(word_mask)
        p1 = self.proposals_first(p0, proposals.boundaries(stages.v0), bias)
        p2 = self.proposals_to_words(p1, proposals.boundaries(stages.v1), word_bias, stages.w1)
        words = self.words_last(self.words_to_proposals(stages.w1, bias, p1), word_bias)
        return self.proposals_last(p2, proposals.boundaries(stages.v2), bias), words
