"""Finds the padding at the end of a video's features."""

from typing import Literal

import numpy as np

Padding = Literal["zeros", "repeats", "none"]


def unpadded_length(values: np.ndarray, padding: Padding) -> int:
    """Return the number of rows before the final zeros, or before the repeats of the last row."""
    if padding == "none" or len(values) < 2:
        return len(values)
    filler = 0 if padding == "zeros" else values[-2]
    if (values[-1] != filler).any():
        return len(values)
    others = np.flatnonzero((values != filler).reshape(len(values), -1).any(axis=1))
    if not len(others):  # nothing tells the padding from the video
        return len(values)
    return int(others[-1]) + (1 if padding == "zeros" else 2)
