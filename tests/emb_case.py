"""The seeded weights and inputs on which fixtures/emb_authors.npz was recorded."""

import zlib

import numpy as np
import torch

from vtgbench.api import Batch, Inputs, Target, Text
from vtgbench.api.spans import cells_to_spans, length_mask
from vtgbench.plugins.heads.emb.head import EMB

VIDEO_DIM, TEXT_DIM = 24, 12
LENGTHS = torch.tensor([45, 41, 32, 19, 3])  # only one is a multiple of 8, so that padding plays its part
WORD_COUNTS = torch.tensor([4, 7, 2, 5, 1])
LABELS = torch.tensor([[9, 30], [24, 40], [0, 12], [3, 17], [1, 1]])
PROGRESS = (0.0, 0.5, 0.9)


def noise(name, shape):
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)).float()


def head(width=16, heads=4):
    """Far from a fresh initialisation: no bias is 0 and no gain is 1."""
    model = EMB(Inputs(VIDEO_DIM, TEXT_DIM), width=width, heads=heads, dropout=0.0)
    with torch.no_grad():
        for name, p in model.named_parameters():
            scale = 0.1 if p.ndim == 1 else max(p.shape[0], p[0].numel()) ** -0.5
            p.copy_(noise(name, p.shape) * scale + ("norm" in name and name.endswith("weight")))
    return model


def batch(extra_rows=0, extra_words=0):
    def padded(name, lengths, dim, extra):
        values = noise(name, (len(lengths), int(lengths.max()), dim))
        mask = length_mask(lengths, values.shape[1] + extra)
        return torch.nn.functional.pad(values, (0, 0, 0, extra)) * mask[..., None], mask

    video, video_mask = padded("video", LENGTHS, VIDEO_DIM, extra_rows)
    words, word_mask = padded("words", WORD_COUNTS, TEXT_DIM, extra_words)
    return Batch(video, video_mask, Text(words, word_mask, words.sum(1)), LENGTHS.float())


def target(progress):
    windows = cells_to_spans(LABELS[:, None], LENGTHS)
    return Target(torch.tensor(0.0), torch.tensor(progress), windows, torch.ones(len(LENGTHS), 1, dtype=torch.bool))


def sketch(gradients):
    """Each gradient's norm and three random projections: small to store, and no error escapes all four."""
    rows = []
    for name, gradient in sorted(gradients.items()):
        directions = noise(f"sketch {name}", (3, gradient.numel()))
        rows.append([gradient.norm(), *(directions @ gradient.flatten() / directions.norm(dim=1))])
    return torch.tensor(rows).numpy()
