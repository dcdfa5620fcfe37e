"""The file beside a result that holds each query's label and figures, so that reports need no dataset.

It is a safetensors file with tensors named "part/split", so a reader takes only the parts that it needs.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from vtgbench.errors import UserError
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

    figures: dict[str, np.ndarray]  # by metric, [N] from 0 to 1; NaN where a query does not count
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
    with _opened(path, split) as (version, read):
        text = json.loads(read("text").tobytes())
        videos, sentences, sources = v1.upgrade_text(text) if version == 1 else text
        durations, counts, windows = read("durations"), read("counts"), read("windows")
        _check_lengths(queries, videos, sentences, sources)
        if len(windows):
            _check_lengths(queries, durations, counts)
        _check_lengths(counts.sum(), windows)
        return Truth(videos, sentences, sources, durations, counts, windows)


def read_outcomes(
    path: Path, split: str, queries: int, metrics: Sequence[str] = (), *, baseline: bool = False, strict: bool = False
) -> Outcomes:
    """Read the model's or the baseline's outcomes, with the figures of `metrics`. `strict` is the result's scorer's."""
    owner = "baseline" if baseline else "model"
    with _opened(path, split) as (version, read):
        spans, ious = read(f"{owner}.spans"), read(f"{owner}.ious")
        if version == 1:
            figures = v1.figures(metrics, ious, read(f"{owner}.precisions"), strict)
        else:
            figures = {name: read(f"{owner}.figures.{name}") for name in metrics}
        _check_lengths(queries, *figures.values(), *([spans, ious] if len(spans) else []))
        return Outcomes(figures, spans, ious)


def _check_lengths(expected: int, *sequences: Sequence[str] | np.ndarray) -> None:
    if any(len(sequence) != expected for sequence in sequences):
        raise ValueError


@contextmanager
def _opened(path: Path, split: str) -> Iterator[tuple[int, Callable[[str], np.ndarray]]]:
    """Yield the file's format, and a function that reads one part of the split."""
    try:
        with safe_open(path, "numpy") as file:
            if (version := int((file.metadata() or {})["format"])) > OUTCOMES_FORMAT:
                raise UserError(f"{path} has format {version}, from a newer vtgbench. Upgrade to read it.")
            yield version, lambda part: file.get_tensor(f"{part}/{split}")
    except (SafetensorError, OSError, KeyError, ValueError, TypeError):
        raise UserError(f"{path} is damaged, or belongs to another result. Copy it again, or delete it.") from None
