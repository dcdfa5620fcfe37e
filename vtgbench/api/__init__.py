"""Everything that a plugin imports. The names that need torch load it on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vtgbench.api.backbone import Backbone, ClipBackbone
from vtgbench.api.dataset import Dataset
from vtgbench.api.hooks import Registration, hookimpl
from vtgbench.api.plugin import Plugin
from vtgbench.api.pretraining import Pretraining
from vtgbench.api.records import (
    Answer,
    Clips,
    Corpus,
    Detection,
    Download,
    Measures,
    Query,
    Role,
    Span,
    Supervision,
    Video,
)
from vtgbench.api.settings import Choice, Count, Fraction, NonNegative, Positive, Rate, Scale, Training, Whole
from vtgbench.api.words import split_words
from vtgbench.errors import RunError, UserError

if TYPE_CHECKING:
    from vtgbench.api.external import Export, ExternalHead
    from vtgbench.api.models import Batch, Group, Head, Inputs, Phase, Prediction, Target, Text, TextEncoder

__all__ = [
    "Answer",
    "Backbone",
    "Batch",
    "Choice",
    "ClipBackbone",
    "Clips",
    "Corpus",
    "Count",
    "Dataset",
    "Detection",
    "Download",
    "Export",
    "ExternalHead",
    "Fraction",
    "Group",
    "Head",
    "Inputs",
    "Measures",
    "NonNegative",
    "Phase",
    "Plugin",
    "Positive",
    "Prediction",
    "Pretraining",
    "Query",
    "Rate",
    "Registration",
    "Role",
    "RunError",
    "Scale",
    "Span",
    "Supervision",
    "Target",
    "Text",
    "TextEncoder",
    "Training",
    "UserError",
    "Video",
    "Whole",
    "hookimpl",
    "split_words",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        module = "external" if name in ("Export", "ExternalHead") else "models"
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
