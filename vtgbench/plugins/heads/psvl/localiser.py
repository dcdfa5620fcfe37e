"""PSVL's localiser. Padding enters its batch norms and convolutions, so its length is part of the model."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.nn.attention import MultiHeadAttention, attend, check_heads, key_bias
from vtgbench.nn.layers import Dropout, pad_to
from vtgbench.nn.recurrent import Bidirectional

BLOCKS, NON_LOCAL_LAYERS, NON_LOCAL_HEADS = 3, 2, 4


class CrossModalBlock(nn.Module):
    """Cross-modal attention with one head: x + ReLU(BatchNorm(Conv(Attention(x, memory)))).

    Everything around the softmax is linear, so the weights are applied to the words, which are few, and not to
    the video's rows.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = MultiHeadAttention(width, 1)
        self.convolution = nn.Conv1d(width, width, 3, padding=1)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        """Update `x` [B, N, D] from `memory` [B, M, D], whose mask is [B, M]."""
        query_weight, key_weight, _ = self.attention.in_proj_weight.chunk(3)
        query_bias = self.attention.in_proj_bias.chunk(3)[0]  # the keys' bias adds the same to every score
        bias, scale = key_bias(mask)[:, 0], x.shape[-1] ** -0.5
        if memory.shape[1] < x.shape[1]:  # apply the projections and the convolution's taps to `memory`
            keys = scale * functional.linear(memory, key_weight)
            weights = (x @ (keys @ query_weight).mT + (keys @ query_bias)[:, None] + bias).softmax(-1)  # [B, N, M]
            taps = functional.linear(self._values(memory), self.convolution.weight.permute(2, 0, 1).flatten(0, 1))
            mixed = _neighbours(weights) @ taps.view(len(x), -1, x.shape[-1])
        else:  # apply them to `x`
            queries = scale * functional.linear(x, query_weight, query_bias)
            weights = (queries @ key_weight @ memory.mT + bias).softmax(-1)
            mixed = functional.linear(_neighbours(self._values(weights @ memory)), self.convolution.weight.flatten(1))
        return x + self.norm(mixed.flatten(0, 1) + cast(Tensor, self.convolution.bias)).view_as(x).relu()

    def _values(self, states: Tensor) -> Tensor:
        """Apply the attention's value and output projections."""
        weight, bias = self.attention.in_proj_weight.chunk(3)[2], self.attention.in_proj_bias.chunk(3)[2]
        return self.attention.out_proj(functional.linear(states, weight, bias))


def _neighbours(values: Tensor) -> Tensor:
    """Join each of `values` [B, N, D] with those before and after it, giving [B, N, D * 3]."""
    padded = functional.pad(values, (0, 0, 1, 1))
    return torch.stack([padded[:, :-2], values, padded[:, 2:]], dim=-1).flatten(2)


class NonLocal(nn.Module):
    """A non-local block: self-attention over the video with a residual connection."""

    def __init__(self, width: int) -> None:
        super().__init__()
        check_heads(width, NON_LOCAL_HEADS)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """Update `x` [B, T, D]."""
        key, value = self.key_value(x).chunk(2, dim=-1)
        return x + attend(self.query(x), key, value, key_bias(mask), NON_LOCAL_HEADS)


class Localiser(nn.Module):
    """Regresses a span from a video and a query, through GRUs, cross-modal attention and temporal attention."""

    def __init__(self, video_dim: int, text_dim: int, width: int, dropout: float) -> None:
        super().__init__()
        self.word_gru, self.video_gru = Bidirectional(nn.GRU, text_dim, width), Bidirectional(nn.GRU, video_dim, width)
        self.word_input, self.video_input = nn.Linear(2 * width, width), nn.Linear(video_dim + 2 * width, width)
        self.dropout = Dropout(dropout)
        self.s_fusor, self.v_fusor, self.cv_fusor = (
            nn.ModuleList(CrossModalBlock(width) for _ in range(BLOCKS)) for _ in range(3)
        )
        self.non_local = nn.ModuleList(NonLocal(width) for _ in range(NON_LOCAL_LAYERS))
        self.pool = nn.Sequential(nn.Linear(width, width // 2, False), nn.Tanh(), nn.Linear(width // 2, 1, False))
        self.regress = nn.Sequential(
            nn.Linear(width, width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2), nn.ReLU()
        )

    def forward(
        self, video: Tensor, mask: Tensor, words: Tensor, word_mask: Tensor, rows: int
    ) -> tuple[Tensor, Tensor]:
        """Return the span [B, 2] and the attention [B, T]. The cross-modal blocks see the video padded to `rows`."""
        q = self.dropout(self.word_input(self.word_gru(words, word_mask)).relu())
        x = self.video_input(torch.cat([video, self.video_gru(video, mask)], dim=-1))
        padding = self.video_input.bias.to(x.dtype).expand(len(x), rows - x.shape[1], -1)
        x = self.dropout(torch.cat([x, padding], dim=1).relu())
        attended_words = q
        for block in self.s_fusor:
            attended_words = block(attended_words, x, pad_to(mask, rows))
        for blocks, memory in ((self.v_fusor, q), (self.cv_fusor, attended_words)):
            for block in blocks:
                x = block(x, memory, word_mask)
        x = x[:, : mask.shape[1]]
        for layer in self.non_local:
            x = layer(x, mask)
        attention = self.pool(x)[..., 0].float().masked_fill(~mask, -torch.inf).softmax(1)
        return self.regress((attention[:, None] @ x)[:, 0]).float(), attention
