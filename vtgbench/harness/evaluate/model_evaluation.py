"""Describes the evaluation of a trained model: its digests, and what its result says besides figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vtgbench.api import Dataset, ExternalHead
from vtgbench.api.digests import digest, file_digest
from vtgbench.configs.schema import plain
from vtgbench.formats.results import Overlap
from vtgbench.harness.data.splits import Split, videos_of
from vtgbench.harness.evaluate.evaluation import Evaluation
from vtgbench.harness.evaluate.predictor import HeadPredictor
from vtgbench.harness.identity import PROCEDURE, describe, label, provenance
from vtgbench.harness.model.stored_settings import is_path
from vtgbench.harness.model.trained import TrainedModel
from vtgbench.registry.sources import source_digest

LIBRARIES = ("torch", "transformers", "av")


def predictor_of(model: TrainedModel) -> HeadPredictor:
    """Return a trained model's predictor, under the model's `predict.*` settings."""
    return HeadPredictor(model.module, model.table, model.runtime, model.settings.predict)


def evaluation_of(
    model: TrainedModel,
    splits: Sequence[Split],
    overlap: Sequence[Overlap],
    baseline: Any,
    home: Path,
    *,
    same_data: bool = True,
    may_take_home: bool = True,
) -> Evaluation:
    """Describe the model's evaluation on splits of the dataset that its settings name."""
    settings, record, source = model.settings, model.record, model.source
    dataset: Dataset = model.plugins.plugin(settings.data)
    keys = source and source.root.keys(videos_of(splits))
    features, base = (keys and digest([record["digests"][name], keys]) for name in ("features", "base_features"))
    decoding = {name: describe(settings.head.options.get(name)) for name in model.head_class.decoding_settings}
    variant = digest(
        {
            "procedure": PROCEDURE,
            "model": record["digests"]["variant"],
            "task": source_digest(type(splits[0].task)),
            "data": [settings.data.name, settings.protocol, [(split.name, split.digest) for split in splits], keys],
            "decoding": None if issubclass(model.head_class, ExternalHead) else [decoding, describe(settings.predict)],
        }
    )
    run = record["digests"]["run"]
    answers = digest([run, variant, record["digests"].get("weights"), model.code])
    scored = digest([answers, describe(settings.score), baseline.digest, overlap, same_data])
    labels = record["labels"] | {
        "data": label(settings.data, dataset.detail()),
        "backbone": source.label if source else "",
    }
    about = {
        "data": settings.data.name,
        "backbone": settings.backbone.name,
        "head": settings.head.name,
        "text": settings.text.name if labels["text"] else None,
        "seed": settings.seed,
        "protocol": settings.protocol,
        "imported": False,
        "labels": labels,
        "overrides": _shown(model.config.overrides, model),
        "trained_on": record["trained_on"] and record["trained_on"] | {"same_data": same_data},
        "overlap": list(overlap),
        "digests": {"features": features, "variant": variant, "run": run, "answers": answers, "score": scored},
        "settings": model.config.plain_values,
        "provenance": record["provenance"] | {"base_features": base, **_circumstances(model)},
        **{key: record[key] for key in ("supervision", "blind", "training", "pretraining")},
    }
    return Evaluation(splits, settings.score, about, home, may_take_home, baseline.answers)


def _circumstances(model: TrainedModel) -> dict[str, Any]:
    """Return where and when the evaluation runs, and digests of the named files, so that reports see through paths."""
    files = {key: x for key, x in model.config.values.items() if isinstance(x, Path) and x.is_file()}
    return {
        "evaluation": provenance(*LIBRARIES)
        | {"device": model.runtime.describe(), "model": str(model.folder.absolute())},
        "files": {key: file_digest(path) for key, path in files.items() if not key.startswith("backbone.")},
    }


def _shown(overrides: Mapping[str, Any], model: TrainedModel) -> dict[str, Any]:
    """Return the user's settings that bear on this result, less those that its labels already show."""
    labels, trained = model.record["labels"], bool(model.record["training"].get("epochs"))
    idle = ["score."]
    idle += [] if labels["backbone"] else ["backbone.", "features."]
    idle += [] if labels["text"] else ["text."]
    idle += ["predict."] if issubclass(model.head_class, ExternalHead) else []
    idle += [] if trained else ["train."]
    return {
        key: plain(value)
        for key, value in overrides.items()
        if key == "train.select" or not key.startswith(tuple(idle))
        if key.rpartition(".")[2] not in ("base", "corpus", "label") and not is_path(value)
    }
