"""Turns a run's settings into its specification: what is trained on what, and the digest that names the model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from vtgbench.api import Dataset, ExternalHead, Head, Supervision, TextEncoder, UserError
from vtgbench.api.digests import digest
from vtgbench.api.files import data_folder
from vtgbench.configs.resolve import RunConfig
from vtgbench.configs.settings import Settings
from vtgbench.errors import Problems, unknown
from vtgbench.formats.models import MODEL_FILE
from vtgbench.formats.results import Overlap
from vtgbench.harness.data import loading
from vtgbench.harness.data.audit import audit
from vtgbench.harness.data.features import Reader, Source, VideoInfo
from vtgbench.harness.data.plugin_cache import TRIAL_INPUTS, PluginCache
from vtgbench.harness.data.protocol import DataSplits, Seen, count_overlap, divide, leaks, separate, training_split
from vtgbench.harness.data.splits import Split, hashes_of, videos_of
from vtgbench.harness.identity import PROCEDURE, describe, identify, label, run_folder
from vtgbench.harness.model.stored_settings import training_choice
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.factory import ModelFactory
from vtgbench.harness.train.pretraining_setup import PretrainingSetup, check_pretraining
from vtgbench.harness.train.weights import IMPORTED, adopt, check_weights
from vtgbench.io.cache import cache_folder
from vtgbench.registry.sources import source_digest


@dataclass(frozen=True)
class RunSpec:
    """One run, with its files found and its splits divided."""

    config: RunConfig[Settings]
    plugins: PluginCache
    runtime: Runtime
    data: DataSplits
    whole_train: Split  # before any of it was held out
    overlap: list[Overlap]
    source: Source | None  # None where the head does not look at the video
    head: Head  # only for looking at, like the encoder; training builds its own
    encoder: TextEncoder | None

    @property
    def settings(self) -> Settings:
        """The run's settings."""
        return self.config.settings

    @property
    def dataset(self) -> Dataset:
        """The run's dataset."""
        return self.plugins.plugin(self.settings.data)

    @property
    def external(self) -> bool:
        """Whether the head trains in another program."""
        return isinstance(self.head, ExternalHead)

    @cached_property
    def trains(self) -> bool:
        """Whether the run makes gradient steps here."""
        return bool(self.head.phases() and self.settings.train.epochs)

    @property
    def selection(self) -> Split | None:
        """The split on which a checkpoint is really chosen."""
        return self.data.selection if self.trains or self.external else None

    @property
    def seen(self) -> Seen:
        """The videos that the model is trained and selected on. A head that learns nothing at all sees none."""
        scales = self.source is not None and self.settings.features.scale == "standard"
        fits = type(self.head).fit is not Head.fit or self.head.supervision != "none"
        trained_on = [self.data.train] if self.head.phases() or self.external or fits or scales else []
        return {"training": hashes_of(trained_on), "validation": hashes_of(filter(None, [self.selection]))}

    @property
    def supervision(self) -> Supervision:
        """The supervision of the most supervised part. Choosing a checkpoint reads timestamps, on any split."""
        tainted = self.head.uses_timestamps or (self.source and self.source.uses_timestamps)
        return "full" if self.selection or tainted else self.head.supervision

    @cached_property
    def external_code(self) -> dict[str, Any] | None:
        """The state of an external head's code when the run was planned."""
        return self.current_external_code()

    def current_external_code(self) -> dict[str, Any] | None:
        """Return the state of an external head's code now."""
        outputs = [self.settings.out, cache_folder(), data_folder()]
        return self.head.code(outputs) if isinstance(self.head, ExternalHead) else None

    @cached_property
    def factory(self) -> ModelFactory:
        """How to make the model and train it."""
        settings, build = self.settings, self.plugins.catalog.build
        return ModelFactory(
            head=partial(build, training_choice(settings.head, type(self.head))),
            encoder=None if self.encoder is None else partial(build, settings.text),
            training=settings.train,
            seed=settings.seed,
            max_rows=settings.features.max_rows,
            detections=self.dataset.detections,
            initialise=partial(adopt, settings.weights),
            text_identity=None if self.encoder is None else identify(settings.text, self.encoder),
        )

    @cached_property
    def variant(self) -> str:
        """A hash of all that decides the model's weights, but for the seed."""
        settings, source = self.settings, self.source
        splits = [self.data.train, *filter(None, [self.selection])]
        splits += self.data.tests if self.external else []  # it predicts as it trains
        features = source and [source.digest, source.root.keys(videos_of(splits)), describe(settings.features)]
        return digest(
            {
                "procedure": PROCEDURE,
                "data": [settings.data.name, [(split.name, split.role, split.digest) for split in splits]],
                "task": source_digest(type(self.data.train.task)),
                "features": features,
                "head": [identify(settings.head, self.head, self.head.decoding_settings), self.external_code],
                "text": None if self.encoder is None else identify(settings.text, self.encoder),
                "weights": describe(settings.weights),
                "train": describe(settings.train) if self.trains else None,
            }
        )

    @property
    def digest(self) -> str:
        """The hash that names the model."""
        return digest([self.variant, self.settings.seed, self.settings.backbone.name])

    @property
    def folder(self) -> Path:
        """The model's folder."""
        return run_folder(self.settings, self.digest)

    @property
    def is_trained(self) -> bool:
        """Whether the folder holds the finished model."""
        return (self.folder / MODEL_FILE).exists()

    @property
    def labels(self) -> dict[str, str]:
        """How tables name each part. One that the head does without is empty."""
        settings, text = self.settings, "" if self.encoder is None else self.encoder.detail()
        frozen = "frozen" if self.external and "frozen" not in text else ""
        return {
            "data": label(settings.data, self.dataset.detail()),
            "backbone": self.source.label if self.source else "",
            "head": label(settings.head, self.head.detail(), IMPORTED if settings.weights else ""),
            "text": "" if self.encoder is None else label(settings.text, text, frozen),
        }

    @property
    def title(self) -> str:
        """How the log names the run."""
        return " / ".join(filter(None, [*self.labels.values(), self.settings.variant]))


def make_spec(config: RunConfig[Settings], plugins: PluginCache) -> RunSpec:
    """Find and check all that a run needs. The error names everything that is missing, not only the first thing."""
    runtime, head, encoder, reader, splits = _gather(config.settings, plugins)
    settings, dataset = config.settings, plugins.plugin(config.settings.data)
    head.check_setting(dataset, plugins.plugin(settings.backbone) if reader else None, encoder)
    _check_task(settings, head, splits[0])
    check_weights(settings, head)
    if settings.weights:
        loading.check_checkpoint_data(settings.data, dataset, settings.overlap)
    only_evaluates = settings.weights is not None and not settings.train.epochs
    # The default went by the head's class, and this instance may not read timestamps.
    weaker_than_its_class = type(head).supervision == "full" and head.supervision != "full"
    if only_evaluates or (weaker_than_its_class and settings.train.select == "val"):
        settings = replace(settings, train=replace(settings.train, select="last"))
        config = replace(config, settings=settings, values=config.values | {"train.select": "last"})

    reader = reader if head.uses_video else None
    needs_training = not only_evaluates or settings.features.scale == "standard"
    key = (settings.data, settings.queries, settings.missing, settings.overlap, settings.train.select, needs_training)
    divided = partial(_divided, splits, reader, settings, dataset, needs_training)
    data, whole_train, overlap = plugins.once(("divided", key, settings.backbone, head.uses_video), divided)
    source = None
    if reader is not None:
        limits = (settings.features.max_rows, head.pooled_rows)
        plugins.once(
            ("resolution", key, reader.choice, limits), lambda: loading.check_resolution(data.tests, reader, *limits)
        )
        source = PretrainingSetup(plugins, runtime, settings.data, data, settings.missing).source(settings.backbone)
    return RunSpec(config, plugins, runtime, data, whole_train, overlap, source, head, encoder)


def _gather(
    settings: Settings, plugins: PluginCache
) -> tuple[Runtime, Head, TextEncoder | None, Reader | None, list[Split]]:
    problems, kind = Problems(), plugins.catalog.load("head", str(settings.head.name))
    assert issubclass(kind, Head)
    head = splits = reader = encoder = None
    with problems.caught():
        runtime = Runtime.choose(settings.device, settings.memory_gb)
    with problems.caught():
        head = plugins.plugin(settings.head, TRIAL_INPUTS)
    with problems.caught():
        splits = [split.keeping(settings.queries) for split in plugins.splits(settings.data)]
    with problems.caught():
        if settings.backbone.name is not None:
            reader = plugins.reader(settings.backbone)
        elif kind.uses_video:
            names = "|".join(plugins.catalog.names("backbone"))
            raise UserError(f"head={settings.head.name} needs a backbone: backbone={names}.")
    with problems.caught():
        if settings.backbone.name is not None and kind.uses_video:
            check_pretraining(plugins, settings.backbone)
    with problems.caught():
        uses_text = kind.uses_text and not issubclass(kind, ExternalHead) if head is None else head.uses_text
        encoder = plugins.plugin(settings.text) if uses_text else None
    with problems.caught():
        if splits is not None and settings.backbone.name is not None:
            files = plugins.reader(settings.backbone, check=False)
            if reader or files.backbone.extracts:
                splits = loading.with_features(plugins, settings.data, splits, files, settings.missing)
    problems.check()
    assert splits is not None and head is not None
    return runtime, head, encoder, reader, splits


def _check_task(settings: Settings, head: Head, split: Split) -> None:
    task, data = split.task, settings.data.name
    if head.task_name != task.name:
        raise UserError(
            f"head={settings.head.name} is made for {head.task_name}, and {data} is a dataset of {task.name}."
        )
    if odd := [name for name in settings.train.select_by if name not in task.columns]:
        raise UserError(
            f"train.select_by must name what {data} is scored by. {unknown('metric', odd[0], task.columns)}"
        )


def _divided(
    splits: list[Split], reader: Reader | None, settings: Settings, dataset: Dataset, needs_training: bool
) -> tuple[DataSplits, Split, list[Overlap]]:
    """Apply the rules against leaks, divide the splits, and count the overlap that is left or was left out."""
    if reader is not None:
        if not all(isinstance(info, VideoInfo) for info in reader.scan(videos_of(splits)).values()):
            audit(reader, videos_of(splits), settings.features.check_length)  # names these, and all else that is wrong
        splits = loading.with_contents(splits, reader)
    splits = [split for split in splits if split.role != "val" or settings.train.select == "val"]
    overlap: list[Overlap] = []
    if settings.overlap == "skip":
        splits, overlap = separate(splits)
    elif settings.overlap == "error" and (found := leaks(splits)) and not loading.is_published(dataset):
        found.check()
    data = divide(splits, settings.train.select, needs_training)
    validation = [split for split in data.fitted if split.role == "val"]
    overlap += count_overlap([*validation, *data.tests], {"training": data.train.hashes})
    return data, training_split(splits), overlap
