"""Layers that several heads share. All keep static shapes and read nothing back to the host."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.api.spans import take
from vtgbench.errors import UserError

MAX_UNFUSED_SCORES = 512**2


def check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise UserError(f"A width of {width} cannot be shared among {heads} attention heads. Use a multiple.")


@contextmanager
def full_precision() -> Iterator[None]:
    with torch.autocast("cuda", enabled=False), torch.autocast("cpu", enabled=False):
        yield


def sinusoids(places: Tensor, width: int) -> Tensor:
    """[...] -> [..., width]: the Transformer's position code, sine on even channels and cosine on odd ones."""
    frequencies = torch.exp(torch.arange(0, width, 2, device=places.device) * (-math.log(10000) / width))
    angles = places[..., None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)[..., :width]


def key_bias(mask: Tensor) -> Tensor:
    """[B, N] -> [B, 1, 1, N]: what attention adds to its scores to pass over padding."""
    return torch.where(mask, 0.0, -torch.inf)[:, None, None]


def pad_to(values: Tensor, length: int) -> Tensor:
    """[B, N, ...] -> [B, length, ...], cut or padded with zeros."""
    return functional.pad(values, (0, 0) * (values.ndim - 2) + (0, length - values.shape[1]))


def dropout_mask(like: Tensor, rate: float) -> Tensor:
    """The factors that dropout multiplies by.

    On a CPU, PyTorch's draws take a third of a training step. Here one 64-bit draw serves four values.
    """
    if not like.is_cpu:
        return functional.dropout(torch.ones_like(like), rate)
    count, dropped = like.numel(), min(round(rate * 2**16), 2**16 - 1)
    bits = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)[:count]
    return bits.float().ge_(dropped - 2**15).mul_(2**16 / (2**16 - dropped)).view(like.shape).to(like.dtype)


def dropout(values: Tensor, rate: float) -> Tensor:
    return values * dropout_mask(values, rate) if values.is_cpu else functional.dropout(values, rate)


def gumbel(like: Tensor) -> Tensor:
    return -(-torch.rand_like(like, dtype=torch.float32).clamp(min=1e-20).log()).log()


def xavier(module: nn.Module) -> None:
    """For `Module.apply`."""
    if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d):
        nn.init.xavier_uniform_(module.weight)
        if module.bias is not None:
            nn.init.zeros_(module.bias)


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.rate) if self.training and self.rate else values


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    heads: int,
    rate: float = 0.0,
    fused: bool = True,
    causal: bool = False,
) -> Tensor:
    """Multi-head attention on projected [B, N, D] inputs, with dropout `rate` on the probabilities."""
    query, key, value = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    # On a CPU the fused kernel is the slower one, and pays only where the scores would fill the memory.
    fused &= not query.is_cpu or (not rate and query.shape[2] * key.shape[2] > MAX_UNFUSED_SCORES)
    if causal and (bias is not None or not fused):
        future = torch.full((query.shape[2], key.shape[2]), -torch.inf, device=query.device).triu(1)
        bias, causal = future if bias is None else bias + future, False
    if fused:
        bias = None if bias is None else bias.to(query.dtype)
        mixed = functional.scaled_dot_product_attention(query, key, value, bias, rate, causal)
    else:
        scores = (query * query.shape[-1] ** -0.5) @ key.mT
        weights = (scores if bias is None else scores.add_(bias)).softmax(-1)
        mixed = (dropout(weights, rate) if rate else weights) @ value
    return mixed.transpose(1, 2).flatten(2)


class MultiHead(nn.Module):
    """The Transformer's attention, with the weights' names and layout of `nn.MultiheadAttention`."""

    def __init__(self, width: int, heads: int, rate: float = 0.0) -> None:
        super().__init__()
        check_heads(width, heads)
        self.heads, self.rate = heads, rate
        self.in_proj_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(3 * width, width)))
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * width))
        self.out_proj = nn.Linear(width, width)
        nn.init.zeros_(self.out_proj.bias)

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None, causal: bool = False
    ) -> Tensor:
        """Inputs with B rows serve a `bias` with P * B: each is projected once, and attends under P biases."""
        parts = zip((query, key, value), self.in_proj_weight.chunk(3), self.in_proj_bias.chunk(3), strict=True)
        size = max(len(key), 0 if bias is None else len(bias))
        query, key, value = (tile(functional.linear(*part), size) for part in parts)
        return self.out_proj(attend(query, key, value, bias, self.heads, self.rate * self.training, causal=causal))


def tile(values: Tensor, size: int) -> Tensor:
    """[B, N, D] -> [size, N, D], by repeating the whole batch."""
    return values if len(values) == size else values.repeat(size // len(values), 1, 1)


class Bidirectional(nn.Module):
    """A bidirectional LSTM or GRU that respects true lengths without packing, which would read them on the host."""

    def __init__(self, cell: type[nn.LSTM | nn.GRU], inputs: int, width: int) -> None:
        super().__init__()
        self.forwards = cell(inputs, width, batch_first=True)
        self.backwards = cell(inputs, width, batch_first=True)

    def forward(self, rows: Tensor, mask: Tensor) -> Tensor:
        """[B, T, inputs] -> [B, T, 2 * width], zero on padding."""
        places = torch.arange(rows.shape[1], device=rows.device)
        mirror = torch.where(mask, mask.sum(1, keepdim=True) - 1 - places, places)
        ahead = self.forwards(rows)[0]
        behind = take(self.backwards(take(rows, mirror))[0], mirror)
        return torch.cat([ahead, behind], dim=-1) * mask[..., None]
