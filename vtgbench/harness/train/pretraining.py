"""Features from an encoder over another source: one that is pre-trained once and cached, or one from a file."""

import logging
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vtgbench.api import Backbone, Choice, Clips, Pretraining, UserError, Video
from vtgbench.api.digests import digest, file_digest
from vtgbench.configs.settings import PredictSettings, ScoreSettings
from vtgbench.harness import ranks
from vtgbench.harness.data.features import Extracted, Source
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.scoring import score
from vtgbench.harness.identity import describe, identify, label, provenance
from vtgbench.harness.model.encoder import Encoder, load_encoder, read_encoder
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.corpora import PretrainingCorpus
from vtgbench.harness.train.learner import MODEL_FILE, MODEL_FORMAT, ModelFactory
from vtgbench.harness.workspace import CHECKPOINT_FILE, locked, logging_to
from vtgbench.io.cache import cache_folder
from vtgbench.registry import Catalog

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Encoded(Source):
    choice: Choice
    backbone: Backbone
    plan: Pretraining
    base: Source
    runtime: Runtime
    _loaded: Encoder | None = field(default=None, init=False)

    @property
    def path(self) -> Path:
        raise NotImplementedError

    @property
    def ids(self) -> np.ndarray:
        """Of the videos that the encoder is pre-trained on."""
        raise NotImplementedError

    def _name(self, corpus: str, labelled: bool) -> None:
        self.label = self.detail = label(self.choice, f"{self.base.detail}, pre-trained on {corpus}")
        self.labelled = labelled

    @property
    def root(self) -> Extracted:
        return self.base.root

    @cached_property
    def stored_as(self) -> str:
        """By the weights themselves: pre-training again, on a GPU, gives others under the same settings."""
        return digest([self.digest, self.base.stored_as, file_digest(self.path)])

    def key(self, video: Video) -> str:
        return digest([self.base.key(video), video.duration])

    def prepare(self) -> dict[str, Any]:
        self._loaded = load_encoder(self.path, self.plan, self.runtime)
        return self._loaded.record | {"file": str(self.path.absolute())}

    def compute(self, video: Video) -> Clips:
        assert self._loaded is not None, "prepare() comes first"
        return self._loaded.clips(self.backbone, self.base.clips(video), video)


@dataclass(eq=False)
class Given(Encoded):
    """An encoder that `vtgbench pretrain` wrote."""

    file: Path

    def __post_init__(self) -> None:
        metadata, tensors = read_encoder(self.file, "corpus")
        record, self._ids = metadata["record"], tensors["corpus.videos"].numpy()
        if record["backbone"] != self.choice.name:
            raise UserError(f"{self.file} is an encoder of backbone={record['backbone']}. Name that backbone.")
        # Features that were made elsewhere cannot be told from another extraction of the same network.
        if self.base.cached and record["base"]["extracted"] and self.base.digest != record["base"]["digest"]:
            raise UserError(
                f"{self.file} was pre-trained over {record['base']['label']}, and this run's base is "
                f"{self.base.label} or has other settings. Use backbone.base= with {record['base']['settings']}."
            )
        self._name(record["corpus"], record["labelled"])

    @property
    def path(self) -> Path:
        return self.file

    @property
    def ids(self) -> np.ndarray:
        return self._ids

    @cached_property
    def digest(self) -> str:
        afterwards = {key: self.choice.options.get(key) for key in self.plan.afterwards}
        return digest([file_digest(self.file), self.base.digest, self.backbone.version, afterwards])

    @property
    def corpus_videos(self) -> list[Video]:
        return self.base.corpus_videos

    def prepare(self) -> dict[str, Any]:
        self.base.prepare()
        return super().prepare()


@dataclass(eq=False)
class Pretrained(Encoded):
    corpus: PretrainingCorpus
    monitor: Split | None  # held-out queries that the result is scored on, for the record only
    catalog: Catalog

    def __post_init__(self) -> None:
        self._name(self.corpus.label, self.corpus.labelled)

    @cached_property
    def digest(self) -> str:
        return digest([self.model_digest, self.base.digest, describe(self.choice)])

    @cached_property
    def model_digest(self) -> str:
        encoder = self.catalog.build(self.plan.text)
        options = {key: value for key, value in self.choice.options.items() if key not in self.plan.afterwards}
        return digest(
            {
                "backbone": identify(replace(self.choice, options=options), self.backbone, for_cache=True),
                "text": identify(self.plan.text, encoder, for_cache=True),
                "corpus": self.corpus.digest(self.base),
            }
        )

    @property
    def corpus_videos(self) -> list[Video]:
        return [*self.base.corpus_videos, *self.corpus.videos]

    @property
    def ids(self) -> np.ndarray:
        return self.corpus.ids

    @property
    def path(self) -> Path:
        return cache_folder() / "pretrained" / f"v{MODEL_FORMAT}" / self.model_digest / MODEL_FILE

    def prepare(self) -> dict[str, Any]:
        """Under torchrun the first process holds the folder and writes in it, for all."""
        self.base.prepare()
        with ExitStack() as stack:
            if not ranks.rank():
                stack.enter_context(locked(self.path.parent))
            if not ranks.total(np.array([not ranks.rank() and self.path.exists()], int)).item():
                if not ranks.rank():
                    stack.enter_context(logging_to(self.path.parent))
                self._pretrain()
        return {} if ranks.rank() else super().prepare()

    def _pretrain(self) -> None:
        plan, corpus, folder = self.plan, self.corpus, self.path.parent
        log.info("Pre-training %s: %d videos", self.label, len(corpus.ids))
        factory = ModelFactory(plan.build, partial(self.catalog.build, plan.text), plan.training, plan.seed)
        others = list(self.monitor.videos.values()) if self.monitor else []
        learner, history = corpus.train(factory, self.base, plan.scale, others, self.runtime, folder / CHECKPOINT_FILE)
        if ranks.rank():
            return
        base = {"label": self.base.label, "digest": self.base.digest, "extracted": self.base.cached}
        record: dict[str, Any] = asdict(history) | {
            "digest": self.model_digest,
            "backbone": self.choice.name,
            "settings": describe(self.choice),
            "architecture": plan.architecture,
            "scale": plan.scale,
            "base": base | {"settings": describe(plan.base)},
            "corpus": corpus.label,
            "labelled": corpus.labelled,
            "videos": len(corpus.ids),
            "held_out": None,
            "provenance": provenance("torch") | {"device": self.runtime.describe(), "processes": ranks.world_size()},
        }
        if self.monitor is not None:
            answers = learner.predictor(self.monitor, PredictSettings())()
            record["held_out"] = score(self.monitor, answers, ScoreSettings())
            log.info("  on its own it reaches mIoU %.2f on held-out queries", record["held_out"]["mIoU"])
        learner.save(folder, record, {"corpus.videos": torch.from_numpy(corpus.ids)})
        (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
