"""PSVL's localiser. Padding enters its batch norms and convolutions, so its length is part of the model."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.nn.attention import MultiHeadAttention, attend, check_heads, key_bias
from vtgbench.nn.layers import Dropout, pad_to
from vtgbench.nn.recurrent import Bidirectional

BLOCKS, NON_LOCAL_LAYERS, NON_LOCAL_HEADS = 3, 2, 4


class Block(nn.Module):
    """x + ReLU(BatchNorm(Conv(Attention(x, memory)))), with one head.

    Everything around the softmax is linear, so the weights are applied to the words, which are few, and not to
    the video's rows.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = MultiHeadAttention(width, 1)
        self.convolution = nn.Conv1d(width, width, 3, padding=1)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        (to_query, to_key, to_value), biases = self.attention.in_proj_weight.chunk(3), self.attention.in_proj_bias
        query_bias, _, value_bias = biases.chunk(3)  # the keys' bias adds the same to every score
        bias, scale = key_bias(mask)[:, 0], x.shape[-1] ** -0.5

        def values(states: Tensor) -> Tensor:
            return self.attention.out_proj(functional.linear(states, to_value, value_bias))

        if memory.shape[1] < x.shape[1]:
            keys = scale * functional.linear(memory, to_key)
            shares = (x @ (keys @ to_query).mT + (keys @ query_bias)[:, None] + bias).softmax(-1)
            taps = functional.linear(values(memory), self.convolution.weight.permute(2, 0, 1).flatten(0, 1))
            mixed = _neighbours(shares) @ taps.view(len(x), -1, x.shape[-1])
        else:
            shares = (scale * functional.linear(x, to_query, query_bias) @ to_key @ memory.mT + bias).softmax(-1)
            mixed = functional.linear(_neighbours(values(shares @ memory)), self.convolution.weight.flatten(1))
        return x + self.norm(mixed.flatten(0, 1) + cast(Tensor, self.convolution.bias)).view_as(x).relu()


def _neighbours(values: Tensor) -> Tensor:
    """[B, N, D] -> [B, N, D * 3]: each value with those before and after it."""
    padded = functional.pad(values, (0, 0, 1, 1))
    return torch.stack([padded[:, :-2], values, padded[:, 2:]], dim=-1).flatten(2)


class NonLocal(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        check_heads(width, NON_LOCAL_HEADS)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        key, value = self.key_value(x).chunk(2, dim=-1)
        return x + attend(self.query(x), key, value, key_bias(mask), NON_LOCAL_HEADS)


class Localiser(nn.Module):
    def __init__(self, video_dim: int, text_dim: int, width: int, dropout: float) -> None:
        super().__init__()
        self.word_gru, self.video_gru = Bidirectional(nn.GRU, text_dim, width), Bidirectional(nn.GRU, video_dim, width)
        self.word_input, self.video_input = nn.Linear(2 * width, width), nn.Linear(video_dim + 2 * width, width)
        self.dropout = Dropout(dropout)
        self.s_fusor, self.v_fusor, self.cv_fusor = (
            nn.ModuleList(Block(width) for _ in range(BLOCKS)) for _ in range(3)
        )
        self.non_local = nn.ModuleList(NonLocal(width) for _ in range(NON_LOCAL_LAYERS))
        self.pool = nn.Sequential(nn.Linear(width, width // 2, False), nn.Tanh(), nn.Linear(width // 2, 1, False))
        self.regress = nn.Sequential(
            nn.Linear(width, width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2), nn.ReLU()
        )

    def forward(
        self, video: Tensor, mask: Tensor, words: Tensor, word_mask: Tensor, rows: int
    ) -> tuple[Tensor, Tensor]:
        """The span [B, 2] and the attention [B, T]. The blocks see the video padded to `rows`."""
        q = self.dropout(self.word_input(self.word_gru(words, word_mask)).relu())
        x = self.video_input(torch.cat([video, self.video_gru(video, mask)], dim=-1))
        blank = self.video_input.bias.to(x.dtype).expand(len(x), rows - x.shape[1], -1)
        x = self.dropout(torch.cat([x, blank], dim=1).relu())
        informed = q
        for block in self.s_fusor:
            informed = block(informed, x, pad_to(mask, rows))
        for blocks, memory in ((self.v_fusor, q), (self.cv_fusor, informed)):
            for block in blocks:
                x = block(x, memory, word_mask)
        x = x[:, : mask.shape[1]]
        for layer in self.non_local:
            x = layer(x, mask)
        attention = self.pool(x)[..., 0].float().masked_fill(~mask, -torch.inf).softmax(1)
        return self.regress((attention[:, None] @ x)[:, 0]).float(), attention
