"""Carries out `vtgbench evaluate`: a finished model on any data that it has not seen."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vtgbench.api import Dataset, UserError
from vtgbench.configs.settings import OUT, Evaluate
from vtgbench.configs.sources import Entries
from vtgbench.errors import Problems, some
from vtgbench.formats.models import MODEL_FORMAT
from vtgbench.formats.results import Overlap, Result
from vtgbench.harness.data import loading
from vtgbench.harness.data.plugin_cache import TRIAL_INPUTS, PluginCache
from vtgbench.harness.data.protocol import SAME_VIDEO, DataSplits, Seen, count_overlap, divide, training_split
from vtgbench.harness.data.splits import Split, hashes_of, splits_to_score, videos_of
from vtgbench.harness.evaluate.evaluation import Evaluation, evaluate
from vtgbench.harness.evaluate.model_evaluation import evaluation_of, predictor_of
from vtgbench.harness.identity import run_folder
from vtgbench.harness.launch.baseline import Baseline
from vtgbench.harness.launch.run import extract_and_audit
from vtgbench.harness.model.trained import TrainedModel, load_models
from vtgbench.io.cache import check_cache
from vtgbench.io.files import check_writable
from vtgbench.registry import Catalog

VERBS = {"training": "trained", "validation": "selected", "pre-training": "pre-trained"}


def evaluate_runs(runs: Sequence[Path], changes: Entries, catalog: Catalog) -> list[Result]:
    """Evaluate each run under each combination of `changes`. All are checked before the first one starts."""
    check_cache()
    plugins, problems, planned = PluginCache(catalog), Problems(), []
    for run in runs:
        with problems.caught():
            for model in load_models(run, changes, plugins, with_data=True):
                with problems.caught():
                    planned.append(_plan(model, has_out="out" in changes))
    problems.check()
    results = []
    while planned:  # each model's memory is freed as it is done
        model, evaluation = planned.pop(0)
        if model.source is not None and not evaluation.answered:
            videos = videos_of(evaluation.splits)
            extract_and_audit(plugins, model.source.root, videos, model.settings.features, model.runtime)
        results.append(evaluate(lambda model=model: predictor_of(model), evaluation))  # type: ignore[misc]
    return results


def _plan(model: TrainedModel, *, has_out: bool) -> tuple[TrainedModel, Evaluation]:
    if not has_out:
        out = _leaderboard_of(model.folder)
        settings, values = replace(model.settings, out=out), model.config.values | {"out": out}
        model.config = replace(model.config, settings=settings, values=values)
    settings, problems, splits = model.settings, Problems(), []
    with problems.caught():
        model.check()
    with problems.caught():
        splits = _splits(model)
    problems.check()
    dataset: Dataset = model.plugins.plugin(settings.data)
    vetted = all(split.digest in model.record["vetted"] for split in splits)
    if settings.weights and not vetted:
        loading.check_checkpoint_data(settings.data, dataset, settings.overlap)
    if model.source is not None:
        splits = loading.with_contents(splits, model.source.root)
    splits, overlap = _unseen(model, splits, dataset)
    if model.source is not None:
        pooled = model.plugins.build(settings.head, TRIAL_INPUTS).pooled_rows
        loading.check_resolution(splits, model.source.root, settings.features.max_rows, pooled)

    whole_train, data = _training_data(model)
    is_benchmark = any(dataset.downloads())
    trained_on = model.record["trained_on"]
    same_training = bool(whole_train and trained_on and whole_train.digest == trained_on["digest"])
    same_data = settings.data.name == model.record["settings"]["data"] and (vetted or same_training or is_benchmark)
    baseline = Baseline(model.plugins, settings, data.train if data else whole_train, splits, model.runtime)
    home = run_folder(settings, str(model.record["digests"]["run"]))
    evaluation = evaluation_of(model, splits, overlap, baseline, home, same_data=same_data, may_take_home=False)
    if not evaluation.finished:
        check_writable(settings.out, "Choose another folder with out=.")
    return model, evaluation


def _leaderboard_of(run: Path) -> Path:
    """Return the `out` folder whose leaderboard the run stands in, or else the usual one."""
    out = run.absolute().parent.parent
    if not (out / "leaderboard.json").exists():
        return OUT
    return out.relative_to(Path.cwd()) if out.is_relative_to(Path.cwd()) else out


def _splits(model: TrainedModel) -> list[Split]:
    """Return the splits that were asked for, less what has no features if the user allows that."""
    settings, plugins = model.config.settings, model.plugins
    assert isinstance(settings, Evaluate)
    if settings.data.name is None:
        raise UserError("data= names no dataset. Name one, or leave it out for the run's own.")
    dataset: Dataset = plugins.plugin(settings.data)
    if dataset.task_name != model.head_class.task_name:
        raise UserError(f"This model is made for {model.head_class.task_name}, and {settings.data.name} is not.")
    names = splits_to_score(dataset, settings.data.name, settings.split)
    splits = [plugins.split(settings.data, name).keeping(settings.queries) for name in names]
    if settings.backbone.name is None:
        return splits
    return loading.with_features(plugins, settings.data, splits, plugins.reader(settings.backbone), settings.missing)


def _training_data(model: TrainedModel) -> tuple[Split | None, DataSplits | None]:
    """Return the evaluated dataset's training split, and its division by a run, as far as its files are at hand."""
    settings, plugins, train, data = model.settings, model.plugins, None, None
    with suppress(UserError):
        splits = [split.keeping(settings.queries) for split in plugins.splits(settings.data)]
        if settings.missing == "skip" and settings.backbone.name is not None:
            found = plugins.reader(settings.backbone).available(videos_of(splits))
            splits = [split.only(found) for split in splits]
        train = training_split(splits)
        data = divide(splits, settings.train.select)
    return train, data


def _unseen(model: TrainedModel, splits: list[Split], dataset: Dataset) -> tuple[list[Split], list[Overlap]]:
    """Refuse the videos that the model has seen, or leave them out or count them, as `data.overlap` says.

    The overlap of a test split that its own run accepted, or of its own benchmark as published, is only counted.
    """
    settings, record = model.settings, model.record
    own_benchmark = (
        record["published"] and settings.data.name == record["settings"]["data"] and loading.is_published(dataset)
    )
    doubtful = [x for x in splits if x.digest not in record["vetted"] and not (own_benchmark and x.role == "test")]
    seen = model.seen if record["format"] == MODEL_FORMAT or not doubtful else _recalled(model)
    if settings.overlap == "skip":
        kept, dropped = splits, []
        for stage, hashes in seen.items():  # training first, which is all that the run itself left out
            unsure = [split for split in kept if stage == "training" or split.digest not in record["vetted"]]
            dropped += count_overlap(unsure, {stage: hashes}, left_out=True)
            kept = [split.without(hashes) if split in unsure else split for split in kept]
        if not any(split.queries for split in kept):
            raise UserError(f"This model has seen every video of {some([x.name for x in splits])}. Choose other data.")
        return kept, dropped
    if settings.overlap == "error":
        Problems(
            f"The model was {VERBS[stage]} on {len(shared):,} of the {len(split.videos):,} videos of "
            f"{settings.data.name}'s split {split.name} ({some(shared, 3)}). {SAME_VIDEO} Add data.overlap=skip to "
            "leave them out, or data.overlap=allow to score them all the same. Tables show either."
            for split in doubtful
            for stage, hashes in seen.items()
            if (shared := split.among(hashes))
        ).check()
    accepted = [split for split in splits if split not in doubtful]
    trained_on = {stage: hashes for stage, hashes in seen.items() if stage == "training"}
    return splits, count_overlap(accepted, trained_on) + count_overlap(doubtful, seen)


def _recalled(model: TrainedModel) -> Seen:
    """Return the videos of a model of format 1, which did not list them, from its dataset's annotations."""
    try:
        [own] = load_models(model.folder, {}, model.plugins, with_data=True)
        splits = model.plugins.splits(own.settings.data)
        training_split(splits)
    except UserError as error:
        if model.settings.overlap == "allow":
            return model.seen
        raise UserError(
            f"{model.folder} is from vtgbench 0.1 and does not list its training videos, so its dataset is needed to "
            "rule a leak out. Restore that, or add data.overlap=allow.",
            *error.problems,
        ) from None
    if own.source is not None:
        with suppress(UserError):
            splits = loading.with_contents(splits, model.plugins.reader(own.settings.backbone))
    selected = (model.record["training"]["selected_on"] or {}).get("split")
    return {
        "training": hashes_of([training_split(splits)]),
        "validation": hashes_of(split for split in splits if split.name == selected),
        **model.seen,
    }
