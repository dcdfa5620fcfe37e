"""Pools a tokenizer's sub-word pieces into one vector for each word."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from torch import Tensor

SPECIAL = -1


def piece_tokens(
    pieces: Iterable[Sequence[int]], word_ids: Iterable[Sequence[int | None]], split: Iterable[Sequence[str]]
) -> dict[str, list[np.ndarray]]:
    """Return the tokens for `word_vectors`: piece ids, each piece's word, and the words' own numbers.

    Words are numbered from 1, so that 0 is padding.
    """
    return {
        "pieces": [np.array(ids) for ids in pieces],
        "word_ids": [np.array([SPECIAL if word is None else word + 1 for word in ids]) for ids in word_ids],
        "words": [np.arange(1, len(words) + 1) for words in split],
    }


def word_vectors(states: Tensor, tokens: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Average `states` [B, pieces, D] over each word's pieces, and return the words [B, L, D] and their mask."""
    word_ids, numbers = tokens["word_ids"], tokens["words"]
    mask = numbers > 0
    belongs = ((word_ids[:, None] == numbers[..., None]) & mask[..., None]).to(states.dtype)  # [B, L, pieces]
    return belongs @ states / belongs.sum(-1, keepdim=True).clamp(min=1), mask
