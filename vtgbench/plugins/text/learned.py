"""The `learned` text encoder."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor, nn

from vtgbench.api import Count, Text, TextEncoder, split_words
from vtgbench.api.spans import masked_mean
from vtgbench.nn.vocabulary import WithVocabulary

UNKNOWN = 1  # 0 is padding


class Learned(TextEncoder, WithVocabulary):
    """Word vectors that are trained from scratch with the head. A sentence's vector is the mean of its words'."""

    graph_safe = True
    fit_in_state_dict = True
    first_id = UNKNOWN + 1

    def __init__(self, *, dim: Count = 300, min_count: Count = 2) -> None:
        """Settings:

        dim: the size of a word's vector.
        min_count: rarer words share the vector for unknown words, and so train it.
        """
        super().__init__()
        self.dim, self.min_count = dim, min_count
        self.set_vocabulary([])

    def resize(self, ids: int) -> None:
        self.embedding = nn.Embedding(ids, self.dim, padding_idx=0)

    def fit(self, sentences: Sequence[str]) -> None:
        counts = Counter(word for sentence in sentences for word in split_words(sentence))
        self.set_vocabulary(sorted(word for word, count in counts.items() if count >= self.min_count))

    def tokenize(self, sentences: Sequence[str]) -> dict[str, list[np.ndarray]]:
        return {"ids": [np.array([self.ids.get(word, UNKNOWN) for word in split_words(s)]) for s in sentences]}

    def forward(self, tokens: Mapping[str, Tensor]) -> Text:
        words, mask = self.embedding(tokens["ids"]), tokens["ids"] > 0
        return Text(words, mask, masked_mean(words, mask))
