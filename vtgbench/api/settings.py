"""Types for a plugin's settings, which are the keyword-only arguments of its constructor."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Interval

from vtgbench.api.hooks import Kind
from vtgbench.errors import UserError

Count = Annotated[int, Ge(1)]
Whole = Annotated[int, Ge(0)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Fraction = Annotated[float, Interval(ge=0, le=1)]
Rate = Annotated[float, Interval(ge=0, lt=1)]
Scale = Literal["standard", "l2", "none"]


@dataclass(frozen=True)
class Choice:
    """A setting that names a plugin, whose own settings then follow: `base=features base.path=FILE`."""

    kind: Kind
    name: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    keywords: tuple[str, ...] = ()  # names that are accepted although they are no plugin


@dataclass(frozen=True)
class Training:
    """How a head is optimised: the settings `train.*`, and a backbone's `pretrain.*`."""

    epochs: Count = 10
    batch_size: Count = 32
    drop_last: bool = False
    optimizer: Literal["adamw", "adamw-legacy", "sgd"] = "adamw"
    lr: Positive = 1e-3
    betas: tuple[Rate, Rate] = (0.9, 0.999)  # SGD's momentum is the first
    eps: Positive = 1e-8
    weight_decay: NonNegative = 0.0
    clip_norm: Positive | None = None
    schedule: Literal["constant", "linear", "cosine", "inverse-sqrt"] = "constant"
    warmup: Rate = 0.0  # as a share of all steps
    warmup_steps: Whole = 0  # added to that share
    precision: Literal["fp32", "bf16"] = "fp32"
    graph: bool = field(default=True, compare=False)
    tensorboard: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if self.tensorboard and not find_spec("tensorboard"):
            raise UserError('Curves for TensorBoard need its package: pip install ".[tensorboard]" in a clone.')
