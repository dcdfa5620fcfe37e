"""Chooses what a backbone is pre-trained on, and keeps it from the videos that a run is judged by."""

from collections.abc import Iterable

import numpy as np

from vtgbench.api import Backbone, Choice, Dataset, Pretraining, UserError
from vtgbench.api.pretraining import OWN_CAPTIONS, OWN_NARRATION
from vtgbench.configs.settings import Settings
from vtgbench.errors import some
from vtgbench.harness.data.corpus_index import CorpusIndex, id_numbers
from vtgbench.harness.data.features import Extracted, Source
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.data.splits import DataSplits, Split, training_split, videos_of
from vtgbench.harness.identity import label
from vtgbench.harness.model.encoder import find_encoder
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.corpora import PretrainingCorpus, SplitCorpus, StreamedCorpus
from vtgbench.harness.train.pretraining import Encoded, Given, Pretrained

ONE_PRETRAINING = "A corpus can be streamed only through a base that is not itself pre-trained here."


def source_for(
    plugins: PluginCache, choice: Choice, settings: Settings, division: DataSplits, runtime: Runtime
) -> Source:
    backbone: Backbone = plugins.plugin(choice)
    if (plan := backbone.pretraining()) is None:
        return plugins.reader(choice)
    base = source_for(plugins, plan.base, settings, division, runtime)
    monitor = division.selection if division.selection and division.selection.role == "val" else None
    source: Encoded
    if plan.weights:
        source = Given(choice, backbone, plan, base, runtime, find_encoder(plan.weights))
        _refuse_tests(source.ids, str(plan.weights), settings, division)
        if seen := _among(source.ids, filter(None, [monitor])):
            raise UserError(
                f"{plan.weights} was pre-trained on {len(seen):,} of the videos that would choose the checkpoint "
                f"({some(seen, 3)}). Use train.select=last."
            )
    else:
        corpus = _corpus(plugins, plan, settings, division, base)
        source = Pretrained(choice, backbone, plan, base, runtime, corpus, monitor, plugins.catalog)
    source.uses_timestamps = base.uses_timestamps or (source.labelled and bool(_among(source.ids, [division.train])))
    return source


def excluded_ids(plugins: PluginCache, plan: Pretraining) -> np.ndarray:
    splits = [split for name in plan.exclude for split in plugins.splits(Choice("data", name))]
    return id_numbers(video.id for video in videos_of(splits))


def _among(ids: np.ndarray, splits: Iterable[Split]) -> list[str]:
    names = [video.id for video in videos_of(splits)]
    return sorted(name for name, found in zip(names, np.isin(id_numbers(names), ids), strict=True) if found)


def _refuse_tests(ids: np.ndarray, corpus: str | None, settings: Settings, division: DataSplits) -> None:
    if tested := _among(ids, division.tests):
        raise UserError(
            f"Pre-training on {corpus} would see {len(tested):,} test videos of {settings.data.name} "
            f"({some(tested, 3)}). Use the corpus '{OWN_CAPTIONS}', or one that shares none: "
            f"backbone.exclude={settings.data.name} leaves them out."
        )


def _corpus(
    plugins: PluginCache, plan: Pretraining, settings: Settings, division: DataSplits, base: Source
) -> PretrainingCorpus:
    if plan.corpus.name in (OWN_CAPTIONS, OWN_NARRATION):
        dataset = None if plan.corpus.name == OWN_CAPTIONS else plugins.plugin(settings.data)
        corpus = split_corpus(division.train, dataset, str(settings.data.name))
        if corpus.labelled and dataset is not None:
            raise UserError(f"{settings.data.name} has no narration to pre-train on. Use the corpus '{OWN_CAPTIONS}'.")
        return corpus
    dataset = plugins.plugin(plan.corpus)
    name, selection = label(plan.corpus, dataset.detail()), list(filter(None, [division.selection]))
    if dataset.streams:

        def stream() -> StreamedCorpus:
            index = CorpusIndex(dataset.stream(), file_reader(base), settings.missing == "skip")
            index.keep(~np.isin(index.ids, excluded_ids(plugins, plan)))
            _refuse_tests(index.ids, plan.corpus.name, settings, division)
            index.keep(~np.isin(index.ids, id_numbers(video.id for video in videos_of(selection))))
            return StreamedCorpus(index, f"{name} narration", False, plan.training.batch_size)

        return plugins.once(
            (plan.corpus, base.digest, division.digest, settings.missing, plan.exclude, plan.training.batch_size),
            stream,
        )
    split = training_split(plugins.splits(plan.corpus))
    split = split.only(split.videos.keys() - _among(excluded_ids(plugins, plan), [split]))
    _refuse_tests(id_numbers(split.videos), plan.corpus.name, settings, division)
    split = split.only(split.videos.keys() - _among(id_numbers(video.id for video in videos_of(selection)), [split]))
    [split] = plugins.with_features(plan.corpus, [split], base.root, settings.missing)
    return split_corpus(split, dataset, name)


def split_corpus(split: Split, dataset: Dataset | None, name: str) -> SplitCorpus:
    """The dataset's narration of the split's videos, or else the split's own captions."""
    if spoken := [line for line in (dataset.narration(split.name) if dataset else ()) if line.video in split.videos]:
        return SplitCorpus(Split.of(split.name, split.role, split.videos.values(), spoken), f"{name} narration", False)
    return SplitCorpus(split, f"{name} {split.name}", True)


def file_reader(base: Source) -> Extracted:
    if not isinstance(base, Extracted):
        raise UserError(ONE_PRETRAINING)
    return base
