"""For a loss that compares the examples of a batch, when several processes share the batch."""

import torch
from torch import Tensor, distributed
from torch.autograd.function import FunctionCtx
from torch.nn import functional


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: FunctionCtx, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> Tensor:
        return _Sum.apply(gradient)


def whole_batch(values: Tensor) -> tuple[Tensor, int]:
    """[B, D] -> the rows of every process, with their gradients, and the place where this one's begin."""
    if not distributed.is_initialized():
        return values, 0
    before = distributed.get_rank() * len(values)
    after = (distributed.get_world_size() - 1) * len(values) - before
    return _Sum.apply(functional.pad(values, (0, 0, before, after))), before
