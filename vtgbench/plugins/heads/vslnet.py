"""The VSLNet head."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.api import Batch, Count, Head, Inputs, NonNegative, Prediction, Rate, Target, split_words
from vtgbench.api.spans import nearest_cell
from vtgbench.api.words import MAX_WORDS
from vtgbench.nn.attention import attend, check_heads, key_bias
from vtgbench.nn.boundaries import best_span, boundary_classifier, highlight_loss, joint_scores
from vtgbench.nn.fusion import CQAttention
from vtgbench.nn.layers import Dropout, pad_to, xavier

EPS = 1e-6
KERNEL, CONVOLUTIONS = 7, 4
RECEPTIVE_RADIUS = KERNEL // 2 * CONVOLUTIONS
ALPHABET, UNKNOWN_CHAR, MAX_CHARS = 128, 1, 20  # ASCII; 0 is padding
CHAR_FILTERS = {1: 10, 2: 20, 3: 30, 4: 40}  # the number of filters of each kernel size


class CharEmbedding(nn.Module):
    """Embeds a word's characters with max-pooled convolutions of four sizes."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(ALPHABET, width, padding_idx=0)
        self.filters = nn.ModuleList(nn.Conv1d(width, count, size) for size, count in CHAR_FILTERS.items())
        self.dropout = Dropout(dropout)

    def forward(self, chars: Tensor) -> Tensor:
        """Embed [B, L, chars] as [B, L, 100]. In training the filters stop where the batch's longest word does."""
        x = self.dropout(self.embedding(chars)).flatten(0, 1).mT
        longest = (chars > 0).sum(-1).amax().clamp(min=max(CHAR_FILTERS))
        responses = []
        for size, convolution in zip(CHAR_FILTERS, self.filters, strict=True):
            response = convolution(x).relu()
            if self.training:
                response = response * (torch.arange(response.shape[-1], device=x.device) + size <= longest)
            responses.append(response.max(-1).values)
        return torch.cat(responses, dim=-1).unflatten(0, chars.shape[:2])


class SeparableConvolution(nn.Module):
    """A layer norm and a depthwise-separable convolution over time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, EPS)
        self.depthwise = nn.Conv2d(width, width, (1, KERNEL), padding=(0, KERNEL // 2), groups=width, bias=False)
        self.pointwise = nn.Linear(width, width)

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        """Convolve `x` [B, N, D], reading zeros wherever it is not `visible`."""
        rows = (self.norm(x) * visible)[:, None].permute(0, 3, 1, 2)  # channels stay last in memory
        return self.pointwise(self.depthwise(rows)[:, :, 0].mT).relu()


class FeatureEncoder(nn.Module):
    """The encoder that the video and the words share: learned positions, four convolutions and self-attention."""

    def __init__(self, width: int, heads: int, length: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.positions = nn.Embedding(length, width)
        self.convolutions = nn.ModuleList(SeparableConvolution(width) for _ in range(CONVOLUTIONS))
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.norm1, self.norm2 = nn.LayerNorm(width, EPS), nn.LayerNorm(width, EPS)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """Encode `x` [B, N, D].

        The authors' convolutions read padding, up to the end of the batch's longest member. Training does the same.
        In prediction the padding reaches as far as it can, whatever the batch.
        """
        positions, length = torch.arange(x.shape[1], device=x.device), self.positions.num_embeddings
        x = x + self.positions(positions.clamp(max=length - 1))
        drop = self.dropout
        visible = mask.any(0)[:, None] if self.training else (mask | (positions < length))[..., None]
        for convolution in self.convolutions:
            x = x + drop(convolution(x, visible))
        normed, rate = drop(self.norm1(x)), drop.rate * self.training
        x = x + drop(attend(self.query(normed), self.key(normed), self.value(normed), key_bias(mask), self.heads, rate))
        return x + drop(self.output(drop(self.norm2(x))))


class RecurrentPredictor(nn.Module):
    """The conditioned span predictor with two stacked LSTMs."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.start, self.end = nn.LSTM(width, width, batch_first=True), nn.LSTM(width, width, batch_first=True)

    def forward(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the states for the start and for the end, [B, T, D] each."""
        start = self.start(x)[0]
        return start, self.end(start)[0]


class TransformerPredictor(nn.Module):
    """The conditioned span predictor with one feature encoder, applied twice."""

    def __init__(self, encoder: FeatureEncoder, width: int) -> None:
        super().__init__()
        self.encoder, self.start_norm, self.end_norm = encoder, nn.LayerNorm(width, EPS), nn.LayerNorm(width, EPS)

    def forward(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the states for the start and for the end, [B, T, D] each."""
        start = self.encoder(x, mask)
        return self.start_norm(start), self.end_norm(self.encoder(start, mask))


class VSLNet(Head):
    """VSLNet: highlights the rows near the moment, and points at its start and end as in question answering.

    "Span-based Localizing Network for Natural Language Video Localization", Zhang et al., ACL 2020.
    """

    graph_safe = True
    fit_in_state_dict = True
    gpu_batch = 512

    def __init__(
        self,
        inputs: Inputs,
        *,
        width: Count = 128,
        heads: Count = 8,
        dropout: Rate = 0.2,
        letter_width: Count = 50,
        predictor: Literal["rnn", "transformer"] = "rnn",
        highlight_weight: NonNegative = 5.0,
    ) -> None:
        """Settings:

        width, heads, dropout: the hidden size, the number of attention heads and the dropout rate.
        letter_width: the size of a character's embedding.
        predictor: whether LSTMs or a Transformer layer find the start and the end.
        highlight_weight: the weight of the highlight loss beside the boundary loss.
        """
        super().__init__(inputs)
        check_heads(width, heads)
        self.highlight_weight = highlight_weight
        length = max(inputs.max_rows or 0, MAX_WORDS)
        self.dropout = Dropout(dropout)
        self.spelling = CharEmbedding(letter_width, dropout)
        self.video_input = nn.Linear(inputs.video_dim, width)
        self.word_input = nn.Linear(inputs.text_dim + sum(CHAR_FILTERS.values()), width)
        self.encoder = FeatureEncoder(width, heads, length, dropout)
        self.fuser = CQAttention(width, dropout)
        self.highlight = nn.Linear(width, 1)
        self.predictor: nn.Module = RecurrentPredictor(width)
        if predictor == "transformer":
            self.predictor = TransformerPredictor(FeatureEncoder(width, heads, length, dropout), width)
        self.ends = nn.ModuleList([boundary_classifier(width), boundary_classifier(width)])
        self.apply(xavier)

    def annotate(self, sentences: Sequence[str]) -> dict[str, list[np.ndarray]]:
        def char_ids(word: str) -> list[int]:
            codes = [ord(x) if " " < x < chr(ALPHABET) else UNKNOWN_CHAR for x in word[:MAX_CHARS]]
            return codes + [0] * (MAX_CHARS - len(codes))

        return {"chars": [np.array([char_ids(word) for word in split_words(s)], np.int32) for s in sentences]}

    def logits(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the logits of the highlight [B, T], and of start and end [B, 2, T]."""
        rows, length = batch.video.shape[1], batch.text.words.shape[1]
        # In prediction, pad as far as the convolutions reach. The video passes through up to three encoders.
        reach = 0 if self.training else RECEPTIVE_RADIUS
        video, mask = pad_to(batch.video, rows + 3 * reach), pad_to(batch.video_mask, rows + 3 * reach)
        words, word_mask = pad_to(batch.text.words, length + reach), pad_to(batch.text.mask, length + reach)
        chars = pad_to(batch.extras["chars"], length + reach)

        words = self.word_input(torch.cat([self.dropout(words), self.spelling(chars)], dim=-1))
        video = self.encoder(self.video_input(self.dropout(video)), mask)
        fused = self.fuser(video, mask, self.encoder(words, word_mask), word_mask)
        highlight = self.highlight(fused)  # query-guided highlighting, [B, T, 1]
        fused = fused * highlight.sigmoid() * mask[..., None]
        states = self.predictor(fused, mask)
        ends = [layer(torch.cat([state, fused], dim=-1)) for layer, state in zip(self.ends, states, strict=True)]
        logits = torch.cat(ends, dim=-1).mT.float().masked_fill(~mask[:, None], -torch.inf)
        return highlight[:, :rows, 0], logits[..., :rows]

    def loss(self, batch: Batch, target: Target) -> dict[str, Tensor]:
        highlight, logits = self.logits(batch)
        label = nearest_cell(target.window, batch.video_mask.sum(1))
        return {
            "bound": 2 * functional.cross_entropy(logits.flatten(0, 1), label.flatten()),
            "highlight": self.highlight_weight * highlight_loss(highlight, batch.video_mask, *label.unbind(1)),
        }

    def predict(self, batch: Batch) -> Prediction:
        return best_span(joint_scores(self.logits(batch)[1]), batch.video_mask)
