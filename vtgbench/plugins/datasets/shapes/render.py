"""Draws a script, and encodes it as an MP4 file."""

from pathlib import Path

import av
import numpy as np

from vtgbench.io.files import replacing
from vtgbench.plugins.datasets.shapes.script import COLOURS, DIRECTIONS, FPS, Script

SIDE = 64
TRAVEL = 0.6  # of the picture's side, over an event


def _distance(shape: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the distance from a shape's centre, in a metric under which its outline lies at its radius."""
    if shape == "circle":
        return np.hypot(x, y)
    if shape == "square":
        return np.maximum(abs(x), abs(y)) * 1.15
    return np.maximum(0.866 * abs(x) - 0.5 * y, y) * 1.5


def draw(script: Script) -> np.ndarray:
    """Draw a script as RGB frames [frames, SIDE, SIDE, 3]."""
    video = np.full((script.frames, SIDE, SIDE, 3), script.background, np.uint8)
    coordinates = (np.arange(SIDE, dtype=np.float32) + 0.5) / SIDE
    for event in script.events:
        colour, shape, direction = event.action
        along = TRAVEL * np.linspace(-0.5, 0.5, event.stop - event.first, dtype=np.float32)[:, None, None]
        x, y = (0.5 + step * along if step else np.float32(event.lane) for step in DIRECTIONS[direction])
        distance = _distance(shape, coordinates - x, coordinates[:, None] - y)
        cover = ((event.radius - distance) * SIDE + 0.5).clip(0, 1)[..., None]  # a soft edge, one pixel wide
        contrast = np.array(COLOURS[colour], np.float32) - script.background
        video[event.first : event.stop] = script.background + cover * contrast
    return video


def write_video(script: Script, path: Path) -> None:
    """Draw a script and write it to an MP4 file."""
    with replacing(path, durable=False) as scratch, av.open(str(scratch), "w", "mp4") as container:
        # One thread, so that the file is the same on every run.
        options = {"preset": "ultrafast", "crf": "18", "threads": "1"}
        stream = container.add_stream("libx264", FPS, options, width=SIDE, height=SIDE, pix_fmt="yuv420p")
        assert isinstance(stream, av.VideoStream)
        reformatter = av.video.reformatter.VideoReformatter()
        for picture in draw(script):
            frame = reformatter.reformat(av.VideoFrame.from_ndarray(picture, "rgb24"), format="yuv420p")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
