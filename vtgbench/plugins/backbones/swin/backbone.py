"""The `swin-t` and `swin-b` backbones, with ProTéGé's clips: every second of 64 frames at 30 fps, 224 x 224."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from vtgbench.api.backbone import ClipBackbone, Precision
from vtgbench.api.digests import file_digest
from vtgbench.api.video import Decoder, Framing, check_decoder, sample_clips
from vtgbench.plugins.backbones.swin.network import ClipEncoder, Size
from vtgbench.plugins.backbones.swin.weights import imagenet_file, kinetics_file, own_file, read_weights

FPS = 15
FRAMES = 32


class Swin(ClipBackbone):
    """The base of the Video Swin backbones, which differ in size and weights."""

    size: ClassVar[Size]
    kinetics: ClassVar[str]  # torchvision's file
    imagenet: ClassVar[str]  # timm's model on the Hugging Face Hub
    framing: ClassVar[Framing] = Framing(224, interpolation="BILINEAR")
    clip_seconds = FRAMES / FPS

    def __init__(
        self,
        *,
        weights: Literal["kinetics400", "imagenet"] | Path = "kinetics400",
        decoder: Decoder = "pyav",
        precision: Precision = "auto",
    ) -> None:
        """Settings:

        weights: Kinetics-400's, the weaker ImageNet ones inflated to video, or a checkpoint file.
        decoder: the library that reads the video files.
        precision: auto is bf16 on a GPU that has it, and else fp32.
        """
        self.weights, self.decoder, self.precision = weights, decoder, precision

    @cached_property
    def file(self) -> Path:
        """The file of weights. It is fetched on first use."""
        if isinstance(self.weights, Path):
            return own_file(self.weights)
        return imagenet_file(self.imagenet) if self.weights == "imagenet" else kinetics_file(self.kinetics)

    def check(self) -> None:
        check_decoder(self.decoder)
        _ = self.file

    def fingerprint(self) -> dict[str, Any]:
        return {"weights": file_digest(self.file), "decoder": self.decoder}

    def detail(self) -> str:
        if isinstance(self.weights, Path):
            return self.weights.stem
        return "ImageNet-inflated" if self.weights == "imagenet" else "Kinetics-400"

    def decode(self, path: Path) -> Iterator[np.ndarray]:
        return sample_clips(path, FPS, FRAMES, self.framing, self.decoder)

    def load(self, device: torch.device, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        model = self.size.build()
        model.load_state_dict(read_weights(self.file, model.state_dict(), inflate=self.weights == "imagenet"))
        return ClipEncoder(model).requires_grad_(False).eval().to(device, dtype)


class SwinT(Swin):
    """Video Swin-T, frozen: a row of 768 values for each clip of 2.13 seconds.

    "Video Swin Transformer", Liu et al., CVPR 2022.
    """

    size = Size(96, (2, 2, 6, 2), (3, 6, 12, 24))
    kinetics = "swin3d_t-7615ae03.pth"
    imagenet = "timm/swin_tiny_patch4_window7_224.ms_in1k"


class SwinB(Swin):
    """Video Swin-B, frozen: a row of 1,024 values for each clip of 2.13 seconds.

    "Video Swin Transformer", Liu et al., CVPR 2022.
    """

    size = Size(128, (2, 2, 18, 2), (4, 8, 16, 32))
    kinetics = "swin3d_b_22k-7c6ae6fa.pth"  # from ImageNet-22K, as the paper's Kinetics-600 model is
    imagenet = "timm/swin_base_patch4_window7_224.ms_in22k_ft_in1k"
