"""Small building blocks: dropout, noise, position codes, padding and initialisation."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional


@contextmanager
def full_precision() -> Iterator[None]:
    """Switch autocast off within the block."""
    with torch.autocast("cuda", enabled=False), torch.autocast("cpu", enabled=False):
        yield


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """Return the Transformer's position code [..., width], with sines on even channels and cosines on odd ones."""
    frequencies = torch.exp(torch.arange(0, width, 2, device=positions.device) * (-math.log(10000) / width))
    angles = positions[..., None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)[..., :width]


def pad_to(values: Tensor, length: int) -> Tensor:
    """Cut or zero-pad [B, N, ...] to [B, length, ...]."""
    return functional.pad(values, (0, 0) * (values.ndim - 2) + (0, length - values.shape[1]))


def dropout_mask(like: Tensor, rate: float) -> Tensor:
    """Draw the factors that dropout multiplies by: 0 with probability `rate`, and else 1 / (1 - rate).

    On a CPU, PyTorch's draws take a third of a training step. Here one 64-bit draw serves four values.
    """
    if not like.is_cpu:
        return functional.dropout(torch.ones_like(like), rate)
    levels, count = 2**16, like.numel()
    dropped_levels = min(round(rate * levels), levels - 1)
    draws = torch.empty(math.ceil(count / 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)[:count]
    kept = draws.float().ge_(dropped_levels - levels // 2)
    return kept.mul_(levels / (levels - dropped_levels)).view(like.shape).to(like.dtype)


def dropout(values: Tensor, rate: float) -> Tensor:
    """Apply dropout, with the cheaper draws of `dropout_mask` on a CPU."""
    return values * dropout_mask(values, rate) if values.is_cpu else functional.dropout(values, rate)


def gumbel(like: Tensor) -> Tensor:
    """Draw standard Gumbel noise in the shape of `like`, in float32."""
    return -(-torch.rand_like(like, dtype=torch.float32).clamp(min=1e-20).log()).log()


def xavier(module: nn.Module) -> None:
    """Give a linear or convolutional layer Xavier-uniform weights and zero bias. Pass it to `Module.apply`."""
    if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d):
        nn.init.xavier_uniform_(module.weight)
        if module.bias is not None:
            nn.init.zeros_(module.bias)


class Dropout(nn.Module):
    """`nn.Dropout`, but faster on a CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        """Drop values in training, and pass them through in evaluation."""
        return dropout(values, self.rate) if self.training and self.rate else values
