"""`train`: from a run's specification to a folder that holds the finished model."""

import json
import logging
import time
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import torch

from vtgbench.api import ExternalHead, Head, RunError
from vtgbench.api.digests import digest
from vtgbench.api.hooks import KINDS
from vtgbench.configs.schema import plain
from vtgbench.configs.sources import dump_settings
from vtgbench.formats.models import MODEL_FILE, MODEL_FORMAT, SETTINGS_FILE, ModelRecord, read_record
from vtgbench.formats.results import TrainedOn
from vtgbench.harness.data.feature_table import FeatureTable, Scaler, fit_scaler
from vtgbench.harness.data.loading import is_published
from vtgbench.harness.data.splits import Split, videos_of
from vtgbench.harness.evaluate.external import ExternalPredictor
from vtgbench.harness.evaluate.model_evaluation import LIBRARIES
from vtgbench.harness.evaluate.predictions import predictions_path, write_predictions
from vtgbench.harness.evaluate.predictor import HeadPredictor
from vtgbench.harness.identity import label, provenance
from vtgbench.harness.model import files, probe
from vtgbench.harness.model.encoder import encoders_of
from vtgbench.harness.model.module import Model, prefixed
from vtgbench.harness.model.stored_settings import is_path
from vtgbench.harness.model.trained import TrainedModel, code_of
from vtgbench.harness.train.callbacks import Validation, usual_callbacks
from vtgbench.harness.train.factory import FittedModel
from vtgbench.harness.train.spec import RunSpec
from vtgbench.harness.train.takeover import UPGRADED_FILE, take_over
from vtgbench.harness.train.trainer import History
from vtgbench.harness.workspace import CHECKPOINT_FILE, locked, logging_to
from vtgbench.io.files import link_or_copy, write_json, write_text

log = logging.getLogger(__name__)

KEEP_CLEAN = "If the codebase writes into its checkout, send that output elsewhere or have git ignore it."


def train(spec: RunSpec) -> TrainedModel:
    """Return the run's model, training it unless its folder has it."""
    module, folder = None, spec.folder
    if not spec.is_trained:
        with locked(folder):
            if not spec.is_trained:  # another process may have finished it while this one waited
                with logging_to(folder):
                    module = _train_and_store(spec)
    return TrainedModel(folder, read_record(folder), spec.config, spec.plugins, spec.runtime, module)


def _train_and_store(spec: RunSpec) -> Model | None:
    folder, module = spec.folder, None
    write_text(folder / SETTINGS_FILE, dump_settings(spec.config.plain_values))
    pretraining = spec.source.prepare() if spec.source else None
    for depth, encoder in enumerate(encoders_of(spec.source)):
        link_or_copy(encoder.path, folder / files.encoder_file(depth))
    if not spec.external:
        fitted, history = _train_in_process(spec)
        module, seen = fitted.model, fitted.seen
    else:
        started = time.monotonic()
        predict_externally(spec)
        history, seen = History(seconds=time.monotonic() - started), spec.data.train.visible_to(spec.head.supervision)
    files.write_tensors(folder / files.SEEN_FILE, {stage: torch.from_numpy(x) for stage, x in spec.seen.items()})
    write_json(folder / MODEL_FILE, _record(spec, _summary(spec, history, seen), pretraining))
    for name in (CHECKPOINT_FILE, UPGRADED_FILE):
        (folder / name).unlink(missing_ok=True)
    return module


def predict_externally(spec: RunSpec) -> ExternalPredictor:
    """Run an external head's program, which trains and predicts in one go. This process runs it only once."""

    def launch() -> ExternalPredictor:
        if spec.current_external_code() != spec.external_code:
            raise RunError(f"The code of {spec.labels['head']} has changed since this run was planned. {KEEP_CLEAN}")
        assert isinstance(spec.head, ExternalHead) and spec.source is not None
        spec.source.prepare()
        table, seed = training_table(spec, [*spec.data.fitted, *spec.data.tests])[1], spec.settings.seed
        assert table is not None
        encoder = spec.factory.encoder() if spec.factory.encoder else None
        predictor = ExternalPredictor(spec.head, spec.data, table, encoder, seed, spec.runtime, spec.folder)
        if spec.current_external_code() != spec.external_code:
            log.warning("  The code changed during the run, so the same command will start a new one. %s", KEEP_CLEAN)
        return predictor

    return spec.plugins.once(("external", spec.folder), launch)


def training_table(spec: RunSpec, splits: list[Split]) -> tuple[Scaler | None, FeatureTable | None]:
    """Fit the scaling to the training videos, and return it with the rows of the splits' videos."""
    if spec.source is None:
        return None, None
    features = spec.settings.features
    scaler = fit_scaler(spec.source, list(spec.data.train.videos.values()), features.scale)
    return scaler, FeatureTable.of(spec.source, videos_of(splits), scaler, features, spec.runtime)


def _train_in_process(spec: RunSpec) -> tuple[FittedModel, History]:
    folder, selection, history = spec.folder, spec.selection, History()
    # An imported checkpoint may come with no training video, and the head is built for the features' width.
    splits = [spec.data.train, *filter(None, [selection])] if spec.data.train.videos else list(spec.data.tests)
    scaler, table = training_table(spec, splits)
    fitted = spec.factory.build(spec.data.train, table, spec.runtime)
    if fitted.trains:
        predictor = HeadPredictor(fitted.model, lambda videos: table, spec.runtime)
        validation = Validation(predictor, selection, spec.settings.train.select_by) if selection else None
        callbacks = usual_callbacks(folder, spec.data.train.task.main_metric)
        take_over(spec, fitted.model, validation)
        history = fitted.trainer(*filter(None, [validation]), *callbacks).fit()
        if validation and validation.split.role == "val":
            answers = validation.best_answers or validation.measure()[0]
            write_predictions(predictions_path(folder, "validation"), validation.split, answers)
    files.write_weights(folder / files.WEIGHTS_FILE, fitted.model, scaler, {"run": spec.digest})
    if arguments := fitted.fit_arguments():
        write_text(folder / files.FIT_FILE, json.dumps(arguments, default=lambda numbers: numbers.tolist()))
    _write_probe(spec, fitted, scaler)
    return fitted, history


def _write_probe(spec: RunSpec, fitted: FittedModel, scaler: Scaler | None) -> None:
    sentences = [fitted.examples[0].text if fitted.examples else probe.SENTENCE, probe.SENTENCE]
    video, features, tensors = spec.data.videos[0], None, {}
    if spec.source is not None and scaler is not None:
        reader = spec.source.root
        tensors = {"rows": probe.sample_rows(reader.clips(video))}
        tensors |= prefixed(probe.extractor_probe(reader, spec.runtime), "extractor")
        features = (tensors["rows"], spec.source, scaler, spec.settings.features)
    try:
        tensors |= prefixed(probe.probe_outputs(fitted.model, sentences, features, spec.runtime), "outputs")
    except Exception:  # a plugin may take only its own dataset's lengths or words
        log.debug("The model cannot answer the probe, so any change to its code will be refused.", exc_info=True)
    about = {"sentences": sentences, "video": astuple(video)[:2], "on_gpu": spec.runtime.on_gpu}
    files.write_tensors(spec.folder / files.PROBE_FILE, tensors, **about)


def _summary(spec: RunSpec, history: History, seen: Split) -> dict[str, Any]:
    train, selection = spec.data.train, spec.selection
    if dropped := len(train.queries) - len(seen.queries) if seen.queries else 0:
        log.info("  %d training queries have no extent inside their video and were dropped", dropped)
    return asdict(history) | {
        "videos": len(train.videos),
        "queries": len(seen.queries),
        "dropped": dropped,
        "selected_on": selection and {"split": selection.name, "queries": len(selection.queries)},
    }


def _record(spec: RunSpec, training: dict[str, Any], pretraining: dict[str, Any] | None) -> ModelRecord:
    settings, source, catalog = spec.settings, spec.source, spec.plugins.catalog
    reader = source.root if source else None
    needed = [settings.head, *([] if spec.encoder is None else [settings.text])]
    needed += [each.choice for each in (*encoders_of(source), reader) if each]
    # The same settings give other weights on a GPU. The probe's output tells them apart, and is quick to hash.
    outputs = {} if spec.external else files.read_tensors(spec.folder / files.PROBE_FILE, "outputs")[1]
    weights = digest({name: values.tolist() for name, values in outputs.items()})
    # A training that format 1's harness began is no seed of those that this one runs.
    variant = digest([spec.variant, UPGRADED_FILE]) if (spec.folder / UPGRADED_FILE).exists() else spec.variant
    return ModelRecord(
        format=MODEL_FORMAT,
        digests={
            "run": spec.digest,
            "variant": variant,
            "weights": weights,
            "features": source.digest if source else None,
            "base_features": reader.digest if reader else None,
        },
        labels=spec.labels,
        supervision=spec.supervision,
        blind=spec.head.blind,
        settings=spec.config.plain_values,
        overrides={key: plain(value) for key, value in spec.config.overrides.items() if not is_path(value)},
        directory=str(Path.cwd()),
        trained_on=_trained_on(spec),
        published=is_published(spec.dataset),
        vetted=[split.digest for split in spec.data.tests],
        training=training,
        pretraining=pretraining,
        provenance=_provenance(spec),
        plugins=[
            {"kind": c.kind, "name": str(c.name), "origin": catalog.offer(c.kind, str(c.name)).origin} for c in needed
        ],
        code=code_of(type(spec.head), spec.encoder, source),
        extractor=reader.digest if reader else None,
        layout=reader.backbone.layout(spec.data.videos[0]) if reader else {},
    )


def _trained_on(spec: RunSpec) -> TrainedOn:
    split, data = spec.whole_train, spec.settings.data
    file = data.options.get(split.name)  # a dataset of the user's own files is best named by that one
    return TrainedOn(
        label=label(data, file.name) if isinstance(file, Path) else spec.labels["data"],
        videos=len(split.videos),
        queries=len(split.queries),
        published=split.published,
        digest=split.digest,
        same_data=True,
    )


def _provenance(spec: RunSpec) -> dict[str, Any]:
    offers = {k: spec.plugins.catalog.offer(k, name) for k in KINDS if (name := getattr(spec.settings, k).name)}
    return provenance(*LIBRARIES) | {
        "device": spec.runtime.describe(),
        "plugins": {kind: offer.origin for kind, offer in offers.items()},
        "text": None if spec.encoder is None else spec.encoder.fingerprint(),
        "backbone": spec.source.root.backbone.fingerprint() if spec.source else None,
        # By a head's class and its bases, reports tell which rows build on which.
        "head_classes": [f"{c.__module__}.{c.__qualname__}" for c in type(spec.head).__mro__ if issubclass(c, Head)],
        **({"code": spec.external_code} if spec.external else {}),
    }
