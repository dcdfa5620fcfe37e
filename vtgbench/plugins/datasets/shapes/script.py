"""What happens in a generated video, and what is said about it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from vtgbench.api import Detection

Item = TypeVar("Item")

FPS = 8
COLOURS = {
    "red": (230, 40, 40),
    "green": (40, 200, 60),
    "blue": (60, 90, 240),
    "yellow": (235, 220, 50),
    "white": (240, 240, 240),
}
SHAPES = ("circle", "square", "triangle")
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}

Action = tuple[str, str, str]  # colour, shape, direction
ATTRIBUTES = (tuple(COLOURS), SHAPES, tuple(DIRECTIONS))
ACTIONS: list[Action] = list(itertools.product(COLOURS, SHAPES, DIRECTIONS))
# Pairs of colour and direction that only the novel-composition split shows, though each word is common.
NOVEL_PAIRS = set(zip(COLOURS, itertools.cycle(DIRECTIONS)))
NOVEL = [action for action in ACTIONS if (action[0], action[2]) in NOVEL_PAIRS]
FAMILIAR = [action for action in ACTIONS if action not in NOVEL]

QUERY_FORMS = ("a {} {} moves {}", "the {} {} slides {}", "a {} {} is going {}")
OPENINGS = ("", "", "okay so", "and now", "look", "um here", "next")
CHATTER = ("thanks for watching", "let us wait a moment", "that was quick", "please subscribe")
SPEECH_JITTER_SECONDS = 0.4
SILENT_RATE, WRONG_WORD_RATE, CHATTER_RATE = 0.1, 0.05, 0.5
DETECTOR_FPS, MISS_RATE, FALSE_RATE = 2, 0.2, 0.1


@dataclass(frozen=True)
class Event:
    """One shape crossing the picture, and the query that describes it."""

    action: Action
    first: int  # frames
    stop: int
    lane: float  # where it crosses the picture, from 0 to 1
    radius: float  # as a share of the picture's side
    query: str

    @property
    def window(self) -> tuple[float, float]:
        """The event's start and end in seconds."""
        return self.first / FPS, self.stop / FPS


@dataclass(frozen=True)
class Script:
    """The whole content of a video. Its `repr` names the video's file in the cache."""

    frames: int
    background: int  # a level of grey
    events: tuple[Event, ...]
    narration: tuple[tuple[float, float, str], ...]


def _pick(options: Sequence[Item], rng: np.random.Generator) -> Item:
    return options[int(rng.integers(len(options)))]


def write_script(rng: np.random.Generator, novel: bool) -> Script:
    """Draw three to five consecutive events. One is a distractor, which differs from another in a single word."""
    actions = [_pick(NOVEL if novel else FAMILIAR, rng)]
    actions.append(_pick([a for a in FAMILIAR if len(set(a) - set(actions[0])) == 1], rng))
    for _ in range(rng.integers(1, 4)):
        actions.append(_pick([action for action in FAMILIAR if action not in actions], rng))
    events, frame = [], 0
    for index in rng.permutation(len(actions)):
        first = frame + int(rng.integers(0, 2 * FPS))
        frame = first + int(rng.integers(2 * FPS, 4 * FPS + 1))
        query = _pick(QUERY_FORMS, rng).format(*actions[index])
        events.append(Event(actions[index], first, frame, rng.uniform(0.3, 0.7), rng.uniform(0.15, 0.2), query))
    frames = frame + int(rng.integers(0, 2 * FPS))
    return Script(frames, int(rng.integers(10, 50)), tuple(events), _narrate(events, frames / FPS, rng))


def _narrate(events: list[Event], duration: float, rng: np.random.Generator) -> tuple[tuple[float, float, str], ...]:
    """Imitate speech recognition on a how-to video: mistimed, now and then silent or wrong, and with chatter."""
    lines = []
    for event in events:
        if rng.random() < SILENT_RATE:
            continue
        words = [
            _pick(others, rng) if rng.random() < WRONG_WORD_RATE else word
            for word, others in zip(event.action, ATTRIBUTES, strict=True)
        ]
        start, end = np.sort(event.window + rng.normal(0, SPEECH_JITTER_SECONDS, 2)).clip(0, duration).round(2)
        lines.append(
            (float(start), float(end), f"{_pick(OPENINGS, rng)} {_pick(QUERY_FORMS, rng).format(*words)}".strip())
        )
    if rng.random() < CHATTER_RATE:
        start = round(rng.uniform(0, duration - 2), 2)
        lines.append((start, start + 2, _pick(CHATTER, rng)))
    return tuple(sorted(lines))


def detect(script: Script, rng: np.random.Generator) -> list[Detection]:
    """Imitate an object detector on single frames: it sees colour and shape but no motion, and makes mistakes."""
    found: list[Detection] = []
    for frame in range(0, script.frames, FPS // DETECTOR_FPS):
        seen = [e.action for e in script.events if e.first <= frame < e.stop and rng.random() > MISS_RATE]
        seen += [_pick(ACTIONS, rng)] if rng.random() < FALSE_RATE else []
        found += (Detection(frame / FPS, f"{colour} {shape}", rng.uniform(0.5, 1)) for colour, shape, _ in seen)
    return found
