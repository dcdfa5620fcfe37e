"""Carries out one plan, in a folder of its own. A finished run is never trained again or overwritten."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from vtgbench.api import ExternalHead, RunError
from vtgbench.configs.settings import ScoreSettings
from vtgbench.configs.sources import dump_settings
from vtgbench.formats.results import FAILURE_FILE, RESULT_FILE, Result, read_result
from vtgbench.harness.data.feature_table import VideoTable
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.external import ExternalRunner
from vtgbench.harness.evaluate.predictions import write_predictions
from vtgbench.harness.evaluate.results import provenance_of, write_result
from vtgbench.harness.evaluate.scoring import score
from vtgbench.harness.train.learner import Learner
from vtgbench.harness.train.spec import RunSpec
from vtgbench.harness.train.trainer import History, Validation
from vtgbench.harness.workspace import CHECKPOINT_FILE, locked, logging_to
from vtgbench.io.files import write_text

log = logging.getLogger(__name__)

SETTINGS_FILE = "settings.yaml"
KEEP_CLEAN = "If the codebase writes into its checkout, send that output elsewhere or have git ignore it."


def execute(plan: RunSpec, table_for: Callable[[RunSpec], VideoTable]) -> Result:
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
        write_result(plan, path.parent, result["training"], result["pretraining"], result["provenance"])
    return read_result(path)


def _train(plan: RunSpec, table_for: Callable[[RunSpec], VideoTable]) -> Result:
    division, folder = plan.division, plan.folder
    write_text(folder / SETTINGS_FILE, dump_settings(plan.cell.plain_values))
    pretraining = plan.source.prepare() if plan.source else None
    table = table_for(plan) if plan.source else None
    selection = division.selection if plan.trained or plan.external else None
    history, seen = _elsewhere(plan, table) if plan.external else _here(plan, table, selection)
    training = asdict(history) | {
        "videos": len(division.train.videos),
        "queries": len(seen.queries),
        "dropped": len(division.train.queries) - len(seen.queries) if seen.queries else 0,
        "selected_on": selection and {"split": selection.name, "queries": len(selection.queries)},
    }
    if training["dropped"]:
        log.info("  %d training queries have no extent inside their video and were dropped", training["dropped"])
    origin = provenance_of(plan) | ({"code": plan.code} if plan.external else {})
    (folder / FAILURE_FILE).unlink(missing_ok=True)
    write_result(plan, folder, training, pretraining, origin)
    (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
    return read_result(folder / RESULT_FILE)


def _here(plan: RunSpec, table: VideoTable | None, selection: Split | None) -> tuple[History, Split]:
    """Train and predict. The split that comes back is what the head saw of the training data."""
    settings, folder = plan.settings, plan.folder
    learner = Learner(plan.factory(settings.head, plan.head.uses_text), plan.division.train, table, plan.runtime)
    history = learner.train(folder / CHECKPOINT_FILE, _validation(plan, learner, selection) if selection else None)
    for split in plan.division.tests:
        write_predictions(folder, split, learner.predictor(split, settings.predict)())
    learner.save(folder, {"run": plan.digests["run"]})
    return history, learner.seen


def _elsewhere(plan: RunSpec, table: VideoTable | None) -> tuple[History, Split]:
    """Likewise, for a head that trains elsewhere."""
    assert isinstance(plan.head, ExternalHead) and table is not None
    if plan.current_code() != plan.code:
        raise RunError(f"The code of {plan.labels['head']} has changed since this run was planned. {KEEP_CLEAN}")
    settings, started = plan.settings, time.monotonic()
    handover = ExternalRunner(plan.head, plan.division, table)
    encoder = None if plan.encoder is None else plan.plugins.catalog.build(settings.text)
    answers = handover.run(encoder, settings.seed, plan.runtime, plan.folder)
    for split in plan.division.tests:
        write_predictions(plan.folder, split, answers[split.name])
    if plan.current_code() != plan.code:
        log.warning("  The code changed during the run, so the same command will start a new one. %s", KEEP_CLEAN)
    return History(seconds=time.monotonic() - started), handover.seen


def _validation(plan: RunSpec, learner: Learner, split: Split) -> Validation:
    """Selection always uses the default scorer, so that other score settings need no new training."""
    predict = learner.predictor(split, plan.settings.predict)

    def validate() -> tuple[float, dict[str, Any]]:
        metrics = score(split, predict(), ScoreSettings())
        return sum(metrics[name] for name in plan.settings.train.select_by), metrics

    return validate
