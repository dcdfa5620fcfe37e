"""Carries out `vtgbench pretrain`, alone or as one of torchrun's processes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vtgbench.api import Dataset, UserError
from vtgbench.api.pretraining import OWN_CAPTIONS, OWN_NARRATION
from vtgbench.configs.settings import FeatureSettings, Pretrain
from vtgbench.harness import ranks
from vtgbench.harness.data.loading import with_contents, with_features
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.data.protocol import divide
from vtgbench.harness.data.splits import videos_of
from vtgbench.harness.identity import safe_name
from vtgbench.harness.launch.run import extract_and_audit
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.pretraining import Pretrained
from vtgbench.harness.train.pretraining_setup import PretrainingSetup, check_pretraining
from vtgbench.harness.train.streaming import check_batch_size
from vtgbench.io.cache import check_cache
from vtgbench.io.files import check_writable, link_or_copy
from vtgbench.registry import Catalog


def pretrain(sweep: Sequence[Pretrain], catalog: Catalog, *, corpus_named: bool) -> list[dict[str, Any]] | None:
    """Return each encoder's record, with the file that holds it; None in any process but the first."""
    plugins, runtime = PluginCache(catalog), Runtime.choose(sweep[0].device)
    check_cache()
    for settings in sweep:
        check_writable(settings.out, "Choose another folder with out=.")
        _check(settings, plugins)
    records = []
    with ranks.joined(runtime):
        for settings in sweep:
            source = pretraining_source(settings, plugins, runtime, corpus_named=corpus_named)
            if not source.path.exists() and source.corpus_videos:
                videos = [*source.corpus_videos, *videos_of(filter(None, [source.monitor]))]
                extract_and_audit(plugins, source.root, videos, FeatureSettings(check_length=False), runtime)
            if record := source.prepare():
                name = safe_name(f"{settings.backbone.name}_{settings.data.name}_{source.model_digest[:12]}")
                link_or_copy(source.path, path := settings.out / "pretrained" / f"{name}.safetensors")
                records.append(record | {"label": source.label, "file": str(path)})
            ranks.wait_for_all()
    return records or None


def _check(settings: Pretrain, plugins: PluginCache) -> None:
    if (plan := plugins.plugin(settings.backbone).pretraining()) is None:
        raise UserError(f"backbone={settings.backbone.name} has nothing to pre-train.")
    if plan.weights or plan.corpus.name not in (OWN_CAPTIONS, OWN_NARRATION):
        raise UserError("pretrain takes its corpus from data= and starts anew. Leave backbone.corpus and .weights out.")
    check_pretraining(plugins, settings.backbone)


def pretraining_source(
    settings: Pretrain, plugins: PluginCache, runtime: Runtime, *, corpus_named: bool = False
) -> Pretrained:
    """Return the very encoder that a run would pre-train, on `data` as its dataset or, if that streams, its corpus.

    Unless the `corpus_named` is one of the two, a dataset serves with its narration, or else its captions.
    """
    dataset: Dataset = plugins.plugin(settings.data)
    plan, corpus, data = plugins.plugin(settings.backbone).pretraining(), settings.data, None
    if not dataset.streams:
        reader = plugins.reader(settings.backbone)
        splits = with_features(plugins, settings.data, plugins.splits(settings.data), reader, settings.missing)
        data = divide(with_contents(splits, reader), "val")
        check_batch_size(plan.training.batch_size)
        narrated = not corpus_named and any(dataset.narration(data.train.name))
        corpus = replace(plan.corpus, name=OWN_NARRATION) if narrated else plan.corpus
    source = PretrainingSetup(plugins, runtime, settings.data, data, settings.missing).source(settings.backbone, corpus)
    assert isinstance(source, Pretrained)
    return source
