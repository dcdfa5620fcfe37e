"""A finished run's settings, backbone and model, taken from its folder. Its dataset is not read."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from vtgbench.api import Backbone, Clips, Head, Inputs, Plugin, TextEncoder, UserError, Video
from vtgbench.configs.grid import single
from vtgbench.configs.settings import Settings
from vtgbench.configs.sources import Entries, Entry, Raw
from vtgbench.errors import some
from vtgbench.formats.results import RESULT_FILE, read_result
from vtgbench.harness.data.feature_table import Scaler
from vtgbench.harness.data.features import Extracted
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.launch.run import SETTINGS_FILE
from vtgbench.harness.model.encoder import Encoder, load_encoder
from vtgbench.harness.model.module import Model
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.learner import MODEL_FILE, MODEL_FORMAT
from vtgbench.io.cache import cache_folder
from vtgbench.registry import Catalog


def find_run(path: Path) -> Path:
    """A run's own folder, or the only run below `path`."""
    if not path.is_dir():
        raise UserError(
            f"There is no folder {path}. Name a run's folder, such as runs/DATA/BACKBONE_HEAD_seed0_DIGEST."
        )
    for pattern in (SETTINGS_FILE, f"*/{SETTINGS_FILE}", f"*/*/{SETTINGS_FILE}"):
        runs = sorted(file.parent for file in path.glob(pattern) if file.with_name(RESULT_FILE).exists())
        if len(runs) > 1:
            raise UserError(f"{path} holds {len(runs):,} runs. Name one: {some([str(run) for run in runs], 8)}.")
        if runs:
            return runs[0]
    raise UserError(f"{path} holds no finished run. `vtgbench run` makes one, and resumes one that was interrupted.")


def _as_typed(value: Any) -> Raw:
    return tuple(map(_as_typed, value)) if isinstance(value, list) else "null" if value is None else str(value)


class FinishedRun:
    def __init__(self, path: Path, runtime: Runtime, changes: Entries | None = None) -> None:
        """`changes` override the run's settings: they say where a file has moved to."""
        self.folder, self.runtime = find_run(path), runtime
        self.result = read_result(self.folder / RESULT_FILE)
        self.plugins = PluginCache(Catalog())
        stored = {key: Entry(_as_typed(value)) for key, value in self.result["settings"].items() if value != []}
        self.settings = single(self._rebased(stored) | (changes or {}), self.plugins.catalog, Settings).settings

    def _rebased(self, stored: Entries) -> Entries:
        """Relative paths count from where the run was started, which its `out` tells unless it has been moved."""
        out, holder = Path(self.result["settings"]["out"]), self.folder.resolve().parent.parent
        if out.is_absolute() or holder.parts[len(holder.parts) - len(out.parts) :] != out.parts:
            return stored
        start = Path(*holder.parts[: len(holder.parts) - len(out.parts)])
        if start == Path.cwd():
            return stored
        values = single(stored, self.plugins.catalog, Settings).values
        # A model is named by text, since it may be a folder or a name on the Hub.
        places = {key: value for key, value in values.items() if isinstance(value, Path) or key.endswith(".model")}
        return stored | {key: Entry(str(start / x)) for key, x in places.items() if x and (start / x).exists()}

    def verify(self, part: str, plugin: Plugin) -> None:
        """A head that is given another backbone's or text model's output answers all the same, and wrongly."""
        then, now = self.result["provenance"].get(part), plugin.fingerprint()
        if then != now:
            changed = ", ".join(key for key in {**(then or {}), **now} if (then or {}).get(key) != now.get(key))
            raise UserError(
                f"The {part} model is not the one that {self.folder} was trained with: its {changed} differ. "
                f"Restore it, or say where it is now with the {part}.* setting of the run's {SETTINGS_FILE}."
            )

    @cached_property
    def backbones(self) -> tuple[Backbone, Backbone]:
        """The run's backbone, and the one under it that reads files; they are the same without pre-training."""
        if not self.result["labels"]["backbone"]:
            raise UserError(f"The run in {self.folder} has no backbone: its head does not look at the video.")
        top = self.plugins.catalog.build(self.settings.backbone)
        base = self.plugins.catalog.build(plan.base) if (plan := top.pretraining()) else top
        if base.pretraining():
            raise UserError(f"{self.folder} stacks two pre-trained backbones, and a run records only the upper one.")
        return top, base

    @cached_property
    def reader(self) -> Extracted:
        plan = self.backbones[0].pretraining()
        reader = self.plugins.reader(plan.base if plan else self.settings.backbone)
        self.verify("backbone", reader.backbone)
        return reader

    @cached_property
    def encoder(self) -> Encoder | None:
        if (plan := self.backbones[0].pretraining()) is None:
            return None
        record: dict[str, Any] = self.result["pretraining"] or {}
        cached = cache_folder() / "pretrained" / f"v{MODEL_FORMAT}" / record["digest"] / MODEL_FILE
        for file in filter(Path.is_file, [cached, Path(record["file"])]):
            encoder = load_encoder(file, plan, self.runtime)
            if encoder.record["digest"] == record["digest"]:
                return encoder
        raise UserError(
            f"The encoder that {self.folder} was trained on is gone from {record['file']}. Put it at {cached}."
        )

    def transformed(self, base: Clips, video: Video) -> Clips:
        """The reader's features as the head got them, before scaling."""
        return self.encoder.clips(self.backbones[0], base, video) if self.encoder else base

    def restore(self) -> tuple[Model, Scaler]:
        """The trained model, on the CPU, and the scaling of its features."""
        path, settings, catalog = self.folder / MODEL_FILE, self.settings, self.plugins.catalog
        kind = catalog.load("head", str(settings.head.name))
        if not (issubclass(kind, Head) and path.is_file()):
            raise UserError(f"{self.folder} has no {MODEL_FILE}, so only its stored predictions can be used.")
        try:
            with safe_open(path, "pt") as file:
                metadata = {key: json.loads(value) for key, value in (file.metadata() or {}).items()}
                weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if metadata["format"] > MODEL_FORMAT:
                raise UserError(f"{path} is from a newer vtgbench. Upgrade to read it.")
        except (SafetensorError, ValueError, KeyError):
            raise UserError(f"{path} is damaged. Copy it again, or train the run anew.") from None
        mean, std = (weights.pop(f"scaler.{name}", torch.empty(0)).numpy() for name in ("mean", "std"))
        encoder: TextEncoder | None = self.plugins.plugin(settings.text) if kind.uses_text else None
        if encoder is not None:
            self.verify("text", encoder)
            encoder.load()
        model = Model(catalog.build(settings.head, Inputs(**metadata["inputs"])), encoder)
        try:
            model.restore(weights)
        except RuntimeError as error:
            raise UserError(f"{path} does not fit the run's settings: {str(error).splitlines()[-1].strip()}") from None
        return model, Scaler(settings.features.scale, mean, std)
