"""EMB's proposals: every run of whole blocks of frames, and the layer that scores them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.api.spans import range_max

BLOCK = 8


class Proposals:
    """A batch's proposals: the upper triangle of its N x N map of blocks, as a list of P = N (N + 1) / 2."""

    def __init__(self, frame_mask: Tensor) -> None:
        frames, device = frame_mask.shape[1], frame_mask.device
        self.size = math.ceil(frames / BLOCK)
        self.first, self.last = torch.triu_indices(self.size, self.size, device=device)  # [P], in blocks
        lengths = frame_mask.sum(1, keepdim=True)
        self.mask = self.last * BLOCK < lengths  # [B, P]
        block_ends = (torch.arange(self.size, device=device) + 1) * BLOCK
        self.last_frames = torch.minimum(block_ends, lengths) - 1  # [B, N]
        ends = self.last_frames.index_select(1, self.last)
        self.cells = torch.stack([(self.first * BLOCK).expand_as(ends), ends], dim=-1)  # [B, P, 2], in frames
        self._flat_index = self.first * self.size + self.last  # in the flattened map
        self._real = frame_mask[..., None]
        self._beyond_batch = ~frame_mask.any(0)[:, None]

    def blocks(self, frames: Tensor) -> Tensor:
        """Max-pool frames [B, T, D] into blocks [B, N, D].

        The authors pad a batch to its longest video, and fill the rest of that video's last block with zero.
        Doing the same under any further padding keeps training as theirs, whatever T is.
        """
        frames = frames.masked_fill(self._beyond_batch, 0)
        frames = functional.pad(frames, (0, 0, 0, self.size * BLOCK - frames.shape[1]))
        return frames.unflatten(1, (self.size, BLOCK)).max(2).values

    def pool(self, frames: Tensor) -> Tensor:
        """Max-pool each proposal's real frames: [B, T, D] -> [B, P, D]."""
        spans = range_max(self.blocks(frames.masked_fill(~self._real, -torch.inf))).flatten(1, 2)
        return spans.index_select(1, self._flat_index).masked_fill(~self.mask[..., None], 0)

    def at_ends(self, starting: Tensor, ending: Tensor) -> tuple[Tensor, Tensor]:
        """Pick `starting` [B, N, D] at each proposal's first block, and `ending` at its last: [B, P, D] each."""
        return starting.index_select(1, self.first), ending.index_select(1, self.last)

    def boundaries(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pooled first and last block of each proposal, [B, P, D] each."""
        blocks = self.blocks(frames)
        return self.at_ends(blocks, blocks)

    def to_map(self, values: Tensor) -> Tensor:
        """Lay the list [B, P, D] out as a map [B, D, N, N], which is zero on invalid cells."""
        empty = values.new_zeros(len(values), self.size**2, values.shape[-1])
        flat = empty.index_copy(1, self._flat_index, values * self.mask[..., None])
        return flat.unflatten(1, (self.size, self.size)).permute(0, 3, 1, 2)

    def from_map(self, values: Tensor) -> Tensor:
        """Read a map [B, D, N, N] back into the list [B, P, D]."""
        return values.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, self._flat_index)


class Ranker(nn.Module):
    """Scores proposals with a 3 x 3 convolution over their map, divided by the number of valid cells under it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(width, width, 3, padding=1)
        self.score = nn.Linear(width, 1)

    def forward(self, features: Tensor, proposals: Proposals) -> Tensor:
        """Map the proposals' features [B, P, D] to logits [B, P]."""
        valid = proposals.to_map(torch.ones_like(features[..., :1], dtype=torch.float32))
        counts = proposals.from_map(functional.avg_pool2d(valid, 3, 1, 1, divisor_override=1)).clamp(min=1)
        hidden = proposals.from_map(self.convolution(proposals.to_map(features))).relu()
        return self.score(hidden / counts)[..., 0]
