"""VSLNet's fusion of video and words, its highlight loss and its decoding, which EMB and GPRank inherit."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.api import Prediction
from vtgbench.api.spans import best_cell, cells_to_spans, grid_mask, range_mask
from vtgbench.nn.layers import Dropout

HIGHLIGHT_MARGIN = 0.1
HIGHLIGHT_POSITIVE_WEIGHT = 2.0


def _xavier(*shape: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(shape)))


def _softmax(scores: Tensor, mask: Tensor, dim: int) -> Tensor:
    return scores.masked_fill(~mask, -torch.inf).softmax(dim)


class Fuser(nn.Module):
    """Context-query attention, joined with the pooled sentence."""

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
        """[B, N, D] with its mask, [B, L, D] with its mask -> [B, N, D]."""
        c, q = self.dropout(context), self.dropout(words)
        scores = c @ (q * self.product_weight + self.context_weight.T).mT + (q @ self.word_weight).mT
        over_words = _softmax(scores, word_mask[:, None], dim=2)
        over_context = _softmax(scores, mask[..., None], dim=1)
        told = over_words @ words
        recalled = over_words @ (over_context.mT @ context)
        mixed = self.mix(torch.cat([context, told, context * told, context * recalled], dim=-1))
        sentence = _softmax(words @ self.pool_weight, word_mask[..., None], dim=1).mT @ words
        for_rows, for_sentence = self.join.weight.chunk(2, dim=1)
        return functional.linear(mixed, for_rows) + functional.linear(sentence, for_sentence, self.join.bias)


def highlight_loss(logits: Tensor, mask: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """Weighted BCE over real rows [B, T]. Rows `first` to `last` [B], and a margin, are the positives."""
    margin = (HIGHLIGHT_MARGIN * (last - first + 1)).round().long()
    positive = range_mask(first - margin, last + margin, mask.shape[1])
    weight = torch.where(positive, HIGHLIGHT_POSITIVE_WEIGHT, 1.0) * mask
    losses = functional.binary_cross_entropy_with_logits(logits.float(), positive.float(), weight, reduction="sum")
    return losses / mask.sum()


def joint_scores(logits: Tensor) -> Tensor:
    """Start and end logits [B, 2, T] -> [B, T, T]: log Ps(i) + log Pe(j)."""
    start, end = logits.log_softmax(-1).unbind(1)
    return start[:, :, None] + end[:, None]


def best_span(log_scores: Tensor, mask: Tensor) -> Prediction:
    valid, lengths = grid_mask(mask), mask.sum(1)
    cell, score = best_cell(log_scores, valid)
    scores = log_scores.exp().masked_fill(~valid, -torch.inf)
    return Prediction(cells_to_spans(cell[:, None], lengths), score.exp()[:, None], map=scores, map_cells=lengths)
