"""A head with its text encoder: what the trainer updates, and what a checkpoint holds."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from vtgbench.api import Batch, Head, Text, TextEncoder

Tensors = Mapping[str, Tensor]


class Model(nn.Module):
    """A head and its text encoder."""

    def __init__(self, head: Head, encoder: TextEncoder | None, text_identity: Any = None) -> None:
        """With a `text_identity`, what a frozen encoder makes of sentences is cached under it."""
        super().__init__()
        self.head, self.encoder, self.text_identity = head, encoder, text_identity
        self.public: set[str] = set()  # a frozen encoder's tensors that come from its own files, and are not saved

    @property
    def tunes_text(self) -> bool:
        """Whether the text encoder trains."""
        return self.encoder is not None and any(p.requires_grad for p in self.encoder.parameters())

    @property
    def graph_safe(self) -> bool:
        """Whether the whole step can be replayed as a CUDA graph."""
        return self.head.graph_safe and (not self.tunes_text or bool(self.encoder and self.encoder.graph_safe))

    def weights(self, prefix: str = "") -> dict[str, Tensor]:
        """Return a copy on the host of all that fitting and training can change."""
        return {
            name: tensor.detach().to("cpu", copy=True).contiguous()
            for name, tensor in self.state_dict().items()
            if name.startswith(prefix) and name not in self.public
        }

    def restore(self, weights: Tensors) -> None:
        """Load what `weights` gave."""
        self.head.load_state_dict(group(weights, "head"))
        if self.encoder is not None and (self.tunes_text or group(weights, "encoder")):
            self.encoder.load_state_dict(group(weights, "encoder"), strict=self.tunes_text)
        self.public = self.state_dict().keys() - weights.keys()

    def batch(self, tensors: Tensors) -> Batch:
        """Return a dataset's tensors as the head gets them. A text encoder that trains runs here."""
        duration = tensors["duration"]
        nothing = duration.new_zeros(len(duration), 0, 0)
        no_mask = duration.new_zeros(len(duration), 0, dtype=torch.bool)
        if self.encoder is None:
            text = Text(nothing, no_mask, duration.new_zeros(len(duration), 0))
        elif self.tunes_text:
            text = self.encoder(group(tensors, "tokens"))
        else:
            text = Text(tensors["words"].float(), tensors["words_mask"], tensors["sentence"][:, 0].float())
        video, video_mask = tensors.get("video", nothing).float(), tensors.get("video_mask", no_mask)
        return Batch(video, video_mask, text, duration, group(tensors, "extras"))


def group(tensors: Tensors, name: str) -> dict[str, Tensor]:
    """Return the tensors whose names begin with `name` and a dot, without that beginning."""
    return {key.removeprefix(f"{name}."): value for key, value in tensors.items() if key.startswith(f"{name}.")}


def prefixed(tensors: Tensors, name: str) -> dict[str, Tensor]:
    """Undo `group`."""
    return {f"{name}.{key}": value for key, value in tensors.items()}
