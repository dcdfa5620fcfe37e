"""The `frames` backbone."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Interval
from torch import Tensor

from vtgbench.api.backbone import ClipBackbone, Precision
from vtgbench.api.video import Decoder, check_decoder, sample_frames
from vtgbench.plugins.backbones.image_text import DEFAULT_MODEL, ImageText


class Frames(ClipBackbone):
    """Single frames through the image tower of an image-text model, such as SigLIP or CLIP."""

    gpu_batch = 128

    def __init__(
        self,
        *,
        model: str = DEFAULT_MODEL,
        fps: Annotated[float, Interval(gt=0, le=120)] = 1.0,
        decoder: Decoder = "pyav",
        precision: Precision = "auto",
    ) -> None:
        """Settings:

        model: a name on the Hugging Face Hub, or a folder.
        fps: rows per second. A row is the embedding, of unit length, of the frame in the middle of its time.
        decoder: the library that reads the video files.
        precision: auto is bf16 on a GPU that has it, and else fp32.
        """
        self.image_text = ImageText(model)
        self.fps, self.clip_seconds, self.decoder, self.precision = fps, 1 / fps, decoder, precision

    def check(self) -> None:
        check_decoder(self.decoder)
        self.image_text.check()
        _ = self.image_text.framing  # raises for a model that does not say how to size a picture

    def fingerprint(self) -> dict[str, Any]:
        return {"files": self.image_text.digest, "decoder": self.decoder}

    def detail(self) -> str:
        return self.image_text.label

    def decode(self, path: Path) -> Iterator[np.ndarray]:
        return sample_frames(path, self.fps, self.image_text.framing, self.decoder, middle=True)

    def load(self, device: torch.device, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        return ImageText(self.image_text.name).load(device, dtype, only="image").embed_frames
