"""The file beside a result that holds each query's label and figures, so that reports need no dataset.

It is a safetensors file with tensors named "part/split", so a reader takes only the parts that it needs.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from vtgbench.api.task import Figures
from vtgbench.errors import UserError
from vtgbench.formats.results import Result
from vtgbench.formats.v1 import outcomes as v1
from vtgbench.io.files import replacing

OUTCOMES_FILE = "queries.safetensors"
OUTCOMES_FORMAT = 2

_empty = partial(np.empty, 0)


@dataclass(frozen=True)
class Truth:
    """A split's N queries. Times are in seconds, and the arrays are empty for a task without spans."""

    videos: list[str]
    sentences: list[str]
    sources: list[str]  # each query's source video, the unit that intervals resample
    durations: np.ndarray = field(default_factory=_empty)  # [N]
    counts: np.ndarray = field(default_factory=_empty)  # [N]: how many of the windows are each query's, one at least
    windows: np.ndarray = field(default_factory=_empty)  # [W, 2]


@dataclass(frozen=True)
class Outcomes:
    """One model's results on those queries. The spans and their IoUs are empty for a task without spans."""

    figures: Figures
    spans: np.ndarray = field(default_factory=_empty)  # [N, 2]: the first span, of no length without an answer
    ious: np.ndarray = field(default_factory=_empty)  # [N], in float64 as they were scored


def write_outcomes(
    folder: Path, truth: Mapping[str, Truth], model: Mapping[str, Outcomes], baseline: Mapping[str, Outcomes]
) -> None:
    """Write the file into a result's folder. The three mappings are by split."""
    tensors: dict[str, np.ndarray] = {}
    for split, known in truth.items():
        text = json.dumps([known.videos, known.sentences, known.sources], separators=(",", ":")).encode()
        parts = {"text": np.frombuffer(text, np.uint8), "durations": known.durations}
        parts |= {"counts": known.counts, "windows": known.windows}
        for owner, outcomes in (("model", model.get(split)), ("baseline", baseline.get(split))):
            if outcomes:
                parts |= {f"{owner}.spans": outcomes.spans, f"{owner}.ious": outcomes.ious}
                parts |= {f"{owner}.figures.{name}": values for name, values in outcomes.figures.items()}
        tensors |= {f"{name}/{split}": np.ascontiguousarray(values) for name, values in parts.items()}
    with replacing(folder / OUTCOMES_FILE) as scratch:
        scratch.write_bytes(save(tensors, {"format": str(OUTCOMES_FORMAT)}))


def read_truth(path: Path, split: str, queries: int) -> Truth:
    """Read a split's queries, of which there must be that many."""
    with _opened(path) as (version, read):
        text = json.loads(read(f"text/{split}").tobytes())
        videos, sentences, sources = v1.upgrade_text(text) if version == 1 else text
        durations, counts, windows = (read(f"{part}/{split}") for part in ("durations", "counts", "windows"))
        _check_lengths(queries, videos, sentences, sources)
        if len(windows):
            _check_lengths(queries, durations, counts)
        _check_lengths(counts.sum(), windows)
        return Truth(videos, sentences, sources, durations, counts, windows)


def read_outcomes(path: Path, split: str, queries: int, *, baseline: bool = False) -> Outcomes:
    """Read the model's or the baseline's spans and their IoUs, without the figures."""
    owner = "baseline" if baseline else "model"
    with _opened(path) as (_, read):
        spans, ious = read(f"{owner}.spans/{split}"), read(f"{owner}.ious/{split}")
        _check_lengths(queries, spans, ious)
        return Outcomes({}, spans, ious)


def read_figures(path: Path, result: Result, splits: Iterable[str], *, baseline: bool = False) -> dict[str, Figures]:
    """Read the model's or the baseline's figures by split, for those of the task's columns that the result has."""
    owner, found = "baseline" if baseline else "model", {}
    metrics = (result["baseline"] or {})["metrics"] if baseline else result["metrics"]
    with _opened(path) as (version, read):
        for split in splits:
            names = [name for name in result["task"]["columns"] if metrics[split].get(name) is not None]
            if version == 1:
                ious, precisions = read(f"{owner}.ious/{split}"), read(f"{owner}.precisions/{split}")
                found[split] = v1.figures(names, ious, precisions, result["scorer"]["strict"])
            else:
                found[split] = {name: read(f"{owner}.figures.{name}/{split}") for name in names}
            _check_lengths(result["splits"][split]["queries"], *found[split].values())
    return found


def _check_lengths(expected: int, *sequences: Sequence[str] | np.ndarray) -> None:
    if any(len(sequence) != expected for sequence in sequences):
        raise ValueError


@contextmanager
def _opened(path: Path) -> Iterator[tuple[int, Callable[[str], np.ndarray]]]:
    """Yield the file's format, and a function that reads a tensor."""
    try:
        with safe_open(path, "numpy") as file:
            if (version := int((file.metadata() or {})["format"])) > OUTCOMES_FORMAT:
                raise UserError(f"{path} has format {version}, from a newer vtgbench. Upgrade to read it.")
            yield version, file.get_tensor
    except (SafetensorError, OSError, KeyError, ValueError, TypeError):
        raise UserError(f"{path} is damaged, or belongs to another result. Copy it again, or delete it.") from None
