"""Features from a model that is first pre-trained over another source, once, and kept in the cache."""

import json
import logging
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from vtgbench.api import Backbone, Choice, Clips, Head, Inputs, Pretraining, UserError, Video
from vtgbench.api.digests import digest
from vtgbench.api.files import cache_folder
from vtgbench.configs.settings import FeatureSettings, PredictSettings, ScoreSettings
from vtgbench.harness.identity import describe, identify, label
from vtgbench.harness.learner import MODEL_FILE, MODEL_FORMAT, Blueprint, Learner
from vtgbench.harness.model import group
from vtgbench.harness.rows import Scaler, VideoTable, prepare_rows
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.scoring import score
from vtgbench.harness.splits import Split
from vtgbench.harness.store import Extracted, Source
from vtgbench.harness.workspace import CHECKPOINT_FILE, locked, logging_to
from vtgbench.registry import Catalog

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PretrainingCorpus:
    split: Split
    label: str
    uses_timestamps: bool  # it holds labelled moments of the videos that the head trains on


@dataclass(eq=False)
class Pretrained(Source):
    choice: Choice
    backbone: Backbone
    plan: Pretraining
    base: Source
    corpus: PretrainingCorpus
    monitor: Split | None  # held-out queries that the result is scored on, for the record only
    catalog: Catalog
    runtime: Runtime
    _loaded: tuple[Head, Scaler] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.label = label(self.choice, f"{self.base.detail}, pre-trained on {self.corpus.label}")
        self.detail = self.label
        self.uses_timestamps = self.corpus.uses_timestamps or self.base.uses_timestamps

    @cached_property
    def digest(self) -> str:
        return digest([self.model_digest, describe(self.choice)])

    @cached_property
    def model_digest(self) -> str:
        encoder = self.catalog.build(self.plan.text)
        options = {key: value for key, value in self.choice.options.items() if key not in self.plan.afterwards}
        return digest(
            {
                "backbone": identify(replace(self.choice, options=options), self.backbone, for_cache=True),
                "text": identify(self.plan.text, encoder, for_cache=True),
                "corpus": self.corpus.split.digest,
                "base": self.base.digest_of(list(self.corpus.split.videos.values())),
            }
        )

    @property
    def root(self) -> Extracted:
        return self.base.root

    @property
    def corpus_videos(self) -> list[Video]:
        return [*self.base.corpus_videos, *self.corpus.split.videos.values()]

    @property
    def folder(self) -> Path:
        return cache_folder() / "pretrained" / f"v{MODEL_FORMAT}" / self.model_digest

    def key(self, video: Video) -> str:
        return digest([self.base.key(video), video.duration])

    def prepare(self) -> dict[str, Any]:
        self.base.prepare()
        path = self.folder / MODEL_FILE
        with locked(self.folder):
            if not path.exists():
                with logging_to(self.folder):
                    self._pretrain()
        try:
            with safe_open(path, "pt") as file:
                metadata = {key: json.loads(value) for key, value in file.metadata().items()}
                names = [name for name in file.keys() if name.startswith(("head.", "scaler."))]  # noqa: SIM118
                tensors = {name: file.get_tensor(name) for name in names}
        except SafetensorError:
            raise UserError(f"{path} is damaged. Delete it to pre-train again.") from None
        head = self.plan.head(Inputs(**metadata["inputs"]))
        head.load_state_dict(group(tensors, "head"))
        scaler = Scaler(self.plan.scale, tensors["scaler.mean"].numpy(), tensors["scaler.std"].numpy())
        self._loaded = head.to(self.runtime.device).eval(), scaler
        return metadata["record"] | {"corpus": self.corpus.label}

    def _pretrain(self) -> None:
        split, plan = self.corpus.split, self.plan
        log.info("Pre-training %s: %d videos, %d captions", self.label, len(split.videos), len(split.queries))
        videos = {**(self.monitor.videos if self.monitor else {}), **split.videos}
        settings = FeatureSettings(scale=plan.scale)
        table = VideoTable.build(self.base, list(videos.values()), split.videos.values(), settings, self.runtime)
        blueprint = Blueprint(plan.head, partial(self.catalog.build, plan.text), plan.training, plan.seed)
        learner = Learner(blueprint, split, table, self.runtime)
        history = learner.train(self.folder / CHECKPOINT_FILE)
        record: dict[str, Any] = {"digest": self.model_digest, "videos": len(split.videos), **asdict(history)}
        record |= {"captions": len(learner.seen.queries), "held_out": None}
        if self.monitor is not None:
            answers = learner.predictor(self.monitor, PredictSettings())()
            record["held_out"] = score(self.monitor, answers, ScoreSettings())
            log.info("  on its own it reaches mIoU %.2f on held-out queries", record["held_out"]["mIoU"])
        learner.save(self.folder, record)
        (self.folder / CHECKPOINT_FILE).unlink(missing_ok=True)

    @torch.no_grad()
    def compute(self, video: Video) -> Clips:
        assert self._loaded is not None, "prepare() comes first"
        head, scaler = self._loaded
        rows = prepare_rows(self.base.clips(video), video, scaler, FeatureSettings())
        values = self.backbone.transform(head, rows.to(self.runtime.device).float())
        return Clips.evenly(values.half().cpu().numpy(), video.duration)
