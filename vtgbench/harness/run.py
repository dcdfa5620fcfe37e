"""Carries out one plan, in a folder of its own. A finished run is never trained again or overwritten."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import yaml

from vtgbench.api.files import write_json, write_text
from vtgbench.api.hooks import KINDS
from vtgbench.api.results import RESULT_FILE, RESULT_FORMAT, Result, read_result
from vtgbench.configs.settings import PredictSettings, ScoreSettings
from vtgbench.harness.identity import provenance
from vtgbench.harness.learner import Learner
from vtgbench.harness.loop import Validation
from vtgbench.harness.plan import Plan
from vtgbench.harness.predictions import read_predictions, write_predictions
from vtgbench.harness.rows import VideoTable
from vtgbench.harness.scoring import score
from vtgbench.harness.splits import Split
from vtgbench.harness.workspace import CHECKPOINT_FILE, locked, logging_to

log = logging.getLogger(__name__)

SETTINGS_FILE = "settings.yaml"
LIBRARIES = ("torch", "transformers", "av")


def execute(plan: Plan, table_for: Callable[[Plan], VideoTable]) -> Result:
    if not plan.finished:
        with locked(plan.folder):
            if not plan.finished:  # another process may have finished it while this one waited
                with logging_to(plan.folder):
                    return _train(plan, table_for)
    result = read_result(plan.folder / RESULT_FILE)
    if result["digests"]["score"] == plan.digests["score"]:
        log.info("  finished earlier, in %s", plan.folder)
        return result
    path = plan.folder / "rescored" / str(plan.digests["score"]) / RESULT_FILE
    if not path.exists():
        log.info("  scoring the predictions in %s again", plan.folder)
        write_json(path, _result(plan, result["training"], result["pretraining"], result["provenance"]))
    return read_result(path)


def _train(plan: Plan, table_for: Callable[[Plan], VideoTable]) -> Result:
    settings, division, folder = plan.settings, plan.division, plan.folder
    write_text(folder / SETTINGS_FILE, yaml.safe_dump(plan.cell.plain_values, sort_keys=False, allow_unicode=True))
    pretraining = plan.source.prepare() if plan.source else None
    blueprint = plan.blueprint(settings.head, plan.head.uses_text)
    learner = Learner(blueprint, division.train, table_for(plan) if plan.source else None, plan.runtime)

    selection = division.selection if plan.trained else None
    history = learner.train(folder / CHECKPOINT_FILE, _validation(plan, learner, selection) if selection else None)
    for split in division.tests:
        write_predictions(folder, split, learner.predictor(split, settings.predict)())
    training = asdict(history) | {
        "videos": len(division.train.videos),
        "queries": len(learner.seen.queries),
        "dropped": len(division.train.queries) - len(learner.seen.queries) if learner.seen.queries else 0,
        "selected_on": selection and {"split": selection.name, "queries": len(selection.queries)},
    }
    if training["dropped"]:
        log.info("  %d training queries have no extent inside their video and were dropped", training["dropped"])
    learner.save(folder, {"run": plan.digests["run"]})
    write_json(folder / RESULT_FILE, _result(plan, training, pretraining, _provenance(plan)))
    (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
    return read_result(folder / RESULT_FILE)


def _validation(plan: Plan, learner: Learner, split: Split) -> Validation:
    """Selection always uses the default scorer, so that other score settings need no new training."""
    predict = learner.predictor(split, plan.settings.predict)

    def validate() -> tuple[float, dict[str, Any]]:
        metrics = score(split, predict(), ScoreSettings())
        return sum(metrics[name] for name in plan.settings.train.select_by), metrics

    return validate


def _result(plan: Plan, training: dict[str, Any], pretraining: dict[str, Any] | None, origin: dict[str, Any]) -> Result:
    """Scores the stored files, so that the figures are those of the predictions that are kept."""
    settings, tests, scoring = plan.settings, plan.division.tests, plan.settings.score
    return Result(
        format=RESULT_FORMAT,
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
        metrics={s.name: score(s, read_predictions(plan.folder, s), scoring, scoring.bootstrap) for s in tests},
        splits={s.name: s.record for s in tests},
        baseline=_baseline(plan),
        training=training,
        pretraining=pretraining,
        digests=plan.digests,
        settings=plan.cell.plain_values,
        provenance=origin,
    )


def _baseline(plan: Plan) -> dict[str, Any] | None:
    """What a blind guess scores on the same queries, so that no table is without one."""
    if plan.baseline is None:
        return None
    choice, train = plan.settings.baseline, plan.division.train
    if plan.baseline.supervision == "full" and not train.labelled:
        return None
    learner = Learner(plan.blueprint(choice, uses_text=False), train, None, plan.runtime)
    metrics = {
        split.name: score(split, learner.predictor(split, PredictSettings())(), plan.settings.score)
        for split in plan.division.tests
    }
    return {"head": choice.name, "supervision": plan.baseline.supervision, "metrics": metrics}


def _provenance(plan: Plan) -> dict[str, Any]:
    catalog = plan.materials.catalog
    offers = {kind: catalog.offer(kind, name) for kind in KINDS if (name := getattr(plan.settings, kind).name)}
    return provenance(*LIBRARIES) | {
        "device": plan.runtime.describe(),
        "plugins": {kind: f"{offer.package} {offer.version}" for kind, offer in offers.items()},
        "text": None if plan.encoder is None else plan.encoder.fingerprint(),
        "backbone": plan.source.root.backbone.fingerprint() if plan.source else None,
    }
