"""ProTéGé's two BERT-style encoders."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from vtgbench.api import Count, Rate
from vtgbench.api.spans import masked_mean
from vtgbench.nn.attention import attend, key_bias
from vtgbench.nn.layers import Dropout

MAX_KEPT_VALUES = 2**24  # a larger batch runs each layer again for its gradients, in place of keeping its activations

PretextTask = Literal["grid", "regression", "2d-tan", "trimmed"]


@dataclass(frozen=True)
class Architecture:
    """The settings that decide the encoders' shape. They are stored with the weights."""

    width: Count
    heads: Count
    layers: Count
    dropout: Rate
    max_clips: int
    centre: bool = False
    input_dropout: Rate = 0.0
    task: PretextTask = "grid"


class Layer(nn.Module):
    """A BERT layer: post-norm, with a GELU network four times as wide."""

    def __init__(self, config: Architecture) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.qkv = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.norm1 = nn.LayerNorm(width)
        self.norm2 = nn.LayerNorm(width)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        """Update `x` [B, N, D]."""
        query, key, value = self.qkv(x).chunk(3, dim=-1)
        context = attend(query, key, value, bias, self.heads, self.dropout.rate if self.training else 0.0)
        x = self.norm1(x + self.dropout(self.output(context)))
        return self.norm2(x + self.dropout(self.feed_forward(x)))


class Encoder(nn.Module):
    """A BERT-style encoder with learned positions, for sequences of up to `length` vectors."""

    def __init__(self, input_dim: int, length: int, config: Architecture) -> None:
        super().__init__()
        self.input = nn.Linear(input_dim, config.width)
        self.positions = nn.Parameter(torch.empty(length, config.width))
        self.norm = nn.LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))
        for name, parameter in self.named_parameters():
            if parameter.ndim > 1:
                nn.init.normal_(parameter, std=0.02)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """Encode `x` [B, N, input_dim] as [B, N, width]."""
        x = self.dropout(self.norm(self.input(x) + self.positions[: x.shape[1]]))
        bias = key_bias(mask)
        for layer in self.layers:
            recomputes = self.training and x.numel() > MAX_KEPT_VALUES
            x = checkpoint(layer, x, bias, use_reentrant=False) if recomputes else layer(x, bias)
        return x


class VideoEncoder(Encoder):
    """The encoder of clips. Centring and input dropout keep it from memorising the scenes of a small corpus."""

    def __init__(self, input_dim: int, config: Architecture) -> None:
        super().__init__(input_dim, config.max_clips, config)
        self.centre, self.input_dropout = config.centre, Dropout(config.input_dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        if self.centre:
            x = x - masked_mean(x, mask)[:, None]
        return super().forward(self.input_dropout(x), mask)
