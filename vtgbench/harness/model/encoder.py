"""Reads the file in which pre-training leaves a video encoder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from vtgbench.api import Backbone, Clips, Head, Inputs, Pretraining, UserError, Video
from vtgbench.configs.settings import FeatureSettings
from vtgbench.harness.data.feature_table import Scaler, prepare_rows
from vtgbench.harness.model.module import group
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.learner import MODEL_FILE, MODEL_FORMAT


@dataclass(frozen=True)
class Encoder:
    head: Head
    scaler: Scaler
    record: dict[str, Any]
    device: torch.device

    @torch.no_grad()
    def clips(self, backbone: Backbone, base: Clips, video: Video) -> Clips:
        if (found := base.values.shape[1]) != (wanted := self.head.inputs.video_dim):
            raise UserError(f"The encoder was pre-trained on features of {wanted} dimensions, and these have {found}.")
        rows = prepare_rows(base, video, self.scaler, FeatureSettings())
        values = backbone.transform(self.head, rows.to(self.device).float())
        return Clips.evenly(values.half().cpu().numpy(), video.duration)


def find_encoder(name: str) -> Path:
    """A file, or OWNER/REPOSITORY on the Hugging Face Hub, with the file's name after it if that is not the usual."""
    if (path := Path(name).expanduser()).is_file():
        return path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    parts = name.split("/")
    repository, file = "/".join(parts[:2]), "/".join(parts[2:]) or MODEL_FILE
    try:
        if path.is_absolute() or Path(parts[0]).exists():
            raise FileNotFoundError(name)
        cached = try_to_load_from_cache(repository, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))
    except Exception as error:
        raise UserError(
            f"The weights '{name}' are neither a file nor to be had from huggingface.co ({type(error).__name__}). "
            "Name a file that `vtgbench pretrain` wrote, or OWNER/REPOSITORY[/FILE]."
        ) from error


def read_encoder(path: Path, *groups: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The metadata, and the tensors of the named groups."""
    try:
        with safe_open(path, "pt") as file:
            metadata = {key: json.loads(value) for key, value in (file.metadata() or {}).items()}
            tensors = {name: file.get_tensor(name) for name in file.keys() if name.partition(".")[0] in groups}  # noqa: SIM118
        if metadata["format"] > MODEL_FORMAT:
            raise UserError(f"{path} is from a newer vtgbench. Upgrade to read it.")
        metadata["record"]["architecture"]
    except (SafetensorError, OSError, ValueError, KeyError, TypeError):
        raise UserError(
            f"{path} is damaged, or is no encoder that vtgbench pre-trained. Get it again; if it is in the cache, "
            "delete it to pre-train again."
        ) from None
    return metadata, tensors


def load_encoder(path: Path, plan: Pretraining, runtime: Runtime) -> Encoder:
    metadata, tensors = read_encoder(path, "head", "scaler")
    head = plan.head(Inputs(**metadata["inputs"]), metadata["record"]["architecture"])
    head.load_state_dict(group(tensors, "head"))
    scaler = Scaler(metadata["record"]["scale"], tensors["scaler.mean"].numpy(), tensors["scaler.std"].numpy())
    return Encoder(head.to(runtime.device).eval(), scaler, metadata["record"], runtime.device)
