"""What a sweep would do, without doing it."""

from collections.abc import Sequence
from typing import Any

from vtgbench.api import UserError
from vtgbench.api.hooks import KINDS
from vtgbench.configs.launch import Launch
from vtgbench.configs.resolve import RunConfig
from vtgbench.configs.schema import plain
from vtgbench.configs.settings import Settings
from vtgbench.formats.results import FAILURE_FILE
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.launch.sweep import planned_here
from vtgbench.harness.train.pretraining import Encoded
from vtgbench.harness.train.spec import RunSpec, make_spec
from vtgbench.harness.workspace import CHECKPOINT_FILE
from vtgbench.registry import Catalog


def preview(cells: Sequence[RunConfig[Settings]], launch: Launch, catalog: Catalog) -> list[dict[str, Any]]:
    plugins, rows = PluginCache(catalog), []
    for cell in cells:
        row: dict[str, Any] = {kind: getattr(cell.settings, kind).name for kind in KINDS}
        row |= {"seed": cell.settings.seed, "overrides": {key: plain(value) for key, value in cell.overrides.items()}}
        try:
            row |= {"missing": [], **_state(make_spec(planned_here(cell, launch), plugins))}
        except UserError as error:
            row |= {"missing": error.problems, "state": "blocked", "folder": None, "features": None, "encoder": None}
        rows.append(row)
    return rows


def _state(plan: RunSpec) -> dict[str, Any]:
    files = {"failed": FAILURE_FILE, "interrupted": CHECKPOINT_FILE}
    state = next((name for name, file in files.items() if (plan.folder / file).exists()), "to run")
    features = encoder = None
    if source := plan.source:
        root, videos = source.root, plan.division.videos
        key = ("cached", root.digest, plan.division.digest)
        cached = plan.plugins.once(key, lambda: sum(map(root.holds, videos))) if root.cached else len(videos)
        features = {"cached": cached, "videos": len(videos)}
    if isinstance(source, Encoded):
        encoder = {"cached": source.path.exists(), "file": str(source.path)}
    return {
        "state": "finished" if plan.finished else state,
        "folder": str(plan.folder),
        "features": features,
        "encoder": encoder,
    }
