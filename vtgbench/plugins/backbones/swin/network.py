"""torchvision's Video Swin, rearranged for inference. It computes the same function."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.api import UserError

PATCH = (2, 4, 4)
WINDOW = (8, 7, 7)
MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
MASKED = -100.0  # what the published model adds between tokens that the cyclic shift has brought together


@dataclass(frozen=True)
class Size:
    """The width of a Swin, and the blocks and attention heads of each stage."""

    width: int
    depths: tuple[int, ...]
    heads: tuple[int, ...]

    def build(self) -> Any:
        """Make torchvision's model, without its classifier."""
        try:
            from torchvision.models.video import SwinTransformer3d
        except (ImportError, RuntimeError) as error:  # the second comes of a build for another PyTorch
            raise UserError(
                f"Swin needs torchvision, which cannot be imported ({error}). Install the one that goes with "
                f"torch {torch.__version__}."
            ) from error
        model = SwinTransformer3d(list(PATCH), self.width, list(self.depths), list(self.heads), list(WINDOW))
        model.head = nn.Identity()
        return model.eval()


class ClipEncoder(nn.Module):
    """Video Swin with its preprocessing and pooling."""

    def __init__(self, model: Any) -> None:
        """Take over torchvision's `model`, and replace its attention in place."""
        super().__init__()
        self.embed, self.stages, self.norm = model.patch_embed, model.features, model.norm
        for stage in self.stages[::2]:
            for block in stage:
                block.attn = WindowAttention(block.attn)
        self._statistics: Tensor | None = None  # no buffer, which would be rounded to the weights' precision

    def forward(self, clips: Tensor) -> Tensor:
        """Encode uint8 clips [B, T, H, W, 3] as float32 [B, D]: the last layer's mean over time and space."""
        if self._statistics is None:
            self._statistics = torch.tensor([MEAN, STD], device=clips.device).repeat(1, math.prod(PATCH))
        mean, std = self._statistics
        # The patch convolution is a matrix product, once each patch's bytes lie side by side.
        patches = _blocks(clips, PATCH).flatten(-2)
        kernel = self.embed.proj.weight.permute(0, 2, 3, 4, 1).flatten(1)
        tokens = functional.linear(((patches - mean) / std).to(kernel.dtype), kernel, self.embed.proj.bias)
        return self.norm(self.stages(self.embed.norm(tokens))).float().mean((1, 2, 3))


def _blocks(grid: Tensor, size: tuple[int, ...]) -> Tensor:
    """Partition [B, T, H, W, C] into blocks of `size` (t, h, w): [B, T / t, H / h, W / w, t h w, C]."""
    for axis in (3, 2, 1):
        grid = grid.unflatten(axis, (-1, size[axis - 1]))
    return grid.permute(0, 1, 3, 5, 2, 4, 6, 7).flatten(4, 6)


class Layout(NamedTuple):
    """How the tokens of one input shape fall into windows."""

    order: Tensor  # [tokens]: window after window, with those that share a mask together
    inverse: Tensor
    counts: list[int]  # of windows with each mask
    masks: Tensor  # [len(counts), 1, N, N]
    bias: Tensor  # [1, heads, N, N]


class WindowAttention(nn.Module):
    """Shifted-window attention through PyTorch's fused kernel, which never stores the attention maps.

    One gather does the shift and the partition. Windows have eight different masks at most, so each of those is
    broadcast over its windows. The windows must tile the input, as they do at 32 x 224 x 224.
    """

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.attention = attention
        self._layouts: dict[torch.Size, Layout] = {}

    def forward(self, tokens: Tensor) -> Tensor:
        """Apply attention within the windows of `tokens` [B, T, H, W, C]."""
        if tokens.shape not in self._layouts:
            self._layouts[tokens.shape] = self._layout(tokens)
        layout, attention = self._layouts[tokens.shape], self.attention
        qkv = attention.qkv(tokens.flatten(0, 3).index_select(0, layout.order))
        qkv = qkv.view(sum(layout.counts), layout.bias.shape[-1], 3, attention.num_heads, -1).permute(2, 0, 3, 1, 4)
        mixed = [
            functional.scaled_dot_product_attention(query, key, value, layout.bias + mask).transpose(1, 2)
            for (query, key, value), mask in zip(qkv.split(layout.counts, dim=1), layout.masks, strict=True)
        ]
        joined = (torch.cat(mixed) if len(mixed) > 1 else mixed[0]).reshape(-1, tokens.shape[-1])
        return attention.proj(joined).index_select(0, layout.inverse).view(tokens.shape)

    def _layout(self, tokens: Tensor) -> Layout:
        batch, *sizes, _ = tokens.shape
        attention = self.attention
        window = tuple(map(min, sizes, attention.window_size))
        shifts = [shift * (size > w) for shift, size, w in zip(attention.shift_size, sizes, window, strict=True)]
        indices = torch.arange(batch * math.prod(sizes)).view(batch, *sizes, 1)
        # A token's region tells along which axes the shift has carried it round.
        time, row, column = (torch.arange(size) < shift for size, shift in zip(sizes, shifts, strict=True))
        regions = (4 * time[:, None, None] + 2 * row[:, None] + column)[None, ..., None].expand_as(indices)
        indices, regions = (
            _blocks(grid.roll([-shift for shift in shifts], (1, 2, 3)), window).reshape(-1, math.prod(window))
            for grid in (indices, regions)
        )
        kinds = regions[:, -1]  # a window's last token has gone round wherever any of its tokens has
        groups = [kinds == kind for kind in kinds.unique()]
        order = torch.cat([indices[group] for group in groups]).flatten().to(tokens.device)
        patterns = torch.stack([regions[group][0] for group in groups])
        masks = MASKED * (patterns[:, None, :, None] != patterns[:, None, None])
        counts = [int(group.sum()) for group in groups]
        return Layout(order, order.argsort(), counts, masks.to(tokens), attention.get_relative_position_bias(window))
