"""The `pixels` backbone."""

import itertools
from typing import Any

import numpy as np

from vtgbench.api import Backbone, Clips, Positive, Video
from vtgbench.api.video import Decoder, check_decoder, sample_frames

SIDE = 32
FRAMES_PER_CLIP = 4
CLIP_BATCH = 64
COLOUR_LEVELS = 3
ORIENTATIONS = 12
THUMBNAIL = 2


class Pixels(Backbone):
    """Classical descriptors of colour, layout, edges and motion. It has no weights, and suits demos and tests."""

    def __init__(self, *, clip_seconds: Positive = 0.5, decoder: Decoder = "pyav") -> None:
        """A row covers `clip_seconds`, and `decoder` is the library that reads the video files."""
        self.clip_seconds, self.decoder = clip_seconds, decoder

    def check(self) -> None:
        check_decoder(self.decoder)

    def fingerprint(self) -> dict[str, Any]:
        return {"decoder": self.decoder}

    def features(self, video: Video) -> Clips:
        assert video.path is not None
        frames = sample_frames(video.path, FRAMES_PER_CLIP / self.clip_seconds, SIDE, self.decoder)
        parts = []
        while chunk := list(itertools.islice(frames, CLIP_BATCH * FRAMES_PER_CLIP)):
            chunk += chunk[-1:] * (-len(chunk) % FRAMES_PER_CLIP)
            clips = np.stack(chunk).reshape(-1, FRAMES_PER_CLIP, SIDE, SIDE, 3)
            planes = np.moveaxis(clips, -1, 0).astype(np.float32, order="C") / 255  # [3, n, frames, y, x]
            grey = planes.mean(0)
            parts.append(np.concatenate([_colours(planes), _layout(grey), _edges(grey), _motion(grey)], axis=1))
        values = np.concatenate(parts).astype(np.float32)
        return Clips.evenly(values, len(values) * self.clip_seconds)


def _histograms(bins: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Return a histogram [n, size] of each clip's `bins` [n, ...], divided by the number of pixels."""
    bins = bins.reshape(len(bins), -1) + size * np.arange(len(bins))[:, None]
    counts = np.bincount(bins.ravel(), None if weights is None else weights.ravel(), size * len(bins))
    return counts.reshape(-1, size) / bins.shape[1]


def _colours(planes: np.ndarray) -> np.ndarray:
    red, green, blue = (planes * (COLOUR_LEVELS - 1e-3)).astype(np.int32)
    return np.sqrt(_histograms((red * COLOUR_LEVELS + green) * COLOUR_LEVELS + blue, COLOUR_LEVELS**3))


def _layout(grey: np.ndarray) -> np.ndarray:
    cell = SIDE // THUMBNAIL
    return grey.reshape(len(grey), -1, THUMBNAIL, cell, THUMBNAIL, cell).mean((1, 3, 5)).reshape(len(grey), -1)


def _gradients(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2], grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]


def _edges(grey: np.ndarray) -> np.ndarray:
    """Return the share of edge strength in each direction, and the total strength."""
    dx, dy = _gradients(grey)
    bins = np.rint(np.arctan2(dy, dx) * (ORIENTATIONS / (2 * np.pi))).astype(np.int32) % ORIENTATIONS
    strength = _histograms(bins, ORIENTATIONS, dx * dx + dy * dy)
    total = strength.sum(1, keepdims=True)
    return np.sqrt(np.concatenate([strength / (total + 1e-4), total], axis=1))


def _motion(grey: np.ndarray) -> np.ndarray:
    """Return the picture's shift right, left, down and up (by least squares), and how much it changes."""
    change = np.diff(grey, axis=1)[..., 1:-1, 1:-1]
    pixels = (1, 2, 3)
    x, y = (-(change * d).mean(pixels) / ((d * d).mean(pixels) + 1e-4) for d in _gradients(grey[:, 1:] + grey[:, :-1]))
    return np.sqrt(np.stack([x, -x, y, -y, (change * change).mean(pixels)], axis=1).clip(0))
