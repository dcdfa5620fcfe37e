"""Carries out `vtgbench pretrain`, alone or as one of torchrun's processes."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from vtgbench.api import Backbone, Dataset, Query, UserError
from vtgbench.api.pretraining import OWN_CAPTIONS
from vtgbench.configs.settings import Pretrain
from vtgbench.harness import ranks
from vtgbench.harness.data.corpus_index import CorpusIndex
from vtgbench.harness.data.extraction import extract
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.data.splits import divide, videos_of
from vtgbench.harness.identity import label, safe_name
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.corpora import StreamedCorpus
from vtgbench.harness.train.pretraining import Pretrained
from vtgbench.harness.train.pretraining_setup import ONE_PRETRAINING, excluded_ids, split_corpus
from vtgbench.io.cache import cache_folder
from vtgbench.io.files import check_writable, replacing
from vtgbench.registry import Catalog


def pretrain(cells: Sequence[Pretrain], catalog: Catalog) -> list[dict[str, Any]] | None:
    """Each encoder's record, with the file that holds it. None in any process but the first."""
    plugins, runtime = PluginCache(catalog), Runtime.choose(cells[0].device)
    check_writable(cache_folder(), "Set VTGBENCH_CACHE to another folder.")
    for settings in cells:
        check_writable(settings.out, "Choose another folder with out=.")
        _check(settings, plugins)
    records = []
    with ranks.joined(runtime):
        first = not ranks.rank()
        for settings in cells:
            source = _source(settings, plugins, runtime)
            record = source.prepare()
            if first:
                name = safe_name(f"{settings.backbone.name}_{settings.data.name}_{source.model_digest[:12]}")
                with replacing(path := settings.out / "pretrained" / f"{name}.safetensors") as scratch:
                    shutil.copyfile(source.path, scratch)
                records.append(record | {"label": source.label, "file": str(path)})
            ranks.wait_for_all()
    return records if first else None


def _check(settings: Pretrain, plugins: PluginCache) -> None:
    backbone: Backbone = plugins.plugin(settings.backbone)
    if (plan := backbone.pretraining()) is None:
        raise UserError(f"backbone={settings.backbone.name} has nothing to pre-train.")
    if plan.weights or plan.corpus.name != OWN_CAPTIONS:
        raise UserError("pretrain takes its corpus from data= and starts anew. Leave backbone.corpus and .weights out.")
    if plugins.plugin(plan.base).pretraining():
        raise UserError(ONE_PRETRAINING)
    plugins.check_pretraining(settings.backbone)


def _source(settings: Pretrain, plugins: PluginCache, runtime: Runtime) -> Pretrained:
    """A labelled dataset keeps out the validation videos that a run on it would, and is scored on them."""
    backbone: Backbone = plugins.plugin(settings.backbone)
    dataset: Dataset = plugins.plugin(settings.data)
    plan, base, monitor = backbone.pretraining(), plugins.reader(settings.backbone), None
    assert plan is not None
    name = label(settings.data, dataset.detail())
    if dataset.streams:
        narrated, name, labelled = dataset.stream(), f"{name} narration", False
    else:
        splits = plugins.splits(settings.data)
        division = divide(plugins.with_features(settings.data, splits, base, settings.missing), "val")
        corpus, monitor = split_corpus(division.train, dataset, name), division.selection
        lines: dict[str, list[Query]] = defaultdict(list)
        for query in corpus.split.visible_to("full").queries:
            lines[query.video].append(query)
        narrated, name, labelled = ((v, lines[v.id]) for v in corpus.videos), corpus.label, corpus.labelled
        extract(base, videos_of(filter(None, [monitor])), runtime).check()
    index = CorpusIndex(narrated, base, settings.missing == "skip")
    index.keep(~np.isin(index.ids, excluded_ids(plugins, plan)))
    streamed = StreamedCorpus(index, name, labelled, plan.training.batch_size)
    return Pretrained(settings.backbone, backbone, plan, base, runtime, streamed, monitor, plugins.catalog)
