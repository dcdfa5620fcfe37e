"""One try at one cell. Whatever goes wrong stays with that cell."""

from contextlib import suppress

from vtgbench.api import RunError, UserError, Video
from vtgbench.api.digests import digest
from vtgbench.configs.resolve import RunConfig
from vtgbench.configs.settings import Settings
from vtgbench.formats.results import FAILURE_FILE, FAILURE_FORMAT, Failure, Result
from vtgbench.harness.data.audit import audit
from vtgbench.harness.data.extraction import extract
from vtgbench.harness.data.feature_table import VideoTable
from vtgbench.harness.data.findings import remembered
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.launch.run import execute
from vtgbench.harness.train.spec import RunSpec, make_spec
from vtgbench.harness.workspace import LOG_FILE
from vtgbench.io.files import write_json
from vtgbench.registry import Catalog

Outcome = Result | UserError | RunError


class RunWorker:
    """What one process keeps from cell to cell. Neighbours mostly differ in seed or head, and share their features."""

    def __init__(self, catalog: Catalog) -> None:
        self.plugins = PluginCache(catalog)
        self._key: object = None
        self._table: VideoTable | None = None

    def ready(self, plan: RunSpec) -> None:
        """Extract the plan's videos, and read their features once so that all the bad ones are named together."""
        if (source := plan.source) is None or plan.finished:
            return
        videos: list[Video] = list(dict.fromkeys([*plan.division.videos, *source.corpus_videos]))
        check_length = plan.settings.features.check_length

        def look() -> None:
            extract(source.root, videos, plan.runtime).check()
            remembered(["audit", check_length], source.root, videos, lambda: audit(source.root, videos, check_length))

        corpus = [video.id for video in source.corpus_videos]
        self.plugins.once(
            ("ready", source.root.digest, plan.settings.data, plan.division.digest, digest(corpus), check_length), look
        )

    def attempt(self, plan: RunSpec) -> Outcome:
        try:
            self.ready(plan)
            return execute(plan, self._table_for)
        except Exception as error:
            self._key = self._table = None  # it may have run out of memory
            return _plain(error)

    def attempt_cell(self, cell: RunConfig[Settings], run: str) -> Outcome:
        """For a process that did not plan the sweep. `run` is the digest that the cell had there."""
        try:
            if (plan := make_spec(cell, self.plugins)).digests["run"] != run:
                raise RunError("Its files or code have changed since the sweep was planned. Start the sweep again.")
        except Exception as error:
            return _plain(error)
        return self.attempt(plan)

    def _table_for(self, plan: RunSpec) -> VideoTable:
        assert plan.source is not None
        key = (plan.digests["features"], plan.division.digest, plan.settings.features, plan.runtime)
        if self._table is None or key != self._key:
            self._key, self._table = key, None  # frees the device for the next one
            training = plan.division.train.videos.values()
            self._table = VideoTable.build(
                plan.source, plan.division.videos, training, plan.settings.features, plan.runtime
            )
        return self._table


def _plain(error: Exception) -> UserError | RunError:
    """Without the traceback, which would keep the failed run's tensors alive."""
    if isinstance(error, UserError):
        return UserError(*error.problems)
    return RunError(str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}")


def note_failure(plan: RunSpec, error: UserError | RunError) -> Failure:
    """Leave word in the run's folder, for leaderboards. On a full disk that fails too, and nothing is lost by it."""
    failure = Failure(
        format=FAILURE_FORMAT,
        data=str(plan.settings.data.name),
        labels=plan.labels,
        seed=plan.settings.seed,
        error=str(error),
        log=LOG_FILE,
    )
    with suppress(OSError):
        if not plan.finished:
            write_json(plan.folder / FAILURE_FILE, failure)
            with (plan.folder / LOG_FILE).open("a", encoding="utf-8") as file:
                print(f"The run failed: {error}", file=file)
    return failure
