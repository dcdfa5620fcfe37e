"""The causal Transformer stacks of CPL and CNM."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

from vtgbench.nn.attention import MultiHeadAttention, tile
from vtgbench.nn.layers import dropout_mask

DropoutFunction = Callable[[Tensor], Tensor]


class Layer(nn.Module):
    """A post-norm Transformer layer. Its stack runs the self-attention, which differs from pass to pass."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention, self.cross_attention = MultiHeadAttention(width, heads), MultiHeadAttention(width, heads)
        self.feed_forward = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(True), nn.Linear(2 * width, width))
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(width) for _ in range(3))
        for attention in (self.attention, self.cross_attention):
            nn.init.xavier_uniform_(attention.out_proj.weight)

    def forward(
        self,
        x: Tensor,
        attended: Tensor,
        drop: DropoutFunction,
        memory: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """Apply all that follows self-attention, whose output for `x` is `attended`."""
        x = self.norm1(tile(x, len(attended)) + drop(attended))
        if memory is not None:
            x = self.norm2(x + drop(self.cross_attention(x, memory, memory, bias)))
        return self.norm3(x + drop(self.feed_forward(x)))


class CausalTransformer(nn.Module):
    """A stack of layers under a causal mask, which also keeps real positions from seeing the padding."""

    def __init__(self, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.layers = cast("list[Layer]", nn.ModuleList(Layer(width, heads) for _ in range(layers)))

    def encode(self, x: Tensor, drop: DropoutFunction, bias: Tensor | None = None) -> Tensor:
        """Encode `x` [B, N, D] by self-attention. A `bias` for P passes gives [P * B, N, D]."""
        for layer in self.layers:
            x = layer(x, layer.attention(x, x, x, bias, causal=True), drop)
        return x

    def decode(self, x: Tensor, drop: DropoutFunction, memory: Tensor, bias: Tensor) -> Tensor:
        """Decode `x` [B, S, D] against the `memory` of P passes [P * B, N, D], giving [P * B, S, D]."""
        for layer in self.layers:
            x = layer(x, tile(layer.attention(x, x, x, causal=True), len(memory)), drop, memory, bias)
        return x

    def summarise(self, x: Tensor, keys: int, drop: DropoutFunction, memory: Tensor, bias: Tensor) -> Tensor:
        """Return the last position's output [B, D], where only the first `keys` positions can be attended to."""
        for layer in self.layers:
            last = layer is self.layers[-1]
            seen = x[:, :keys].contiguous()
            if last:  # only one position's output is needed
                x = x[:, -1:]
            x = layer(x, layer.attention(x, seen, seen, causal=not last), drop, memory, bias)
        return x[:, 0]


class RecordedDropout:
    """Dropout that records its masks, so that one of P passes can be run again with gradients."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.masks: list[Tensor] = []

    def record(self, values: Tensor) -> Tensor:
        """Apply dropout and keep its mask."""
        if not self.rate:
            return values
        self.masks.append(dropout_mask(values, self.rate))
        return values * self.masks[-1]

    def replay(self, chosen: Tensor) -> DropoutFunction:
        """Return dropout for several passes: the first repeats each sample's `chosen` [B] one; the rest are new."""
        size = len(chosen)
        indices = chosen * size + torch.arange(size, device=chosen.device)
        self.masks = [mask.index_select(0, indices) for mask in reversed(self.masks)]

        def drop(values: Tensor) -> Tensor:
            if not self.rate:
                return values
            return values * torch.cat([self.masks.pop(), dropout_mask(values[size:], self.rate)])

        return drop
