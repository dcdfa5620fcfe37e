"""Draws line charts and heat maps as SVG. Every run redraws them all, and matplotlib takes half a second for each."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from vtgbench.reports.document import printable

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b", "#222222")
BLIND = "#888888"
LETTER, LINE = 6.8, 15  # a letter's width, with some to spare, and a line's height
PLOT = (240, 170)  # of a line chart, inside its axes
SHADES = 12

Curve = tuple[str, Sequence[float] | np.ndarray, Sequence[float] | np.ndarray]  # colour, x, y


class Canvas:
    """An SVG picture that grows to hold what is drawn on it."""

    def __init__(self, title: str) -> None:
        self.parts: list[str] = []
        self.width, self.height, self.title = 0.0, 0.0, title
        self.text(10, 20, title, weight="bold")

    def text(self, x: float, y: float, text: str, anchor: str = "start", weight: str = "", fill: str = "") -> None:
        """Draw a line of text."""
        style = "".join(f' {key}="{value}"' for key, value in (("font-weight", weight), ("fill", fill)) if value)
        self.parts.append(
            f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{style}>{escape(printable(text))}</text>'
        )
        reach = {"start": 1, "middle": 0.5, "end": 0}[anchor] * len(text) * LETTER * (1.12 if weight else 1)
        self.reach(x + reach, y + 4)

    def wrapped(self, x: float, y: float, lines: Sequence[str], anchor: str = "start") -> None:
        """Draw lines of text beneath each other."""
        for number, line in enumerate(lines):
            self.text(x, y + number * LINE, line, anchor)

    def path(self, steps: str, fill: str = "none", stroke: str = "none", width: float = 1) -> None:
        """Draw an SVG path. The blind baseline's is dashed."""
        dashes = ' stroke-dasharray="5 3"' if stroke == BLIND else ""
        self.parts.append(f'<path d="{steps}" fill="{fill}" stroke="{stroke}" stroke-width="{width}"{dashes}/>')

    def reach(self, x: float, y: float) -> None:
        """Grow the picture to hold a point."""
        self.width, self.height = max(self.width, x), max(self.height, y)

    def legend(self, entries: Sequence[tuple[str, str]]) -> None:
        """Draw a legend beneath everything, one entry a line. An entry is a colour, or none, and a name."""
        self.height += 8
        for colour, name in entries:
            y = self.height + LINE - 2
            if colour:
                self.path(f"M10 {y - 4:.1f}h22", stroke=colour, width=2.5)
            self.wrapped(40 if colour else 10, y, wrap(name, 130))

    def charts(self, row: int, axes: tuple[str, str], panels: Mapping[str, Sequence[Curve]]) -> None:
        """Draw line charts side by side, on one scale."""
        up = _ticks([curve[2] for curves in panels.values() for curve in curves])
        for column, (title, curves) in enumerate(panels.items()):
            self.chart((row, column), title, axes, curves, up)

    def chart(
        self,
        place: tuple[int, int],
        title: str,
        axes: tuple[str, str],
        curves: Sequence[Curve],
        up: np.ndarray | None = None,
    ) -> None:
        """Draw a line chart at a (row, column) of the canvas. `up` holds the vertical axis's ticks."""
        width, height = PLOT
        left, top = 58 + place[1] * (width + 70), 52 + place[0] * (height + 72)
        across = _ticks([curve[1] for curve in curves])
        up = _ticks([curve[2] for curve in curves]) if up is None else up

        def at(xs: np.ndarray, ys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return np.interp(xs, across[[0, -1]], (left, left + width)), np.interp(ys, up[[0, -1]], (top + height, top))

        columns, rows = at(across, up)
        self.text(left + width / 2, top - 10, title, "middle")
        for value, x in zip(across, columns, strict=True):
            self.path(f"M{x:.1f} {top}v{height}", stroke="#e4e4e4")
            self.text(x, top + height + 15, f"{value:zg}", "middle")
        for value, y in zip(up, rows, strict=True):
            self.path(f"M{left} {y:.1f}h{width}", stroke="#e4e4e4")
            self.text(left - 5, y + 4, f"{value:zg}", "end")
        self.text(left + width / 2, top + height + 32, axes[0], "middle")
        self.upright(left - 42, top + height / 2, axes[1])
        for colour, xs, ys in reversed(curves):
            points = list(zip(*at(np.asarray(xs), np.asarray(ys)), strict=True))
            self.path("M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points), stroke=colour, width=1.8)
            if len(points) <= 8:
                self.path("".join(f"M{x - 2.5:.1f} {y - 2.5:.1f}h5v5h-5z" for x, y in points), colour)

    def upright(self, x: float, y: float, text: str) -> None:
        """Draw text that reads upwards."""
        self.parts.append(f'<g transform="translate({x} {y}) rotate(-90)">')
        self.text(0, 0, text, "middle")
        self.parts.append("</g>")

    def heat(self, left: float, top: float, size: tuple[float, float], strengths: np.ndarray) -> None:
        """Draw a heat map with cells of that size, from strengths between 0 and 1. NaN stays blank."""
        width, height = size
        levels = np.round(strengths * SHADES)
        for level in np.unique(levels[~np.isnan(levels)]):
            corners = (f"M{left + x * width:g} {top + y * height:g}" for y, x in np.argwhere(levels == level).tolist())
            self.path("".join(f"{corner}h{width}v{height}h-{width}z" for corner in corners), _shade(level / SHADES))
        width, height = width * strengths.shape[1], height * strengths.shape[0]
        self.path(f"M{left:g} {top:g}h{width}v{height}h-{width}z", stroke="#cccccc")
        self.reach(left + width, top + height)

    def svg(self) -> str:
        """Return the picture as an SVG document."""
        width, height = math.ceil(self.width + 10), math.ceil(self.height + 8)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#222222">'
            f'<title>{escape(printable(self.title))}</title><path d="M0 0h{width}v{height}H0z" fill="#ffffff"/>\n'
            + "\n".join(self.parts)
            + "</svg>\n"
        )


def wrap(text: str, letters: int) -> list[str]:
    """Break text into at most six lines of that many letters."""
    return textwrap.wrap(printable(text), letters, max_lines=6, placeholder=" ...") or [""]


def _ticks(series: Sequence[Sequence[float] | np.ndarray]) -> np.ndarray:
    """Return a few round numbers that enclose the values, and whole ones if those are integers."""
    values = np.concatenate(series)
    low, high = float(values.min()), float(values.max())
    if high - low < 1e-6 * max(1, abs(high)):
        low, high = low - max(1, 0.1 * abs(low)), high + max(1, 0.1 * abs(high))
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= (high - low) / 5 * 0.999)
    step = max(step, 1) if values.dtype.kind == "i" else step
    return np.arange(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1) * step


def _shade(strength: float) -> str:
    stops = ((240, 246, 252), (107, 174, 214), (8, 48, 107))
    return "#" + "".join(f"{round(np.interp(strength, (0, 0.5, 1), part)):02x}" for part in zip(*stops, strict=True))
