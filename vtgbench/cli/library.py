"""The commands as Python functions. `vtgbench` exports them.

Settings are those of the command line, as keywords, dicts or YAML files. A list sweeps, and a nested dict or a
dotted key reaches inside: `run(data="shapes", backbone="pixels", head=["emb", "gprank"], train={"epochs": 2})`.
"""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vtgbench.configs.sources import Entries, read_layers, read_mapping
from vtgbench.errors import Problems, RunError, UserError
from vtgbench.formats.results import Metrics, Result

if TYPE_CHECKING:
    from vtgbench.harness.evaluate.grounder import Grounder

Source = str | PathLike[str] | Mapping[str, Any]


class SweepError(RunError):
    """Some runs of a sweep failed. The others have run all the same."""

    def __init__(self, message: str, results: list[Result]) -> None:
        super().__init__(message)
        self.results = results


def _layers(sources: tuple[Source, ...], settings: Mapping[str, Any]) -> tuple[Entries, Entries]:
    stored, typed = read_layers([fspath(source) for source in sources if not isinstance(source, Mapping)])
    for mapping in [*(source for source in sources if isinstance(source, Mapping)), settings]:
        for key, entry in read_mapping(mapping).items():
            (stored if key.startswith(("grids.", "variants.", "exclude.")) else typed)[key] = entry
    return stored, typed


def run(*sources: Source, **settings: Any) -> list[Result]:
    """Train and score a run or a sweep, and write the leaderboard. Returns each run's result, in the grid's order."""
    from vtgbench.cli.run import run_entries
    from vtgbench.harness.runtime import restoring_torch

    with restoring_torch():
        files = [fspath(source) for source in sources if not isinstance(source, Mapping)]
        reply = run_entries(*_layers(sources, settings), files=files)
    if reply.errors:
        raise SweepError("\n".join(map(str, reply.errors)), reply.value)
    return reply.value


def evaluate(
    run: str | PathLike[str] | Sequence[str | PathLike[str]], *sources: Source, **settings: Any
) -> list[Result]:
    """Score a finished model without training: `evaluate("runs/...", data="tacos")`. Returns a list of results."""
    from vtgbench.cli.evaluate import evaluate_entries
    from vtgbench.harness.runtime import restoring_torch

    stored, typed = _layers(sources, settings | {"run": run})
    with restoring_torch():
        return evaluate_entries(stored | typed).value


def score(*sources: Source, **settings: Any) -> Metrics:
    """Score a file of predictions: `score(data="charades-cd", split="test-ood", predictions="mine.jsonl")`."""
    from vtgbench.cli.score import score_entries

    stored, typed = _layers(sources, settings)
    return score_entries(stored | typed).value


def load_results(folder: str | PathLike[str] = "runs") -> list[Result]:
    """Return every result below the folder."""
    from vtgbench.reports import leaderboard

    if not (path := Path(folder).expanduser()).is_dir():
        raise UserError(f"{path} is not a folder. Name the out= folder of a run.")
    problems = Problems()
    results = leaderboard.load_results(path, problems)
    problems.check()
    return results


def load(run: str | PathLike[str], device: str = "auto", changes: Mapping[str, Any] | None = None) -> "Grounder":
    """Load the model in a run's folder or a Hugging Face repository. Its `predict(video, query)` finds moments."""
    from vtgbench.harness.evaluate.grounder import Grounder

    return Grounder(Path(run), device, dict(changes or {}))
