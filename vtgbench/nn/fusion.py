"""Fusing a video with the words of its query."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.nn.layers import Dropout


def _xavier(*shape: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(shape)))


def _masked_softmax(scores: Tensor, mask: Tensor, dim: int) -> Tensor:
    return scores.masked_fill(~mask, -torch.inf).softmax(dim)


class CQAttention(nn.Module):
    """VSLNet's context-query attention, followed by its concatenation with the pooled sentence."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.context_weight = _xavier(width, 1)
        self.word_weight = _xavier(width, 1)
        self.product_weight = _xavier(1, 1, width)
        self.pool_weight = _xavier(width, 1)
        self.mix = nn.Linear(4 * width, width)
        self.join = nn.Linear(2 * width, width)
        self.dropout = Dropout(dropout)

    def forward(self, context: Tensor, mask: Tensor, words: Tensor, word_mask: Tensor) -> Tensor:
        """Fuse the context [B, N, D] with the words [B, L, D] into [B, N, D]."""
        c, q = self.dropout(context), self.dropout(words)
        similarity = c @ (q * self.product_weight + self.context_weight.T).mT + (q @ self.word_weight).mT  # [B, N, L]
        over_words = _masked_softmax(similarity, word_mask[:, None], dim=2)
        over_context = _masked_softmax(similarity, mask[..., None], dim=1)
        c2q = over_words @ words  # context-to-query attention, [B, N, D]
        q2c = over_words @ (over_context.mT @ context)  # query-to-context attention, [B, N, D]
        mixed = self.mix(torch.cat([context, c2q, context * c2q, context * q2c], dim=-1))
        sentence = _masked_softmax(words @ self.pool_weight, word_mask[..., None], dim=1).mT @ words  # [B, 1, D]
        # `join` on [mixed, sentence], without repeating the sentence N times.
        context_half, sentence_half = self.join.weight.chunk(2, dim=1)
        return functional.linear(mixed, context_half) + functional.linear(sentence, sentence_half, self.join.bias)
