"""The sparse map of moments, built diagonal by diagonal from the clips."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

DENSE_LENGTHS = 16  # each time the length doubles beyond this, so does the step between moments


class Diagonal(NamedTuple):
    """The moments of one length, and the window over the previous diagonal that makes them."""

    length: int
    step: int
    kernel: int
    stride: int
    scale: int
    offset: int  # within its scale


def diagonals(clips: int) -> list[Diagonal]:
    """List the diagonals of a map of this many clips, from the shortest moments to the longest."""
    found = [Diagonal(1, 1, 1, 1, 0, 0)]
    while (last := found[-1]).length < clips:
        if last.length == DENSE_LENGTHS * last.step:
            found.append(Diagonal(last.length + 2 * last.step, 2 * last.step, 3, 2, last.scale + 1, 0))
        else:
            found.append(Diagonal(last.length + last.step, last.step, 2, 1, last.scale, last.offset + 1))
    return found


class MomentMap(nn.Module):
    """Builds the features of the P candidate moments, whose first and last clips are `cells` [P, 2]."""

    def __init__(self, clips: int, width: int, convolve: bool) -> None:
        super().__init__()
        self.diagonals = diagonals(clips)
        self.cells = np.array(
            [
                (i, i + diagonal.length - 1)
                for diagonal in self.diagonals
                for i in range(0, clips - diagonal.length + 1, diagonal.step)
            ]
        )
        self.layers = nn.ModuleDict(
            {f"{d.scale}_{d.offset}": nn.Conv1d(width, width, d.kernel, d.stride) for d in self.diagonals if convolve}
        )

    def forward(self, clips: Tensor) -> Tensor:
        """Pool or convolve the clips [B, N, D] into moments [B, P, D]."""
        x, parts = clips.mT, []
        for diagonal in self.diagonals:
            if self.layers:
                x = self.layers[f"{diagonal.scale}_{diagonal.offset}"](x)
            else:
                x = functional.max_pool1d(x, diagonal.kernel, diagonal.stride)
            parts.append(x.mT)
        return torch.cat(parts, dim=1)
