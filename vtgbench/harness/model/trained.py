"""A trained model: a run's folder, which needs neither the cache nor the training data."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from vtgbench.api import (
    Backbone,
    Choice,
    Clips,
    ExternalHead,
    Head,
    Inputs,
    Plugin,
    Query,
    TextEncoder,
    UserError,
    Video,
)
from vtgbench.api.files import read_json
from vtgbench.configs.resolve import RunConfig
from vtgbench.configs.settings import Settings
from vtgbench.configs.sources import Entries
from vtgbench.errors import Problems, some
from vtgbench.formats.models import MODEL_FORMAT, ModelRecord, read_record
from vtgbench.formats.results import RESULT_FILE, read_result
from vtgbench.formats.v1.models import encoder_places
from vtgbench.harness.data.feature_table import FeatureTable, Scaler
from vtgbench.harness.data.features import Extracted, Reader, Source
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.data.protocol import Seen
from vtgbench.harness.identity import identify
from vtgbench.harness.model import files
from vtgbench.harness.model.encoder import Encoded, encoder_record, encoders_of, read_encoder
from vtgbench.harness.model.locating import find_run
from vtgbench.harness.model.module import Model, group
from vtgbench.harness.model.probe import probe_outputs, same_extractor, same_outputs, sample_rows
from vtgbench.harness.model.stored_settings import resolve_stored, training_choice
from vtgbench.harness.runtime import Runtime, seeded
from vtgbench.io.files import link_or_copy
from vtgbench.registry.sources import source_digests

TOLERANCE = 1e-3
TOLERANCE_ACROSS_DEVICES = 2e-2  # a GPU's convolutions round to TF32
FEATURE_TOLERANCE = 1e-2  # features may have been stored again in half precision


@dataclass(eq=False)
class TrainedModel:
    """A model's folder under some settings. Its parts are loaded, and checked against its record, on first use."""

    folder: Path
    record: ModelRecord
    config: RunConfig[Any]
    plugins: PluginCache
    runtime: Runtime
    in_memory: Model | None = None  # the module that has just been trained, which saves loading it

    @property
    def settings(self) -> Settings:
        """The settings that it is used under."""
        return self.config.settings

    @property
    def head_class(self) -> type[Head]:
        """The class of its head."""
        return self.plugins.catalog.load("head", str(self.settings.head.name))

    @cached_property
    def text(self) -> TextEncoder | None:
        """Its text encoder before any weights are read, if it has one."""
        return self.plugins.build(self.settings.text) if self.record["labels"]["text"] else None

    @cached_property
    def source(self) -> Source | None:
        """Its features, through the encoders in its folder. No file of the backbone under them is checked."""
        return self._source(self.settings.backbone, 0) if self.record["labels"]["backbone"] else None

    def _source(self, choice: Choice, depth: int) -> Source:
        backbone: Backbone = self.plugins.build(choice)
        if (pretraining := backbone.pretraining()) is None:
            return self.plugins.reader(choice, check=False)
        path = self.folder / files.encoder_file(depth)
        if not path.exists() and self.record["format"] < MODEL_FORMAT and not depth:
            path = self._recovered(path)
        record = encoder_record(path)
        if not depth and record["digest"] != (self.record["pretraining"] or {}).get("digest"):
            raise UserError(f"{path} is not the encoder that this model was trained on. Copy the whole folder again.")
        return Encoded(
            choice, backbone, self._source(pretraining.base, depth + 1), self.runtime, path, record["corpus"]
        )

    def _recovered(self, path: Path) -> Path:
        """Find the encoder of a run of format 1, and add it to the folder so that the cache may go."""
        pretraining = self.record["pretraining"] or {}
        for place in filter(Path.is_file, encoder_places(pretraining)):
            if encoder_record(place)["digest"] == pretraining["digest"]:
                with suppress(OSError):
                    link_or_copy(place, path)
                return place
        raise UserError(
            f"The encoder that {self.folder} was trained on is gone from {pretraining['file']}. Put it at {path}."
        )

    @cached_property
    def seen(self) -> Seen:
        """The videos that it was trained, selected and pre-trained on. Format 1 recorded only the last."""
        tensors = {} if self.record["format"] < MODEL_FORMAT else files.read_tensors(self.folder / files.SEEN_FILE)[1]
        seen = {stage: hashes.numpy() for stage, hashes in tensors.items()}
        corpora = [read_encoder(each.path, "corpus")[1]["corpus.videos"].numpy() for each in encoders_of(self.source)]
        return seen | ({"pre-training": np.concatenate(corpora)} if corpora else {})

    def check(self, *, text: bool = True, backbone: bool = True) -> None:
        """Raise one `UserError` for all that is missing or differs, of the `text` model and the `backbone`."""
        problems = Problems()
        with problems.caught():
            if text and self.text is not None:
                self._check_fingerprint("text", self.plugins.plugin(self.settings.text))
        with problems.caught():
            if self.source is not None and backbone:
                self._check_fingerprint("backbone", self.plugins.plugin(self.source.root.choice))
        problems.check()
        if self.source is not None and backbone and self._has_probe:
            self._check_reader(self.source.root)

    def _check_fingerprint(self, part: str, plugin: Plugin) -> None:
        then, now = self.record["provenance"].get(part) or {}, plugin.fingerprint()
        if changed := [key for key in then | now if then.get(key) != now.get(key)]:
            raise UserError(
                f"The {part} model is not the one that {self.folder} was trained with: its {', '.join(changed)} "
                f"differ from {then}. Restore it, or say where it is now with the {part}.* setting of the run's "
                "settings.yaml."
            )

    def _check_reader(self, reader: Reader) -> None:
        """A head that is given other features answers all the same, and wrongly."""
        metadata, probe = self._probe
        if isinstance(reader, Extracted):
            changed = reader.digest != self.record["extractor"]
            if changed and not same_extractor(reader, group(probe, "extractor"), self.runtime, metadata["on_gpu"]):
                raise UserError(
                    f"{reader.label} no longer gives the features that {self.folder} was trained on. {self._changes()}"
                )
        else:
            self.check_features(lambda video: reader.clips(video) if reader.available([video]) else None, reader.label)

    def check_features(self, read: Callable[[Video], Clips | None], name: str) -> None:
        """Refuse features made elsewhere if `read` finds the probe's training video among them, with other rows."""
        newly_allowed = self.settings.overlap == "allow" and self.record["settings"]["data.overlap"] != "allow"
        if not self._has_probe or newly_allowed:
            return
        video, then = Video(*self._probe[0]["video"]), self._probe[1]["rows"]
        if (clips := read(video)) is None:
            return
        rows = sample_rows(clips)
        if rows.shape != then.shape or (rows - then).norm() > FEATURE_TOLERANCE * then.norm():
            raise UserError(
                f"The features in {name} are not those that {self.folder} was trained on: they differ for its training "
                f"video {video.id}. Use the same features and backbone.* settings. If that is another video of the "
                "same name, evaluate with data.overlap=allow."
            )

    @property
    def _has_probe(self) -> bool:
        return self.record["format"] == MODEL_FORMAT and not issubclass(self.head_class, ExternalHead)

    @cached_property
    def _probe(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return files.read_tensors(self.folder / files.PROBE_FILE)

    @cached_property
    def code(self) -> dict[str, str]:
        """A digest of each module of its plugins, as they are now."""
        return code_of(self.head_class, self.text, self.source)

    def _changes(self) -> str:
        then = self.record["code"] or {}
        if changed := [name for name in then | self.code if then.get(name) != self.code.get(name)]:
            return f"This code has changed: {some(changed)}. Restore it, or train again."
        return (
            "Its code is the same, so restore its backbone.* and text.* settings and the files that they name. "
            "A plugin must keep what it learns in parameters and buffers."
        )

    @cached_property
    def scaler(self) -> Scaler:
        """The scaling of its features."""
        tensors = files.read_tensors(self._weights_file, "scaler")[1]
        return Scaler.from_tensors(self.settings.features.scale, group(tensors, "scaler"))

    @property
    def _weights_file(self) -> Path:
        if not (path := self.folder / files.WEIGHTS_FILE).is_file():
            raise UserError(f"{self.folder} has no {path.name}, so only its stored predictions can be used.")
        return path

    @cached_property
    def module(self) -> Model:
        """The head and the text encoder with their weights, on the device."""
        self.runtime.activate()
        head, as_trained = self.settings.head, training_choice(self.settings.head, self.head_class)
        with seeded(self.settings.seed):
            module = self.in_memory or self._loaded(as_trained)
            if head != as_trained:
                weights = module.head.state_dict()
                module.head = self._head(head, module.head.inputs)
                module.head.load_state_dict(weights)
        return module.to(self.runtime.device).eval()

    def _loaded(self, head: Choice) -> Model:
        metadata, weights = files.read_tensors(self._weights_file, "head", "encoder")
        self.check(backbone=False)
        encoder = identity = None
        if self.text is not None:
            encoder, identity = self.plugins.catalog.build(self.settings.text), identify(self.settings.text, self.text)
            encoder.load()
            if "sentences" in self._fitted_on:
                encoder.fit(self._fitted_on["sentences"])
        module = Model(self._head(head, Inputs(**metadata["inputs"])), encoder, identity)
        try:
            module.restore(weights)
        except RuntimeError as error:
            reason = str(error).splitlines()[-1].strip()
            raise UserError(f"{self._weights_file} does not fit its head: {reason} {self._changes()}") from None
        if self._has_probe:
            self._check_probe(module.to(self.runtime.device))
        return module

    def _head(self, choice: Choice, inputs: Inputs) -> Head:
        head: Head = self.plugins.catalog.build(choice, inputs)
        if "examples" in self._fitted_on:
            head.fit([Query(*map(_tuples, row)) for row in self._fitted_on["examples"]], self._fitted_on["durations"])
        return head

    @cached_property
    def _fitted_on(self) -> dict[str, Any]:
        return read_json(path) if (path := self.folder / files.FIT_FILE).exists() else {}

    def _check_probe(self, module: Model) -> None:
        metadata, probe = self._probe
        features = (probe["rows"], self.source, self.scaler, self.settings.features) if self.source else None
        limit = TOLERANCE_ACROSS_DEVICES if metadata["on_gpu"] or self.runtime.on_gpu else TOLERANCE
        if stored := group(probe, "outputs"):
            same = same_outputs(probe_outputs(module, metadata["sentences"], features, self.runtime), stored, limit)
        else:
            same = self.code == self.record["code"]
        if not same:
            raise UserError(f"{self.folder} may not give the answers that it gave when trained. {self._changes()}")

    def table(self, videos: Sequence[Video]) -> FeatureTable | None:
        """Return the rows of videos whose features are at hand, or None if the head does not look at them."""
        if self.source is None:
            return None
        return FeatureTable.of(self.source, videos, self.scaler, self.settings.features, self.runtime)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def code_of(head: type[Head], text: TextEncoder | None, source: Source | None) -> dict[str, str]:
    """Return a digest of each module that takes part in a prediction."""
    backbones = [*(each.backbone for each in encoders_of(source)), source.root.backbone] if source else []
    classes: list[type] = [head, *(type(plugin) for plugin in (text, *backbones) if plugin is not None)]
    return {name: content for kind in classes for name, content in source_digests(kind).items()}


def load_models(run: Path, changes: Entries, plugins: PluginCache, *, with_data: bool = False) -> list[TrainedModel]:
    """Open a run under each combination of `changes`. The folder of one of its results gives that result's settings."""
    folder = find_run(run)
    record = read_record(folder)
    if path := next(filter(Path.exists, [run / RESULT_FILE, folder / RESULT_FILE]), None):
        result = read_result(path)
        if result["digests"]["run"] == record["digests"]["run"]:
            record = record | {"settings": result["settings"], "overrides": result["overrides"]}
    configs = resolve_stored(record, folder, changes, plugins.catalog, with_data=with_data)
    runtime = Runtime.choose(configs[0].settings.device, configs[0].settings.memory_gb)
    return [TrainedModel(folder, record, config, plugins, runtime) for config in configs]
