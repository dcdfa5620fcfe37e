"""The frozen text tower of an image-text model, whose sentences lie in the space of the `frames` backbone."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vtgbench.api import Text, TextEncoder, UserError, split_words
from vtgbench.plugins.backbones.image_text import DEFAULT_MODEL, ImageText
from vtgbench.plugins.text.pieces import piece_tokens, word_vectors


class Tower(TextEncoder):
    fit_in_state_dict = True

    def __init__(self, *, model: str = DEFAULT_MODEL, pieces: bool = False) -> None:
        """With `pieces`, there is a vector for each sub-word piece and special token in place of each word."""
        super().__init__()
        self.image_text, self.pieces = ImageText(model), pieces

    def check(self) -> None:
        self.image_text.check()

    def fingerprint(self) -> dict[str, Any]:
        return {"files": self.image_text.digest}

    def detail(self) -> str:
        return self.image_text.label

    def load(self) -> None:
        self.model = self.image_text.load(only="text").model  # as a submodule it follows this one to the device
        text = self({name: torch.from_numpy(items[0])[None] for name, items in self.tokenize(["a"]).items()})
        self.dim = text.words.shape[-1]
        if text.sentence.shape[-1] != self.dim:
            raise UserError(
                f"The words of {self.image_text.name} have {self.dim} dimensions and its sentences "
                f"{text.sentence.shape[-1]}, and a head needs them alike. Name another text.model."
            )

    def tokenize(self, sentences: Sequence[str]) -> dict[str, list[np.ndarray]]:
        """The tokenizer gets whole sentences, as in the model's training, and pieces find their words by place."""
        texts = [unicodedata.normalize("NFC", each).lower().replace("\u2019", "'") for each in sentences]
        split = [split_words(text) for text in texts]
        encoded = self.image_text.tokenize(texts, return_offsets_mapping=True)
        return piece_tokens(encoded["input_ids"], map(_owners, texts, split, encoded["offset_mapping"]), split)

    def forward(self, tokens: Mapping[str, Tensor]) -> Text:
        real = tokens["owner"] != 0
        states, sentence = self.image_text.read_pieces(tokens["pieces"], real)
        if self.pieces:
            return Text(states * real[..., None], real, sentence)
        return Text(*word_vectors(states, tokens), sentence)


def _owners(text: str, words: Sequence[str], places: Sequence[tuple[int, int]]) -> list[int | None]:
    """For each piece, the word that holds its first letter. A special token has no letters."""
    word_at: dict[int, int] = {}
    end = 0
    for number, word in enumerate(words):
        start = text.find(word, end)
        end = start + len(word)
        word_at |= dict.fromkeys(range(start, end), number)
    return [next((word_at[place] for place in range(*span) if place in word_at), None) for span in places]
