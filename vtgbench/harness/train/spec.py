"""Turns a cell's settings into a plan: what is trained on what, and the digests that name the outcome."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from vtgbench.api import Choice, Dataset, ExternalHead, Head, Supervision, TextEncoder, UserError
from vtgbench.api.digests import digest
from vtgbench.api.files import data_folder
from vtgbench.configs.resolve import RunConfig
from vtgbench.configs.schema import plain
from vtgbench.configs.settings import Settings
from vtgbench.errors import Problems
from vtgbench.formats.results import RESULT_FILE
from vtgbench.harness.data.features import Source
from vtgbench.harness.data.plugin_cache import TRIAL_INPUTS, PluginCache
from vtgbench.harness.data.splits import DataSplits, check_no_leak, divide
from vtgbench.harness.identity import describe, identify, label, safe_name
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.learner import ModelFactory
from vtgbench.harness.train.pretraining import Pretrained
from vtgbench.harness.train.pretraining_setup import source_for
from vtgbench.harness.train.weights import IMPORTED, adopt, check_weights
from vtgbench.io.cache import cache_folder

PROCEDURE = 1  # raise it when a change to the harness makes the same settings give another result


@dataclass(frozen=True)
class RunSpec:
    cell: RunConfig[Settings]
    plugins: PluginCache
    runtime: Runtime
    dataset: Dataset
    division: DataSplits
    source: Source | None  # None where the head does not look at the video
    head: Head  # for looking at, like the encoder; training builds its own
    encoder: TextEncoder | None
    baseline: Head | None

    @property
    def settings(self) -> Settings:
        return self.cell.settings

    @cached_property
    def trained(self) -> bool:
        return bool(self.head.phases() and self.settings.train.epochs)

    @property
    def external(self) -> bool:
        return isinstance(self.head, ExternalHead)

    @cached_property
    def code(self) -> dict[str, Any] | None:
        """The state of the code of a head that trains elsewhere, when the run was planned."""
        return self.current_code()

    def current_code(self) -> dict[str, Any] | None:
        outputs = [self.settings.out, cache_folder(), data_folder()]
        return self.head.code(outputs) if isinstance(self.head, ExternalHead) else None

    @property
    def supervision(self) -> Supervision:
        """That of the most supervised part."""
        selects = (self.trained or self.external) and self.settings.train.select == "val"
        tainted = self.head.uses_timestamps or (self.source and self.source.uses_timestamps)
        return "full" if selects or tainted else self.head.supervision

    def factory(self, head: Choice, uses_text: bool) -> ModelFactory:
        settings, build = self.settings, self.plugins.catalog.build
        weights = settings.weights if head is settings.head else None
        return ModelFactory(
            partial(build, head),
            partial(build, settings.text) if uses_text else None,
            settings.train,
            settings.seed,
            settings.features.max_rows,
            self.dataset.detections,
            partial(adopt, weights),
        )

    @cached_property
    def digests(self) -> dict[str, str | None]:
        """`variant` is shared by the seeds of one configuration."""
        settings = self.settings
        features = self.source.digest_of(self.division.videos) if self.source else None
        variant = digest(
            {
                "procedure": PROCEDURE,
                "protocol": settings.protocol,
                "variant": settings.variant,
                "data": [settings.data.name, self.division.digest],
                "features": features and [features, describe(settings.features)],
                "head": identify(settings.head, self.head) | ({"code": self.code} if self.external else {}),
                "text": None if self.encoder is None else identify(settings.text, self.encoder),
                "weights": describe(settings.weights),
                "train": describe(settings.train) if self.trained else None,
                "predict": None if self.external else describe(settings.predict),
            }
        )
        run = digest([variant, settings.seed, settings.backbone.name])
        baseline = None if self.baseline is None else identify(settings.baseline, self.baseline)
        score = digest([run, describe(settings.score), baseline])
        return {"features": features, "variant": variant, "run": run, "score": score}

    @property
    def folder(self) -> Path:
        settings = self.settings
        parts = [settings.backbone.name, settings.head.name, f"seed{settings.seed}", str(self.digests["run"])[:12]]
        return settings.out / safe_name(str(settings.data.name)) / safe_name("_".join(filter(None, parts)))

    @property
    def finished(self) -> bool:
        return (self.folder / RESULT_FILE).exists()

    @property
    def title(self) -> str:
        return " / ".join(filter(None, [*self.labels.values(), self.settings.variant]))

    @property
    def shared_work(self) -> str | None:
        """Names the pre-training that this run needs and the cache lacks."""
        source = self.source
        return source.model_digest if isinstance(source, Pretrained) and not source.path.exists() else None

    @property
    def labels(self) -> dict[str, str]:
        """Empty for a part that the head does without."""
        settings, text = self.settings, "" if self.encoder is None else self.encoder.detail()
        if self.external and "frozen" not in text:
            text = ", ".join(filter(None, [text, "frozen"]))
        return {
            "data": label(settings.data, self.dataset.detail()),
            "backbone": self.source.label if self.source else "",
            "head": label(
                settings.head, ", ".join(filter(None, [self.head.detail(), IMPORTED if settings.weights else ""]))
            ),
            "text": "" if self.encoder is None else label(settings.text, text),
        }

    @property
    def overrides(self) -> dict[str, Any]:
        """The user's settings that bear on this run, less those that its labels already show."""
        idle = ["score."]
        idle += [] if self.source else ["backbone.", "features."]
        idle += ["text."] if self.encoder is None else []
        idle += ["predict."] if self.external else []
        return {
            key: plain(value)
            for key, value in self.cell.overrides.items()
            if not key.startswith(tuple(idle))
            and (self.trained or not key.startswith("train.") or key == "train.select")
            and key.rpartition(".")[2] not in ("base", "corpus", "label")
            and not any(isinstance(x, Path) for x in (value if isinstance(value, tuple | list) else [value]))
        }


def make_spec(cell: RunConfig[Settings], plugins: PluginCache) -> RunSpec:
    """Raises with everything that is missing, not only the first thing."""
    settings, problems = cell.settings, Problems()
    kind = plugins.catalog.load("head", str(settings.head.name))
    assert issubclass(kind, Head)
    head = splits = root = encoder = baseline = None
    with problems.caught():
        runtime = Runtime.choose(settings.device, settings.memory_gb)
    with problems.caught():
        head = plugins.plugin(settings.head, TRIAL_INPUTS)
    with problems.caught():
        splits = [split.keeping(settings.queries) for split in plugins.splits(settings.data)]
        if settings.overlap == "error":
            check_no_leak(splits)
    with problems.caught():
        if settings.backbone.name is not None:
            root = plugins.reader(settings.backbone)
        elif kind.uses_video:
            names = "|".join(plugins.catalog.names("backbone"))
            raise UserError(f"head={settings.head.name} needs a backbone: backbone={names}.")
    with problems.caught():
        if settings.backbone.name is not None and kind.uses_video:
            plugins.check_pretraining(settings.backbone)
    with problems.caught():
        uses_text = kind.uses_text and not issubclass(kind, ExternalHead) if head is None else head.uses_text
        encoder = plugins.plugin(settings.text) if uses_text else None
    with problems.caught():
        baseline = _baseline(settings.baseline, plugins)
    if splits is not None and settings.backbone.name is not None:
        with problems.caught():
            if reader := root or plugins.video_reader(settings.backbone):
                splits = plugins.with_features(settings.data, splits, reader, settings.missing)
    problems.check()
    assert splits is not None and head is not None
    if "mAP" in settings.train.select_by and not plugins.plugin(settings.data).measures.mean_ap:
        raise UserError(f"{settings.data.name} is not scored by mAP, so train.select_by cannot name it.")
    backbone = plugins.plugin(settings.backbone) if root else None
    head.check_setting(plugins.plugin(settings.data), backbone, encoder)
    check_weights(settings, head)
    if head.supervision != kind.supervision == "full" and settings.train.select == "val":
        cell = _selecting_last(cell)  # the default went by the class, and choosing a checkpoint reads timestamps
    evaluates = settings.weights is not None and not settings.train.epochs
    if evaluates:
        cell = _selecting_last(cell)
    division = divide(splits, cell.settings.train.select, not evaluates or settings.features.scale == "standard")
    source = source_for(plugins, settings.backbone, settings, division, runtime) if kind.uses_video else None
    return RunSpec(cell, plugins, runtime, plugins.plugin(settings.data), division, source, head, encoder, baseline)


def _selecting_last(cell: RunConfig[Settings]) -> RunConfig[Settings]:
    settings = replace(cell.settings, train=replace(cell.settings.train, select="last"))
    return replace(cell, settings=settings, values=cell.values | {"train.select": "last"})


def _baseline(choice: Choice, plugins: PluginCache) -> Head | None:
    if choice.name in choice.keywords:
        return None
    head: Head = plugins.plugin(choice, TRIAL_INPUTS)
    if head.uses_video or head.uses_text or head.phases():
        raise UserError(f"baseline={choice.name} is not blind. Name a head that needs no training, or 'none'.")
    return head
