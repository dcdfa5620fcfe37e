"""DETR's Transformer, which adds positions to the queries and keys of every attention."""

import torch
from torch import Tensor, nn

from vtgbench.nn.attention import MultiHeadAttention
from vtgbench.nn.layers import Dropout


class TransformerLayer(nn.Module):
    """A post-norm encoder layer or, with cross-attention, a decoder layer."""

    def __init__(self, width: int, heads: int, dropout: float, cross_attention: bool) -> None:
        super().__init__()
        self.self_attn = MultiHeadAttention(width, heads, dropout)
        self.multihead_attn = MultiHeadAttention(width, heads, dropout) if cross_attention else None
        self.linear1, self.linear2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3 if cross_attention else 2))
        self.dropout = Dropout(dropout)

    def forward(
        self, x: Tensor, positions: Tensor, bias: Tensor, memory: tuple[Tensor, Tensor] | None = None
    ) -> Tensor:
        """Update `x` [B, N, D]. `memory` is the encoder's keys and values; `bias` masks those, or else `x`."""
        positioned, drop = x + positions, self.dropout
        x = self.norms[0](x + drop(self.self_attn(positioned, positioned, x, None if memory else bias)))
        if self.multihead_attn is not None and memory:
            x = self.norms[1](x + drop(self.multihead_attn(x + positions, *memory, bias)))
        return self.norms[-1](x + drop(self.linear2(drop(self.linear1(x).relu_()))))


class Transformer(nn.Module):
    """An encoder over the video's rows and the words, and a decoder over learned moment queries."""

    def __init__(self, width: int, heads: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            TransformerLayer(width, heads, dropout, cross_attention=False) for _ in range(layers)
        )
        self.decoder = nn.ModuleList(
            TransformerLayer(width, heads, dropout, cross_attention=True) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.xavier_uniform_(parameter)

    def forward(self, x: Tensor, positions: Tensor, bias: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return the encoded inputs [B, N, D], and the queries' states after each decoder layer [layers, B, Q, D]."""
        for layer in self.encoder:
            x = layer(x, positions, bias)
        memory = (x + positions, x)
        state, states = queries.new_zeros(len(x), *queries.shape), []
        for layer in self.decoder:
            state = layer(state, queries, bias, memory)
            states.append(state)
        return x, self.norm(torch.stack(states))
