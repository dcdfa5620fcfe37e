"""GPRank: EMB with global proposal ranking. Equation numbers are the paper's."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.api import Batch, Fraction, Head, Inputs, UserError
from vtgbench.api.spans import best_cell, cell_edges, grid_cells, grid_mask, iou, take
from vtgbench.nn.layers import xavier
from vtgbench.plugins.heads.emb.attention import EPS
from vtgbench.plugins.heads.emb.head import EMB, Frames
from vtgbench.plugins.heads.emb.losses import Bounds, masked_bce
from vtgbench.plugins.heads.emb.proposals import BLOCK, Proposals


def global_ranking_loss(scores: Tensor, overlaps: Tensor, valid: Tensor) -> Tensor:
    """Eq. 1: log(1 + sum mu exp(-g)) + log(1 + sum (1 - mu) exp(g)) over a video's spans [B, T, T]."""

    def term(weights: Tensor, exponents: Tensor) -> Tensor:
        logs = (exponents + (weights * valid).log()).flatten(1)
        return functional.pad(logs, (1, 0)).logsumexp(1)  # the padded zero is the 1, so no sum is empty

    return (term(overlaps, -scores) + term(1 - overlaps, scores)).mean()


class ConditionalLayerNorm(nn.Module):
    """Eqs. 8-10: a proposal's gain and shift come from its first and last frame. It starts as a plain norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # One map from [first, last] to [gain, shift], in halves that apply per block and not per proposal.
        self.from_first = nn.Linear(width, 2 * width)
        self.from_last = nn.Linear(width, 2 * width, bias=False)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        nn.init.ones_(self.from_first.bias[:width])

    def forward(self, pooled: Tensor, frames: Tensor, proposals: Proposals) -> Tensor:
        first, last = self.from_first(frames[:, ::BLOCK]), self.from_last(take(frames, proposals.last_frames))
        gain, shift = torch.add(*proposals.at_ends(first, last)).chunk(2, dim=-1)
        return gain * functional.layer_norm(pooled, pooled.shape[-1:], eps=EPS) + shift


class GlobalScores(nn.Module):
    """Eq. 16: g[i, j] from the two halves of the end states."""

    def __init__(self, width: int) -> None:
        super().__init__()
        if width % 2:
            raise UserError(f"GPRank splits its states in two, so head.width must be even, not {width}.")
        self.start = nn.Linear(width // 2, width // 2)
        self.end = nn.Linear(width // 2, width // 2)
        self.apply(xavier)

    def forward(self, states: Tensor) -> Tensor:
        starts, ends = states.chunk(2, dim=-1)
        return (self.start(starts) @ self.end(ends).mT).float()


class GPRank(EMB):
    adopt = Head.adopt  # its authors released no weights
    decoding_settings = ("lambda_", "fused_decoding")

    def __init__(
        self,
        inputs: Inputs,
        *,
        residual_emb: bool = True,
        guided_query: bool = True,
        cln: bool = True,
        ranking_loss: bool = True,
        ranking: Literal["global", "ce"] = "global",
        dynamic_boundaries: bool = True,
        gate_boundaries: bool = True,
        fused_decoding: bool = True,
        lambda_: Fraction = 0.5,
        **emb: Any,
    ) -> None:
        """Without the ranking loss there are no global scores, hence no dynamic boundaries or fused decoding."""
        super().__init__(inputs, **emb)
        self.residual_emb, self.ranking = residual_emb, ranking
        self.dynamic_boundaries, self.gate_boundaries = dynamic_boundaries, gate_boundaries
        self.global_weight = lambda_ if fused_decoding else 0.0
        self.sentence_input = nn.Linear(inputs.text_dim, self.width).apply(xavier) if guided_query else None
        self.cln = ConditionalLayerNorm(self.width) if cln else None
        self.global_scores = GlobalScores(self.width) if ranking_loss else None

    def words_to_fuse(self, encoded: Tensor, projected: Tensor) -> Tensor:
        return encoded + projected if self.residual_emb else encoded

    def proposal_features(self, batch: Batch, v0: Tensor, proposals: Proposals) -> Tensor:
        if self.sentence_input is not None:  # GuidedQuery, Eq. 6
            v0 = torch.sigmoid(self.sentence_input(batch.text.sentence)[:, None] * v0) * v0
        pooled = proposals.pool(v0)
        return pooled if self.cln is None else self.cln(pooled, v0, proposals)

    def extend(
        self, batch: Batch, frames: Frames, label: Tensor, gate: Tensor, bounds: Bounds
    ) -> tuple[Bounds, dict[str, Tensor]]:
        if self.global_scores is None:
            return bounds, {}
        scores, valid = self.global_scores(frames.end_states), grid_mask(batch.video_mask)
        cells = grid_cells(scores.shape[-1], scores.device)
        overlaps = iou(cell_edges(cells), cell_edges(label)[:, None, None])
        if self.dynamic_boundaries:  # Eq. 17; the label's own cell always passes the gate
            eligible = valid & (overlaps >= gate) if self.gate_boundaries else valid
            bounds = bounds.widened(best_cell(scores.detach(), eligible)[0])
        loss = global_ranking_loss if self.ranking == "global" else masked_bce
        return bounds, {"span": loss(scores, overlaps, valid)}

    def span_scores(self, frames: Frames) -> Tensor:
        """Eq. 4, in logarithms. Invalid cells may hold anything."""
        local = super().span_scores(frames)
        if self.global_scores is None or not self.global_weight:
            return local
        ranked = functional.logsigmoid(2 * self.global_scores(frames.end_states))
        return self.global_weight * ranked + (1 - self.global_weight) * local
