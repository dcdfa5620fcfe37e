"""A vocabulary that travels with a module's weights, so that they load without the training set."""

import json
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn


class WithVocabulary(nn.Module):
    """A module that keeps a vocabulary in its state_dict, and resizes itself when it loads another."""

    first_id: int = 1  # lower ids are the subclass's own: padding, unknown words
    vocabulary: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.ids: dict[str, int] = {}
        self.register_load_state_dict_pre_hook(WithVocabulary._restore_vocabulary)

    def resize(self, ids: int) -> None:
        """Make the layers whose size is the number of ids."""
        raise NotImplementedError

    def set_vocabulary(self, words: Sequence[str]) -> None:
        """Number the words from `first_id`, store them, and make the layers that depend on them anew."""
        self.ids = {word: index for index, word in enumerate(words, self.first_id)}
        self.register_buffer("vocabulary", torch.tensor(list(json.dumps(list(words)).encode()), dtype=torch.uint8))
        self.resize(self.first_id + len(words))

    def _restore_vocabulary(self, state: Mapping[str, Tensor], prefix: str, *_: object) -> None:
        words = json.loads(bytes(state[f"{prefix}vocabulary"].tolist()))
        if words != list(self.ids):
            device = self.vocabulary.device
            self.set_vocabulary(words)
            self.to(device)
