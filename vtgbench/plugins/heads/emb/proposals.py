"""EMB's proposals: every run of whole blocks of frames, and the layer that scores them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.api.spans import range_max

BLOCK = 8


class Proposals:
    """The upper triangle of a batch's N x N map of blocks, packed into P = N (N + 1) / 2 places."""

    def __init__(self, frame_mask: Tensor) -> None:
        frames, device = frame_mask.shape[1], frame_mask.device
        self.size = -(-frames // BLOCK)
        self.first, self.last = torch.triu_indices(self.size, self.size, device=device)  # [P], in blocks
        lengths = frame_mask.sum(1, keepdim=True)
        self.mask = self.last * BLOCK < lengths  # [B, P]
        block_ends = (torch.arange(self.size, device=device) + 1) * BLOCK
        self.last_frames = torch.minimum(block_ends, lengths) - 1  # [B, N]
        ends = self.last_frames.index_select(1, self.last)
        self.cells = torch.stack([(self.first * BLOCK).expand_as(ends), ends], dim=-1)  # [B, P, 2], in frames
        self._real = frame_mask[..., None]
        self._beyond_batch = ~frame_mask.any(0)[:, None]

    def blocks(self, frames: Tensor) -> Tensor:
        """[B, T, D] -> [B, N, D], the maximum over each block.

        The authors pad a batch to its longest video, and fill the rest of that video's last block with zero.
        Doing the same under any further padding keeps training as theirs, whatever T is.
        """
        frames = frames.masked_fill(self._beyond_batch, 0)
        frames = functional.pad(frames, (0, 0, 0, self.size * BLOCK - frames.shape[1]))
        return frames.unflatten(1, (self.size, BLOCK)).max(2).values

    def pool(self, frames: Tensor) -> Tensor:
        """[B, T, D] -> [B, P, D], the maximum over each proposal's real frames."""
        spans = range_max(self.blocks(frames.masked_fill(~self._real, -torch.inf))).flatten(1, 2)
        return spans.index_select(1, self.first * self.size + self.last).masked_fill(~self.mask[..., None], 0)

    def at_ends(self, starting: Tensor, ending: Tensor) -> tuple[Tensor, Tensor]:
        """Two values per block [B, N, D] -> those of each proposal's first and last block [B, P, D]."""
        return starting.index_select(1, self.first), ending.index_select(1, self.last)

    def boundaries(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        blocks = self.blocks(frames)
        return self.at_ends(blocks, blocks)

    def to_map(self, values: Tensor) -> Tensor:
        """[B, P, D] -> [B, D, N, N], zero on invalid cells."""
        empty = values.new_zeros(len(values), self.size**2, values.shape[-1])
        flat = empty.index_copy(1, self.first * self.size + self.last, values * self.mask[..., None])
        return flat.unflatten(1, (self.size, self.size)).permute(0, 3, 1, 2)

    def from_map(self, values: Tensor) -> Tensor:
        return values.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, self.first * self.size + self.last)


class Ranker(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(width, width, 3, padding=1)
        self.score = nn.Linear(width, 1)

    def forward(self, features: Tensor, proposals: Proposals) -> Tensor:
        """[B, P, D] -> logits [B, P]. The convolution is divided by the number of valid cells under it."""
        valid = proposals.to_map(torch.ones_like(features[..., :1], dtype=torch.float32))
        counts = proposals.from_map(functional.avg_pool2d(valid, 3, 1, 1, divisor_override=1)).clamp(min=1)
        hidden = proposals.from_map(self.convolution(proposals.to_map(features))).relu()
        return self.score(hidden / counts)[..., 0]
