"""Gathering a batch that several processes share, for losses that compare its examples."""

import torch
from torch import Tensor, distributed
from torch.autograd.function import FunctionCtx
from torch.nn import functional


class _AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx: FunctionCtx, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> Tensor:
        return _AllReduce.apply(gradient)


def all_gather(values: Tensor) -> tuple[Tensor, int]:
    """Concatenate every process's `values` [B, D], with gradients. Also return where this process's begin."""
    if not distributed.is_initialized():
        return values, 0
    before = distributed.get_rank() * len(values)
    after = (distributed.get_world_size() - 1) * len(values) - before
    return _AllReduce.apply(functional.pad(values, (0, 0, before, after))), before
