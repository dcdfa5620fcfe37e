"""Pseudo-supervision: events from the features, each with a query of verbs and nouns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vtgbench.api import Corpus, Count, Dataset, Detection, Fraction, Query, Span, UserError, Whole, split_words
from vtgbench.errors import some
from vtgbench.io.ids import bare_id
from vtgbench.io.progress import progress
from vtgbench.nn.hub import model_digest, model_folder
from vtgbench.plugins.backbones.image_text import DEFAULT_MODEL
from vtgbench.plugins.heads.grammar import lemma, tags
from vtgbench.plugins.heads.psvl import verbs
from vtgbench.plugins.heads.psvl.events import atomic_edges, composite_events
from vtgbench.plugins.heads.psvl.nouns import Detector, read_detections

PSEUDO_PREFIX = "\0"  # marks a pseudo-query, which is already verbs and nouns


@dataclass(frozen=True)
class Pseudo:
    """The settings `head.pseudo.*`, which PSVL's constructor explains."""

    clusters: Count = 5
    widths: tuple[Fraction, Fraction] = (0.15, 0.85)
    events: Count = 3  # for each video
    nouns: Count = 5  # for each pseudo-query
    verbs: Whole = 3
    adjectives: bool = False  # keep them in test sentences, for detections that have them
    detections: Path | None = None
    detector: str | None = DEFAULT_MODEL
    noun_list: Path | None = None
    verb_corpus: Path | None = None
    verb_model: str = "FacebookAI/roberta-base"


class PseudoSupervision:
    """Generates PSVL's training set, and reduces real sentences to the same form."""

    def __init__(self, settings: Pseudo) -> None:
        if settings.widths[0] > settings.widths[1]:
            raise UserError("head.pseudo.widths is the least and then the greatest width of an event.")
        self.settings = settings
        uses_model = settings.detector and not settings.detections
        self.detector = Detector(str(settings.detector), settings.noun_list) if uses_model else None
        self.verb_model = settings.verb_model if settings.verbs and not settings.verb_corpus else None

    def check(self, dataset: Dataset) -> None:
        """Raise a `UserError` unless there is a source of nouns and of verbs for this dataset."""
        for path in filter(None, [self.settings.detections, self.settings.verb_corpus]):
            if not path.is_file():
                raise UserError(f"{path} is not a file. Correct the path.")
        videos = [video for split, role in dataset.splits.items() if role == "train" for video in dataset.videos(split)]
        advice = "Name a file of detections with head.pseudo.detections=FILE"
        if self.detector:
            dataset.prepare_videos()
            if not any(video.path and video.path.is_file() for video in videos):
                raise UserError(
                    f"PSVL finds its nouns in the training videos' frames, and no video is there. {advice}, or get "
                    f"{dataset.video_source}. The authors' own pseudo-labels go in head.labels=FILE."
                )
        elif not self.settings.detections and not any(map(dataset.detections, videos)):
            raise UserError(
                f"This dataset has no detections for PSVL. {advice}, or a model with head.pseudo.detector=."
            )
        self.fingerprint()  # finds the models

    def fingerprint(self) -> dict[str, Any]:
        """Return the digests of the models that pseudo-queries come from."""
        verb_model = self.verb_model and model_digest(model_folder(self.verb_model))
        return {"detector": self.detector and self.detector.digest, "verb_model": verb_model}

    def detail(self) -> str:
        """Name the source of the nouns, for tables."""
        source = self.settings.detections or (self.detector and self.detector.name)
        return f"nouns from {Path(source).name}" if source else "the dataset's detections"

    def reduce(self, sentence: str) -> list[str]:
        """Reduce a real sentence to a pseudo-query's form: the lemmas of its verbs, and then of its nouns."""
        words = split_words(sentence)
        kinds = ("NN", "JJ") if self.settings.adjectives else ("NN",)
        actions = verbs.verbs_in(words) if self.settings.verbs else []
        nouns = [lemma(word) for word, tag in zip(words, tags(words), strict=True) if tag.startswith(kinds)]
        return (actions + nouns) or words

    def examples(self, corpus: Corpus, rng: np.random.Generator) -> Iterator[Query]:
        """Yield a pseudo-query for each sampled event in which something was detected."""
        settings, events = self.settings, []
        for video, detections in zip(corpus.videos, self._detections(corpus), strict=True):
            spans = composite_events(atomic_edges(corpus.rows(video), settings.clusters), settings.widths)
            for index in rng.permutation(len(spans))[: settings.events]:
                window = spans[index][0] * video.duration, spans[index][1] * video.duration
                if nouns := _top_nouns(detections, window, settings.nouns):
                    events.append((video.id, window, nouns))
        if not events:
            raise UserError(
                "Nothing was detected in any event of a training video. Check the detections' ids and times."
            )
        probabilities = self._verbs({noun for *_, nouns in events for noun in nouns}, corpus.device)
        for number, (name, window, nouns) in enumerate(events):
            words = _draw_verbs((probabilities.get(noun, {}) for noun in nouns), settings.verbs, rng) + nouns
            yield Query(number, name, PSEUDO_PREFIX + " ".join(words), (window,))

    def _detections(self, corpus: Corpus) -> Iterator[Sequence[Detection]]:
        if self.settings.detections:
            found = read_detections(self.settings.detections)
            yield from (found.get(bare_id(video.id), []) for video in corpus.videos)
        elif self.detector:
            if absent := [video.id for video in corpus.videos if not (video.path and video.path.is_file())]:
                raise UserError(
                    f"PSVL's detector needs the training videos {some(absent, 3)}. Add them, or name a file of "
                    "detections with head.pseudo.detections=FILE."
                )
            for video in progress(corpus.videos, "Finding nouns", "video"):
                yield self.detector.detect(video, corpus.device)
            self.detector.release()
        else:
            yield from map(corpus.detections, corpus.videos)

    def _verbs(self, nouns: set[str], device: str) -> verbs.VerbProbabilities:
        if self.verb_model:
            return verbs.from_model(self.verb_model, nouns, device)
        corpus = self.settings.verb_corpus
        return verbs.from_corpus(corpus, nouns) if corpus and self.settings.verbs else {}


def _top_nouns(detections: Sequence[Detection], window: Span, count: int) -> list[str]:
    scores: dict[str, float] = defaultdict(float)
    for detection in detections:
        if window[0] <= detection.time <= window[1]:
            scores[detection.label] += detection.score
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:count]
    return [lemma(word) for label in best for word in split_words(label)]


def _draw_verbs(probabilities: Iterable[Mapping[str, float]], count: int, rng: np.random.Generator) -> list[str]:
    weights: dict[str, float] = defaultdict(float)
    for each in probabilities:
        for verb, probability in each.items():
            weights[verb] += probability
    # Dividing by exponential noise and taking the largest is a draw without replacement.
    keys = {verb: weight / rng.exponential() for verb, weight in weights.items()}
    return sorted(keys, key=keys.__getitem__, reverse=True)[:count]
