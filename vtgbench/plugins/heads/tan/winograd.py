"""Convolution over chosen tiles of a map, by Winograd's minimal filtering F(4 x 4, 5 x 5).

A tile of 4 x 4 outputs takes 64 products per pair of channels where the direct form takes 400. A larger kernel
is a sum of 5 x 5 ones that lie four cells apart. Maps are lists of cells [1 + cells, B, C], whose first is zero.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import FunctionCtx, once_differentiable
from torch.nn import functional

from vtgbench.nn.layers import full_precision

TILE, TAPS = 4, 5
PATCH = TILE + TAPS - 1
POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # and infinity; these keep rounding errors smallest
TILES_AT_ONCE_ON_CPU = 256  # counted over the batch; this bounds the memory that the transforms take


def transforms() -> tuple[Tensor, Tensor, Tensor]:
    """Return the matrices from a flat patch [64, 64] and kernel [64, 25] to products, and on to a tile [16, 64]."""

    def evaluation(degree: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS, degree, increasing=True), np.eye(degree)[-1]])

    matrices = np.linalg.inv(evaluation(PATCH)).T, evaluation(TAPS), evaluation(TILE).T
    patch, kernel, tile = (torch.from_numpy(np.kron(matrix, matrix)).float() for matrix in matrices)
    return patch, kernel, tile


def _mix(matrix: Tensor, values: Tensor) -> Tensor:
    return (matrix @ values.flatten(1)).view(len(matrix), *values.shape[1:])


class _TiledConvolution(torch.autograd.Function):
    """The convolution, saving only its inputs for the backward pass: their transforms are several times as large."""

    @staticmethod
    def forward(ctx: FunctionCtx, cells: Tensor, kernels: Tensor, patches: Tensor, *matrices: Tensor) -> Tensor:
        """Kernels [K, 25, C, C'] over the cells that `patches` [K, 64, tiles] lists -> [1 + 16 * tiles, B, C']."""
        ctx.save_for_backward(cells, kernels, patches, *matrices)
        from_patch, from_kernel, to_tile = matrices
        listed = cells.new_zeros(1 + TILE**2 * patches.shape[2], cells.shape[1], kernels.shape[-1])
        output = listed[1:].unflatten(0, (TILE**2, -1))
        for kernel, index in zip(kernels, patches, strict=True):
            weights = _mix(from_kernel, kernel)
            for chunk in _chunks(cells, index):
                products = _mix(from_patch, _gather(cells, index[:, chunk])) @ weights
                output[:, chunk] += _mix(to_tile, products).unflatten(1, (-1, cells.shape[1]))
        return listed

    @staticmethod
    @once_differentiable
    def backward(ctx: FunctionCtx, gradient: Tensor) -> tuple[Tensor | None, ...]:
        cells, kernels, patches, from_patch, from_kernel, to_tile = ctx.saved_tensors  # type: ignore[attr-defined]
        grad_cells, grad_kernels = torch.zeros_like(cells), []
        gradient = gradient[1:].unflatten(0, (TILE**2, -1))
        for kernel, index in zip(kernels, patches, strict=True):
            weights = _mix(from_kernel, kernel)
            grad_weights = torch.zeros_like(weights)
            for chunk in _chunks(cells, index):
                grad_products = _mix(to_tile.T, gradient[:, chunk].flatten(1, 2))
                grad_weights.baddbmm_(_mix(from_patch, _gather(cells, index[:, chunk])).mT, grad_products)
                grad_patches = _mix(from_patch.T, grad_products @ weights.mT)
                grad_cells.index_add_(0, index[:, chunk].flatten(), grad_patches.view(-1, *cells.shape[1:]))
            grad_kernels.append(_mix(from_kernel.T, grad_weights))
        return grad_cells, torch.stack(grad_kernels), None, None, None, None


def _chunks(cells: Tensor, index: Tensor) -> list[slice]:
    step = max(1, TILES_AT_ONCE_ON_CPU // cells.shape[1]) if cells.is_cpu else index.shape[1]
    return [slice(start, start + step) for start in range(0, index.shape[1], step)]


def _gather(cells: Tensor, index: Tensor) -> Tensor:
    """Gather the patches that `index` [64, tiles] lists, as [64, tiles * B, C]."""
    return cells.index_select(0, index.flatten()).view(len(index), -1, cells.shape[-1])


def blocks(kernel: int) -> int:
    """Return the number of 5 x 5 kernels along each side of a larger one."""
    return max(1, math.ceil((kernel - 1) / TILE))


class TiledConvolution(nn.Conv2d):
    """`nn.Conv2d` on chosen tiles. It runs in float32, since the transforms multiply rounding errors."""

    patches: Tensor
    from_patch: Tensor
    from_kernel: Tensor
    to_tile: Tensor

    def __init__(self, width: int, kernel: int, patches: Tensor) -> None:
        """`patches` [blocks^2, 64, tiles] lists the input cells of each tile under each block of the kernel."""
        super().__init__(width, width, kernel)
        self.register_buffer("patches", patches, persistent=False)
        for name, matrix in zip(("from_patch", "from_kernel", "to_tile"), transforms(), strict=True):
            self.register_buffer(name, matrix, persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        """Convolve [1 + cells, B, C] into [1 + 16 * tiles, B, C], of which the first holds only the bias."""
        count, size = blocks(self.kernel_size[0]), self.kernel_size[0]
        taps, kernels = self.weight.permute(2, 3, 1, 0), []
        for row in range(count):
            for column in range(count):
                # Neighbouring blocks share a line of taps, which goes to the earlier one.
                top, left = int(row > 0), int(column > 0)
                block = taps[TILE * row + top : TILE * row + TAPS, TILE * column + left : TILE * column + TAPS]
                bottom, right = (max(0, TILE * index + TAPS - size) for index in (row, column))
                block = block if size == TAPS else functional.pad(block, (0, 0, 0, 0, left, right, top, bottom))
                kernels.append(block)
        with full_precision():
            stacked = torch.stack(kernels).flatten(1, 2)
            matrices = self.from_patch, self.from_kernel, self.to_tile
            return _TiledConvolution.apply(input.float(), stacked, self.patches, *matrices).add_(self.bias)
