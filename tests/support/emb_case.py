"""A seeded EMB and its labels, for the tests of EMB and of what builds on it."""

import torch
from head_cases import LENGTHS, TEXT_DIM, VIDEO_DIM, batch, noise

from vtgbench.api import Inputs, Target
from vtgbench.api.spans import cells_to_spans
from vtgbench.plugins.heads.emb.head import EMB

__all__ = ["LABELS", "LENGTHS", "TEXT_DIM", "VIDEO_DIM", "batch", "head", "target"]

LABELS = torch.tensor([[9, 30], [24, 40], [0, 12], [3, 17], [1, 1]])


def head():
    """Far from a fresh initialisation: no bias is 0 and no gain is 1."""
    model = EMB(Inputs(VIDEO_DIM, TEXT_DIM), width=16, heads=4, dropout=0.0)
    with torch.no_grad():
        for name, p in model.named_parameters():
            scale = 0.1 if p.ndim == 1 else max(p.shape[0], p[0].numel()) ** -0.5
            p.copy_(noise(name, p.shape) * scale + ("norm" in name and name.endswith("weight")))
    return model


def target(progress):
    windows = cells_to_spans(LABELS[:, None], LENGTHS)
    return Target(torch.tensor(0.0), torch.tensor(progress), windows, torch.ones(len(LENGTHS), 1, dtype=torch.bool))
