"""`vtgbench fetch`."""

from collections.abc import Sequence

from vtgbench.api import Dataset, Plugin, UserError
from vtgbench.cli.reply import Reply
from vtgbench.configs.grid import expand
from vtgbench.configs.settings import Fetch
from vtgbench.configs.sources import read_arguments
from vtgbench.errors import Problems
from vtgbench.io import downloads as fetching
from vtgbench.registry import Catalog


def fetch(arguments: Sequence[str]) -> Reply:
    """Download the files of datasets and text encoders, and verify those that are present."""
    catalog, problems = Catalog(), Problems()
    configs = expand(read_arguments(arguments), catalog, Fetch)
    choices = {repr(c): c for config in configs for c in (config.settings.data, config.settings.text) if c.name}
    if not choices:
        raise UserError(f"Say what to fetch: data={'|'.join(catalog.names('data'))}, or text=NAME.")
    files, lines = {}, []
    for choice in choices.values():
        with problems.caught():
            plugin: Plugin = catalog.build(choice)
            downloads = list(plugin.downloads())
            fetched = fetching.fetch(downloads)
            plugin.check()
            for download in downloads:
                state = "fetched" if download in fetched else "present"
                if state == "present" and not fetching.is_as_published(download, download.path):
                    state = "differs"
                    problems.append(
                        f"{download.path} differs from the published file (SHA-256). Move it away to fetch that."
                    )
                files[str(download.path)] = state
                lines.append(f"{state:8} {download.path}")
            lines.append(_advice(plugin) if downloads and isinstance(plugin, Dataset) else f"{choice.name} is ready.")
    return Reply(files, "\n".join(lines), [UserError(*problems)] if problems else [])


def _advice(dataset: Dataset) -> str:
    example = next(iter(dataset.videos(list(dataset.splits)[-1])))
    advice = f"Videos are not fetched. Get {dataset.video_source}, and put {example.id} at {example.path}, and so on."
    if dataset.feature_source:
        advice += f"\nOr get {dataset.feature_source}, and name them with backbone=features backbone.path=PATH."
    return advice
