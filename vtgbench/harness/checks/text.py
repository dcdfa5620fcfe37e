"""Checks of a text encoder."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from vtgbench.api import Batch, Choice, Head, Inputs, Target, Text, TextEncoder, split_words
from vtgbench.harness.checks import steps
from vtgbench.harness.checks.findings import Fault, Findings
from vtgbench.harness.checks.outputs import close, row_of
from vtgbench.harness.checks.planted import ENDINGS, TOPICS
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.model.module import Model, Tensors, group
from vtgbench.harness.runtime import seeded

FAMILIAR = [f"a {topic}{ending}" for topic in TOPICS for ending in ENDINGS]
STRANGE = ["A zorblatt doesn't juggle 12 caf\u00e9-tables, does it?", "go"]
SENTENCES = [FAMILIAR[0], FAMILIAR[-1], *STRANGE]


class _Reader(Head):
    """Stands where a head would, so that the checks of a training step apply to the encoder."""

    graph_safe = True

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.weight = torch.nn.Parameter(torch.randn(inputs.text_dim))

    def loss(self, batch: Batch, target: Target) -> Tensor:
        return (batch.text.words @ self.weight).square().mean() + (batch.text.sentence @ self.weight).square().mean()


def check_text(choice: Choice, plugins: PluginCache) -> Findings:
    """Run all the checks of a text encoder."""
    plugins.plugin(choice)
    trial, found = _Trial(choice, plugins), Findings()
    if not (found.attempt("builds", trial.builds) and found.attempt("shapes", trial.shapes)):
        return found
    found.attempt("content", trial.content)
    if found.attempt("chance", trial.chance):
        found.attempt("batch-mates", trial.batch_mates)
        found.attempt("padding", trial.padding)
        found.attempt("weights", trial.weights)
    if (model := trial.model).tunes_text:
        batch = _tensors(trial.encoder, SENTENCES)
        found.attempt("gradients", lambda: steps.check_gradients([(model, 0, 0.0)], batch))
        found.attempt("graph_safe", lambda: steps.check_graph_safe(model, batch))
    return found


class _Trial:
    def __init__(self, choice: Choice, plugins: PluginCache) -> None:
        self.choice, self.catalog = choice, plugins.catalog

    def _build(self) -> TextEncoder:
        with seeded(0):
            encoder: TextEncoder = self.catalog.build(self.choice)
            encoder.load()
            if not isinstance(getattr(encoder, "dim", None), int):
                raise Fault("After load(), the encoder needs `dim`: the length of its vectors, as an int.")
            encoder.fit(FAMILIAR)
        return encoder

    @cached_property
    def encoder(self) -> TextEncoder:
        return self._build()

    @cached_property
    def model(self) -> Model:
        return Model(_Reader(Inputs(0, self.encoder.dim)), self.encoder)

    @cached_property
    def batch(self) -> Tensors:
        return _tensors(self.encoder, SENTENCES)

    def builds(self) -> str:
        return f"{self.encoder.dim} dimensions, {sum(p.numel() for p in self.encoder.parameters()):,} parameters"

    def shapes(self) -> None:
        text, size, dim = _encode(self.encoder, self.batch), len(SENTENCES), self.encoder.dim
        if not (isinstance(text, Text) and all(isinstance(part, Tensor) for part in text)):
            raise Fault("forward should return Text(words, mask, sentence), of three tensors.")
        shapes = [list(part.shape) for part in text]
        if shapes != [[size, *shapes[1][1:2], dim], [size, *shapes[0][1:2]], [size, dim]] or text.words.ndim != 3:
            raise Fault(
                f"For {size} sentences forward gave words {shapes[0]}, mask {shapes[1]} and sentence {shapes[2]}. "
                f"They should be [{size}, L, {dim}], [{size}, L] and [{size}, {dim}]."
            )
        if text.mask.dtype != torch.bool or not text.mask[:, 0].all() or (text.mask.int().diff() > 0).any():
            raise Fault("The mask should be bool: True for each word, unknown ones too, and then False for padding.")
        for sentence, count in zip(SENTENCES, text.mask.sum(1).tolist(), strict=True):
            if count != len(words := split_words(sentence)):
                raise Fault(f"It gave {count} vectors for the {len(words)} words of split_words({sentence!r}).")
        if not (text.words.isfinite().all() and text.sentence.isfinite().all()):
            raise Fault("Some vectors hold NaN or infinity.")
        if text.words[~text.mask].any():
            raise Fault("The vectors of padding are not zero. Multiply the words by the mask.")

    def content(self) -> None:
        text = _encode(self.encoder, self.batch)
        if close(text.sentence[0], text.sentence[1]) or close(text.words[0, 1:4], text.words[1, 1:4]):
            raise Fault(f"It gives {SENTENCES[0]!r} and {SENTENCES[1]!r} the same vectors, so no head can learn.")

    def chance(self) -> None:
        if not _alike(_encode(self.encoder, self.batch), _encode(self.encoder, self.batch)):
            raise Fault("The same sentences gave other vectors. Dropout needs training=self.training.")

    def batch_mates(self) -> None:
        whole = _encode(self.encoder, self.batch)
        for place in range(len(SENTENCES)):
            part = Text(*(each[place : place + 1] for each in whole))
            if not _alike(part, _encode(self.encoder, row_of(self.batch, place))):
                raise Fault("A sentence got other vectors alone than in a batch. Look for a missing batch_first=True.")

    def padding(self) -> None:
        for place, sentence in enumerate(SENTENCES):
            padded, tight = row_of(self.batch, place), _tensors(self.encoder, [sentence])
            if not _alike(_encode(self.encoder, padded), _encode(self.encoder, tight)):
                raise Fault(
                    f"{sentence!r} got other vectors alone than padded among others. Use the mask in every mean and "
                    "attention, and let no sentence's tokens depend on the rest."
                )

    def weights(self) -> None:
        if not self.model.tunes_text:
            copy = self._build()
        else:
            with seeded(1):
                copy = self.catalog.build(self.choice)
                copy.load()
            copy.load_state_dict(self.encoder.state_dict())
        if not _alike(_encode(self.encoder, self.batch), _encode(copy, _tensors(copy, SENTENCES))):
            raise Fault(
                "A new encoder with this one's weights gives other vectors. Keep what fit() learns, such as a "
                "vocabulary, in a buffer."
            )


def _tensors(encoder: TextEncoder, sentences: Sequence[str]) -> Tensors:
    tokens = encoder.tokenize(sentences)
    if not isinstance(tokens, dict) or not tokens or any(len(items) != len(sentences) for items in tokens.values()):
        raise Fault("tokenize should return a dict of lists, each with one array for each sentence.")
    padded = {
        f"tokens.{name}": torch.nn.utils.rnn.pad_sequence([torch.as_tensor(x) for x in items], batch_first=True)
        for name, items in tokens.items()
    }
    return padded | {"duration": torch.ones(len(sentences))}


@torch.no_grad()
def _encode(encoder: TextEncoder, tensors: Tensors) -> Text:
    return encoder.eval()(group(tensors, "tokens"))


def _alike(a: Text, b: Text) -> bool:
    words = a.words[a.mask], b.words[b.mask]
    return words[0].shape == words[1].shape and close(*words) and close(a.sentence, b.sentence)
