"""The file beside a result that holds each query's truth and outcome, so that reports need no dataset.

It is a safetensors file with tensors named "part/split", so a reader takes only the parts that it needs.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from vtgbench.errors import UserError
from vtgbench.io.files import replacing

OUTCOMES_FILE = "queries.safetensors"
OUTCOMES_FORMAT = 1
TIE = 1e-9


def is_hit(overlaps: np.ndarray, threshold: float | np.ndarray, strict: bool) -> np.ndarray:
    return overlaps > threshold + TIE if strict else overlaps >= threshold - TIE


@dataclass(frozen=True)
class Truth:
    """A split's N queries. Times are in seconds."""

    videos: list[str]
    sentences: list[str]
    durations: np.ndarray  # [N]
    counts: np.ndarray  # [N]: how many of the windows are each query's, one at least
    windows: np.ndarray  # [W, 2]


@dataclass(frozen=True)
class Outcomes:
    """What one model made of those queries."""

    spans: np.ndarray  # [N, 2]: the first span, which is empty where there was no answer
    ious: np.ndarray  # [N], in float64 as they were scored
    precisions: np.ndarray  # [N]: each query's share of mAP; [0] where the dataset is not scored by it


def write_outcomes(
    folder: Path, truth: Mapping[str, Truth], model: Mapping[str, Outcomes], baseline: Mapping[str, Outcomes]
) -> None:
    tensors: dict[str, np.ndarray] = {}
    for split, known in truth.items():
        text = json.dumps([known.videos, known.sentences], separators=(",", ":")).encode()
        parts = {"text": np.frombuffer(text, np.uint8), "durations": known.durations}
        parts |= {"counts": known.counts, "windows": known.windows}
        for owner, outcomes in (("model", model), ("baseline", baseline)):
            if split in outcomes:
                parts |= {f"{owner}.{name}": values for name, values in vars(outcomes[split]).items()}
        tensors |= {f"{name}/{split}": np.ascontiguousarray(values) for name, values in parts.items()}
    with replacing(folder / OUTCOMES_FILE) as scratch:
        scratch.write_bytes(save(tensors, {"format": str(OUTCOMES_FORMAT)}))


def read_truth(path: Path, split: str, queries: int) -> Truth:
    with _parts(path, split, "text", "durations", "counts", "windows") as (text, durations, counts, windows):
        videos, sentences = json.loads(text.tobytes())
        if {len(videos), len(sentences), len(durations), len(counts)} != {queries} or len(windows) != counts.sum():
            raise ValueError
        return Truth(videos, sentences, durations, counts, windows)


def read_outcomes(path: Path, split: str, queries: int, *, baseline: bool = False) -> Outcomes:
    names = (f"{'baseline' if baseline else 'model'}.{name}" for name in ("spans", "ious", "precisions"))
    with _parts(path, split, *names) as (spans, ious, precisions):
        if (spans.shape, ious.shape) != ((queries, 2), (queries,)) or len(precisions) not in (0, queries):
            raise ValueError
        return Outcomes(spans, ious, precisions)


@contextmanager
def _parts(path: Path, split: str, *names: str) -> Iterator[list[np.ndarray]]:
    try:
        with safe_open(path, "numpy") as file:
            if (found := int((file.metadata() or {})["format"])) > OUTCOMES_FORMAT:
                raise UserError(f"{path} has format {found}, from a newer vtgbench. Upgrade to read it.")
            yield [file.get_tensor(f"{name}/{split}") for name in names]
    except (SafetensorError, OSError, KeyError, ValueError, TypeError):
        raise UserError(f"{path} is damaged, or belongs to another result. Copy it again, or delete it.") from None
