"""Gives a head that trains elsewhere what it may see, and reads its answers back."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vtgbench.api import Answer, Clips, Export, ExternalHead, Query, RunError, TextEncoder, UserError, Video
from vtgbench.api.digests import digest
from vtgbench.harness.data.feature_table import VideoTable, resample
from vtgbench.harness.data.splits import DataSplits, Split
from vtgbench.harness.evaluate.importing.predictor import read_answers
from vtgbench.harness.evaluate.predictor import DECIMALS
from vtgbench.harness.model.dataset import TensorDataset
from vtgbench.harness.model.module import Model
from vtgbench.harness.runtime import Runtime, reseed

STAND_IN_SHARE = 10  # where nothing is held out, every tenth training video stands in for `val`


class ExternalRunner:
    """Videos get new ids, so that a codebase's own copy of the labels cannot be matched with them by accident."""

    def __init__(self, head: ExternalHead, division: DataSplits, table: VideoTable) -> None:
        self.head, self.division, self.table = head, division, table
        self.seen = division.train.visible_to(head.supervision)
        self.originals = {f"v{n:07}": video for n, video in enumerate(sorted(division.videos, key=_scattered))}
        self.names = {video.id: name for name, video in self.originals.items()}
        self.lengths, self.videos = {}, {}
        for name, video in self.originals.items():
            stored = int(table.rows.lengths[table.index[video.id]])
            self.lengths[name] = rows = min(stored, head.max_rows or stored)
            self.videos[name] = Video(name, rows * head.row_seconds if head.row_seconds else video.duration)
        # A file's order can give the order of the moments away, so a video's test queries are shuffled.
        asked = [(split.name, query) for split in division.tests for query in split.visible_to("weak").queries]
        self.asked = sorted(asked, key=lambda pair: (self.names[pair[1].video], digest([pair[1].text, pair[1].id])))

    def run(self, encoder: TextEncoder | None, seed: int, runtime: Runtime, folder: Path) -> dict[str, list[Answer]]:
        """Each test split's answers, in seconds and in the order of its queries."""
        export = self._export(encoder, seed, runtime)
        answers = _read(self.head.run(export, folder), Split.of("test", "test", self.videos.values(), export.test))
        found = {(split, query.id): answer for (split, query), answer in zip(self.asked, answers, strict=True)}
        return {
            split.name: [self._inward(found[split.name, query.id], query, split) for query in split.queries]
            for split in self.division.tests
        }

    def _export(self, encoder: TextEncoder | None, seed: int, runtime: Runtime) -> Export:
        train = self.seen.queries
        if self.head.supervision == "none":
            train = tuple(Query(name, name, "") for name in self.seen.videos)
        if not train:
            raise UserError(f"The split {self.seen.name} leaves {self.head.detail()} nothing to train on.")
        if self.division.selection:
            val = self.division.selection.visible_to("full").queries
        else:
            sample = set(sorted({query.video for query in train}, key=digest)[::STAND_IN_SHARE])
            val = tuple(query for query in train if query.video in sample)
        test = self._outward((query for _, query in self.asked), 0)
        parts = [test, self._outward(val, len(test)), self._outward(train, len(test) + len(val))]
        columns = {}
        if encoder is not None:
            runtime.activate()
            reseed(seed)
            encoder.load()
            encoder.fit(list(dict.fromkeys(query.text for query in self.seen.queries)))
            model = Model(self.head, encoder.requires_grad_(False).to(runtime.device))
            unlabelled = [Query(query.id, query.video, query.text) for part in parts for query in part]
            columns = TensorDataset(unlabelled, self.videos, None, model, runtime).columns
            encoder.cpu()

        def text(query: Query) -> tuple[np.ndarray, np.ndarray]:
            words, sentence = (columns[name].item(int(query.id)).cpu().numpy() for name in ("words", "sentence"))
            return words, sentence[0]

        return Export(
            train=parts[2],
            val=parts[1],
            test=test,
            videos=self.videos,
            lengths=self.lengths,
            rows=self._rows,
            text=text,
            video_dim=self.table.dim,
            text_dim=0 if encoder is None else encoder.dim,
            seed=seed,
            gpu=runtime.device.index if runtime.on_gpu else None,
        )

    def _rows(self, name: str) -> np.ndarray:
        values = self.table.rows.item(self.table.index[self.originals[name].id]).float().cpu().numpy()
        return values if len(values) == self.lengths[name] else resample(Clips.evenly(values, 1), 1, self.lengths[name])

    def _outward(self, queries: Iterable[Query], first: int) -> list[Query]:
        exported, clip_seconds = [], self.seen.measures.saliency_seconds
        for number, query in enumerate(sorted(queries, key=lambda query: self.names[query.video]), first):
            name = self.names[query.video]
            duration, rows = self.originals[name].duration, self.lengths[name]
            stretch = self.videos[name].duration / duration
            windows = tuple((start * stretch, end * stretch) for start, end in query.windows)
            ratings = None
            if query.saliency and clip_seconds:
                places = _at_centres(rows, duration / rows, len(query.saliency), clip_seconds)
                ratings = tuple(query.saliency[place] for place in places)
            exported.append(Query(number, name, query.text, windows, ratings))
        return exported

    def _inward(self, answer: Answer, query: Query, split: Split) -> Answer:
        duration, clip_seconds = split.videos[query.video].duration, split.measures.saliency_seconds
        shrink = duration / self.videos[self.names[query.video]].duration
        windows = [[round(a * shrink, DECIMALS), round(b * shrink, DECIMALS), score] for a, b, score in answer.windows]
        if not (answer.saliency and clip_seconds):
            return Answer(windows)
        rows = len(answer.saliency)
        places = _at_centres(max(1, int(duration / clip_seconds)), clip_seconds, rows, duration / rows)
        return replace(answer, windows=windows, saliency=[answer.saliency[place] for place in places])


def _scattered(video: Video) -> str:
    return digest(video.id)


def _at_centres(count: int, seconds: float, others: int, other_seconds: float) -> np.ndarray:
    """For each of `count` steps of `seconds`, which of `others` steps of `other_seconds` holds its centre."""
    return ((np.arange(count) + 0.5) * seconds / other_seconds).astype(int).clip(max=others - 1)


def _read(path: Path, test: Split) -> Sequence[Answer]:
    try:
        rows = read_answers(path, test)
    except UserError as error:
        raise RunError(f"The predictions do not answer the exported test queries. {error}") from None
    if missing := [query for query, row in zip(test.queries, rows, strict=True) if row is None]:
        raise RunError(
            f"{path} has no prediction for {len(missing):,} of the {len(rows):,} test queries. "
            f"First: qid {missing[0].id}, {missing[0].text!r:.100}."
        )
    return [row for row in rows if row]
