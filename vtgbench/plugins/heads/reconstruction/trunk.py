"""What CPL and CNM share: the inputs, the proposal pass and the reconstruction pass."""

import math
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
import torch
from annotated_types import Ge, MultipleOf
from torch import Tensor, nn
from torch.nn import functional

from vtgbench.api import Batch, Count, Head, Inputs, Query, Rate, TextEncoder, UserError, split_words
from vtgbench.api.renaming import Renames, load_renamed
from vtgbench.api.spans import length_mask, stretch, take
from vtgbench.nn.attention import key_bias
from vtgbench.nn.layers import Dropout, gumbel
from vtgbench.nn.vocabulary import WithVocabulary
from vtgbench.plugins.heads.grammar import tags
from vtgbench.plugins.heads.reconstruction.transformer import CausalTransformer, DropoutFunction
from vtgbench.plugins.heads.reconstruction.word_list import read_word_list
from vtgbench.plugins.text.learned import Learned

MAX_WORDS = 20
CONTENT_TAGS = ("NN", "VB", "JJ", "RB")
ROW_STRIDE = 4  # the reconstruction sees every fourth row
SMOOTHING = 0.1
WEIGHT_FLOOR = 1e-10
REFERENCE_MARGIN, NEGATIVE_MARGIN = 0.1, 0.15

RENAMES = [
    ("^video_input", "frame_fc"),
    ("^word_input", "word_fc"),
    ("^(start|mask)$", r"\1_vec"),
    ("^video_stack.layers", "trans.decoder1.decoder_layers"),
    ("^word_stack.layers", "trans.decoder2.decoder_layers"),
    (r"\.attention", ".self_attn"),
    ("cross_attention", "encoder_attn"),
    ("norm1", "self_attn_layer_norm"),
    ("norm2", "encoder_attn_layer_norm"),
    ("norm3", "final_layer_norm"),
    ("feed_forward.0", "fc1"),
    ("feed_forward.2", "fc2"),
]


class Projected(NamedTuple):
    """A batch at the model's width. The S slots are the start vector and the words; slot t predicts word t + 1."""

    rows: Tensor  # [B, rows, D], and any summary vector after them
    words: Tensor  # [B, S, D]
    masked_words: Tensor  # [B, S, D], with a third of the words masked
    lengths: Tensor  # [B], in words
    targets: Tensor  # [B, S]


def _fairseq_positions(count: int, width: int, device: torch.device) -> Tensor:
    """Return fairseq's position code [count, width]: all sines, then all cosines, and zero at position 0."""
    positions, half = torch.arange(count, device=device)[:, None], width // 2
    angles = positions * torch.exp(torch.arange(half, device=device) * (-math.log(10000) / (half - 1)))
    return torch.cat([angles.sin(), angles.cos()], dim=1) * (positions > 0)


class Trunk(Head, WithVocabulary):
    """The network of CPL and CNM, which proposes moments and reconstructs masked words from the video under them."""

    supervision = "weak"
    graph_safe = True
    fit_in_state_dict = True
    renames: ClassVar[Renames]

    def __init__(
        self,
        inputs: Inputs,
        *,
        width: Annotated[int, Ge(4), MultipleOf(2)] = 256,
        heads: Count = 4,
        layers: Count = 3,
        dropout: Rate = 0.1,
        rows: Annotated[int, Ge(2 * ROW_STRIDE)] = 200,
        centred: bool = True,
        positions: bool = False,
        words: Count = 8000,
        word_list: Path | None = None,
    ) -> None:
        """Settings of both CPL and CNM:

        width, heads, layers, dropout: the hidden size, attention heads, depth and dropout rate of both Transformers.
        rows: a video is resampled to this many.
        centred: resample at each row's centre. The authors' code shows the video half a row early.
        positions: add position codes to the video in the proposal pass, which the authors do not.
        words, word_list: the vocabulary is the commonest `words` of the training sentences, or of the file `word_list`.
        """
        super().__init__(inputs)
        self.width, self.rows, self.centred, self.words, self.word_list = width, rows, centred, words, word_list
        self.positions = positions
        self.pooled_rows = rows
        self.dropout = Dropout(dropout)
        self.video_input = nn.Linear(inputs.video_dim, width)
        self.word_input = nn.Linear(inputs.text_dim, width)
        self.start = nn.Parameter(torch.zeros(inputs.text_dim))
        self.mask = nn.Parameter(torch.zeros(inputs.text_dim))
        self.video_stack, self.word_stack = (
            CausalTransformer(width, heads, layers),
            CausalTransformer(width, heads, layers),
        )
        self.set_vocabulary([])

    def check(self) -> None:
        if self.word_list:
            read_word_list(self.word_list)

    def resize(self, ids: int) -> None:
        self.word_output = nn.Linear(self.width, ids)

    def fit(self, examples: Sequence[Query], durations: Mapping[str, float]) -> None:
        counts = Counter(word for query in examples for word in split_words(query.text))
        known = read_word_list(self.word_list) if self.word_list else [word for word, _ in counts.most_common()]
        self.set_vocabulary(known[: self.words])

    def annotate(self, sentences: Sequence[str]) -> dict[str, list[np.ndarray]]:
        """List each sentence's words that are in the vocabulary: their positions, ids and log-odds of being masked.

        `noise` decides which are masked in prediction. It is seeded by the sentence, and so is always the same.
        """
        columns: dict[str, list[np.ndarray]] = {"positions": [], "ids": [], "log_odds": [], "noise": []}
        for words in map(split_words, sentences):
            positions = [index for index, word in enumerate(words) if word in self.ids][:MAX_WORDS] or [0]
            kept = [words[index] for index in positions]
            rng = np.random.RandomState(zlib.crc32(" ".join(kept).encode(errors="replace")))
            columns["positions"].append(np.array(positions))
            columns["ids"].append(np.array([self.ids.get(word, 0) for word in kept]))
            is_content = [any(kind in tag for kind in CONTENT_TAGS) for tag in tags(kept)]
            columns["log_odds"].append(1 + np.array(is_content, "f4"))
            columns["noise"].append(rng.gumbel(size=len(kept)).astype("f4"))
        return columns

    def adopt(self, weights: Mapping[str, Tensor], encoder: TextEncoder | None) -> None:
        if self.word_list is None or isinstance(encoder, Learned):
            raise UserError("It needs text=glove, and the words it was trained on: head.word_list=glove.pkl.")
        load_renamed(self, weights, [*RENAMES, *self.renames])

    def video_rows(self, batch: Batch) -> Tensor:
        """Return the video resampled to [B, rows, video_dim]."""
        return stretch(batch.video, batch.video_mask, self.rows, self.centred)

    def project(self, batch: Batch) -> Projected:
        """Project the video and the sentence to the model's width, and mask a third of the words."""
        log_odds = batch.extras["log_odds"]  # [B, L], 0 on padding
        lengths = (log_odds > 0).sum(1)
        words = take(batch.text.words, batch.extras["positions"].clamp(max=batch.text.words.shape[1] - 1))
        words = self.word_input(self.dropout(torch.cat([self.start.expand(len(words), 1, -1), words], dim=1)))

        # The largest log-odds under Gumbel noise are a draw without replacement.
        noise = gumbel(log_odds) if self.training else batch.extras["noise"]
        keys = (log_odds + noise).masked_fill(log_odds == 0, -torch.inf)
        ranks = (keys[:, None] > keys[..., None]).sum(-1)
        is_masked = functional.pad(ranks < (lengths[:, None] // 3).clamp(min=1), (1, 0))
        masked_words = torch.where(is_masked[..., None], self.word_input(self.mask), words)

        positions = _fairseq_positions(words.shape[1], self.width, words.device)
        rows = self.video_input(self.dropout(self.video_rows(batch)))
        targets = functional.pad(batch.extras["ids"], (0, 1))
        return Projected(rows, words + positions, masked_words + positions, lengths, targets)

    def summary(self, x: Projected) -> Tensor:
        """Run the proposal pass, and return the state [B, D] that proposals are predicted from."""
        memory = self.word_stack.encode(x.words, self.dropout)
        bias = key_bias(length_mask(x.lengths + 1, x.words.shape[1]))
        # The authors' rows know their order from the causal mask alone. The reconstruction never gets positions,
        # or the proposal's position could tell it the masked words.
        rows = x.rows + _fairseq_positions(x.rows.shape[1], self.width, bias.device) if self.positions else x.rows
        return self.video_stack.summarise(rows, self.rows, self.dropout, memory, bias)

    def times(self, device: torch.device) -> Tensor:
        """Return the times [N] of the rows that the reconstruction sees, as fractions of the video."""
        return torch.linspace(0, 1, self.rows // ROW_STRIDE, device=device)

    def nll(self, x: Projected, weights: Tensor, drop: DropoutFunction, always_end_mark: bool = False) -> Tensor:
        """Return the loss [P, B] of reconstructing the words from the video under P weightings [P, B, N] of `times`.

        The authors also ask for an end mark after every sentence but the batch's longest. `always_end_mark` asks it
        of all, so that the loss does not depend on the batch.
        """
        count = weights.shape[-1]
        picked = torch.arange(count, device=weights.device) * (self.rows - 1) // (count - 1)
        bias = (weights + WEIGHT_FLOOR).log().flatten(0, 1)[:, None, None]
        memory = self.video_stack.encode(x.rows.index_select(1, picked), drop, bias)
        logits = self.word_output(self.word_stack.decode(x.masked_words, drop, memory, bias)).float()
        targets = x.targets.repeat(len(weights), 1).flatten()
        losses = functional.cross_entropy(logits.flatten(0, 1), targets, reduction="none", label_smoothing=SMOOTHING)
        slots = x.lengths + 1 if always_end_mark else torch.minimum(x.lengths + 1, x.lengths.max())
        losses = losses.view(len(weights), *x.targets.shape)  # [P, B, S]
        return (losses * length_mask(slots, x.targets.shape[1])).sum(-1) / slots
