"""GPRank: EMB with global proposal ranking. Equation numbers are the paper's."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.api import Batch, Fraction, Head, Inputs, UserError
from vtgbench.api.spans import best_cell, cell_edges, grid_cells, grid_mask, iou, take
from vtgbench.nn.layers import xavier
from vtgbench.plugins.heads.emb.attention import EPS
from vtgbench.plugins.heads.emb.head import EMB, FrameOutputs
from vtgbench.plugins.heads.emb.losses import Bounds, masked_bce
from vtgbench.plugins.heads.emb.proposals import BLOCK, Proposals


def global_ranking_loss(scores: Tensor, overlaps: Tensor, valid: Tensor) -> Tensor:
    """Return Eq. 1, log(1 + sum mu exp(-g)) + log(1 + sum (1 - mu) exp(g)), for scores g and IoUs mu [B, T, T]."""

    def term(weights: Tensor, exponents: Tensor) -> Tensor:
        logs = (exponents + (weights * valid).log()).flatten(1)
        return functional.pad(logs, (1, 0)).logsumexp(1)  # the padded zero is the 1, so no sum is empty

    return (term(overlaps, -scores) + term(1 - overlaps, scores)).mean()


class ConditionalLayerNorm(nn.Module):
    """CLN (Eqs. 8-10): a layer norm whose gain and shift come from a proposal's first and last frame."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # One map from [first, last] to [gain, shift], in halves that apply per block and not per proposal.
        self.from_first = nn.Linear(width, 2 * width)
        self.from_last = nn.Linear(width, 2 * width, bias=False)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        nn.init.ones_(self.from_first.bias[:width])

    def forward(self, pooled: Tensor, frames: Tensor, proposals: Proposals) -> Tensor:
        """Normalise the proposals `pooled` [B, P, D], conditioned on `frames` [B, T, D]."""
        first = self.from_first(frames[:, ::BLOCK])  # [B, N, 2 * D], for each block
        last = self.from_last(take(frames, proposals.last_frames))
        gain, shift = torch.add(*proposals.at_ends(first, last)).chunk(2, dim=-1)
        return gain * functional.layer_norm(pooled, pooled.shape[-1:], eps=EPS) + shift


class GlobalScores(nn.Module):
    """The global score g[i, j] of every span (Eq. 16), from the two halves of the end states."""

    def __init__(self, width: int) -> None:
        super().__init__()
        if width % 2:
            raise UserError(f"GPRank splits its states in two, so head.width must be even, not {width}.")
        self.start = nn.Linear(width // 2, width // 2)
        self.end = nn.Linear(width // 2, width // 2)
        self.apply(xavier)

    def forward(self, states: Tensor) -> Tensor:
        """Map the states [B, T, D] to scores [B, T, T]."""
        starts, ends = states.chunk(2, dim=-1)
        return (self.start(starts) @ self.end(ends).mT).float()


class GPRank(EMB):
    """GPRank: EMB with a fine-tuned RoBERTa and a loss that ranks all spans of a video.

    "Robust Temporal Sentence Video Grounding with Global Proposal Ranking", an anonymous ACL submission.
    """

    adopt = Head.adopt  # its authors released no weights, and EMB's do not fit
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
        """It takes EMB's settings, and a switch for each of the paper's additions.

        residual_emb: add the projected words to the encoded ones before they are fused with the video.
        guided_query: gate the frames that proposals are pooled from with the sentence vector (Eq. 6).
        cln: condition a proposal's layer norm on its first and last frame (Eqs. 8-10).
        ranking_loss: learn a global score for every span (Eqs. 1 and 16). The settings below need it.
        ranking: train those scores with the paper's loss (global) or with cross-entropy per span (ce).
        dynamic_boundaries: widen the boundaries that count as right to the globally best span (Eq. 17).
        gate_boundaries: choose that span only among those that overlap the label enough.
        fused_decoding, lambda: give the global score the weight lambda in prediction (Eq. 4).
        """
        super().__init__(inputs, **emb)
        self.residual_emb, self.ranking = residual_emb, ranking
        self.dynamic_boundaries, self.gate_boundaries = dynamic_boundaries, gate_boundaries
        self.global_weight = lambda_ if fused_decoding else 0.0
        self.sentence_input = nn.Linear(inputs.text_dim, self.width).apply(xavier) if guided_query else None
        self.cln = ConditionalLayerNorm(self.width) if cln else None
        self.global_scores = GlobalScores(self.width) if ranking_loss else None

    def words_to_fuse(self, encoded: Tensor, projected: Tensor) -> Tensor:
        """Add the projected words to the encoded ones (ResidualEmb)."""
        return encoded + projected if self.residual_emb else encoded

    def proposal_features(self, batch: Batch, v0: Tensor, proposals: Proposals) -> Tensor:
        """Pool the proposals [B, P, D], with GuidedQuery before and CLN after."""
        if self.sentence_input is not None:  # GuidedQuery, Eq. 6
            v0 = torch.sigmoid(self.sentence_input(batch.text.sentence)[:, None] * v0) * v0
        pooled = proposals.pool(v0)
        return pooled if self.cln is None else self.cln(pooled, v0, proposals)

    def extend(
        self, batch: Batch, frames: FrameOutputs, label: Tensor, min_iou: Tensor, bounds: Bounds
    ) -> tuple[Bounds, dict[str, Tensor]]:
        """Add the global ranking loss, and widen the bounds to the globally best span."""
        if self.global_scores is None:
            return bounds, {}
        scores, valid = self.global_scores(frames.end_states), grid_mask(batch.video_mask)
        cells = grid_cells(scores.shape[-1], scores.device)
        overlaps = iou(cell_edges(cells), cell_edges(label)[:, None, None])
        if self.dynamic_boundaries:  # Eq. 17; the label's own cell is always eligible
            eligible = valid & (overlaps >= min_iou) if self.gate_boundaries else valid
            bounds = bounds.widened(best_cell(scores.detach(), eligible)[0])
        loss = global_ranking_loss if self.ranking == "global" else masked_bce
        return bounds, {"span": loss(scores, overlaps, valid)}

    def span_scores(self, frames: FrameOutputs) -> Tensor:
        """Fuse the global and the local scores (Eq. 4), in logarithms. Invalid cells may hold anything."""
        local = super().span_scores(frames)
        if self.global_scores is None or not self.global_weight:
            return local
        ranked = functional.logsigmoid(2 * self.global_scores(frames.end_states))
        return self.global_weight * ranked + (1 - self.global_weight) * local
