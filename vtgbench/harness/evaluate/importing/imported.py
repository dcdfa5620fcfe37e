"""Scores a prediction file, and stores the outcome like a run's if it is given a name."""

import logging

from vtgbench.api import Answer, Dataset, UserError
from vtgbench.api.digests import digest
from vtgbench.configs.resolve import RunConfig
from vtgbench.configs.score import Import
from vtgbench.errors import suggestion
from vtgbench.formats.results import RESULT_FILE, RESULT_FORMAT, Metrics, Result
from vtgbench.harness.data.splits import Split, read_split
from vtgbench.harness.evaluate.importing.formats import read_rows
from vtgbench.harness.evaluate.importing.matching import match
from vtgbench.harness.evaluate.outcomes import keep_outcomes
from vtgbench.harness.evaluate.predictions import write_predictions
from vtgbench.harness.evaluate.scoring import score
from vtgbench.harness.identity import label, provenance, safe_name
from vtgbench.io.downloads import fetch
from vtgbench.io.files import write_json
from vtgbench.registry import Catalog

log = logging.getLogger(__name__)


def score_file(cell: RunConfig[Import], catalog: Catalog) -> tuple[Split, Metrics]:
    settings = cell.settings
    if settings.protocol == "authors" and settings.head is None:
        raise UserError("protocol=authors follows one head's authors. Say which, with head=NAME.")
    dataset: Dataset = catalog.build(settings.data)
    dataset.check()
    name = _split_name(settings, dataset)
    rows = read_rows(settings.predictions)
    fetch(dataset.files(name))
    published = read_split(dataset, name)
    if not published.labelled:
        raise UserError(f"The split {name} of {settings.data.name} has no labels, so it cannot be scored here.")

    # Under the authors' subset a file may cover every query, or just theirs.
    split = published.keeping(settings.queries)
    kept = {query.id for query in split.queries}
    required = kept if settings.score.missing == "error" else set()
    optional = {place for place, query in enumerate(published.queries) if query.id not in required}
    found = match(settings.predictions, rows, published, optional)
    found = [row for query, row in zip(published.queries, found, strict=True) if query.id in kept]
    answers = [row.answer if row else Answer([]) for row in found]
    _warn_of_fractions(split, answers)

    metrics = score(split, answers, settings.score, settings.score.bootstrap)
    metrics["missing"] = found.count(None)
    metrics["unparsable"] = sum(row.unparsable for row in found if row)
    if settings.name is not None:
        _store(cell, label(settings.data, dataset.detail()), split, answers, metrics)
    return split, metrics


def _split_name(settings: Import, dataset: Dataset) -> str:
    known = list(dataset.splits)
    tests = [name for name in known if dataset.splits[name] == "test"] or known
    name = settings.split or (tests[0] if len(tests) == 1 else None)
    if name is None:
        raise UserError(f"Say which split of {settings.data.name} to score: split={'|'.join(known)}.")
    if name not in known:
        raise UserError(
            f"{settings.data.name} has no split '{name}'. {suggestion(name, known)} Known: {', '.join(known)}."
        )
    return name


def _warn_of_fractions(split: Split, answers: list[Answer]) -> None:
    ends = [answer.windows[0][1] for answer in answers if answer.windows]
    if len(ends) > 1 and max(ends) <= 1 and min(video.duration for video in split.videos.values()) > 2:
        log.warning("No prediction ends after 1 s. They are scored as seconds, not as fractions of the video.")


def _store(cell: RunConfig[Import], data: str, split: Split, answers: list[Answer], metrics: Metrics) -> None:
    settings = cell.settings
    variant = digest([settings.name, settings.supervision, split.digest, [(a.windows, a.saliency) for a in answers]])
    scored = digest([variant, settings.protocol, settings.score.rules, settings.score.bootstrap])
    folder = (
        settings.out / safe_name(str(settings.data.name)) / f"imported_{safe_name(str(settings.name))}_{scored[:12]}"
    )
    if not (folder / RESULT_FILE).exists():
        write_predictions(folder, split, answers)
        keep_outcomes(folder, [split], {split.name: answers}, {}, settings.score)
        result = Result(
            format=RESULT_FORMAT,
            folder=str(folder),
            task=split.task_record,
            blind=False,
            trained_on=None,
            overlap=[],
            control=None,
            data=str(settings.data.name),
            backbone=None,
            head=str(settings.name),
            text=None,
            seed=0,
            protocol=settings.protocol,
            supervision=settings.supervision,
            imported=True,
            labels={"data": data, "backbone": "", "head": f"{settings.name} (imported)", "text": ""},
            overrides={name: metrics[name] for name in ("missing", "unparsable") if metrics[name]},
            scorer=settings.score.rules,
            metrics={split.name: metrics},
            splits={split.name: split.record},
            baseline=None,
            training={},
            pretraining=None,
            digests={"features": None, "variant": variant, "run": variant, "score": scored},
            settings=cell.plain_values,
            provenance=provenance(),
        )
        write_json(folder / RESULT_FILE, result)
    log.info("Stored in %s", folder)
