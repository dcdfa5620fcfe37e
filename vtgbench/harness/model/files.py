"""The files of a model's folder, and reading and writing those that hold tensors."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from vtgbench.api import UserError
from vtgbench.harness.data.feature_table import Scaler
from vtgbench.harness.model.module import Model, Tensors, prefixed
from vtgbench.io.files import replacing

WEIGHTS_FILE = "model.safetensors"
PROBE_FILE = "probe.safetensors"
SEEN_FILE = "videos.safetensors"
FIT_FILE = "fit.json"
TENSORS_FORMAT = 1


def encoder_file(depth: int) -> str:
    """Return the name of a pre-trained encoder's file. `depth` counts the encoders above it."""
    return f"encoder{f'-{depth}' if depth else ''}.safetensors"


def write_tensors(path: Path, tensors: Tensors, **metadata: Any) -> None:
    """Write tensors, with JSON values as metadata."""
    with replacing(path) as scratch:
        texts = {key: json.dumps(value) for key, value in (metadata | {"format": TENSORS_FORMAT}).items()}
        save_file(dict(tensors), scratch, texts)


def read_tensors(path: Path, *groups: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return a file's metadata, and all its tensors or those of the named groups."""
    try:
        with safe_open(path, "pt") as file:
            metadata = {key: json.loads(value) for key, value in (file.metadata() or {}).items()}
            names = [name for name in file.keys() if not groups or name.partition(".")[0] in groups]  # noqa: SIM118
            tensors = {name: file.get_tensor(name) for name in names}
        if metadata["format"] > TENSORS_FORMAT:
            raise UserError(f"{path} is from a newer vtgbench. Upgrade to read it.")
    except FileNotFoundError:
        raise UserError(f"{path} is missing. Copy the whole folder again.") from None
    except (SafetensorError, OSError, ValueError, KeyError, TypeError):
        raise UserError(
            f"{path} is damaged, or was not written by vtgbench. Get it again; if it is in the cache, delete it."
        ) from None
    return metadata, tensors


def write_weights(path: Path, model: Model, scaler: Scaler | None, record: Any, more: Tensors | None = None) -> None:
    """Write a model's weights and its features' scaling, with the sizes that its head was built for."""
    tensors = model.weights() | prefixed(scaler.tensors() if scaler else {}, "scaler") | dict(more or {})
    write_tensors(path, tensors, inputs=vars(model.head.inputs), record=record)
