"""Scores a prediction file, and stores the outcome like a run's if it is given a name."""

import logging
import math
from typing import Any

from vtgbench.api import Answer, Dataset, Query, UserError
from vtgbench.api.digests import digest
from vtgbench.configs.resolve import RunConfig
from vtgbench.configs.score import Import
from vtgbench.formats.results import Metrics
from vtgbench.harness.data.splits import Split, read_split, splits_to_score
from vtgbench.harness.evaluate.evaluation import Evaluation, evaluate
from vtgbench.harness.evaluate.importing.predictor import FilePredictor
from vtgbench.harness.evaluate.importing.subsets import subset_of_run, videos_with_features
from vtgbench.harness.evaluate.scoring import score
from vtgbench.harness.identity import label, provenance, safe_name
from vtgbench.io.downloads import fetch
from vtgbench.registry import Catalog

log = logging.getLogger(__name__)


def score_file(config: RunConfig[Import], catalog: Catalog) -> tuple[Split, Metrics]:
    """Return the queries that a prediction file is scored on, and its metrics."""
    settings = config.settings
    settings.check()
    dataset: Dataset = catalog.build(settings.data)
    dataset.check()
    name = _split_name(settings, dataset)
    fetch(dataset.files(name))
    published = read_split(dataset, name)
    if not published.labelled:
        raise UserError(
            f"The split {name} of {settings.data.name} has no labels, so it cannot be scored. Labels are read from "
            "fields such as start and end, timestamp or relevant_windows."
        )
    predictor = FilePredictor(settings.predictions, settings.score, published)

    split = published.keeping(settings.queries)
    if settings.subset:
        split = subset_of_run(settings.subset, published, settings)
    elif settings.backbone.name:
        split = split.only(videos_with_features(split, dataset, settings, catalog))
    elif settings.missing == "skip":
        split = split.only(predictor.videos)
    if not split.queries:
        raise UserError(f"No query of the split {name} is left in this subset. Check the data.* settings.")

    answers = predictor.predict(split)
    counts = {"missing": predictor.missing, "unparsable": predictor.unparsable}
    if not predictor.fields:
        return split, _saliency_only(split, answers, settings) | counts
    _note_empty_labels(split, settings.score.clip)
    if settings.name is None:
        return split, score(split, answers, settings.score, settings.score.bootstrap) | counts
    evaluation = _evaluation(config, label(settings.data, dataset.detail()), split, answers, counts)
    result = evaluate(lambda: predictor, evaluation)
    log.info("Stored in %s", result["folder"])
    return split, result["metrics"][split.name] | counts


def _split_name(settings: Import, dataset: Dataset) -> str:
    names = splits_to_score(dataset, str(settings.data.name), [settings.split] if settings.split else [])
    if len(names) != 1:
        raise UserError(f"Say which split of {settings.data.name} to score: split={'|'.join(dataset.splits)}.")
    return names[0]


def _note_empty_labels(split: Split, clip: bool) -> None:
    def has_extent(query: Query) -> bool:
        limit = split.videos[query.video].duration if clip else math.inf
        return any(start < end and start < limit for start, end in query.windows)

    if empty := [query for query in split.queries if not has_extent(query)]:
        count = "1 label has" if len(empty) == 1 else f"{len(empty):,} labels have"
        first = empty[0]
        log.warning(
            "%s no extent in the video, so no prediction can hit there. First: qid %s, video %s, %g to %g s.",
            *(count, first.id, first.video, *first.windows[0]),
        )


def _saliency_only(split: Split, answers: list[Answer], settings: Import) -> Metrics:
    """Return the metrics of a file without spans: those of spans are None, not 0."""
    metrics = score(split, answers, settings.score, settings.score.bootstrap)
    of_spans = score(split, [Answer([])] * len(split.queries), settings.score).keys() - {"queries"}
    if not metrics.keys() - of_spans - {"queries", "intervals"}:
        raise UserError(f"{settings.predictions} holds only saliency, and {settings.data.name} has no ratings.")
    if settings.name is not None:
        raise UserError(f"{settings.predictions} holds only saliency, and tables rank by spans. Leave out name=.")
    for name in of_spans:
        metrics.get("intervals", {}).pop(name, None)
    return metrics | dict.fromkeys(of_spans)


def _evaluation(
    config: RunConfig[Import], data: str, split: Split, answers: list[Answer], counts: dict[str, int]
) -> Evaluation:
    settings = config.settings
    variant = digest([settings.name, settings.supervision, split.digest, [(a.windows, a.saliency) for a in answers]])
    scored = digest([variant, settings.protocol, settings.score.rules, settings.score.bootstrap])
    about: dict[str, Any] = {
        "data": settings.data.name,
        "head": settings.name,
        "seed": 0,
        "protocol": settings.protocol,
        "supervision": settings.supervision,
        "imported": True,
        "blind": False,
        "labels": {"data": data, "backbone": "", "head": f"{settings.name} (imported)", "text": ""},
        "overrides": {name: count for name, count in counts.items() if count},
        "overlap": [],
        "training": {},
        "digests": {"features": None, "variant": variant, "run": variant, "answers": variant, "score": scored},
        "settings": config.plain_values,
        "provenance": provenance(),
        **dict.fromkeys(("backbone", "text", "trained_on", "pretraining")),
    }
    home = settings.out / safe_name(str(settings.data.name)) / f"imported_{safe_name(str(settings.name))}_{scored[:12]}"
    return Evaluation([split], settings.score, about, home, counts=counts, in_parts=False)
