"""Base classes of the plugins that are torch modules, and the tensors they exchange with the harness.

Shapes: B queries, T video rows, L words, W true windows, K predicted spans.
Spans are float32 fractions of the video's duration. Padding is zero, and False in masks.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from vtgbench.api.backbone import Backbone
from vtgbench.api.dataset import Dataset
from vtgbench.api.plugin import Plugin
from vtgbench.api.records import Corpus, Query, Supervision
from vtgbench.api.task import DEFAULT_TASK

Loss = Tensor | dict[str, Tensor]  # the terms of a dict are logged by name and summed


@dataclass(frozen=True)
class Inputs:
    """The sizes that a head is built for."""

    video_dim: int
    text_dim: int
    max_rows: int | None = None


class Text(NamedTuple):
    """A batch of encoded sentences."""

    words: Tensor  # [B, L, text_dim], one vector for each of `split_words(sentence)`
    mask: Tensor  # [B, L]
    sentence: Tensor  # [B, text_dim]


@dataclass(frozen=True)
class Batch:
    """What a head sees of B queries. T and L are at least the batch's longest video and sentence, and may be more."""

    video: Tensor  # [B, T, video_dim]; the real rows of a video share its duration equally
    video_mask: Tensor  # [B, T]
    text: Text
    duration: Tensor  # [B], seconds
    extras: Mapping[str, Tensor] = field(default_factory=dict)  # from `Head.annotate`: [B, longest, ...]


@dataclass(frozen=True)
class Target:
    """The labels and training progress that a loss gets. Labels are None unless the head's supervision is "full"."""

    epoch: Tensor  # [], counted from 0
    progress: Tensor  # [], epoch / epochs
    windows: Tensor | None = None  # [B, W, 2]
    window_mask: Tensor | None = None  # [B, W]
    saliency: Tensor | None = None  # [B, T], the mean rating, where the dataset has ratings

    @property
    def window(self) -> Tensor:
        """Each query's first window [B, 2], for heads that learn only one."""
        if self.windows is None:
            raise RuntimeError('only a head with supervision = "full" is given timestamps')
        return self.windows[:, 0]


@dataclass(frozen=True)
class Prediction:
    """A head's ranked spans for a batch. If it gives one span and a `map`, the next best spans come from the map."""

    spans: Tensor  # [B, K, 2], best first
    scores: Tensor  # [B, K]; -inf marks an unused slot
    saliency: Tensor | None = None  # [B, T]
    map: Tensor | None = None  # [B, N, N], for plots: the score of the span from cell i to cell j; -inf if it has none
    map_cells: Tensor | None = None  # [B], how many of the N cells share the video's duration


@dataclass(frozen=True)
class Group:
    """Parameters that share optimiser settings."""

    parameters: Sequence[nn.Parameter]
    decay: bool = True
    lr: float | None = None  # in place of `train.lr`; it follows the same schedule


@dataclass(frozen=True)
class Phase:
    """One update of each batch, with its own forward pass, optimiser state and gradient clipping."""

    loss: Callable[[Batch, Target], Loss]
    parameters: Sequence[nn.Parameter]
    trains_text: bool = True
    name: str = ""


class Trainable(nn.Module, Plugin):
    """The base of the plugins that are torch modules: heads and text encoders."""

    graph_safe: bool = False  # True allows CUDA graphs: static shapes, no host reads, no Python-side state
    fit_in_state_dict: ClassVar[bool] = False  # False: a model keeps the arguments of `fit`, and repeats it on loading

    def __init_subclass__(cls, **options: object) -> None:
        """Reset `fit_in_state_dict` for a subclass that overrides `fit` and does not declare it again."""
        super().__init_subclass__(**options)
        if "fit" in vars(cls) and "fit_in_state_dict" not in vars(cls):
            cls.fit_in_state_dict = False

    def parameter_groups(self) -> list[Group]:
        """Group the parameters for the optimiser. By default matrices are decayed, and biases and gains are not."""
        return [
            Group([p for p in self.parameters() if p.ndim > 1]),
            Group([p for p in self.parameters() if p.ndim <= 1], decay=False),
        ]


class TextEncoder(Trainable):
    """Turns sentences into word and sentence vectors.

    It runs inside the training step if it has trainable parameters, and once per sentence if it has none.
    """

    dim: int  # known after `load`

    def load(self) -> None:
        """Read the weights and set `dim`. Slow set-up belongs here, not in the constructor."""

    def fit(self, sentences: Sequence[str]) -> None:
        """Learn from the training sentences without gradients: a vocabulary, say. It is never shown any others."""

    def tokenize(self, sentences: Sequence[str]) -> dict[str, list[np.ndarray]]:
        """Return named lists with an array for each sentence. They reach `forward` zero-padded: [B, longest, ...]."""
        raise NotImplementedError

    def forward(self, tokens: Mapping[str, Tensor]) -> Text:
        """Encode a batch of what `tokenize` returned."""
        raise NotImplementedError


class Head(Trainable):
    """A grounding method. Its constructor takes `Inputs`, then its settings."""

    supervision: Supervision = "full"
    task_name: ClassVar[str] = DEFAULT_TASK
    blind: ClassVar[bool] = False  # True: it is a baseline that sees neither the video nor the sentence
    uses_timestamps: bool = False  # True: what it makes its own examples from was made with the dataset's timestamps
    uses_video: ClassVar[bool] = True  # False: `Batch.video` is empty, and no features are computed
    uses_text: ClassVar[bool] = True  # False: `Batch.text` is empty, and no encoder is loaded
    resamples: ClassVar[bool] = False  # True: `examples` is asked anew for every epoch
    decoding_settings: ClassVar[tuple[str, ...]] = ()  # arguments that only `predict` uses, and so never train again
    pooled_rows: int | None = None  # how many rows it resamples every video to, if it does that by itself
    gpu_batch: ClassVar[int] = 64  # queries predicted at once on a GPU, where a small model waits for kernel launches

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self.inputs = inputs

    def check_setting(self, dataset: Dataset, backbone: Backbone | None, encoder: TextEncoder | None) -> None:
        """Raise a `UserError` if the head cannot work with this data, backbone or text. It runs during planning."""

    def loss(self, batch: Batch, target: Target) -> Loss:
        """Return the batch's loss: a scalar, or named terms that are logged one by one and summed."""
        raise NotImplementedError

    def predict(self, batch: Batch) -> Prediction:
        """Return ranked spans. They must depend neither on chance, nor on padding or the batch's other queries."""
        raise NotImplementedError

    def phases(self) -> list[Phase]:
        """List the updates that are made on each batch, in order. A head with none is not trained."""
        parameters = list(self.parameters())
        return [Phase(self.loss, parameters)] if parameters else []

    def examples(self, corpus: Corpus, rng: np.random.Generator) -> Iterable[Query]:
        """Return the training set. Windows that a head generates here come back to it in `Target`."""
        return corpus.queries

    def fit(self, examples: Sequence[Query], durations: Mapping[str, float]) -> None:
        """Learn from the examples without gradients. It runs before the optimisers are made."""

    def rewrite(self, sentence: str) -> str:
        """Return the sentence as the text encoder should see it, in training and in prediction."""
        return sentence

    def annotate(self, sentences: Sequence[str]) -> dict[str, list[np.ndarray]]:
        """Return named lists with an array for each sentence, such as word ids. They arrive in `Batch.extras`."""
        return {}

    def adopt(self, weights: Mapping[str, Tensor], encoder: TextEncoder | None) -> None:
        """Load a checkpoint of the method's authors, named by `weights=`. It runs after `fit`."""
        raise NotImplementedError
