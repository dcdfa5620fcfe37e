"""Spans and masks as tensors. Nothing here reads a value back to the host.

A cell (i, j) of a T x T grid is the span of rows i to j, both included.
"""

import torch
from torch import Tensor


def length_mask(lengths: Tensor, size: int) -> Tensor:
    """Return a mask [B, size] that is True on the first `lengths` [B] positions."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def range_mask(first: Tensor, last: Tensor, size: int) -> Tensor:
    """Return a mask [B, size] that is True from `first` [B] to `last` [B], both included."""
    positions = torch.arange(size, device=first.device)
    return (positions >= first[:, None]) & (positions <= last[:, None])


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Average `values` [B, N, D] over the positions of `mask` [B, N], giving [B, D]."""
    return (values * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


def take(values: Tensor, index: Tensor) -> Tensor:
    """Pick each sample's own `index` [B, M] from `values` [B, N, D], giving [B, M, D]."""
    offsets = torch.arange(len(values), device=index.device)[:, None] * values.shape[1]
    return values.flatten(0, 1).index_select(0, (index + offsets).flatten()).unflatten(0, index.shape)


def stretch(rows: Tensor, mask: Tensor, count: int, centred: bool = True) -> Tensor:
    """Resample each video's real rows [B, T, D] to [B, count, D], by repeating them.

    `centred` takes the row under each new row's centre. Much published code rounds the new row's start instead,
    which shows everything half a row early.
    """
    positions, lengths = torch.arange(count, device=rows.device, dtype=torch.float64), mask.sum(1, keepdim=True)
    index = ((positions + 0.5) / count * lengths).floor() if centred else (positions / count * lengths).round()
    return take(rows, torch.minimum(index.long(), lengths - 1))


def from_centres(boxes: Tensor) -> Tensor:
    """Convert [..., 2] from (centre, width) to (start, end)."""
    centre, width = boxes.unbind(-1)
    return torch.stack([centre - width / 2, centre + width / 2], dim=-1)


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Return the IoU of spans [..., 2] as (start, end), with broadcasting."""
    overlap = torch.minimum(a[..., 1], b[..., 1]) - torch.maximum(a[..., 0], b[..., 0])
    hull = torch.maximum(a[..., 1], b[..., 1]) - torch.minimum(a[..., 0], b[..., 0])
    return overlap.clamp(min=0) / hull.clamp(min=1e-12)


def cell_edges(cells: Tensor) -> Tensor:
    """Convert cells [..., 2] to float spans in rows, where row i runs from i to i + 1."""
    return torch.stack([cells[..., 0], cells[..., 1] + 1], dim=-1).float()


def cells_to_spans(cells: Tensor, lengths: Tensor) -> Tensor:
    """Convert cells [B, K, 2] of videos with `lengths` rows to fractions of the duration."""
    return cell_edges(cells) / lengths[:, None, None]


def nearest_cell(spans: Tensor, lengths: Tensor) -> Tensor:
    """Return the cells [B, 2] with the highest IoU with `spans` [B, 2]; on a tie, the first in row-major order.

    The best cell has each end on one of the two row edges around the span's, which leaves four to try.
    """
    rows = spans.float() * lengths[:, None]
    start, end = rows.floor().long().unbind(-1)
    first = torch.stack([start, start, start + 1, start + 1], dim=1)
    last = torch.stack([end - 1, end, end - 1, end], dim=1)
    cells = torch.stack([first, torch.maximum(first, last)], dim=-1)
    cells = torch.minimum(cells, lengths[:, None, None] - 1)
    return take(cells, iou(cell_edges(cells), rows[:, None]).argmax(1, keepdim=True))[:, 0]


def grid_cells(size: int, device: torch.device) -> Tensor:
    """Return each cell's (i, j), as [size, size, 2]."""
    rows = torch.arange(size, device=device)
    return torch.stack(torch.meshgrid(rows, rows, indexing="ij"), dim=-1)


def grid_mask(mask: Tensor) -> Tensor:
    """Turn a mask of rows [B, T] into one of cells [B, T, T]: True where i <= j and both rows are real."""
    return (mask[:, :, None] & mask[:, None, :]).triu()


def best_cell(scores: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
    """Return the best `allowed` cell [B, 2] of `scores` [B, T, T], and its score [B]."""
    score, index = scores.masked_fill(~allowed, -torch.inf).flatten(1).max(1)
    size = scores.shape[-1]
    return torch.stack([index // size, index % size], dim=-1), score


def range_max(rows: Tensor) -> Tensor:
    """Max-pool every span of [B, N, D] into [B, N, N, D]: cell (i, j) covers rows i to j, and is -inf if j < i."""
    size = rows.shape[1]
    before = torch.ones(size, size, dtype=torch.bool, device=rows.device).tril(-1)
    return rows[:, None].masked_fill(before[..., None], -torch.inf).cummax(2).values
