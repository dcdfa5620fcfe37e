"""Multi-head attention and its masks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.errors import UserError
from vtgbench.nn.layers import dropout

MAX_UNFUSED_SCORES = 512**2


def check_heads(width: int, heads: int) -> None:
    """Raise a `UserError` unless the width is a multiple of the number of attention heads."""
    if width % heads:
        raise UserError(f"A width of {width} cannot be shared among {heads} attention heads. Use a multiple.")


def key_bias(mask: Tensor) -> Tensor:
    """Turn a mask [B, N] into the bias [B, 1, 1, N] that keeps attention off the padding."""
    return torch.where(mask, 0.0, -torch.inf)[:, None, None]


def tile(values: Tensor, size: int) -> Tensor:
    """Repeat a whole batch [B, N, D] to [size, N, D]."""
    return values if len(values) == size else values.repeat(size // len(values), 1, 1)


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
    """Apply multi-head attention to projected queries [B, N, D] and keys and values [B, M, D], giving [B, N, D].

    `bias` is added to the scores [B, heads, N, M], and `rate` is the dropout on the attention weights.
    `fused=False` rules out PyTorch's fused kernel.
    """
    query, key, value = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    # On a CPU the fused kernel is the slower one, and pays only where the scores would fill the memory.
    if query.is_cpu and (rate or query.shape[2] * key.shape[2] <= MAX_UNFUSED_SCORES):
        fused = False
    if causal and (bias is not None or not fused):
        future = torch.full((query.shape[2], key.shape[2]), -torch.inf, device=query.device).triu(1)
        bias = future if bias is None else bias + future
        causal = False
    if fused:
        bias = None if bias is None else bias.to(query.dtype)
        mixed = functional.scaled_dot_product_attention(query, key, value, bias, rate, causal)
    else:
        scores = (query * query.shape[-1] ** -0.5) @ key.mT
        weights = (scores if bias is None else scores.add_(bias)).softmax(-1)
        mixed = (dropout(weights, rate) if rate else weights) @ value
    return mixed.transpose(1, 2).flatten(2)


class MultiHeadAttention(nn.Module):
    """Multi-head attention with its projections, whose weights are named as in `nn.MultiheadAttention`."""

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
        """Attend from `query` [B, N, D] to `key` and `value` [B, M, D].

        A `bias` for P * B samples gives [P * B, N, D]: the inputs are projected once and attend under P biases.
        """
        parts = zip((query, key, value), self.in_proj_weight.chunk(3), self.in_proj_bias.chunk(3), strict=True)
        size = max(len(key), 0 if bias is None else len(bias))
        query, key, value = (tile(functional.linear(*part), size) for part in parts)
        return self.out_proj(attend(query, key, value, bias, self.heads, self.rate * self.training, causal=causal))
