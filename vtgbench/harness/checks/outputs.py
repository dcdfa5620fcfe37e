"""Checks of what a head predicts."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vtgbench.api import Prediction
from vtgbench.harness.checks.findings import Fault
from vtgbench.harness.model.module import Model, Tensors

TOLERANCE = 1e-3
TIES = 1  # so many queries may change their span, since rounding can decide between two equal scores


@torch.no_grad()
def predict(model: Model, tensors: Tensors) -> Prediction:
    """Return the model's prediction for a batch."""
    return model.eval().head.predict(model.batch(tensors))


def check_shapes(model: Model, tensors: Tensors) -> None:
    """Check that a prediction has the right types and shapes, is finite, and is ranked."""
    found, size = predict(model, tensors), len(tensors["duration"])
    if not (isinstance(found, Prediction) and isinstance(found.spans, Tensor) and isinstance(found.scores, Tensor)):
        raise Fault("predict should return a Prediction of two tensors: spans [B, K, 2] and scores [B, K].")
    spans, scores = found.spans, found.scores
    if scores.ndim != 2 or len(scores) != size or not scores.numel() or spans.shape != (*scores.shape, 2):
        raise Fault(
            f"For {size} queries predict gave spans {list(spans.shape)} and scores {list(scores.shape)}. "
            f"They should be [{size}, K, 2] and [{size}, K], with K = 1 for one span each."
        )
    rows = list(model.batch(tensors).video_mask.shape)
    if found.saliency is not None and list(found.saliency.shape) != rows:
        raise Fault(f"The saliency has the shape {list(found.saliency.shape)}. It should be [B, T], here {rows}.")
    used = scores != -torch.inf
    if not (spans[used].isfinite().all() and scores[used].isfinite().all()):
        raise Fault("Some spans or scores are NaN or infinite. Only -inf is allowed, as the score of an unused slot.")
    if not used.any(1).all():
        raise Fault("Some queries get no span: all their scores are -inf.")
    if any((row[real].diff() > TOLERANCE).any() for row, real in zip(scores, used, strict=True)):
        raise Fault(
            "The spans are not in order of score. Sort them best first: recall goes by order, and mAP by score."
        )


def check_range(models: Sequence[Model], tensors: Tensors) -> None:
    """Check that spans are fractions that start before they end."""
    for found in (predict(model, tensors) for model in models):
        spans = found.spans[found.scores != -torch.inf].float()
        for wrong, advice in (
            ((spans - 0.5).abs().amax(1) > 0.5 + TOLERANCE, "Spans are fractions of the video's duration, from 0 to 1"),
            (spans[:, 0] > spans[:, 1], "A span is (start, end), and cannot end before it starts"),
        ):
            if wrong.any():
                start, end = spans[wrong][0].tolist()
                raise Fault(f"predict gave ({start:.3g}, {end:.3g}) and {int(wrong.sum()) - 1} more like it. {advice}.")


def check_repeatable(models: Sequence[Model], tensors: Tensors) -> None:
    """Check that the same batch gives the same prediction."""
    for model in models:
        if changed := differing(predict(model, tensors), predict(model, tensors)):
            raise Fault(
                f"The same batch gave other answers for {changed} queries. Predict without chance: "
                "functional.dropout, for example, needs training=self.training."
            )


def check_batch_mates(models: Sequence[Model], tensors: Tensors) -> None:
    """Check that a query's prediction does not depend on the rest of its batch."""
    for model in models:
        together, places = predict(model, tensors), range(len(tensors["duration"]))
        changes = [_changes(_part(together, place), predict(model, row_of(tensors, place))) for place in places]
        if changed := _beyond_ties(changes):
            raise Fault(
                f"{changed} queries got another answer alone than in a batch. Look for a mean, maximum, softmax or "
                "attention across the batch's dimension, or a missing batch_first=True."
            )


def check_padding(models: Sequence[Model], tensors: Tensors, tight: Sequence[Tensors]) -> None:
    """Check that padding changes no prediction. `tight` holds each query of the batch alone, without any."""
    for model in models:
        pairs = ((predict(model, row_of(tensors, place)), predict(model, each)) for place, each in enumerate(tight))
        if changed := _beyond_ties([_changes(*pair) for pair in pairs]):
            raise Fault(
                f"{changed} of {len(tight)} queries got another answer when padded. Use batch.video_mask and "
                "batch.text.mask in every mean, softmax and convolution, and video_mask.sum(1) for a video's length."
            )


def differing(a: Prediction, b: Prediction) -> int:
    """Return the number of queries with other answers."""
    return _beyond_ties([_changes(_part(a, place), _part(b, place)) for place in range(len(a.spans))])


def row_of(tensors: Tensors, place: int) -> Tensors:
    """Return one query as a batch, with the padding that it had."""
    return {name: tensor[place : place + 1] for name, tensor in tensors.items()}


def _part(found: Prediction, place: int) -> Prediction:
    part = slice(place, place + 1)
    return Prediction(found.spans[part], found.scores[part], None if found.saliency is None else found.saliency[part])


def _changes(a: Prediction, b: Prediction) -> tuple[bool, bool]:
    """Of one query: whether its best score or saliency differs, and whether its best span does."""
    values = [(a.scores[0, :1], b.scores[0, :1])]
    if a.saliency is not None and b.saliency is not None:
        rows = min(a.saliency.shape[1], b.saliency.shape[1])
        values.append((a.saliency[0, :rows], b.saliency[0, :rows]))
    return not all(close(*pair) for pair in values), not close(a.spans[0, 0], b.spans[0, 0])


def close(a: Tensor, b: Tensor) -> bool:
    """Return whether two tensors are equal but for rounding."""
    return torch.allclose(a.float(), b.float(), TOLERANCE, TOLERANCE, equal_nan=True)


def _beyond_ties(changes: Sequence[tuple[bool, bool]]) -> int:
    count = sum(map(any, changes))
    return count if count > TIES or any(scored for scored, _ in changes) else 0
