"""EMB's attention layers: plain, guided by content, and guided by boundaries."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.nn.attention import attend
from vtgbench.nn.layers import Dropout

EPS = 1e-6
CONTENT_KERNEL = 7


class Attention(nn.Module):
    """A post-norm Transformer layer whose attention has no output projection."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.norm1 = nn.LayerNorm(width, EPS)
        self.norm2 = nn.LayerNorm(width, EPS)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, bias: Tensor, memory: Tensor | None = None, guided: Tensor | None = None) -> Tensor:
        """Let `x` [B, N, D] attend to `memory`, or else to itself. `guided` replaces `x` but for the residual."""
        queries = x if guided is None else guided
        memory = queries if memory is None else memory
        rate = self.dropout.rate if self.training else 0.0
        # A bias per query may mask a whole row, whose gradient the fused kernels get wrong.
        fused = bias.shape[2] == 1
        context = attend(self.query(queries), self.key(memory), self.value(memory), bias, self.heads, rate, fused)
        x = self.norm1(x + self.dropout(context))
        return self.norm2(x + self.dropout(self.feed_forward(x)))


class Guide(nn.Module):
    """A depthwise-separable convolution over (left guide, right guide, x), `kernel` rows long."""

    def __init__(self, width: int, kernel: int, dropout: float) -> None:
        super().__init__()
        self.depthwise = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width, 1, kernel, 3)))
        self.pointwise = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width, EPS)
        self.dropout = Dropout(dropout)

    def forward(self, left: Tensor, right: Tensor, x: Tensor) -> Tensor:
        """Mix three inputs [B, N, D] into one."""
        width, _, kernel, _ = self.depthwise.shape
        if kernel == 1:
            left_weight, right_weight, x_weight = self.depthwise[:, 0, 0].T.contiguous()
            mixed = (left_weight * left).addcmul(right_weight, right).addcmul(x_weight, x)
        else:
            stacked = torch.stack([left, right, x], dim=2).permute(0, 3, 1, 2)  # channels stay last in memory
            mixed = functional.conv2d(stacked, self.depthwise, padding=(kernel // 2, 0), groups=width)[..., 0].mT
        return self.norm(self.dropout(self.pointwise(mixed))).relu()


class ContentGuided(nn.Module):
    """Content-guided attention: a frame is guided by the maximum over the frames before it, and after it."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.guide = Guide(width, CONTENT_KERNEL, dropout)
        self.attention = Attention(width, heads, dropout)

    def forward(self, frames: Tensor, mask: Tensor, bias: Tensor, memory: Tensor | None = None) -> Tensor:
        """Update `frames` [B, T, D] by attention to `memory`, or else to themselves."""
        real = mask[..., None]
        masked = frames.masked_fill(~real, -torch.inf)
        up_to = masked.cummax(1).values
        onwards = masked.flip(1).cummax(1).values.flip(1).masked_fill(~real, 0)
        before = functional.pad(up_to[:, :-1], (0, 0, 1, 0)) * real
        after = functional.pad(onwards[:, 1:], (0, 0, 0, 1))
        frames = frames * real
        return self.attention(frames, bias, memory, self.guide(before, after, frames))


class BoundaryGuided(nn.Module):
    """Boundary-guided attention: a proposal is guided by its first and last block of frames."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.guide = Guide(width, 1, dropout)
        self.attention = Attention(width, heads, dropout)

    def forward(
        self, proposals: Tensor, ends: tuple[Tensor, Tensor], bias: Tensor, memory: Tensor | None = None
    ) -> Tensor:
        """Update `proposals` [B, P, D], given their `ends`. Invalid ones are left with values that nothing reads."""
        return self.attention(proposals, bias, memory, self.guide(*ends, proposals))
