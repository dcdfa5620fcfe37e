"""What a backbone that is pre-trained asks of the harness."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vtgbench.api.settings import Choice, Scale, Training

if TYPE_CHECKING:
    from vtgbench.api.models import Head, Inputs


OWN_CAPTIONS = "train"
OWN_NARRATION = "narration"


@dataclass(frozen=True)
class Pretraining:
    """A model that the harness trains over a base backbone, caches and hands to `Backbone.transform`."""

    base: Choice
    corpus: Choice  # a dataset, or the keyword OWN_CAPTIONS or OWN_NARRATION for the run's training videos
    text: Choice
    head: Callable[[Inputs, dict[str, Any]], Head]
    architecture: dict[str, Any]  # the second argument of `head`, as JSON; it is stored with the weights
    training: Training
    scale: Scale = "standard"
    seed: int = 0
    exclude: tuple[str, ...] = ()  # datasets whose videos are left out of the corpus
    weights: str | None = None  # a file or Hub repository with a finished encoder, in place of the training
    afterwards: tuple[str, ...] = ()  # the backbone's settings that only `transform` uses

    def build(self, inputs: Inputs) -> Head:
        """Make the untrained model for inputs of these sizes."""
        return self.head(inputs, self.architecture)
