"""Word vectors learned from scratch."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from vtgbench.api import Count, Text, TextEncoder, split_words
from vtgbench.api.spans import masked_mean

UNKNOWN = 1  # 0 is padding
FIRST_WORD = 2


class Learned(TextEncoder):
    """Words seen fewer than `min_count` times share one vector with unseen words, which trains it."""

    graph_safe = True

    def __init__(self, *, dim: Count = 300, min_count: Count = 2) -> None:
        super().__init__()
        self.dim, self.min_count = dim, min_count
        self._set_vocabulary([])
        self.register_load_state_dict_pre_hook(Learned._adopt_vocabulary)

    def _set_vocabulary(self, words: list[str]) -> None:
        self.ids = {word: index for index, word in enumerate(words, FIRST_WORD)}
        self.embedding = nn.Embedding(FIRST_WORD + len(words), self.dim, padding_idx=0)
        self.register_buffer("vocabulary", torch.tensor(list(json.dumps(words).encode()), dtype=torch.uint8))

    def _adopt_vocabulary(self, state: Mapping[str, Tensor], prefix: str, *_: object) -> None:
        """The vocabulary travels with the weights, so they load without the training set."""
        words = json.loads(bytes(state[f"{prefix}vocabulary"].tolist()))
        if words != list(self.ids):
            device = self.embedding.weight.device
            self._set_vocabulary(words)
            self.to(device)

    def fit(self, sentences: Sequence[str]) -> None:
        counts = Counter(word for sentence in sentences for word in split_words(sentence))
        self._set_vocabulary(sorted(word for word, count in counts.items() if count >= self.min_count))

    def tokenize(self, sentences: Sequence[str]) -> dict[str, list[np.ndarray]]:
        return {"ids": [np.array([self.ids.get(word, UNKNOWN) for word in split_words(s)]) for s in sentences]}

    def forward(self, tokens: Mapping[str, Tensor]) -> Text:
        words, mask = self.embedding(tokens["ids"]), tokens["ids"] > 0
        return Text(words, mask, masked_mean(words, mask))
