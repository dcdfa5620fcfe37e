"""Finds a model's folder or an encoder's file, on disk or on the Hugging Face Hub."""

import re
from pathlib import Path

from vtgbench.api import UserError
from vtgbench.errors import NotFetched, some
from vtgbench.formats.models import MODEL_FILE, SETTINGS_FILE
from vtgbench.formats.results import RESULT_FILE, read_result
from vtgbench.harness.model.files import FIT_FILE, WEIGHTS_FILE
from vtgbench.io.cache import is_dry_run

REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+))?")


def _on_the_hub(name: str) -> tuple[str, str] | None:
    """Return the repository and the path within it, unless the name begins like a path on disk."""
    match = REPOSITORY.fullmatch(name)
    return (match[1], match[2] or "") if match and not Path(name.partition("/")[0]).exists() else None


def _is_run(folder: Path) -> bool:
    return (folder / MODEL_FILE).exists() or all((folder / name).exists() for name in (SETTINGS_FILE, RESULT_FILE))


def find_run(path: Path) -> Path:
    """Return the folder of the run that `path` is, lies in or holds. It may also be OWNER/REPOSITORY[/FOLDER]."""
    reason = ""
    if not path.is_dir() and (address := _on_the_hub(path.as_posix())):
        from huggingface_hub import snapshot_download

        files = [Path(address[1], x).as_posix() for x in ("*.safetensors", MODEL_FILE, FIT_FILE, RESULT_FILE)]
        try:
            path = Path(snapshot_download(address[0], allow_patterns=files), address[1])
        except Exception as error:
            reason = f", and it cannot be fetched from huggingface.co ({type(error).__name__})"
    if not path.is_dir():
        raise UserError(
            f"There is no folder {path}{reason}. Name a run's folder, such as runs/DATA/BACKBONE_HEAD_seed0_DIGEST."
        )
    if (path / RESULT_FILE).exists():
        evaluated = read_result(path / RESULT_FILE)["provenance"].get("evaluation", {}).get("model", path)
        if owner := next(filter(_is_run, [path, *path.parents, Path(evaluated)]), None):
            return owner
    for candidates in ([path], path.glob("*"), path.glob("*/*")):
        runs = sorted(filter(_is_run, candidates))
        if len(runs) > 1:
            raise UserError(f"{path} holds {len(runs):,} runs. Name one: {some([str(run) for run in runs], 8)}.")
        if runs:
            return runs[0]
    raise UserError(f"{path} holds no finished run. `vtgbench run` makes one, and resumes one that was interrupted.")


def find_encoder(name: str) -> Path:
    """Return the file that `name` is, or fetch OWNER/REPOSITORY[/FILE]."""
    if (path := Path(name).expanduser()).is_file():
        return path
    reason = ""
    if address := _on_the_hub(name):
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        repository, file = address[0], address[1] or WEIGHTS_FILE
        if isinstance(cached := try_to_load_from_cache(repository, file), str):
            return Path(cached)
        if is_dry_run():
            raise NotFetched(f"The run will download {name} from huggingface.co.")
        try:
            return Path(hf_hub_download(repository, file))
        except Exception as error:
            reason = f" ({type(error).__name__})"
    raise UserError(
        f"The weights '{name}' are neither a file nor to be had from huggingface.co{reason}. "
        "Name a file that `vtgbench pretrain` wrote, or OWNER/REPOSITORY[/FILE]."
    )
