"""Features that pass through a pre-trained video encoder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vtgbench.api import Backbone, Choice, Clips, Head, Inputs, Pretraining, UserError, Video
from vtgbench.api.digests import digest, file_digest
from vtgbench.configs.settings import FeatureSettings
from vtgbench.harness.data.feature_cache import FeatureCache
from vtgbench.harness.data.feature_table import Scaler, prepare_rows
from vtgbench.harness.data.features import Reader, Source
from vtgbench.harness.identity import label
from vtgbench.harness.model.files import read_tensors
from vtgbench.harness.model.module import group
from vtgbench.harness.runtime import Runtime
from vtgbench.registry.sources import source_digest


def read_encoder(path: Path, *groups: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return the metadata of a file that pre-training wrote, and the tensors of the named groups."""
    metadata, tensors = read_tensors(path, *groups)
    if "architecture" not in (metadata.get("record") or {}):
        raise UserError(f"{path} is no encoder that vtgbench pre-trained. Name a file that `vtgbench pretrain` wrote.")
    return metadata, tensors


def encoder_record(path: Path) -> dict[str, Any]:
    """Return what an encoder's file says of its pre-training, without reading the weights."""
    return read_encoder(path, "none")[0]["record"]


@dataclass(eq=False)
class Encoded(Source):
    """The features of `base`, through the encoder in the file `path`."""

    choice: Choice
    backbone: Backbone
    base: Source
    runtime: Runtime
    path: Path
    corpus_label: str

    def __post_init__(self) -> None:
        self.label = self.detail = label(self.choice, self.base.detail, f"pre-trained on {self.corpus_label}")

    @property
    def pretraining(self) -> Pretraining:
        """The backbone's description of its pre-training."""
        pretraining = self.backbone.pretraining()
        assert pretraining is not None
        return pretraining

    @property
    def root(self) -> Reader:
        return self.base.root

    @property
    def corpus_videos(self) -> list[Video]:
        return self.base.corpus_videos

    @cached_property
    def digest(self) -> str:
        return self._with(file_digest(self.path), self.base.digest)

    @cached_property
    def stored_as(self) -> str:
        """It names the weights themselves, since pre-training again on a GPU gives others under the same settings."""
        return self._with(file_digest(self.path), self.base.stored_as)

    def _with(self, encoder: str, base: str) -> str:
        afterwards = {key: self.choice.options.get(key) for key in self.pretraining.afterwards}
        return digest([encoder, base, self.backbone.version, source_digest(type(self.backbone)), afterwards])

    @cached_property
    def cache(self) -> FeatureCache:
        return FeatureCache(self.stored_as)

    def key(self, video: Video) -> str:
        return digest([self.base.key(video), video.duration])

    def prepare(self) -> dict[str, Any] | None:
        self.base.prepare()
        return encoder_record(self.path) | {"file": str(self.path.absolute())}

    @cached_property
    def _network(self) -> tuple[Head, Scaler]:
        metadata, tensors = read_encoder(self.path, "head", "scaler")
        head = self.pretraining.head(Inputs(**metadata["inputs"]), metadata["record"]["architecture"])
        try:
            head.load_state_dict(group(tensors, "head"))
        except RuntimeError as error:
            reason = str(error).splitlines()[-1].strip()
            raise UserError(f"{self.path} does not fit the code of backbone={self.choice.name}: {reason}") from None
        scaler = Scaler.from_tensors(metadata["record"]["scale"], group(tensors, "scaler"))
        return head.to(self.runtime.device).eval(), scaler

    def compute(self, video: Video) -> Clips:
        return self._encode(self.base.clips(video), video)

    def transform(self, clips: Clips, video: Video) -> Clips:
        return self._encode(self.base.transform(clips, video), video)

    @torch.no_grad()
    def _encode(self, clips: Clips, video: Video) -> Clips:
        head, scaler = self._network
        if (found := clips.values.shape[1]) != (wanted := head.inputs.video_dim):
            raise UserError(f"The encoder was pre-trained on features of {wanted} dimensions, and these have {found}.")
        rows = prepare_rows(clips, video, scaler, FeatureSettings())
        values = self.backbone.transform(head, rows.to(self.runtime.device).float())
        return Clips.evenly(values.half().cpu().numpy(), video.duration)


def encoders_of(source: Source | None) -> list[Encoded]:
    """Return a source's pre-trained encoders, from the top down."""
    return [source, *encoders_of(source.base)] if isinstance(source, Encoded) else []
