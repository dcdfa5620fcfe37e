"""Builds each plugin, reads each split and opens each backbone once for a whole sweep."""

from collections.abc import Callable
from typing import Any, TypeVar

from vtgbench.api import Backbone, Choice, Dataset, Inputs, UserError
from vtgbench.harness.data.features import Reader, open_reader
from vtgbench.harness.data.splits import Split, read_split
from vtgbench.io.downloads import fetch
from vtgbench.registry import Catalog

Value = TypeVar("Value")

TRIAL_INPUTS = Inputs(video_dim=8, text_dim=8)  # for a head that is built only to be looked at


class PluginCache:
    """What one process keeps from one run of a sweep to the next."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._known: dict[str, Any] = {}

    def once(self, key: Any, make: Callable[[], Value]) -> Value:
        """Call `make` once for each key. Its `UserError` is remembered too, so that no failing search is repeated."""
        if (name := repr(key)) not in self._known:
            try:
                self._known[name] = make()
            except UserError as error:
                self._known[name] = error
        if isinstance(self._known[name], UserError):
            raise self._known[name]
        return self._known[name]

    def build(self, choice: Choice, *arguments: Any) -> Any:
        """Return a plugin. It is shared, so it must not be trained."""
        return self.once((choice, arguments), lambda: self.catalog.build(choice, *arguments))

    def plugin(self, choice: Choice, *arguments: Any) -> Any:
        """Return a plugin that has passed its own check."""
        self.once(("check", choice, arguments), self.build(choice, *arguments).check)
        return self.build(choice, *arguments)

    def split(self, choice: Choice, name: str) -> Split:
        """Return one split of a dataset, fetching its files if need be."""
        dataset: Dataset = self.plugin(choice)

        def read() -> Split:
            fetch(list(dataset.files(name)) or dataset.downloads())
            return read_split(dataset, name)

        return self.once(("split", choice, name), read)

    def splits(self, choice: Choice) -> list[Split]:
        """Return all splits of a dataset."""
        dataset: Dataset = self.plugin(choice)
        self.once(("fetch", choice), lambda: fetch(dataset.downloads()))
        return [self.split(choice, name) for name in dataset.splits]

    def reader(self, choice: Choice, *, check: bool = True) -> Reader:
        """Return the backbone that reads files, under any pre-trained ones.

        One that fails its `check` can still tell which video files it would lack.
        """
        backbone: Backbone = self.plugin(choice) if check else self.build(choice)
        if pretraining := backbone.pretraining():
            return self.reader(pretraining.base, check=check)
        return self.once(("reader", choice), lambda: open_reader(choice, backbone))
