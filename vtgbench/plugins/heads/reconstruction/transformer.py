"""The causal Transformer stacks of CPL and CNM."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from vtgbench.nn.attention import MultiHeadAttention, tile
from vtgbench.nn.layers import dropout_mask

Drop = Callable[[Tensor], Tensor]


class Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention, self.cross_attention = MultiHeadAttention(width, heads), MultiHeadAttention(width, heads)
        self.feed_forward = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(True), nn.Linear(2 * width, width))
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(width) for _ in range(3))
        for attention in (self.attention, self.cross_attention):
            nn.init.xavier_uniform_(attention.out_proj.weight)

    def forward(
        self, x: Tensor, attended: Tensor, drop: Drop, memory: Tensor | None = None, bias: Tensor | None = None
    ) -> Tensor:
        """All that follows self-attention, whose output is `attended`."""
        x = self.norm1(tile(x, len(attended)) + drop(attended))
        if memory is not None:
            x = self.norm2(x + drop(self.cross_attention(x, memory, memory, bias)))
        return self.norm3(x + drop(self.feed_forward(x)))


class Stack(nn.Module):
    """Under the causal mask no real place sees the padding after it, so self-attention needs no other."""

    def __init__(self, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(width, heads) for _ in range(layers))

    def encode(self, x: Tensor, drop: Drop, bias: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            x = layer(x, layer.get_submodule("attention")(x, x, x, bias, causal=True), drop)
        return x

    def decode(self, x: Tensor, drop: Drop, memory: Tensor, bias: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x, tile(layer.get_submodule("attention")(x, x, x, causal=True), len(memory)), drop, memory, bias)
        return x

    def summarise(self, x: Tensor, keys: int, drop: Drop, memory: Tensor, bias: Tensor) -> Tensor:
        """[B, D]: the output at the last place, where only the first `keys` places can be attended to."""
        for layer in self.layers:
            last = layer is self.layers[-1]
            seen, x = x[:, :keys].contiguous(), x[:, -1:] if last else x
            x = layer(x, layer.get_submodule("attention")(x, seen, seen, causal=not last), drop, memory, bias)
        return x[:, 0]


class RecordedDropout:
    """Lets one of P passes that ran without gradients be run again with them, under the same dropout."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.masks: list[Tensor] = []

    def record(self, values: Tensor) -> Tensor:
        if not self.rate:
            return values
        self.masks.append(dropout_mask(values, self.rate))
        return values * self.masks[-1]

    def replay(self, chosen: Tensor) -> Drop:
        """For a stack of passes, of which the first repeats each sample's `chosen` one and the rest are new."""
        size = len(chosen)
        rows = chosen * size + torch.arange(size, device=chosen.device)
        self.masks = [mask.index_select(0, rows) for mask in reversed(self.masks)]

        def drop(values: Tensor) -> Tensor:
            if not self.rate:
                return values
            return values * torch.cat([self.masks.pop(), dropout_mask(values[size:], self.rate)])

        return drop
