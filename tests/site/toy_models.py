"""Small heads that use the contract as CNM, PSVL and Moment-DETR need to. `SEEN` records what they are given."""

from collections import defaultdict
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from vtgbench.api import Dataset, Head, Measures, Phase, Prediction, Query, Video, split_words
from vtgbench.api.spans import masked_mean

SEEN = defaultdict(list)


class Naive(Head):
    """Python loops, host reads and NumPy's global generator."""

    def __init__(self, inputs, *, width: int = 8):
        super().__init__(inputs)
        self.trunk = nn.Linear(inputs.video_dim + inputs.text_dim, width)
        self.span = nn.Linear(width, 2)

    def spans(self, batch):
        pooled = [video[: int(mask.sum())].mean(0) for video, mask in zip(batch.video, batch.video_mask, strict=True)]
        joined = torch.cat([torch.stack(pooled), batch.text.sentence], dim=1)
        return self.span(self.trunk(joined)).sigmoid().sort(1).values

    def loss(self, batch, target):
        SEEN["epochs"].append((target.epoch.item(), target.progress.item()))
        return (self.spans(batch) - target.window).abs().mean() * np.random.uniform(0.9, 1.1)

    def predict(self, batch):
        SEEN["predict"].append(batch)
        return Prediction(self.spans(batch)[:, None], torch.ones(len(batch.video), 1))


class Exploding(Naive):
    def loss(self, batch, target):
        return {"fine": self.spans(batch).sum(), "broken": self.spans(batch).sum() / 0}


class TwoPhase(Naive):
    """Weak supervision, two updates a batch on disjoint parameters, and per-word extras."""

    supervision = "weak"

    def fit(self, examples, durations):
        SEEN["examples"] += examples

    def annotate(self, sentences):
        return {"letters": [np.array([len(word) for word in split_words(s)]) for s in sentences]}

    def loss(self, batch, target):
        SEEN["targets"].append(target)
        SEEN["weights"].append((self.trunk.weight.detach().clone(), self.span.weight.detach().clone()))
        assert torch.equal(batch.extras["letters"] > 0, batch.text.mask)
        return (self.spans(batch) - 0.3).square().mean()

    def phases(self):
        return [
            Phase(self.loss, list(self.trunk.parameters()), name="trunk"),
            Phase(self.loss, list(self.span.parameters()), trains_text=False, name="mask"),
        ]


class SelfTaught(Naive):
    """No labels at all: it makes its examples from features, and reduces test sentences."""

    supervision = "none"

    def examples(self, corpus, rng):
        SEEN["corpus"].append(corpus)
        for video in corpus.videos:
            peak = corpus.rows(video).sum(1).argmax() / corpus.length(video) * video.duration
            yield Query(video.id, video.id, "made up", ((peak, min(video.duration, peak + rng.uniform(1, 3))),))

    def rewrite(self, sentence):
        return " ".join(split_words(sentence)[:2])


class SetPredictor(Naive):
    """Several windows in, several spans and saliency out."""

    def loss(self, batch, target):
        SEEN["targets"].append(target)
        return (self.spans(batch) - masked_mean(target.windows, target.window_mask)).abs().mean()

    def predict(self, batch):
        size, rows = batch.video_mask.shape
        spans = torch.tensor([[0.0, 0.5], [0.0, 0.45], [0.5, 1.0], [0.0, 0.0]]).expand(size, -1, -1)
        scores = torch.tensor([0.9, 0.8, 0.7, -torch.inf]).expand(size, -1)
        return Prediction(spans, scores, torch.arange(rows).expand(size, -1) / batch.video_mask.sum(1, keepdim=True))


class Rated(Dataset):
    """Eight-second videos with two windows for every other query, and ratings per two seconds."""

    splits: ClassVar = {"train": "train", "test": "test"}
    measures = Measures(mean_ap=True, saliency_seconds=2.0, saliency_levels={"Good": 3})

    def videos(self, split):
        return [Video(f"{split}{number}", 8.0) for number in range(4)]

    def queries(self, split):
        ratings = ((4, 2), (0, 0), (1, 1), (0, 0))
        for number in range(4):
            yield Query(number, f"{split}{number}", "a query", ((0, 2), (4, 8))[: 1 + number % 2], ratings)
