"""The temporal adjacent network: a stack of convolutions over the map of moments.

The authors convolve a padded square. Most of its cells are zero or never reach a valid moment's score, so each
layer here computes only the tiles that hold the others.
"""

import itertools

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.plugins.heads.tan.winograd import PATCH, TILE, TiledConvolution, blocks


def _counts(mask: np.ndarray, reach: int) -> np.ndarray:
    """Count the cells of the mask that lie within `reach` of each cell."""
    counts = np.pad(mask.astype(int), reach)
    for axis in (0, 1):
        counts = sliding_window_view(counts, 2 * reach + 1, axis).sum(-1)
    return counts


def _cover(needed: np.ndarray) -> np.ndarray:
    """Return the corners [2, tiles] of the fewest tiles of one lattice that hold the needed cells."""
    cells = np.argwhere(needed)
    lattices = (np.unique((cells - shift) // TILE, axis=0) * TILE + shift for shift in np.ndindex(TILE, TILE))
    return min(lattices, key=len).T


def _squares(corners: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the map coordinates [side^2, tiles] of the squares at these corners."""
    rows, columns = np.indices((side, side)).reshape(2, -1, 1) + corners[:, None]
    return rows, columns


class Layer(nn.Module):
    """A convolution over the map, divided by the number of live cells under the kernel, and a ReLU."""

    shares: Tensor  # for each output cell, 1 / the number of live cells under the kernel; 0 if it is not needed

    def __init__(self, width: int, kernel: int, patches: np.ndarray, shares: np.ndarray) -> None:
        super().__init__()
        self.convolution = TiledConvolution(width, kernel, torch.from_numpy(patches))
        self.register_buffer("shares", torch.tensor([0, *shares.flat]).float().view(-1, 1, 1), persistent=False)

    def forward(self, cells: Tensor) -> Tensor:
        """Map one list of cells [1 + cells, B, C] to the next."""
        return self.convolution(cells).mul_(self.shares).relu_()


class AdjacentNetwork(nn.Module):
    """The stack of convolutions, with the tiles of each layer worked out in advance."""

    outputs: Tensor

    def __init__(self, cells: np.ndarray, width: int, kernel: int, layers: int) -> None:
        """`cells` [P, 2] are the valid moments. The live area grows by the kernel's reach with each layer."""
        super().__init__()
        reach, margin = kernel // 2, kernel // 2 * (layers + 2) + 2 * PATCH
        valid_cells = tuple(cells.T + margin)
        listed = np.zeros([cells.max() + 1 + 2 * margin] * 2, np.int64)  # each cell's index in the list; 0 for none
        listed[valid_cells] = 1 + np.arange(len(cells))
        live = valid = listed > 0
        self.layers = nn.Sequential()
        for remaining in reversed(range(layers)):
            counts = _counts(live, reach)
            live = counts > 0  # cells that can be non-zero after this layer
            needed = live & (_counts(valid, reach * remaining) > 0)  # and that can still reach a valid cell
            corners = _cover(needed)
            shifts = np.array(list(itertools.product(range(blocks(kernel)), repeat=2))) * TILE - reach
            patches = np.stack([listed[_squares(corners + shift[:, None], PATCH)] for shift in shifts])
            tiles = _squares(corners, TILE)
            self.layers.append(Layer(width, kernel, patches, (needed / counts.clip(1))[tiles]))
            listed = np.zeros_like(listed)
            listed[tiles] = (1 + np.arange(tiles[0].size)).reshape(tiles[0].shape) * needed[tiles]
        self.register_buffer("outputs", torch.from_numpy(listed[valid_cells]), persistent=False)

    def forward(self, moments: Tensor) -> Tensor:
        """Convolve the moments [B, P, C] into [B, P, C]."""
        cells = functional.pad(moments.transpose(0, 1), (0, 0, 0, 0, 1, 0))
        return self.layers(cells).index_select(0, self.outputs).transpose(0, 1)
