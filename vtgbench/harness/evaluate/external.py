"""Gives a head that trains elsewhere what it may see, and reads its answers back."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vtgbench.api import Answer, Clips, Export, ExternalHead, Query, RunError, TextEncoder, UserError, Video
from vtgbench.api.digests import digest
from vtgbench.api.records import DECIMALS
from vtgbench.api.windows import at_centres
from vtgbench.harness.data.feature_table import FeatureTable, resample
from vtgbench.harness.data.protocol import DataSplits
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.importing.predictor import read_answers
from vtgbench.harness.model.module import Model
from vtgbench.harness.model.text import text_columns
from vtgbench.harness.runtime import Runtime, seeded

STAND_IN_SHARE = 10  # where nothing is held out, every tenth training video stands in for `val`


class ExternalPredictor:
    """Runs a head's own program once, for all test splits, and answers from what it wrote.

    Videos get new ids, so that a codebase's own copy of the labels cannot be matched with them by accident.
    """

    def __init__(
        self,
        head: ExternalHead,
        data: DataSplits,
        table: FeatureTable,
        encoder: TextEncoder | None,
        seed: int,
        runtime: Runtime,
        folder: Path,
    ) -> None:
        self.head, self.data, self.table = head, data, table
        self.seen = data.train.visible_to(head.supervision)
        self.originals = {f"v{n:07}": video for n, video in enumerate(sorted(data.videos, key=lambda x: digest(x.id)))}
        self.names = {video.id: name for name, video in self.originals.items()}
        self.lengths, self.videos = {}, {}
        for name, video in self.originals.items():
            stored = len(table.item(video.id))
            self.lengths[name] = rows = min(stored, head.max_rows or stored)
            self.videos[name] = Video(name, rows * head.row_seconds if head.row_seconds else video.duration)
        # A file's order can give the order of the moments away, so a video's test queries are shuffled.
        asked = [(split.name, query) for split in data.tests for query in split.visible_to("weak").queries]
        self.asked = sorted(asked, key=lambda pair: (self.names[pair[1].video], digest([pair[1].text, pair[1].id])))

        export = self._export(encoder, seed, runtime)
        answers = _read(head.run(export, folder), Split.of("test", "test", self.videos.values(), export.test))
        del self.table  # a sweep keeps its predictors, and not their features
        self.answers = {(split, query.id): answer for (split, query), answer in zip(self.asked, answers, strict=True)}

    def predict(self, split: Split) -> list[Answer]:
        """Return the answers to queries of a test split, in the dataset's own seconds."""
        return [self._inward(self.answers[split.name, query.id], query, split) for query in split.queries]

    def _export(self, encoder: TextEncoder | None, seed: int, runtime: Runtime) -> Export:
        train = self.seen.queries
        if self.head.supervision == "none":
            train = tuple(Query(name, name, "") for name in self.seen.videos)
        if not train:
            raise UserError(f"The split {self.seen.name} leaves {self.head.detail()} nothing to train on.")
        if self.data.selection:
            val = self.data.selection.visible_to("full").queries
        else:
            sample = set(sorted({query.video for query in train}, key=digest)[::STAND_IN_SHARE])
            val = tuple(query for query in train if query.video in sample)
        test = self._outward((query for _, query in self.asked), 0)
        parts = [test, self._outward(val, len(test)), self._outward(train, len(test) + len(val))]
        columns = {}
        if encoder is not None:
            runtime.activate()
            with seeded(seed):
                encoder.load()
                encoder.fit(list(dict.fromkeys(query.text for query in self.seen.queries)))
            model = Model(self.head, encoder.requires_grad_(False).to(runtime.device))
            columns = text_columns([query.text for part in parts for query in part], model, runtime)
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
        values = self.table.item(self.originals[name].id).float().cpu().numpy()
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
                places = at_centres(rows, duration / rows, len(query.saliency), clip_seconds)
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
        places = at_centres(max(1, int(duration / clip_seconds)), clip_seconds, rows, duration / rows)
        return replace(answer, windows=windows, saliency=[answer.saliency[place] for place in places])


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
