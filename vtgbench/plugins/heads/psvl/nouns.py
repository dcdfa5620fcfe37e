"""Where a pseudo-query's nouns come from: a file of detections, or a model that looks at frames."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vtgbench.api import Detection, UserError, Video
from vtgbench.api.digests import digest, file_digest
from vtgbench.api.files import read_json, read_text
from vtgbench.api.video import sample_frames
from vtgbench.io.cache import cache_path, cached_json
from vtgbench.io.documents import is_json, read_records, reading, text_of
from vtgbench.io.fields import COLUMNS
from vtgbench.io.ids import bare_id
from vtgbench.io.tables import read_table
from vtgbench.io.times import seconds
from vtgbench.nn.hub import loading, model_digest, model_folder
from vtgbench.plugins.backbones.image_text import ImageText

DETECTION_COLUMNS = {
    "video": COLUMNS["video"],
    "start": ("time timestamp", "t start"),  # under this name the table reader takes it for a number
    "label": ("label noun", "object class category name"),
    "score": ("score confidence", "probability"),
}
DEFAULT_NOUNS = Path(__file__).with_name("nouns.txt")
FPS, FRAME_BATCH, LABELS_PER_FRAME = 1.0, 16, 10
DETECTOR_SIDE, MIN_CONFIDENCE = 640, 0.3


def read_detections(path: Path) -> dict[str, list[Detection]]:
    """Read detections by bare video id, from a table or JSON with `video`, `time`, `label` and perhaps `score`."""
    text, found = read_text(path), defaultdict(list)
    if is_json(path, text):
        records = read_records(path, text)
    else:
        table = read_table(path, text, DETECTION_COLUMNS, ("video", "start", "label"))
        records = [(place, {key.replace("start", "time"): cell for key, cell in row.items()}) for place, row in table]
    for place, record in records:
        with reading(path, place):
            score = float(str(record.get("score", 1)))
            if not 0 <= score < math.inf:
                raise ValueError(f"the score should be a number from 0 up, not {score}")
            detection = Detection(seconds(record["time"]), text_of(record["label"], "label"), score)
            found[bare_id(text_of(record["video"], "video"))].append(detection)
    return found


class Detector:
    """Finds nouns in frames, with a Hugging Face object detector or an image-text model that ranks a list of nouns."""

    def __init__(self, name: str, nouns: Path | None) -> None:
        self.name, self.nouns_file = name, nouns or DEFAULT_NOUNS

    @cached_property
    def folder(self) -> Path:
        """The model's folder. It is fetched on first use."""
        return model_folder(self.name, torch_weights=True)

    @cached_property
    def nouns(self) -> list[str]:
        """The nouns that an image-text model chooses from."""
        nouns = [line.strip() for line in read_text(self.nouns_file, 1).splitlines() if line.strip()]
        if not nouns:
            raise UserError(f"{self.nouns_file} is empty. It should have a noun on each line.")
        return list(dict.fromkeys(nouns))

    @cached_property
    def detects_objects(self) -> bool:
        """Whether the model is an object detector, and not an image-text model."""
        config = read_json(self.folder / "config.json")
        if "text_config" not in config and "ObjectDetection" not in str(config.get("architectures")):
            raise UserError(f"head.pseudo.detector={self.name} is neither an object detector nor an image-text model.")
        return "text_config" not in config

    @cached_property
    def digest(self) -> str:
        """A hash of the model and its nouns, under which detections are cached."""
        return digest([model_digest(self.folder), self.detects_objects or self.nouns])

    def detect(self, video: Video, device: str) -> list[Detection]:
        """Return what the model sees in a video, at one frame a second."""
        assert video.path is not None
        entry = cache_path("detections", self.digest, f"{file_digest(video.path)}.json")
        return [Detection(*fields) for fields in cached_json(entry, partial(self._detect, video.path, device))]

    def _detect(self, path: Path, device: str) -> list[tuple[float, str, float]]:
        with torch.no_grad(), torch.random.fork_rng([]):  # a run is the same whether or not this was cached
            frames = (self._detect_objects if self.detects_objects else self._rank_nouns)(path, device)
            return [((k + 0.5) / FPS, label, score) for k, found in enumerate(frames) for label, score in found]

    def release(self) -> None:
        """Free the model's memory."""
        vars(self).pop("_model", None)

    def _rank_nouns(self, path: Path, device: str) -> Iterator[list[tuple[str, float]]]:
        if not hasattr(self, "_model"):
            towers = ImageText(self.name).load(device)
            self._model: Any = towers, towers.embed_texts([f"this is a photo of {noun}." for noun in self.nouns])
        towers, prompts = self._model
        for frames in _batches(sample_frames(path, FPS, towers.framing, middle=True)):
            embeddings = towers.embed_frames(torch.from_numpy(np.stack(frames)))
            logits = embeddings @ prompts.T * towers.model.logit_scale.exp()
            best = logits.softmax(-1).topk(min(LABELS_PER_FRAME, len(prompts)))
            for scores, indices in zip(best.values.tolist(), best.indices.tolist(), strict=True):
                yield [(self.nouns[index], score) for index, score in zip(indices, scores, strict=True)]

    def _detect_objects(self, path: Path, device: str) -> Iterator[list[tuple[str, float]]]:
        if not hasattr(self, "_model"):
            with loading(self.name) as transformers:
                detector = transformers.AutoModelForObjectDetection.from_pretrained(self.folder, use_kernels=False)
                self._model = detector.to(device).eval(), transformers.AutoImageProcessor.from_pretrained(self.folder)
        model, processor = self._model
        for frames in _batches(sample_frames(path, FPS, DETECTOR_SIDE, middle=True)):
            inputs = processor([frame.copy() for frame in frames], do_resize=False, return_tensors="pt").to(device)
            for found in processor.post_process_object_detection(model(**inputs), MIN_CONFIDENCE):
                labels = [model.config.id2label[label] for label in found["labels"].tolist()]
                yield list(zip(labels, found["scores"].tolist(), strict=True))


def _batches(frames: Iterator[np.ndarray]) -> Iterator[Sequence[np.ndarray]]:
    while batch := list(itertools.islice(frames, FRAME_BATCH)):
        yield batch
