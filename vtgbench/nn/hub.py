"""Finds a Hugging Face model on disk, fetching it the first time, and loads it."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vtgbench.api.digests import digest, file_digests
from vtgbench.errors import NotFetched, UserError
from vtgbench.io.cache import is_dry_run

PATTERNS = ("*.safetensors", "*.json", "*.txt", "*.model")
TORCH_WEIGHTS = "pytorch_model.bin"


def _complete(folder: Path, torch_weights: bool) -> bool:
    weights = any(folder.glob("*.safetensors")) or (torch_weights and (folder / TORCH_WEIGHTS).is_file())
    return (folder / "config.json").is_file() and weights


def model_folder(name: str, *, needs: str = "tokenizer.json", torch_weights: bool = False) -> Path:
    """Return the folder of a model, given as a folder or by its name on the Hub. It is fetched if need be.

    A cached model that has the file `needs` takes no network. `torch_weights` also accepts a model that has only
    PyTorch's format, for a caller that loads it `weights_only`.
    """
    folder = Path(name).expanduser()
    if not folder.is_dir():
        try:
            folder = _snapshot(name, needs, torch_weights)
        except NotFetched:
            raise
        except Exception as error:
            raise UserError(
                f"The model '{name}' is not a folder, and cannot be fetched from huggingface.co "
                f"({type(error).__name__}). Check the name, or download the model and name its folder."
            ) from error
    if not _complete(folder, torch_weights):
        raise UserError(f"The model '{name}' needs a config.json and weights in safetensors format.")
    return folder


def _snapshot(name: str, needs: str, torch_weights: bool) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    # A dry run cannot ask the Hub whether the model has the file `needs` at all, so it goes by the weights.
    cached = try_to_load_from_cache(name, "config.json" if is_dry_run() else needs)
    if isinstance(cached, str) and _complete(Path(cached).parent, torch_weights):
        return Path(cached).parent
    if is_dry_run():
        raise NotFetched(f"The run will download the model {name} from huggingface.co.")
    folder = Path(snapshot_download(name, allow_patterns=list(PATTERNS), ignore_patterns="*/*"))
    if torch_weights and not _complete(folder, torch_weights):
        folder = Path(snapshot_download(name, allow_patterns=[TORCH_WEIGHTS], ignore_patterns="*/*"))
    return folder


def model_digest(folder: Path) -> str:
    """Return what identifies a model: the commit of a snapshot from the Hub, or else a hash of the folder's files."""
    if folder.parent.name == "snapshots":
        return folder.name
    files = file_digests(path for pattern in (*PATTERNS, TORCH_WEIGHTS) for path in folder.glob(pattern))
    return digest({path.name: content for path, content in files.items()})


@contextmanager
def loading(name: str) -> Iterator[Any]:
    """Yield the `transformers` module with its logs off, and turn any error in the block into a `UserError`."""
    import transformers  # takes seconds, which a finished run is spared

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except UserError:
        raise
    except Exception as error:
        reason = next(iter(str(error).strip().splitlines()), repr(error))
        raise UserError(f"Cannot load the model {name}: {reason}") from error


def load_model(name: str, folder: Path) -> Any:
    """Load a model in float32, refusing it if any weight is missing. No code that comes with it is run."""
    import torch

    with loading(name) as transformers:
        kind = transformers.MODEL_MAPPING[
            type(transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False))
        ]
        options = {"add_pooling_layer": False} if "add_pooling_layer" in inspect.signature(kind).parameters else {}
        options["use_kernels"] = False  # or transformers may fetch code from the Hub and run it
        options["use_safetensors"] = any(folder.glob("*.safetensors"))
        model, report = kind.from_pretrained(
            folder, dtype=torch.float32, weights_only=True, output_loading_info=True, **options
        )
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"{name} lacks {len(missing)} weights, such as {missing[0]}. Get it again.")
    return model
