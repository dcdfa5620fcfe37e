"""Queries as tensors on the device, and batches gathered from them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from vtgbench.api import Query, TextEncoder, Video
from vtgbench.harness.data.feature_table import VideoTable
from vtgbench.harness.data.ragged import Ragged, RaggedBuilder
from vtgbench.harness.model.module import Model, Tensors
from vtgbench.harness.runtime import Runtime
from vtgbench.io.progress import progress

Columns = dict[str, Ragged]

MASKED = ("video", "words", "windows")
ROW_COLUMNS = ("video", "saliency")
ROW_BUCKET, TOKEN_BUCKET = 32, 16
ENCODE_BATCH = 128


class TensorDataset:
    """The columns of a list of queries. Labels are among them only if the queries carry labels."""

    def __init__(
        self,
        queries: Sequence[Query],
        videos: Mapping[str, Video],
        table: VideoTable | None,
        model: Model,
        runtime: Runtime,
        saliency_seconds: float | None = None,
    ) -> None:
        self.size, self.on_gpu = len(queries), runtime.on_gpu
        self.columns: Columns = {}
        durations = np.array([videos[query.video].duration for query in queries])
        # The stretch of its video, in seconds, that each query is shown.
        self.shown = np.array([q.crop or (0, d) for q, d in zip(queries, durations, strict=True)], float)
        if table is not None:
            self.columns["video"] = self._crop(queries, durations, table)
        self.columns["duration"] = Ragged.of(np.diff(self.shown).astype(np.float32), runtime)
        if model.encoder is not None:
            self.columns |= _text_columns([query.text for query in queries], model, model.encoder, runtime)
        if any(query.windows for query in queries):
            self.columns["windows"] = Ragged.of(map(_fractions, queries, self.shown), runtime)
        if table is not None and saliency_seconds and any(query.saliency for query in queries):
            rated = zip(queries, self.shown, self.columns["video"].lengths, strict=True)
            self.columns["saliency"] = Ragged.of((_ratings(*x, saliency_seconds) for x in rated), runtime)

    def _crop(self, queries: Sequence[Query], durations: np.ndarray, table: VideoTable) -> Ragged:
        """Moves `shown` to the nearest row edges."""
        index = np.array([table.index[query.video] for query in queries])
        rows = table.rows.lengths[index]
        first, stop = (self.shown.T / durations * rows).round().astype(int)
        first = first.clip(0, rows - 1)
        stop = stop.clip(first + 1, rows)
        self.shown = np.stack([first / rows * durations, stop / rows * durations], axis=1)
        return table.rows.view(index, first, stop - first)

    @property
    def rows(self) -> np.ndarray:
        """The number of video rows of each query."""
        return self.columns["video"].lengths if "video" in self.columns else np.zeros(self.size, int)

    def batches(self, indices: Sequence[np.ndarray], *, bucketed: bool = False) -> Iterator[Tensors]:
        """`bucketed` pads further, so that few distinct shapes occur. Data on disk is read a batch ahead."""
        if not any(column.mapped for column in self.columns.values()):
            yield from (self._stage(index, bucketed)() for index in indices)
            return
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(self._stage, indices[0], bucketed)
            for index in indices[1:]:
                finish, ahead = ahead.result(), reader.submit(self._stage, index, bucketed)
                yield finish()
            yield ahead.result()()

    def _stage(self, index: np.ndarray, bucketed: bool) -> Callable[[], Tensors]:
        staged = {
            name: column.stage(index, (ROW_BUCKET if name in ROW_COLUMNS else TOKEN_BUCKET) if bucketed else 1)
            for name, column in self.columns.items()
        }

        def finish() -> Tensors:
            tensors: dict[str, Tensor] = {}
            for name, gather in staged.items():
                tensors[name], mask = gather()
                if name in MASKED:
                    tensors[f"{name}_mask"] = mask
            return tensors | {"duration": tensors["duration"][:, 0]}

        return finish


def _fractions(query: Query, shown: np.ndarray) -> np.ndarray:
    windows = np.array(query.windows, float).reshape(-1, 2)
    return ((windows - shown[0]) / (shown[1] - shown[0])).clip(0, 1).astype(np.float32)


def _ratings(query: Query, shown: np.ndarray, rows: int, clip_seconds: float) -> np.ndarray:
    """The mean rating at the centre of each row."""
    means = np.array([fmean(ratings or [0]) for ratings in query.saliency or [()]], np.float32)
    centres = shown[0] + (np.arange(rows) + 0.5) * (shown[1] - shown[0]) / rows
    return means[(centres / clip_seconds).astype(int).clip(max=len(means) - 1)]


def _text_columns(texts: Sequence[str], model: Model, encoder: TextEncoder, runtime: Runtime) -> Columns:
    """Each distinct sentence is tokenised once, and encoded once if the encoder is frozen."""
    rewritten = {text: model.head.rewrite(text) for text in dict.fromkeys(texts)}
    sentences = sorted(set(rewritten.values()), key=lambda sentence: (len(sentence), sentence))
    tokens = {name: Ragged.of(items, runtime) for name, items in encoder.tokenize(sentences).items()}
    if model.tunes_text:
        columns = {f"tokens.{name}": column for name, column in tokens.items()}
    else:
        columns = _encode(encoder, tokens, len(sentences), runtime)
    columns |= {f"extras.{name}": Ragged.of(x, runtime) for name, x in model.head.annotate(sentences).items()}
    place = {sentence: index for index, sentence in enumerate(sentences)}
    index = np.array([place[rewritten[text]] for text in texts])
    return {name: column.view(index) for name, column in columns.items()}


@torch.no_grad()
def _encode(encoder: TextEncoder, tokens: Columns, count: int, runtime: Runtime) -> Columns:
    encoder.eval()
    words, sentences = RaggedBuilder(runtime), RaggedBuilder(runtime)
    for index in progress(chunks(np.arange(count), ENCODE_BATCH), "Encoding sentences", "batch"):
        text = encoder({name: column.stage(index)()[0] for name, column in tokens.items()})
        lengths = text.mask.sum(1).tolist()
        for vectors, length, whole in zip(text.words.cpu(), lengths, text.sentence.cpu(), strict=True):
            words.append(vectors[:length].half())
            sentences.append(whole[None].half())
    return {"words": words.finish(), "sentence": sentences.finish()}


def chunks(order: np.ndarray, size: int) -> list[np.ndarray]:
    return [order[start : start + size] for start in range(0, len(order), size)]
