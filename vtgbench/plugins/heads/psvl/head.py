"""The PSVL head."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vtgbench.api import (
    Backbone,
    Batch,
    Corpus,
    Count,
    Dataset,
    Head,
    Inputs,
    Prediction,
    Query,
    Rate,
    Target,
    TextEncoder,
    UserError,
    split_words,
)
from vtgbench.api.renaming import load_renamed
from vtgbench.api.spans import range_mask
from vtgbench.io.ids import bare_id
from vtgbench.nn.layers import pad_to
from vtgbench.plugins.heads.psvl.localiser import BLOCKS, Localiser
from vtgbench.plugins.heads.psvl.released import read_labels, read_reductions
from vtgbench.plugins.heads.psvl.supervision import PSEUDO_PREFIX, Pseudo, PseudoSupervision
from vtgbench.plugins.text.learned import Learned

SENTENCE_LENGTH = 10  # words; sentences are cut or padded to it
EMBEDDING = "query_encoder.embedding.weight"
FIRST_WORD = 4  # in the authors' embedding, after padding, the unknown word and two unused marks
RENAMES = [
    (r"^localiser\.", ""),
    ("^word_", "query_encoder."),
    ("^video_(?=gru|input)", "video_encoder."),
    (r"gru\.forwards\.(.*)", r"gru.\1"),
    (r"gru\.backwards\.(.*)", r"gru.\1_reverse"),
    (r"\.input", ".feature_aggregation.0"),
    (r"fusor\.", "fusor.layers."),
    ("convolution", "convbnrelu.module.0"),
    (r"\.norm", ".convbnrelu.module.1"),
    (r"^non_local\.(\d)\.query", r"non_locals_layer.\1.v_lin"),
    (r"^non_local\.(\d)\.key_value", r"non_locals_layer.\1.c_lin"),
    *(
        (f"^{ours}", f"loc_regressor_two_stage.{theirs}")
        for ours, theirs in {
            "pool.0": "tatt_vid.feat2att",
            "pool.2": "tatt_vid.to_alpha",
            "regress.0": "tatt_vid.fc",
            "regress.1": "MLP_reg.0",
            "regress.3": "MLP_reg.2",
        }.items()
    ),
]


class PSVL(Head):
    """PSVL: zero-shot. It generates moments and queries for unlabelled videos, and trains a regressor on them.

    "Zero-shot Natural Language Video Localization", Nam et al., ICCV 2021.
    """

    supervision = "none"
    graph_safe = True
    fit_in_state_dict = True
    decoding_settings = ("reductions",)  # training has only pseudo-queries, which are never reduced

    def __init__(
        self,
        inputs: Inputs,
        *,
        width: Count = 256,
        dropout: Rate = 0.5,
        pseudo: Pseudo = Pseudo(),  # noqa: B008
        labels: Path | None = None,
        reductions: Path | None = None,
    ) -> None:
        """Settings:

        width, dropout: the localiser's hidden size and dropout rate.
        pseudo.clusters, .widths, .events: k-means clusters per video, the range of an event's width, and events kept.
        pseudo.nouns, .verbs: the number of each in a pseudo-query. With .adjectives, test sentences keep theirs.
        pseudo.detections, .detector, .noun_list: nouns come from this file, or else this model, or else the dataset.
        pseudo.verb_corpus, .verb_model: verbs come from this text file, or else this masked language model.
        labels: a file of pseudo-labels in the authors' format, to train on in place of generated ones.
        reductions: the authors' file of test sentences reduced to verbs and nouns.
        """
        super().__init__(inputs)
        self.localiser = Localiser(inputs.video_dim, inputs.text_dim, width, dropout)
        self.pseudo, self.labels, self.reductions = PseudoSupervision(pseudo), labels, reductions
        self.uses_timestamps = labels is not None

    def check_setting(self, dataset: Dataset, backbone: Backbone | None, encoder: TextEncoder | None) -> None:
        if self.reductions:
            read_reductions(self.reductions)
        if self.labels:
            read_labels(self.labels)
        else:
            self.pseudo.check(dataset)

    def fingerprint(self) -> dict[str, Any]:
        return {} if self.labels else self.pseudo.fingerprint()

    def detail(self) -> str:
        return "authors' labels, filtered by ground truth" if self.labels else self.pseudo.detail()

    def examples(self, corpus: Corpus, rng: np.random.Generator) -> Iterable[Query]:
        if not self.labels:
            yield from self.pseudo.examples(corpus, rng)
            return
        videos = {bare_id(video.id): video for video in corpus.videos}
        for number, (name, (start, end), words) in enumerate(read_labels(self.labels)):
            if video := videos.get(name):
                window = start * video.duration, end * video.duration
                yield Query(number, video.id, PSEUDO_PREFIX + " ".join(words), (window,))

    @cached_property
    def _reduced(self) -> dict[tuple[str, ...], list[str]]:
        return read_reductions(self.reductions) if self.reductions else {}

    def rewrite(self, sentence: str) -> str:
        if sentence.startswith(PSEUDO_PREFIX):
            return sentence.removeprefix(PSEUDO_PREFIX)
        return " ".join(self._reduced.get(tuple(split_words(sentence))) or self.pseudo.reduce(sentence))

    def adopt(self, weights: Mapping[str, Tensor], encoder: TextEncoder | None) -> None:
        if self.labels is None or not isinstance(encoder, Learned):
            raise UserError("It needs text=learned, and the labels that give its words their order: head.labels=FILE.")
        load_renamed(self, weights, RENAMES, rf"^loc_regressor\.|^{EMBEDDING}")
        counts = Counter(word for label in read_labels(self.labels) for word in label.words)
        table = weights.get(EMBEDDING)
        if table is None or len(table) != FIRST_WORD + len(counts):
            raise UserError(f"Its words are not the {len(counts)} of {self.labels}. Name the file it was trained on.")
        encoder.set_vocabulary(sorted(counts, key=counts.__getitem__))
        encoder.embedding.load_state_dict({"weight": torch.cat([table[: encoder.first_id], table[FIRST_WORD:]])})

    def padded_rows(self, batch: Batch) -> int:
        """Return the length that videos are padded to: the run's limit, or else as far as the convolutions reach."""
        return self.inputs.max_rows or batch.video.shape[1] + 2 * BLOCKS

    def locate(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the span [B, 2] and the temporal attention [B, T]."""
        words, mask = pad_to(batch.text.words, SENTENCE_LENGTH), pad_to(batch.text.mask, SENTENCE_LENGTH)
        return self.localiser(batch.video, batch.video_mask, words, mask, self.padded_rows(batch))

    def loss(self, batch: Batch, target: Target) -> dict[str, Tensor]:
        span, attention = self.locate(batch)
        rows, last_row = self.padded_rows(batch), batch.video_mask.sum(1) - 1
        # As in the authors' code, a span that reaches the last row takes in all the padding.
        first, last = (target.window * last_row[:, None]).long().unbind(1)
        first, last = torch.where(first < last_row, first, 0), torch.where(last < last_row, last, rows - 1)
        inside = range_mask(first, last, rows)
        guided = -((pad_to(attention, rows) + 1e-8).log() * inside).sum(1) / inside.sum(1)
        return {"span": 2 * functional.smooth_l1_loss(span, target.window), "attention": guided.mean()}

    def predict(self, batch: Batch) -> Prediction:
        span, attention = self.locate(batch)
        span = span.clamp(0, 1).cummax(1).values  # a reversed span becomes an empty one, and is a miss either way
        return Prediction(span[:, None], torch.ones_like(span[:, :1]), attention)
