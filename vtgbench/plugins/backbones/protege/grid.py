"""The video-text similarity grid, and the four losses on it.

Cell (s, e) is the mean of clips s to e. Those means are never formed: with B videos of M clips the work
and memory are B x M x M, not B x M x M x D.
"""

import torch
from torch import Tensor
from torch.nn import functional

from vtgbench.api.spans import grid_cells, grid_mask
from vtgbench.nn.distributed import all_gather

EPS = 1e-8


def _cumsum_back(values: Tensor, dim: int) -> Tensor:
    return values.flip(dim).cumsum(dim).flip(dim)


def contrast(queries: Tensor, videos: Tensor, temperature: float) -> Tensor:
    """Return the InfoNCE loss of unit `queries` [B, D] against the unit `videos` [B, D] of every process."""
    videos, first = all_gather(videos)
    own = first + torch.arange(len(queries), device=queries.device)
    return functional.cross_entropy(queries @ videos.T / temperature, own)


class Grid:
    """The cosine of every span's mean clip with the query, as `scores` [B, M, M]."""

    def __init__(self, clips: Tensor, mask: Tensor, query: Tensor) -> None:
        """Score the `clips` [B, M, D] of each video against its `query` [B, D]."""
        self.clips = clips.float() * mask[..., None]
        self.query = functional.normalize(query.float(), dim=-1)
        self.valid = grid_mask(mask)
        self.cells = grid_cells(mask.shape[1], mask.device)
        # A cosine is the same for a sum as for a mean. Running sums that start at s avoid subtracting.
        along_query = (self.clips @ self.query[..., None]).mT.expand(-1, mask.shape[1], -1)
        gram = self.clips @ self.clips.mT
        squared_norms = _cumsum_back(gram.triu() + gram.triu(1), 1).cumsum(2)
        self.scores = along_query.triu().cumsum(2) * squared_norms.clamp(min=EPS).rsqrt()  # [B, M, M]

    def masked(self, values: Tensor) -> Tensor:
        """Flatten `values` [B, M, M] to [B, M * M], with -inf on invalid cells."""
        return values.masked_fill(~self.valid, -torch.inf).flatten(1)

    def pooled(self, weights: Tensor) -> Tensor:
        """Sum the cells' mean clips under `weights` [B, M * M], and return that at unit length [B, D]."""
        lengths = (self.cells[..., 1] - self.cells[..., 0] + 1).clamp(min=1)
        per_clip = _cumsum_back((weights.view_as(self.scores) / lengths).cumsum(1), 2).diagonal(0, 1, 2)
        return functional.normalize((per_clip[:, None] @ self.clips)[:, 0], dim=-1)

    def cross_entropy(self, label: Tensor, scale: float) -> Tensor:
        """L_ce: classify which cell is the `label` [B, 2]."""
        return functional.cross_entropy(self.masked(scale * self.scores), label[:, 0] * len(self.cells) + label[:, 1])

    def distance(self, label: Tensor) -> Tensor:
        """L_dist (Eq. 3): scores should fall from 1 at the label to -1 at the cell farthest from it."""
        distances = (self.cells - label[:, None, None]).abs().sum(-1) * self.valid
        targets = 1 - 2 * distances / distances.amax((1, 2), keepdim=True).clamp(min=1)
        return (((self.scores - targets).abs() * self.valid).sum((1, 2)) / self.valid.sum((1, 2))).mean()

    def inter_video(self, noise: Tensor, scale: float, temperature: float) -> Tensor:
        """L_inter (Eqs. 4 and 5): a query should prefer its own video, pooled under Gumbel-softmax weights."""
        return contrast(self.query, self.pooled(self.masked(scale * self.scores + noise).softmax(1)), temperature)

    def intra_video(self, count: int, temperature: float) -> Tensor:
        """L_intra (Eq. 6): the `count` best cells should stand distances from the `count` worst."""

        def similarity(ranking: Tensor) -> Tensor:
            ranking = self.masked(ranking)
            chosen = ranking.topk(min(count, ranking.shape[1])).indices
            weights = torch.zeros_like(ranking).scatter(1, chosen, 1.0) * self.valid.flatten(1)
            return (self.pooled(weights) * self.query).sum(-1)

        scores = self.scores.detach()
        return functional.softplus((similarity(-scores) - similarity(scores)) / temperature).mean()
