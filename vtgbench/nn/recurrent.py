"""Recurrent layers over padded batches."""

import torch
from torch import Tensor, nn

from vtgbench.api.spans import take


class Bidirectional(nn.Module):
    """A bidirectional LSTM or GRU that respects true lengths without packing, which would read them on the host."""

    def __init__(self, cell: type[nn.LSTM | nn.GRU], inputs: int, width: int) -> None:
        super().__init__()
        self.forwards = cell(inputs, width, batch_first=True)
        self.backwards = cell(inputs, width, batch_first=True)

    def forward(self, rows: Tensor, mask: Tensor) -> Tensor:
        """Encode [B, T, inputs] as [B, T, 2 * width], which is zero on padding."""
        positions = torch.arange(rows.shape[1], device=rows.device)
        reversed_order = torch.where(mask, mask.sum(1, keepdim=True) - 1 - positions, positions)
        forward_states = self.forwards(rows)[0]
        backward_states = take(self.backwards(take(rows, reversed_order))[0], reversed_order)
        return torch.cat([forward_states, backward_states], dim=-1) * mask[..., None]
