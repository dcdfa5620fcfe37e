"""Narrows a split to the queries that a run was scored on, so that an imported result can share its table."""

import logging
from pathlib import Path

import numpy as np

from vtgbench.api import Backbone, Dataset, UserError
from vtgbench.configs.score import Import
from vtgbench.formats.outcomes import OUTCOMES_FILE, read_truth
from vtgbench.formats.results import RESULT_FILE, read_result
from vtgbench.harness.data.splits import Split
from vtgbench.registry import Catalog

log = logging.getLogger(__name__)


def subset_of_run(folder: Path, published: Split, settings: Import) -> Split:
    """Return the part of a split that a finished run was scored on."""
    if not (folder / RESULT_FILE).is_file():
        raise UserError(f"subset={folder} has no {RESULT_FILE}. Name the folder of one finished run.")
    result = read_result(folder / RESULT_FILE)
    record = result["splits"].get(published.name)
    if record is None or result["data"] != settings.data.name:
        raise UserError(
            f"The run in {folder} was scored on {result['data']} ({', '.join(result['splits'])}), not on "
            f"{settings.data.name} ({published.name}). Correct data=, split= or subset=."
        )
    if result["metrics"][published.name].get(result["task"]["main"]) is None or not (folder / OUTCOMES_FILE).is_file():
        raise UserError(f"The run in {folder} has no scored queries of {published.name}. Name another with subset=.")
    truth = read_truth(folder / OUTCOMES_FILE, published.name, record["queries"])
    whole = published.keeping(result["settings"].get("data.queries", "all"))
    split = whole.only(set(truth.videos))
    if split.digest != record["digest"]:
        # The digest also covers videos that had features but no query left, and the run does not list those.
        has_idle_videos = len(whole.videos) > len({query.video for query in whole.queries})
        times = [time for query in split.queries for window in query.windows for time in window]
        times += [split.videos[query.video].duration for query in split.queries]
        stored = [*truth.windows.ravel(), *truth.durations]
        same_times = len(times) == len(stored) and np.array_equal(np.array(times, np.float32), stored)
        if not (has_idle_videos and same_times and [query.text for query in split.queries] == truth.sentences):
            raise UserError(
                f"The queries of {published.name} are not those that the run in {folder} was scored on: a sentence, "
                "label or duration differs. Use the run's annotation files and data.* settings."
            )
        vars(split)["digest"] = record["digest"]
    if (result["protocol"], result["scorer"]) != (settings.protocol, settings.score.rules):
        rules = " ".join(f"score.{name}={str(value).lower()}" for name, value in result["scorer"].items())
        log.warning("To share the table of that run, add its protocol=%s %s.", result["protocol"], rules)
    return split


def videos_with_features(split: Split, dataset: Dataset, settings: Import, catalog: Catalog) -> set[str]:
    """Return the videos that `data.missing=skip` keeps in a run over the same backbone."""
    backbone: Backbone = catalog.build(settings.backbone)
    while plan := backbone.pretraining():
        backbone = catalog.build(plan.base)
    if backbone.extracts:
        dataset.prepare_videos()
    else:
        backbone.check()
    if not (found := {name for name, video in split.videos.items() if backbone.locate(video)}):
        raise UserError(f"backbone={settings.backbone.name} finds no video of the split {split.name}. Check its path.")
    return found
