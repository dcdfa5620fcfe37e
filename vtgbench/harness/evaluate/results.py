"""Scores a run's stored predictions, and writes its result."""

from pathlib import Path
from typing import Any

from vtgbench.api import Head
from vtgbench.api.hooks import KINDS
from vtgbench.configs.settings import PredictSettings
from vtgbench.formats.results import RESULT_FILE, RESULT_FORMAT, Result
from vtgbench.harness.evaluate.outcomes import Answers, keep_outcomes
from vtgbench.harness.evaluate.predictions import read_predictions
from vtgbench.harness.evaluate.scoring import score
from vtgbench.harness.identity import provenance
from vtgbench.harness.train.learner import Learner
from vtgbench.harness.train.spec import RunSpec
from vtgbench.io.files import write_json

LIBRARIES = ("torch", "transformers", "av")


def write_result(
    plan: RunSpec, folder: Path, training: dict[str, Any], pretraining: dict[str, Any] | None, origin: dict[str, Any]
) -> None:
    """Scores the stored files, so that the figures are those of the predictions that are kept."""
    settings, tests, scoring = plan.settings, plan.division.tests, plan.settings.score
    answers = {split.name: read_predictions(plan.folder, split) for split in tests}
    baseline, guesses = _baseline(plan)
    result = Result(
        format=RESULT_FORMAT,
        folder=str(folder),
        task=tests[0].task_record,
        blind=plan.head.blind,
        trained_on=None,
        overlap=[],
        control=None,
        data=str(settings.data.name),
        backbone=settings.backbone.name,
        head=str(settings.head.name),
        text=None if plan.encoder is None else settings.text.name,
        seed=settings.seed,
        protocol=settings.protocol,
        supervision=plan.supervision,
        imported=False,
        labels=plan.labels,
        overrides=plan.overrides,
        scorer=scoring.rules,
        metrics={s.name: score(s, answers[s.name], scoring, scoring.bootstrap) for s in tests},
        splits={s.name: s.record for s in tests},
        baseline=baseline,
        training=training,
        pretraining=pretraining,
        digests=plan.digests,
        settings=plan.cell.plain_values,
        provenance=origin,
    )
    keep_outcomes(folder, tests, answers, guesses, scoring)
    write_json(folder / RESULT_FILE, result)


def _baseline(plan: RunSpec) -> tuple[dict[str, Any] | None, Answers]:
    """What a blind guess scores on the same queries, so that no table is without one."""
    choice, train, tests = plan.settings.baseline, plan.division.train, plan.division.tests
    if plan.baseline is None or (plan.baseline.supervision == "full" and not train.visible_to("full").queries):
        return None, {}
    learner = Learner(plan.factory(choice, uses_text=False), train, None, plan.runtime)
    guesses = {split.name: learner.predictor(split, PredictSettings())() for split in tests}
    metrics = {split.name: score(split, guesses[split.name], plan.settings.score) for split in tests}
    return {"head": choice.name, "supervision": plan.baseline.supervision, "metrics": metrics}, guesses


def provenance_of(plan: RunSpec) -> dict[str, Any]:
    catalog = plan.plugins.catalog
    offers = {kind: catalog.offer(kind, name) for kind in KINDS if (name := getattr(plan.settings, kind).name)}
    return provenance(*LIBRARIES) | {
        "device": plan.runtime.describe(),
        "plugins": {kind: f"{offer.package} {offer.version}" for kind, offer in offers.items()},
        "text": None if plan.encoder is None else plan.encoder.fingerprint(),
        "backbone": plan.source.root.backbone.fingerprint() if plan.source else None,
        # From these two, reports tell which rows build on which: a head's class and its bases, and the features
        # beneath any pre-training.
        "head_classes": [f"{c.__module__}.{c.__qualname__}" for c in type(plan.head).__mro__ if issubclass(c, Head)],
        "base_features": plan.source.root.digest_of(plan.division.videos) if plan.source else None,
    }
