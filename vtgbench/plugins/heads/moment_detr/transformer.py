"""DETR's Transformer, which adds positions to the queries and keys of every attention."""

import torch
from torch import Tensor, nn

from vtgbench.nn.layers import Dropout, MultiHead


class Layer(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, decodes: bool) -> None:
        super().__init__()
        self.self_attn = MultiHead(width, heads, dropout)
        self.multihead_attn = MultiHead(width, heads, dropout) if decodes else None
        self.linear1, self.linear2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 + decodes))
        self.dropout = Dropout(dropout)

    def forward(
        self, x: Tensor, positions: Tensor, bias: Tensor, memory: tuple[Tensor, Tensor] | None = None
    ) -> Tensor:
        """`memory` is the encoder's keys and values. `bias` masks those if there are any, and else `x`."""
        placed, drop = x + positions, self.dropout
        x = self.norms[0](x + drop(self.self_attn(placed, placed, x, None if memory else bias)))
        if self.multihead_attn is not None and memory:
            x = self.norms[1](x + drop(self.multihead_attn(x + positions, *memory, bias)))
        return self.norms[-1](x + drop(self.linear2(drop(self.linear1(x).relu_()))))


class Transformer(nn.Module):
    def __init__(self, width: int, heads: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(Layer(width, heads, dropout, decodes=False) for _ in range(layers))
        self.decoder = nn.ModuleList(Layer(width, heads, dropout, decodes=True) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.xavier_uniform_(parameter)

    def forward(self, x: Tensor, positions: Tensor, bias: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The encoded inputs [B, N, D], and the queries' states after each decoder layer [layers, B, Q, D]."""
        for layer in self.encoder:
            x = layer(x, positions, bias)
        state, states, memory = queries.new_zeros(len(x), *queries.shape), [], (x + positions, x)
        for layer in self.decoder:
            state = layer(state, queries, bias, memory)
            states.append(state)
        return x, self.norm(torch.stack(states))
