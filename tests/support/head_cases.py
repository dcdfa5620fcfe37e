"""The seeded checkpoints and inputs on which the authors' values in fixtures/heads/ were recorded."""

import zlib
from dataclasses import replace

import numpy as np
import torch

from vtgbench.api import Batch, Target, Text
from vtgbench.api.spans import length_mask
from vtgbench.nn.layers import pad_to

VIDEO_DIM, TEXT_DIM = 24, 12
LENGTHS = torch.tensor([45, 41, 32, 19, 3])
SENTENCES = [
    "a person opens doors",
    "the tall person is quickly washing dishes",
    "sits down",
    "someone closes the refrigerator .",
    "eats",
]
WINDOWS = torch.tensor(
    [
        [[0.21, 0.69], [0.75, 0.9], [0.02, 0.13]],
        [[0.57, 1.0], [0.0, 0.0], [0.0, 0.0]],
        [[0.0, 0.41], [0.52, 0.63], [0.0, 0.0]],
        [[0.14, 0.93], [0.0, 0.0], [0.0, 0.0]],
        [[0.3, 0.62], [0.0, 0.0], [0.0, 0.0]],
    ]
)
WORDS = list(dict.fromkeys(" ".join(SENTENCES).split()))
EPOCH = 6
SALIENCY_PAIRS = torch.tensor(
    [[[12, 35], [30, 40], [3, 17], [5, 9], [1, 1]], [[20, 0], [25, 2], [8, 30], [4, 0], [1, 2]]]
)


def noise(name, shape):
    return torch.tensor(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(tuple(shape))).float()


def checkpoint(shapes):
    """Far from a fresh initialisation: no bias is 0, no gain is 1, and signals neither fade nor swell."""
    weights = {}
    for name, shape in shapes.items():
        values = noise(name, shape)
        if "num_batches" in name:
            values = torch.tensor(3)
        elif name.endswith(("query_embed.weight", "embedding.weight")):
            pass
        elif len(shape) > 1:
            values = values * max(values[0].numel(), shape[0] if min(shape) == 1 else 1) ** -0.5
            if "map_layer" in name:  # each of 2D-TAN's layers divides by the kernel's area
                values = values * 1.5 * shape[-1] ** 2
            elif "MLP_reg.2" in name:  # PSVL's last ReLU would silence an output
                values = values.abs() / 4
        else:
            gain = name.endswith("weight") or name.endswith("running_var")
            values = 0.1 * values + gain
        weights[name] = values
    return weights


def batch(extra_rows=0, extra_words=0):
    counts = torch.tensor([len(sentence.split()) for sentence in SENTENCES])
    video_mask = length_mask(LENGTHS, int(LENGTHS.max()) + extra_rows)
    word_mask = length_mask(counts, int(counts.max()) + extra_words)
    video = pad_to(noise("video", (len(LENGTHS), int(LENGTHS.max()), VIDEO_DIM)), video_mask.shape[1])
    words = torch.zeros(*word_mask.shape, TEXT_DIM)
    words[word_mask] = torch.stack([noise(word, [TEXT_DIM]) for word in " ".join(SENTENCES).split()])
    return Batch(video * video_mask[..., None], video_mask, Text(words, word_mask, words.sum(1)), 2.0 * LENGTHS)


def annotated(head, *padding):
    plain = batch(*padding)
    columns = {
        name: torch.nn.utils.rnn.pad_sequence([torch.from_numpy(item) for item in items], batch_first=True)
        for name, items in head.annotate(SENTENCES).items()
    }
    return replace(plain, extras={name: pad_to(column, plain.text.mask.shape[1]) for name, column in columns.items()})


def target(progress=0.2):
    return Target(torch.tensor(float(EPOCH)), torch.tensor(progress), WINDOWS, WINDOWS[..., 1] > 0)


def sketch(gradients):
    """Each gradient's norm and three random projections: small to store, and no error escapes all four."""
    rows = []
    for name, gradient in sorted(gradients.items()):
        directions = noise(f"sketch {name}", (3, gradient.numel()))
        rows.append([gradient.norm(), *(directions @ gradient.flatten() / directions.norm(dim=1))])
    return torch.tensor(rows).numpy()
