"""The `protege` backbone."""

from dataclasses import asdict
from typing import Annotated, Any

import torch
from annotated_types import Ge
from torch import Tensor

from vtgbench.api import Backbone, Choice, Count, Head, Inputs, Positive, Pretraining, Rate, Training, UserError
from vtgbench.api.pretraining import OWN_CAPTIONS, OWN_NARRATION
from vtgbench.plugins.backbones.protege.encoders import Architecture, PretextTask
from vtgbench.plugins.backbones.protege.model import Objective, ProtegeModel


class Protege(Backbone):
    """ProTéGé: a base backbone's features, through a video encoder that is pre-trained for grounding.

    "ProTéGé: Untrimmed Pretraining for Video Temporal Grounding by Video Temporal Grounding", Wang et al., CVPR 2023.
    """

    def __init__(
        self,
        *,
        base: Choice = Choice("backbone", "swin-t"),
        weights: str | None = None,
        corpus: Choice = Choice("data", OWN_CAPTIONS, keywords=(OWN_CAPTIONS, OWN_NARRATION)),
        exclude: tuple[str, ...] = (),
        text: Choice = Choice("text", "roberta"),
        width: Count = 128,
        heads: Count = 2,
        layers: Count = 4,
        dropout: Rate = 0.1,
        centre: bool = True,
        input_dropout: Rate = 0.5,
        max_clips: Annotated[int, Ge(2)] = 60,
        max_query_seconds: Positive = 50.0,
        stride: Count | None = None,
        task: PretextTask = "grid",
        loss: Objective = Objective(),  # noqa: B008
        pretrain: Training = Training(),
        seed: Annotated[int, Ge(0)] = 0,
    ) -> None:
        """Settings:

        base, text: the backbone and the text encoder under it.
        weights: a finished encoder, as a file or a Hugging Face repository, in place of pre-training.
        corpus: pre-train on the run's training captions (train), its narration, or another dataset.
        exclude: datasets whose videos are left out of the corpus.
        width, heads, layers, dropout: the hidden size, attention heads, depth and dropout rate of both encoders.
        centre, input_dropout: subtract a window's mean from its base features, and drop some of them.
        max_clips, max_query_seconds: the longest window, in rows of the base, and the longest query.
        stride: the number of clips between the windows of extraction; by default a fifth of a window.
        task: the paper's similarity grid, or one of its controls.
        loss.*, pretrain.*, seed: the losses' weights and constants, the optimisation, and the seed of pre-training.
        """
        self.stride = stride
        if not weights:
            self._stride(max_clips)  # refuse a bad stride before pre-training
        # A trimmed window's mean is all that it shows, so that cannot be taken away.
        centre = centre and task != "trimmed"
        config = Architecture(width, heads, layers, dropout, max_clips, centre, input_dropout, task)

        def model(inputs: Inputs, stored: dict[str, Any]) -> Head:
            return ProtegeModel(inputs, Architecture(**stored), loss, max_query_seconds)

        self.plan = Pretraining(
            base,
            corpus,
            text,
            model,
            asdict(config),
            pretrain,
            seed=seed,
            exclude=exclude,
            weights=weights,
            afterwards=("stride",),
        )

    def _stride(self, max_clips: int) -> int:
        if self.stride and self.stride > max_clips:
            raise UserError(f"A stride of {self.stride} would skip clips between windows of {max_clips}. Lower it.")
        return self.stride or max(1, max_clips // 5)

    def pretraining(self) -> Pretraining:
        return self.plan

    def transform(self, head: Head, rows: Tensor) -> Tensor:
        assert isinstance(head, ProtegeModel)
        return head.encode(rows[None], rows.new_ones(1, len(rows), dtype=torch.bool), self._stride(head.max_clips))[0]
