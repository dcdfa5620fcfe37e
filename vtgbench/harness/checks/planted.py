"""A small task that any grounding method can learn: each moment's rows carry its sentence's vector."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from vtgbench.api import Answer, Clips, Detection, Query, Role, Span, Text, TextEncoder, Video, split_words
from vtgbench.api.spans import masked_mean
from vtgbench.api.windows import iou
from vtgbench.configs.settings import FeatureSettings
from vtgbench.harness.data.feature_table import FeatureTable, fit_scaler
from vtgbench.harness.data.features import Source
from vtgbench.harness.data.protocol import DataSplits
from vtgbench.harness.data.splits import Split
from vtgbench.harness.runtime import Runtime

DIM, NOISE, USUAL_ROWS = 16, 0.2, 32
VIDEOS: dict[Role, int] = {"train": 128, "val": 8, "test": 32}
TOPICS = ("brown dog runs", "tall man opens doors", "young woman drinks", "red car turns")
ENDINGS = ("", "", " again", " once more")


def _vector(word: str) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=DIM).astype(np.float32)


class FixedWords(TextEncoder):
    """A random vector for each word, so that a head is tried without any download."""

    dim, graph_safe = DIM, True

    def tokenize(self, sentences: Sequence[str]) -> dict[str, list[np.ndarray]]:
        return {"vectors": [np.stack([_vector(word) for word in split_words(sentence)]) for sentence in sentences]}

    def forward(self, tokens: Mapping[str, Tensor]) -> Text:
        mask = torch.any(tokens["vectors"] != 0, -1)
        return Text(tokens["vectors"], mask, masked_mean(tokens["vectors"], mask))


class Planted(Source):
    """Generated data in which each video has two moments. Either may come first, so only the sentence tells."""

    label, lasting = "planted features", False

    def __init__(self, features: FeatureSettings, runtime: Runtime, *, marks_both: bool = True) -> None:
        """Without `marks_both`, for a head that reads no text, the second moment is like the background."""
        self.rng, self.marks_both = np.random.default_rng(0), marks_both
        # Lengths differ as far as the recipe lets them, so that batches are padded.
        self.most = min(features.max_rows or np.inf, max(USUAL_ROWS, features.min_rows * 5 // 4))
        self.values: dict[str, np.ndarray] = {}
        self.seen: dict[str, list[Detection]] = {}
        self.rivals: dict[int | str, Span] = {}  # by query: its video's other moment
        train, val, test = (self._split(role, count) for role, count in VIDEOS.items())
        self.train, self.test, self.splits = train, test, DataSplits(train, val, (test,))
        scaler = fit_scaler(self, list(train.videos.values()), features.scale)
        self.table = FeatureTable.of(self, self.splits.videos, scaler, features, runtime)

    def _split(self, role: Role, count: int) -> Split:
        videos, queries = [], []
        for number in range(count):
            rows = int(self.rng.integers(max(8, int(self.most) * 3 // 4), max(8, int(self.most)) + 1))
            videos.append(Video(f"{role}{number}", float(rows)))
            queries += self._plant(videos[-1], rows)
        return Split.of(role, role, videos, queries)

    def _plant(self, video: Video, rows: int) -> list[Query]:
        rng, half, windows, queries = self.rng, rows // 2, [], []
        for offset in rng.permutation([0, half]):
            width = rng.integers(half // 2, half * 7 // 8 + 1)
            start = offset + rng.integers(half - width + 1)
            windows.append((float(start), float(start + width)))
        self.values[video.id] = values = rng.normal(0, NOISE, (rows, DIM)).astype(np.float32)
        self.seen[video.id] = []
        for place, topic in enumerate(rng.choice(TOPICS, 2 if self.marks_both else 1, replace=False)):
            first, stop = map(int, windows[place])
            values[first:stop] += np.mean([_vector(word) for word in split_words(topic)], axis=0)
            thing = " ".join(topic.split()[:2])
            self.seen[video.id] += [Detection(row + 0.5, thing) for row in range(first, stop)]
            queries.append(Query(f"{video.id}-{place}", video.id, f"a {topic}{rng.choice(ENDINGS)}", (windows[place],)))
            self.rivals[queries[-1].id] = windows[1 - place]
        return queries

    def compute(self, video: Video) -> Clips:
        return Clips.evenly(self.values[video.id], video.duration)

    def detections(self, video: Video) -> list[Detection]:
        """Return the things that the video's moments are about."""
        return self.seen[video.id]

    def few(self, count: int) -> Split:
        """Return the first training videos."""
        return self.train.only(list(self.train.videos)[:count])

    def overlaps(self, answers: Sequence[Answer]) -> tuple[float, float]:
        """Return the mIoU of answers to `test` with the right moments, and with the wrong ones. A blind guess ties."""
        best = np.array([answer.windows[0][:2] if answer.windows else [0, 0] for answer in answers], float)
        truths = ([q.windows[0] for q in self.test.queries], [self.rivals[q.id] for q in self.test.queries])
        right, wrong = (100 * float(iou(best, np.array(windows)).mean()) for windows in truths)
        return right, wrong
