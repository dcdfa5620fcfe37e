"""Finds Swin's weights, and renames those of other codebases to torchvision's."""

import logging
import re
import sys
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from vtgbench.api import UserError
from vtgbench.errors import NotFetched
from vtgbench.io.cache import is_dry_run
from vtgbench.io.checkpoints import read_checkpoint
from vtgbench.nn.hub import model_folder
from vtgbench.plugins.backbones.swin.network import PATCH, WINDOW

log = logging.getLogger(__name__)

KINETICS_ADDRESS = "https://download.pytorch.org/models"
TIMM_FILE = "model.safetensors"
COMPUTED = "relative_position_index"


def own_file(path: Path) -> Path:
    """Return the user's checkpoint, or raise a `UserError` if it is not a file."""
    if not path.is_file():
        raise UserError(
            f"Swin's weights '{path}' are not a file. Set weights= to a checkpoint, kinetics400 or imagenet."
        )
    return path


def imagenet_file(model: str) -> Path:
    """Return the weights of timm's 2D model, fetching them if need be."""
    return model_folder(model, needs=TIMM_FILE) / TIMM_FILE


def kinetics_file(name: str) -> Path:
    """Return torchvision's checkpoint in PyTorch's own cache, fetching it if need be.

    Its name ends with the start of its SHA-256.
    """
    from huggingface_hub import constants

    path, address = Path(torch.hub.get_dir()) / "checkpoints" / name, f"{KINETICS_ADDRESS}/{name}"
    if path.is_file():
        return path
    if is_dry_run():
        raise NotFetched(f"The run will download {address}.")
    try:
        if constants.HF_HUB_OFFLINE:
            raise OSError("HF_HUB_OFFLINE is set")
        log.info("Fetching %s", address)
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(address, str(path), path.stem.rpartition("-")[2], sys.stderr.isatty())
    except Exception as error:
        raise UserError(
            f"Swin's Kinetics weights are missing and cannot be fetched ({error}). Put {address} at {path}; or "
            "set backbone.weights= (under a pre-trained backbone, backbone.base.weights=) to a checkpoint, or to "
            "imagenet for the weaker, inflated 2D model."
        ) from error
    return path


def read_weights(path: Path, wanted: Mapping[str, Tensor], *, inflate: bool) -> dict[str, Tensor]:
    """Read every tensor of the state_dict `wanted` from the file, so that none keeps its random initialisation."""
    found = {_renamed(key, timm=inflate): value for key, value in read_checkpoint(path).items()}
    if inflate:
        found = {key: _inflated(key, value) for key, value in found.items()}
    found |= {key: value for key, value in wanted.items() if key.endswith(COMPUTED)}
    problems = [
        f"it lacks {key}" if key not in found else f"its {key} is {list(found[key].shape)}, not {list(value.shape)}"
        for key, value in wanted.items()
        if key not in found or found[key].shape != value.shape
    ]
    extra = found.keys() - wanted.keys()  # Swin-S holds all of Swin-T's tensors, and further blocks
    problems += sorted(f"it also has {key}" for key in extra if key.startswith("features.") and "attn_mask" not in key)
    if problems:
        raise UserError(
            f"{path} is not a Video Swin of this size: {problems[0]}. swin-t takes Swin-T and swin-b Swin-B, with "
            "patches of 2 x 4 x 4 and windows of 8 x 7 x 7."
        )
    return {key: found[key] for key in wanted}


def _renamed(key: str, *, timm: bool) -> str:
    """Return torchvision's key. timm counts a patch merging with the next stage, video codebases with the last."""
    key = key.removeprefix("backbone.")
    key = re.sub(r"^layers\.(\d)\.blocks", lambda stage: f"features.{2 * int(stage[1])}", key)
    key = re.sub(r"^layers\.(\d)\.downsample", lambda stage: f"features.{2 * int(stage[1]) + (-1 if timm else 1)}", key)
    return re.sub(r"^norm3\.", "norm.", key).replace("mlp.fc1", "mlp.0").replace("mlp.fc2", "mlp.3")


def _inflated(key: str, value: Tensor) -> Tensor:
    """Inflate a 2D weight, so that a clip of equal frames gives what the 2D model gives for the frame."""
    if key == "patch_embed.proj.weight":
        return value[:, :, None].repeat(1, 1, PATCH[0], 1, 1) / PATCH[0]
    return value.repeat(2 * WINDOW[0] - 1, 1) if key.endswith("relative_position_bias_table") else value
