"""What a sweep would do. Finding out writes and downloads nothing."""

from collections.abc import Sequence
from typing import Any

from vtgbench.api.hooks import KINDS
from vtgbench.configs.launch import Launch
from vtgbench.configs.resolve import RunConfig
from vtgbench.configs.schema import plain
from vtgbench.configs.settings import Settings
from vtgbench.errors import Pending, UserError
from vtgbench.formats.results import FAILURE_FILE
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.launch.run import is_finished
from vtgbench.harness.launch.sweep import plan_run
from vtgbench.harness.model.encoder import Encoded
from vtgbench.harness.train.spec import RunSpec
from vtgbench.harness.workspace import CHECKPOINT_FILE
from vtgbench.registry import Catalog


def preview(configs: Sequence[RunConfig[Settings]], launch: Launch, catalog: Catalog) -> list[dict[str, Any]]:
    """Return each run's state, what the user must supply (`missing`), and what the run will fetch (`pending`)."""
    plugins, runs = PluginCache(catalog), []
    for config in configs:
        run: dict[str, Any] = {kind: getattr(config.settings, kind).name for kind in KINDS}
        run |= {"seed": config.settings.seed, "overrides": {key: plain(x) for key, x in config.overrides.items()}}
        run |= {"missing": [], "pending": [], "folder": None, "features": None, "encoder": None}
        try:
            run |= _state(plan_run(config, launch, plugins))
        except UserError as error:
            for problem in error.problems:
                run["pending" if isinstance(problem, Pending) else "missing"].append(problem)
            run["state"] = "blocked" if run["missing"] else "to run"
        runs.append(run)
    return runs


def _state(spec: RunSpec) -> dict[str, Any]:
    files = {"failed": FAILURE_FILE, "interrupted": CHECKPOINT_FILE}
    state = next((name for name, file in files.items() if (spec.folder / file).exists()), "to run")
    if spec.is_trained:
        state = "finished" if is_finished(spec) else "to evaluate"
    found: dict[str, Any] = {"state": state, "folder": str(spec.folder)}
    if source := spec.source:
        reader, videos = source.root, spec.data.videos
        key = ("cached", reader.choice, spec.settings.data, len(videos))
        cached = len(videos) if reader.cache is None else spec.plugins.once(key, lambda: sum(map(reader.holds, videos)))
        found["features"] = {"cached": cached, "videos": len(videos)}
    if isinstance(source, Encoded):
        found["encoder"] = {"cached": spec.is_trained or source.path.exists(), "file": str(source.path)}
    return found
