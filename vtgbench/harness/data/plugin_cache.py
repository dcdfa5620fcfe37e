"""Finds a run's annotations and features. A sweep reads each dataset and opens each backbone once."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from vtgbench.api import Backbone, Choice, Dataset, Inputs, UserError, Video
from vtgbench.errors import Problems, some
from vtgbench.harness.data.features import Extracted
from vtgbench.harness.data.splits import Split, read_split, videos_of
from vtgbench.io.downloads import fetch
from vtgbench.registry import Catalog

Value = TypeVar("Value")

TRIAL_INPUTS = Inputs(video_dim=8, text_dim=8)


class PluginCache:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._known: dict[str, Any] = {}

    def once(self, key: Any, make: Callable[[], Value]) -> Value:
        """Remembers mistakes as well, so that a hundred cells do not repeat a failing search."""
        if (name := repr(key)) not in self._known:
            try:
                self._known[name] = make()
            except UserError as error:
                self._known[name] = error
        if isinstance(self._known[name], UserError):
            raise self._known[name]
        return self._known[name]

    def plugin(self, choice: Choice, *arguments: Any) -> Any:
        """A plugin that has passed its own check. It is shared, so it serves for looking and not for training."""

        def make() -> Any:
            plugin = self.catalog.build(choice, *arguments)
            plugin.check()
            return plugin

        return self.once((choice, arguments), make)

    def splits(self, choice: Choice) -> list[Split]:
        dataset: Dataset = self.plugin(choice)

        def read() -> list[Split]:
            fetch(dataset.downloads())
            return [read_split(dataset, name) for name in dataset.splits]

        return self.once(("splits", choice), read)

    def reader(self, choice: Choice) -> Extracted:
        """The backbone that reads files, under any pre-trained ones."""
        backbone: Backbone = self.plugin(choice)
        if plan := backbone.pretraining():
            return self.reader(plan.base)
        return self.once(("reader", choice), lambda: Extracted(choice, backbone))

    def video_reader(self, choice: Choice) -> Extracted | None:
        """For a backbone that failed its check: enough of it to tell which video files it would lack."""
        backbone: Backbone = self.catalog.build(choice)
        if plan := backbone.pretraining():
            return self.video_reader(plan.base)
        return self.once(("unchecked", choice), lambda: Extracted(choice, backbone)) if backbone.extracts else None

    def check_pretraining(self, choice: Choice) -> None:
        if (plan := self.plugin(choice).pretraining()) is None:
            return
        if plan.weights:
            self.check_pretraining(plan.base)
            return
        problems = Problems()
        with problems.caught():
            self.once(("trial", choice), lambda: plan.build(TRIAL_INPUTS).check())
        with problems.caught():
            self.plugin(plan.text)
        if plan.corpus.name not in plan.corpus.keywords:
            with problems.caught():
                if not self.plugin(plan.corpus).streams:
                    self.splits(plan.corpus)
        with problems.caught():
            self.check_pretraining(plan.base)
        problems.check()

    def with_features(self, data: Choice, splits: list[Split], root: Extracted, missing: str) -> list[Split]:
        """The splits, less the videos that have no features if the user allows that."""
        dataset: Dataset = self.plugin(data)
        if root.backbone.extracts:
            self.once(("videos", data), dataset.prepare_videos)
        videos = videos_of(splits)
        found = root.available(videos)
        if not (absent := [video for video in videos if video.id not in found]):
            return splits
        if missing == "skip" and found:
            return [split.only(found) for split in splits]
        raise UserError(_absence(data, dataset, root, absent, len(videos)))


def _absence(data: Choice, dataset: Dataset, root: Extracted, absent: Sequence[Video], total: int) -> str:
    first = absent[0]
    if not root.backbone.extracts:
        lacking, advice = f"have no features in {root.label}", root.backbone.advice(first)
    else:
        place = f"Get {dataset.video_source}, and put {first.id} at {first.path}. " if first.path else ""
        lacking = f"are missing, and {root.label} needs them"
        features = dataset.feature_source or "features extracted elsewhere"
        advice = (
            f"{place}Or use {features}: backbone=features backbone.path=PATH, or under a pre-trained backbone "
            "backbone.base=features backbone.base.path=PATH."
        )
    subset = " To run on the rest, marked as a subset, add data.missing=skip." if len(absent) < total else ""
    examples = some([video.id for video in absent], 3)
    return f"{len(absent):,} of the {total:,} videos of {data.name} {lacking} ({examples}). {advice}{subset}"
