"""Finds a Hugging Face model on disk, fetching it the first time."""

from pathlib import Path

from vtgbench.api.digests import digest, file_digests
from vtgbench.api.errors import UserError

PATTERNS = ("*.safetensors", "*.json", "*.txt", "*.model")


def _complete(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def model_folder(name: str) -> Path:
    """`name` is a folder or a model on the Hub. A model that is already cached needs no network."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        from huggingface_hub import snapshot_download, try_to_load_from_cache

        try:
            cached = try_to_load_from_cache(name, "tokenizer.json")
            folder = Path(cached).parent if isinstance(cached, str) else folder
            if not _complete(folder):
                folder = Path(snapshot_download(name, allow_patterns=list(PATTERNS), ignore_patterns="*/*"))
        except Exception as error:
            raise UserError(
                f"The model '{name}' is not a folder, and cannot be fetched from huggingface.co "
                f"({type(error).__name__}). Check the name, or download the model and name its folder."
            ) from error
    if not _complete(folder):
        raise UserError(f"The model '{name}' needs a config.json and weights in safetensors format.")
    return folder


def model_digest(folder: Path) -> str:
    """A snapshot from the Hub is named after its commit; any other folder counts by its content."""
    if folder.parent.name == "snapshots":
        return folder.name
    files = file_digests(path for pattern in PATTERNS for path in folder.glob(pattern))
    return digest({path.name: content for path, content in files.items()})
