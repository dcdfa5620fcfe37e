"""Chooses what a backbone is pre-trained on, and keeps it from the videos that a run is judged by."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vtgbench.api import Choice, Dataset, Pretraining, UserError
from vtgbench.api.pretraining import OWN_CAPTIONS, OWN_NARRATION
from vtgbench.errors import Problems, some
from vtgbench.harness.data.corpus_index import CorpusIndex
from vtgbench.harness.data.features import Extracted, Reader, Source
from vtgbench.harness.data.loading import with_contents, with_features
from vtgbench.harness.data.plugin_cache import TRIAL_INPUTS, PluginCache
from vtgbench.harness.data.protocol import DataSplits, training_split
from vtgbench.harness.data.splits import Split, hashes_of
from vtgbench.harness.identity import label
from vtgbench.harness.model.encoder import Encoded, read_encoder
from vtgbench.harness.model.locating import find_encoder
from vtgbench.harness.model.module import group
from vtgbench.harness.model.probe import same_extractor
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.pretraining import Pretrained, PretrainingCorpus
from vtgbench.harness.train.streaming import check_batch_size
from vtgbench.io.cache import is_dry_run


def check_pretraining(plugins: PluginCache, choice: Choice) -> None:
    """Raise one `UserError` for all that a backbone's pre-training lacks."""
    if (plan := plugins.plugin(choice).pretraining()) is None:
        return
    problems = Problems()
    if not plan.weights:
        with problems.caught():
            plugins.once(("trial", choice), lambda: plan.build(TRIAL_INPUTS).check())
        with problems.caught():
            plugins.plugin(plan.text)
        with problems.caught():
            if plan.corpus.name not in plan.corpus.keywords and not plugins.plugin(plan.corpus).streams:
                plugins.splits(plan.corpus)
    with problems.caught():
        check_pretraining(plugins, plan.base)
    problems.check()


@dataclass(frozen=True)
class PretrainingSetup:
    """The data that a backbone will serve. `run` and `pretrain` both set their pre-training up through this."""

    plugins: PluginCache
    runtime: Runtime
    data: Choice
    splits: DataSplits | None  # None where `pretrain` streams `data`, and nothing is judged
    missing: str

    @property
    def _tests(self) -> list[Split]:
        return list(self.splits.tests) if self.splits else []

    @property
    def _selection(self) -> Split | None:
        selection = self.splits.selection if self.splits else None
        return selection if selection and selection.role == "val" else None

    def source(self, choice: Choice, corpus: Choice | None = None) -> Source:
        """Return a backbone's features. `corpus` takes the place of the one that its settings name."""
        if (plan := self.plugins.plugin(choice).pretraining()) is None:
            return self.plugins.reader(choice)
        base = self.source(plan.base)
        source: Encoded
        if plan.weights:
            source, hashes, labelled = self._from_file(choice, find_encoder(plan.weights), base)
        else:
            found = self._corpus(corpus or plan.corpus, plan, base)
            source = Pretrained(choice, self.plugins, base, self.runtime, found, self._selection)
            hashes, labelled = found.hashes, found.labelled
        source.uses_timestamps = base.uses_timestamps or bool(
            labelled and self.splits and self.splits.train.among(hashes)
        )
        return source

    def _from_file(self, choice: Choice, file: Path, base: Source) -> tuple[Encoded, np.ndarray, bool]:
        metadata, tensors = read_encoder(file, "corpus", "extractor")
        record, hashes = metadata["record"], tensors["corpus.videos"].numpy()
        if record["backbone"] != choice.name:
            raise UserError(f"{file} is an encoder of backbone={record['backbone']}. Name that backbone.")
        # Features that were made elsewhere cannot be told from another extraction of the same network.
        if base.cache is not None and record["base"]["extracted"] and not self._is_base(base, record, tensors):
            raise UserError(
                f"{file} was pre-trained over {record['base']['label']}, and this run's base is {base.label} or has "
                f"other settings or code. Use backbone.base= with {record['base']['settings']}."
            )
        self._refuse_tests(hashes, str(file))
        if self._selection and (seen := self._selection.among(hashes)):
            raise UserError(
                f"{file} was pre-trained on {len(seen):,} of the videos that would choose the checkpoint "
                f"({some(seen, 3)}). Use train.select=last."
            )
        source = Encoded(choice, self.plugins.plugin(choice), base, self.runtime, file, record["corpus"])
        return source, hashes, record["labelled"]

    def _is_base(self, base: Source, record: dict, tensors: dict) -> bool:
        if record["base"]["digest"] == base.digest:
            return True
        if not isinstance(base, Extracted):
            return False
        if probe := group(tensors, "extractor"):
            was_on_gpu = not record["provenance"]["device"].startswith("cpu")
            return is_dry_run() or same_extractor(base, probe, self.runtime, was_on_gpu)
        return record["base"]["digest"] in base.cache.names  # format 1 named its base as the cache does

    def _refuse_tests(self, hashes: np.ndarray, corpus: str | None) -> None:
        if tested := sorted({name for split in self._tests for name in split.among(hashes)}):
            raise UserError(
                f"Pre-training on {corpus} would see {len(tested):,} test videos of {self.data.name} "
                f"({some(tested, 3)}). Use the corpus '{OWN_CAPTIONS}', or one that shares none: "
                f"backbone.exclude={self.data.name} leaves them out."
            )

    def _corpus(self, choice: Choice, plan: Pretraining, base: Source) -> PretrainingCorpus:
        named = [split for name in plan.exclude for split in self.plugins.splits(Choice("data", name))]
        excluded = hashes_of(with_contents(named, base.root))
        if choice.name in (OWN_CAPTIONS, OWN_NARRATION):
            assert self.splits is not None
            dataset = self.plugins.plugin(self.data) if choice.name == OWN_NARRATION else None
            corpus = _of_split(self.splits.train.without(excluded), dataset, str(self.data.name))
            if corpus.labelled and dataset is not None:
                raise UserError(f"{self.data.name} has no narration to pre-train on. Use the corpus '{OWN_CAPTIONS}'.")
            return corpus
        dataset = self.plugins.plugin(choice)
        name, held_out = label(choice, dataset.detail()), hashes_of(filter(None, [self._selection]))
        if dataset.streams:
            if not isinstance(base, Reader):
                raise UserError("A corpus can be streamed only through a base that is not itself pre-trained here.")
            judged = [split.digest for split in filter(None, [self._selection, *self._tests])]
            key = ("corpus", choice, base.choice, judged, self.missing, plan.exclude)
            index = self.plugins.once(key, lambda: self._index(choice, base, excluded, held_out))
            check_batch_size(plan.training.batch_size, len(index))
            return PretrainingCorpus(index, f"{name} narration", False)
        [split] = with_contents([training_split(self.plugins.splits(choice))], base.root)
        split = split.without(excluded)
        self._refuse_tests(split.hashes, choice.name)
        [split] = with_features(self.plugins, choice, [split.without(held_out)], base.root, self.missing)
        return _of_split(split, dataset, name)

    def _index(self, choice: Choice, base: Reader, excluded: np.ndarray, held_out: np.ndarray) -> CorpusIndex:
        index = CorpusIndex(self.plugins.plugin(choice).stream(), skip=self.missing == "skip")

        def keep_apart() -> None:
            index.drop(excluded)
            self._refuse_tests(index.hashes, choice.name)
            index.drop(held_out)

        keep_apart()  # by name, before any file is looked for
        index.locate(base)
        keep_apart()  # by content
        return index


def _of_split(split: Split, dataset: Dataset | None, name: str) -> PretrainingCorpus:
    """Return the dataset's narration of the split's videos, or else the split's own captions."""
    if not split.videos:
        raise UserError(f"No video of {name} is left to pre-train on. Correct backbone.exclude or backbone.corpus.")
    if spoken := [line for line in (dataset.narration(split.name) if dataset else ()) if line.video in split.videos]:
        narrated = Split(split.name, split.role, split.videos, tuple(spoken), len(spoken), contents=split.contents)
        return PretrainingCorpus(narrated, f"{name} narration", False)
    return PretrainingCorpus(split, f"{name} {split.name}", True)
