"""Pre-trains a backbone's encoder once, into the cache."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, is_dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vtgbench.api import Backbone, Choice, Video
from vtgbench.api.digests import digest
from vtgbench.configs.schema import plain
from vtgbench.configs.settings import FeatureSettings, ScoreSettings
from vtgbench.harness import ranks
from vtgbench.harness.data.corpus_index import CorpusIndex
from vtgbench.harness.data.feature_table import FeatureTable, Scaler, fit_scaler
from vtgbench.harness.data.features import Extracted, Source
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.data.splits import Split, hashes_of
from vtgbench.harness.evaluate.predictor import HeadPredictor
from vtgbench.harness.evaluate.scoring import score
from vtgbench.harness.identity import PROCEDURE, identify, provenance
from vtgbench.harness.model.encoder import Encoded
from vtgbench.harness.model.files import WEIGHTS_FILE, write_weights
from vtgbench.harness.model.module import prefixed
from vtgbench.harness.model.probe import extractor_probe
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.callbacks import usual_callbacks
from vtgbench.harness.train.factory import FittedModel, ModelFactory
from vtgbench.harness.train.streaming import StreamedBatches, check_batch_size, read_sample
from vtgbench.harness.train.trainer import History
from vtgbench.harness.workspace import CHECKPOINT_FILE, locked, logging_to
from vtgbench.io.cache import cache_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PretrainingCorpus:
    """What an encoder is pre-trained on: a split that fits in memory, or an index of videos that are streamed."""

    data: Split | CorpusIndex
    label: str
    labelled: bool  # its captions are a dataset's labelled moments, and not narration

    @property
    def hashes(self) -> np.ndarray:
        """The `video_hashes` of its videos."""
        return hashes_of([self.data]) if isinstance(self.data, Split) else np.unique(self.data.hashes)

    @property
    def videos(self) -> list[Video]:
        """The videos that are extracted and audited beforehand. A streamed corpus sees to its own."""
        return list(self.data.videos.values()) if isinstance(self.data, Split) else []

    def __len__(self) -> int:
        return len(self.data.videos if isinstance(self.data, Split) else self.data)


class Pretrained(Encoded):
    """An encoder that `prepare` pre-trains unless the cache has it. `run` and `pretrain` share it."""

    def __init__(
        self,
        choice: Choice,
        plugins: PluginCache,
        base: Source,
        runtime: Runtime,
        corpus: PretrainingCorpus,
        monitor: Split | None,
    ) -> None:
        """`monitor` holds queries that the encoder is scored on, for the record only."""
        backbone: Backbone = plugins.plugin(choice)
        super().__init__(choice, backbone, base, runtime, Path(), corpus.label)
        self.plugins, self.corpus, self.monitor = plugins, corpus, monitor
        self.text_identity = identify(self.pretraining.text, plugins.plugin(self.pretraining.text))
        self.model_digest = self._model_digest()
        self.path = cache_path("pretrained", self.model_digest, WEIGHTS_FILE)

    def _model_digest(self) -> str:
        """The base, the text encoder and the corpus count by what they give, and not by the settings that name them."""
        plan, data = self.pretraining, self.corpus.data
        named = (plan.base, plan.text, plan.corpus)
        apart = [key for key, value in self.choice.options.items() if value in named or value is plan.exclude]
        return digest(
            {
                "procedure": PROCEDURE,
                "backbone": identify(self.choice, self.backbone, (*apart, *plan.afterwards)),
                "text": self.text_identity,
                "base": self.base.digest,
                "corpus": [data.digest, self.root.keys(self.corpus.videos)] if isinstance(data, Split) else data.digest,
            }
        )

    @cached_property
    def digest(self) -> str:
        return self._with(self.model_digest, self.base.digest)

    @property
    def corpus_videos(self) -> list[Video]:
        return [*self.base.corpus_videos, *self.corpus.videos]

    def prepare(self) -> dict[str, Any] | None:
        """Under torchrun the first process holds the folder and writes in it, for all."""
        self.base.prepare()
        folder, first = self.path.parent, not ranks.rank()
        with ExitStack() as stack:
            if first:
                stack.enter_context(locked(folder))
            if not ranks.total(np.array([first and self.path.exists()], int)).item():
                if first:
                    stack.enter_context(logging_to(folder))
                log.info("Pre-training %s: %d videos", self.label, len(self.corpus))
                fitted, scaler, history = self._train()
                if first:
                    self._store(fitted, scaler, history)
        return super().prepare() if first else None

    def _train(self) -> tuple[FittedModel, Scaler, History]:
        plan, data, runtime = self.pretraining, self.corpus.data, self.runtime
        text = partial(self.plugins.catalog.build, plan.text)
        factory = ModelFactory(plan.build, text, plan.training, plan.seed, text_identity=self.text_identity)
        batches = None
        if isinstance(data, Split):
            scaler = fit_scaler(self.base, self.corpus.videos, plan.scale)
            fitted = factory.build(data, self._table(self.corpus.videos, scaler), runtime)
        else:
            data.prepare(runtime)
            check_batch_size(plan.training.batch_size, len(data))
            sample, scaler, table = read_sample(data, plan.scale, runtime)
            fitted = replace(factory, text_identity=None).build(sample, table, runtime)
            batches = StreamedBatches(data, fitted.model, scaler, plan.training, plan.seed, runtime)
        return fitted, scaler, fitted.trainer(*usual_callbacks(self.path.parent), batches=batches).fit()

    def _table(self, videos: Sequence[Video], scaler: Scaler) -> FeatureTable:
        return FeatureTable.of(self.base, videos, scaler, FeatureSettings(self.pretraining.scale), self.runtime)

    def _store(self, fitted: FittedModel, scaler: Scaler, history: History) -> None:
        plan, base, held_out = self.pretraining, self.base, None
        if self.monitor is not None:
            predictor = HeadPredictor(fitted.model, partial(self._table, scaler=scaler), self.runtime)
            held_out, main = (
                score(self.monitor, predictor.predict(self.monitor), ScoreSettings()),
                self.monitor.task.main_metric,
            )
            log.info("  on its own it reaches %s %.2f on held-out queries", main, held_out[main])
        record = asdict(history) | {
            "digest": self.model_digest,
            "backbone": self.choice.name,
            "settings": _as_typed(self.choice),
            "architecture": plan.architecture,
            "scale": plan.scale,
            "base": {
                "label": base.label,
                "digest": base.digest,
                "extracted": base.cache is not None,
                "settings": _as_typed(plan.base),
            },
            "corpus": self.corpus.label,
            "labelled": self.corpus.labelled,
            "videos": len(self.corpus),
            "held_out": held_out,
            "provenance": provenance("torch") | {"device": self.runtime.describe(), "processes": ranks.world_size()},
        }
        more = prefixed(extractor_probe(base, self.runtime), "extractor") if isinstance(base, Extracted) else {}
        write_weights(
            self.path, fitted.model, scaler, record, more | {"corpus.videos": torch.from_numpy(self.corpus.hashes)}
        )
        self.path.with_name(CHECKPOINT_FILE).unlink(missing_ok=True)


def _as_typed(value: Any) -> Any:
    """Return settings as JSON, with files by their names alone."""
    if isinstance(value, Choice):
        return {"name": value.name} | {key: _as_typed(option) for key, option in value.options.items()}
    if is_dataclass(value):
        return {key: _as_typed(option) for key, option in vars(value).items()}
    if isinstance(value, list | tuple):
        return list(map(_as_typed, value))
    return value.name if isinstance(value, Path) else plain(value)
