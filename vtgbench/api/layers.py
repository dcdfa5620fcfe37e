"""Layers that several heads share. All keep static shapes and read nothing back to the host."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.api.errors import UserError
from vtgbench.api.spans import take


def check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise UserError(f"A width of {width} cannot be shared among {heads} attention heads. Use a multiple.")


def sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    """[length, width]: the Transformer's position code, sine on even channels and cosine on odd ones."""
    frequencies = torch.exp(torch.arange(0, width, 2, device=device) * (-math.log(10000) / width))
    angles = torch.arange(length, device=device)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width]


def key_bias(mask: Tensor) -> Tensor:
    """[B, N] -> [B, 1, 1, N]: what attention adds to its scores to pass over padding."""
    return torch.where(mask, 0.0, -torch.inf)[:, None, None]


def dropout(values: Tensor, rate: float) -> Tensor:
    """On a CPU, PyTorch's draws take a third of a training step. Here one 64-bit draw serves four values."""
    if not values.is_cpu:
        return functional.dropout(values, rate)
    count, dropped = values.numel(), min(round(rate * 2**16), 2**16 - 1)
    bits = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)[:count]
    keep = bits.float().ge_(dropped - 2**15).mul_(2**16 / (2**16 - dropped))
    return values * keep.view(values.shape).to(values.dtype)


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.rate) if self.training and self.rate else values


def attend(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor, heads: int, rate: float, fused: bool = True
) -> Tensor:
    """Multi-head attention on projected [B, N, D] inputs, with dropout `rate` on the probabilities."""
    query, key, value = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    if fused and not (rate and query.is_cpu):
        mixed = functional.scaled_dot_product_attention(query, key, value, bias.to(query.dtype), rate)
    else:
        weights = ((query * query.shape[-1] ** -0.5) @ key.mT).add_(bias).softmax(-1)
        mixed = (dropout(weights, rate) if rate else weights) @ value
    return mixed.transpose(1, 2).flatten(2)


class BiLSTM(nn.Module):
    """A bidirectional LSTM that respects true lengths without packing, which would read them on the host."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.forwards = nn.LSTM(inputs, width, batch_first=True)
        self.backwards = nn.LSTM(inputs, width, batch_first=True)

    def forward(self, rows: Tensor, mask: Tensor) -> Tensor:
        """[B, T, inputs] -> [B, T, 2 * width], zero on padding."""
        places = torch.arange(rows.shape[1], device=rows.device)
        mirror = torch.where(mask, mask.sum(1, keepdim=True) - 1 - places, places)
        ahead = self.forwards(rows)[0]
        behind = take(self.backwards(take(rows, mirror))[0], mirror)
        return torch.cat([ahead, behind], dim=-1) * mask[..., None]
