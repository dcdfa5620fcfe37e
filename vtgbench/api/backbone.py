"""The base classes of backbones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from vtgbench.api.plugin import Plugin
from vtgbench.api.pretraining import Pretraining
from vtgbench.api.records import Clips, Video

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from vtgbench.api.models import Head

Precision = Literal["auto", "fp32", "bf16"]  # "auto" is bf16 on a GPU that has it


class Backbone(Plugin):
    """Turns a video into a sequence of features. It is frozen while a head trains."""

    extracts: ClassVar[bool] = True  # it reads video files, and the harness caches what it returns

    def locate(self, video: Video) -> list[Path]:
        """Return the files that this video's features come from, or an empty list if any is absent."""
        return [video.path] if video.path and video.path.is_file() else []

    def advice(self, video: Video) -> str:
        """Say where this video's features should be put, for a backbone that reads no video files."""
        return ""

    def features(self, video: Video) -> Clips:
        """Return the video's rows and their times.

        If the backbone `extracts`, they are cached by the file's content, so they may not depend on `video.duration`.
        """
        raise NotImplementedError

    def layout(self, video: Video) -> dict[str, Any]:
        """Return what `given_features` must know of the training files, as JSON. Only for stored features."""
        return {}

    def given_features(self, video: Video, given: Sequence[np.ndarray | Path], layout: Mapping[str, Any]) -> Clips:
        """Prepare what `predict features=` names, as `features` would. Only for stored features.

        The files that the model was trained on may be gone, so their `layout` comes from the model.
        """
        raise NotImplementedError

    def pretraining(self) -> Pretraining | None:
        """Return how the backbone is pre-trained, if it is. It then has `transform` in place of `features`."""
        return None

    def transform(self, head: Head, rows: Tensor) -> Tensor:
        """Pass one video's base features [n, D] through the pre-trained `head`, giving [n, D']."""
        raise NotImplementedError


class ClipBackbone(Backbone):
    """A network that gives a row for each of a video's consecutive clips.

    The harness decodes several videos at once in threads, and batches their clips for the network.
    """

    clip_seconds: float
    precision: Precision = "auto"
    gpu_batch: ClassVar[int] = 16  # clips

    def decode(self, path: Path) -> Iterator[np.ndarray]:
        """Yield an array for each clip, all of one shape and type. It is called from several threads at once."""
        raise NotImplementedError

    def load(self, device: torch.device, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        """Return the network, which maps a batch of clips on `device` to [B, D]. Keep no reference to it."""
        raise NotImplementedError

    def network(self, device: torch.device) -> Callable[[Tensor], Tensor]:
        """Return the network of `load`, in this backbone's precision and without gradients."""
        import torch

        fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        half = self.precision == "bf16" or (self.precision == "auto" and fast)
        return torch.inference_mode()(self.load(device, torch.bfloat16 if half else torch.float32))

    def join(self, rows: Sequence[np.ndarray]) -> Clips:
        """Stack one video's rows in half precision, and give them their times."""
        return Clips.evenly(np.array(rows, np.float16), len(rows) * self.clip_seconds)

    def features(self, video: Video) -> Clips:
        """Extract one clip after another on the CPU, without the harness's batching."""
        import torch

        assert video.path is not None
        network = self.network(torch.device("cpu"))
        clips = (torch.from_numpy(clip[None].copy()) for clip in self.decode(video.path))
        return self.join([network(clip)[0].float().numpy() for clip in clips])
