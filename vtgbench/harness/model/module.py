"""A head with its text encoder: what the loop trains, and what a checkpoint holds."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from vtgbench.api import Batch, Head, Text, TextEncoder

Tensors = Mapping[str, Tensor]


class Model(nn.Module):
    def __init__(self, head: Head, encoder: TextEncoder | None) -> None:
        super().__init__()
        self.head, self.encoder = head, encoder

    @property
    def tunes_text(self) -> bool:
        return self.encoder is not None and any(p.requires_grad for p in self.encoder.parameters())

    @property
    def graph_safe(self) -> bool:
        return self.head.graph_safe and (not self.tunes_text or bool(self.encoder and self.encoder.graph_safe))

    def weights(self) -> dict[str, Tensor]:
        """A copy on the host of all that training can change."""
        return {
            name: tensor.detach().to("cpu", copy=True).contiguous()
            for name, tensor in self.state_dict().items()
            if self.tunes_text or name.startswith("head.")
        }

    def restore(self, weights: Tensors) -> None:
        if self.tunes_text:
            self.load_state_dict(weights)
        else:
            self.head.load_state_dict(group(weights, "head"))

    def batch(self, tensors: Tensors) -> Batch:
        """What a feed gathered, as the head gets it. A text encoder that trains runs here."""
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
    return {key.removeprefix(f"{name}."): value for key, value in tensors.items() if key.startswith(f"{name}.")}
