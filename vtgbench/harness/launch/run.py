"""Carries out one run: `train`, and then `evaluate` on the test splits."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from vtgbench.api import Video
from vtgbench.api.digests import digest
from vtgbench.configs.settings import FeatureSettings
from vtgbench.formats.results import Result
from vtgbench.harness.data.audit import audit
from vtgbench.harness.data.extraction import extract
from vtgbench.harness.data.feature_table import remembered
from vtgbench.harness.data.features import Reader
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.data.splits import videos_of
from vtgbench.harness.evaluate.evaluation import Evaluation, evaluate
from vtgbench.harness.evaluate.model_evaluation import evaluation_of, predictor_of
from vtgbench.harness.launch.baseline import Baseline
from vtgbench.harness.model.trained import TrainedModel
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.spec import RunSpec
from vtgbench.harness.train.training import predict_externally, train
from vtgbench.harness.workspace import logging_to


def run(spec: RunSpec) -> Result:
    """Return the run's result. A finished model is never trained again, and no figure is overwritten."""
    prepare_features(spec)
    model = train(spec)
    evaluation = _evaluation(spec, model)
    with nullcontext() if evaluation.answered else logging_to(spec.folder):
        return evaluate(lambda: predict_externally(spec) if spec.external else predictor_of(model), evaluation)


def is_finished(spec: RunSpec) -> bool:
    """Return whether the run's predictions are stored, so that at most their scoring is left."""
    return spec.is_trained and _evaluation(spec, train(spec)).answered


def _evaluation(spec: RunSpec, model: TrainedModel) -> Evaluation:
    baseline = Baseline(spec.plugins, spec.settings, spec.data.train, spec.data.tests, spec.runtime)
    return evaluation_of(model, spec.data.tests, spec.overlap, baseline, spec.folder)


def prepare_features(spec: RunSpec) -> None:
    """Make ready the features of the videos that the run has yet to read."""
    if spec.source is not None and not is_finished(spec):
        tests_only = spec.is_trained and not spec.external
        videos = videos_of(spec.data.tests) if tests_only else [*spec.data.videos, *spec.source.corpus_videos]
        extract_and_audit(spec.plugins, spec.source.root, videos, spec.settings.features, spec.runtime)


def extract_and_audit(
    plugins: PluginCache, reader: Reader, videos: Sequence[Video], settings: FeatureSettings, runtime: Runtime
) -> None:
    """Extract the videos, and read their features once so that all the bad ones are named together."""
    videos, check_length = list(dict.fromkeys(videos)), settings.check_length

    def look() -> None:
        extract(reader, videos, runtime).check()
        remembered(["audit", check_length], reader, videos, partial(audit, reader, videos, check_length))

    plugins.once(
        ("ready", reader.choice, digest([(x.id, x.duration, str(x.path)) for x in videos]), check_length), look
    )
