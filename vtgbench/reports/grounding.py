"""A figure of one query's answer: frames of the video, the ranked moments, and the model's scores."""

import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vtgbench.api import Span
from vtgbench.api.video import Framing, frames_at
from vtgbench.io.files import replacing

FRAMES = 8
THUMBNAIL = Framing(None, 160)
MAX_MOMENTS = 10
BEST, OTHER = "#d6402b", "#8a93a0"
WIDTH = 12  # inches
FLOOR_PERCENTILE = 20  # log-probabilities have a long lower tail, which would use up the colours

Moments = Sequence[tuple[float, float, float]]


def plot_grounding(
    path: Path,
    query: str,
    video: Path | None,
    moments: Moments,
    shown: Span,
    scores: np.ndarray | None,
    saliency: np.ndarray | None,
) -> None:
    """Save the figure. `scores` [N, N] and `saliency` [T] cover the stretch `shown`, as does the whole figure."""
    ranked = [(rank, m) for rank, m in enumerate(moments[:MAX_MOMENTS], 1) if m[1] >= shown[0] and m[0] <= shown[1]]
    times = shown[0] + (np.arange(FRAMES) + 0.5) * (shown[1] - shown[0]) / FRAMES
    frames = frames_at(video, times.tolist(), THUMBNAIL) if video else []
    heights = {
        "frames": 0.92 * WIDTH / FRAMES * frames[0].shape[0] / frames[0].shape[1] if frames else 0,
        "moments": 0.3 + 0.24 * len(ranked),
        "saliency": 0 if saliency is None else 1.1,
        "map": 0 if scores is None else 3.4,
    }
    heights = {name: height for name, height in heights.items() if height}
    figure = Figure((WIDTH, sum(heights.values()) + 1.1), layout="constrained")
    axes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=list(heights.values()))[:, 0]
    panels = dict(zip(heights, axes, strict=True))
    best = moments[0][:2] if moments else None
    if frames:
        _frames(panels["frames"], frames, shown, best)
    _moments(panels["moments"], ranked, shown)
    if saliency is not None:
        panels["saliency"].stairs(saliency, np.linspace(*shown, len(saliency) + 1), baseline=None, linewidth=1.5)
        panels["saliency"].set_ylabel("row score")
        if best:
            panels["saliency"].axvspan(*best, color=BEST, alpha=0.12, linewidth=0)
    if scores is not None:
        _map(figure, panels["map"], scores, shown, best)
    axes[-1].set(xlim=shown, xlabel="seconds" if scores is None else "end of the span (seconds)")
    figure.suptitle(textwrap.fill(f"\u201c{query}\u201d", 120, max_lines=2), parse_math=False)
    with replacing(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the font lacks some scripts
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=110)


def _frames(panel: Axes, frames: Sequence[np.ndarray], shown: Span, best: Span | None) -> None:
    edges = np.linspace(*shown, len(frames) + 1)
    for frame, start, end in zip(frames, edges, edges[1:], strict=False):
        gap = 0.01 * (end - start)
        panel.imshow(frame, extent=(start + gap, end - gap, 0, 1), aspect="auto")
    if best:
        panel.axvspan(*best, edgecolor=BEST, facecolor="none", linewidth=4)
    panel.set_axis_off()


def _moments(panel: Axes, ranked: Sequence[tuple[int, tuple[float, float, float]]], shown: Span) -> None:
    for place, (rank, (start, end, score)) in enumerate(ranked):
        panel.barh(place, end - start, 0.7, start, color=BEST if rank == 1 else OTHER, alpha=0.6)
        late = start + end > sum(shown)  # the text runs towards the side with room
        text = f" {start:.1f} to {end:.1f} s, score {score:.3g} "
        anchor = min(end, shown[1]) if late else max(start, shown[0])
        panel.text(anchor, place, text, ha="right" if late else "left", va="center", size=9)
    panel.set_yticks(range(len(ranked)), [str(rank) for rank, _ in ranked])
    panel.set(ylim=(max(len(ranked), 1) - 0.4, -0.6), ylabel="rank")
    panel.tick_params(labelbottom=True)


def _map(figure: Figure, panel: Axes, scores: np.ndarray, shown: Span, best: Span | None) -> None:
    valid = np.ma.masked_invalid(scores)
    floor = np.percentile(valid.compressed(), FLOOR_PERCENTILE) if valid.count() else None
    extent = (*shown, *shown[::-1])
    image = panel.imshow(valid, "viridis", vmin=floor, extent=extent, aspect="auto", interpolation="nearest")
    if best:
        half = (shown[1] - shown[0]) / len(scores) / 2
        panel.plot(
            best[1] - half, best[0] + half, "*", color=BEST, markersize=16, markeredgecolor="white", clip_on=False
        )
    panel.set_ylabel("start of the span (seconds)")
    bar = panel.inset_axes((0.03, 0.16, 0.25, 0.05))  # no span ends before it starts, so this corner is free
    figure.colorbar(image, bar, orientation="horizontal", extend="min").ax.set_title("span score", size=9)
