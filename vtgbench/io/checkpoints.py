"""Reads checkpoints that other codebases saved. Only tensors are read, and nothing in the file is run."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from vtgbench.errors import UserError

WRAPPERS = ("model_parameters", "state_dict", "model")
OLD_FORMATS_OPTIONS = ["argparse.Namespace"]  # files from before PyTorch 1.6 cannot be asked what they hold


class Inert:
    """A stand-in for any object that was pickled beside the weights, so that its class is never imported."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """Return the tensors of a safetensors or PyTorch file by name, without DataParallel's prefix."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        zipped = zipfile.is_zipfile(path)
        foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipped else OLD_FORMATS_OPTIONS
        with torch.serialization.safe_globals([(type("Inert", (Inert,), {}), name) for name in foreign]):
            stored = torch.load(path, map_location="cpu", weights_only=True)
        state = next((stored[key] for key in WRAPPERS if isinstance(stored.get(key), Mapping)), stored)
        tensors = {str(key).removeprefix("module."): x for key, x in state.items() if isinstance(x, Tensor)}
        if not tensors:
            raise ValueError("no tensors")
    except Exception as error:
        raise UserError(
            f"{path} is not a whole checkpoint of tensors and plain values. Get it again, or save its state_dict alone."
        ) from error
    return tensors
