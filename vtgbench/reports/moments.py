"""A plot of where a dataset's moments lie in their videos."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from vtgbench.api import Span
from vtgbench.io.files import replacing

BINS = 25
FORMATS = (".png", ".svg", ".pdf")


def plot_moments(moments: Mapping[str, Sequence[Span]], title: str, path: Path) -> None:
    """Draw each split's moments, given as fractions of their videos, as a heat map. All are on one scale."""
    edges = [np.linspace(0, 1, BINS + 1)] * 2
    shares = {name: 100 * np.histogramdd(np.clip(m, 0, 1), edges)[0].T / len(m) for name, m in moments.items()}
    figure = Figure((3.1 * len(shares) + 1.2, 3.6), layout="constrained")
    panels = figure.subplots(1, len(shares), sharey=True, squeeze=False)[0]
    scale = PowerNorm(0.5, 0, max(share.max() for share in shares.values()))
    for panel, (name, share) in zip(panels, shares.items(), strict=True):
        image = panel.imshow(share, "Blues", scale, origin="lower", extent=(0, 1, 0, 1))
        panel.set_title(f"{name} ({len(moments[name]):,})", parse_math=False)
        panel.set_xlabel("start / duration")
    panels[0].set_ylabel("end / duration")
    figure.colorbar(image, ax=panels, label="% of the split's moments", shrink=0.8)
    figure.suptitle(title, parse_math=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=110)
