"""The `tower` text encoder."""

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
    """The frozen text tower of an image-text model, whose sentences lie in the space of the `frames` backbone."""

    fit_in_state_dict = True

    def __init__(self, *, model: str = DEFAULT_MODEL, pieces: bool = False) -> None:
        """Settings:

        model: an image-text model such as SigLIP or CLIP, on the Hugging Face Hub or in a folder.
        pieces: give a vector for each sub-word piece and special token, in place of each word.
        """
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
        probe = {name: torch.from_numpy(items[0])[None] for name, items in self.tokenize(["a"]).items()}
        text = self(probe)
        self.dim = text.words.shape[-1]
        if text.sentence.shape[-1] != self.dim:
            raise UserError(
                f"The words of {self.image_text.name} have {self.dim} dimensions and its sentences "
                f"{text.sentence.shape[-1]}, and a head needs them alike. Name another text.model."
            )

    def tokenize(self, sentences: Sequence[str]) -> dict[str, list[np.ndarray]]:
        """Tokenize whole sentences, as in the model's training, and match pieces to words by their offsets."""
        texts = [unicodedata.normalize("NFC", each).lower().replace("\u2019", "'") for each in sentences]
        split = [split_words(text) for text in texts]
        encoded = self.image_text.tokenize(texts, return_offsets_mapping=True)
        return piece_tokens(encoded["input_ids"], map(_word_ids, texts, split, encoded["offset_mapping"]), split)

    def forward(self, tokens: Mapping[str, Tensor]) -> Text:
        real = tokens["word_ids"] != 0
        states, sentence = self.image_text.encode_pieces(tokens["pieces"], real)
        if self.pieces:
            return Text(states * real[..., None], real, sentence)
        return Text(*word_vectors(states, tokens), sentence)


def _word_ids(text: str, words: Sequence[str], offsets: Sequence[tuple[int, int]]) -> list[int | None]:
    """Return, for each piece, the word that holds its first character, or None for a special token."""
    word_at: dict[int, int] = {}
    end = 0
    for number, word in enumerate(words):
        start = text.find(word, end)
        end = start + len(word)
        word_at |= dict.fromkeys(range(start, end), number)
    return [next((word_at[offset] for offset in range(*span) if offset in word_at), None) for span in offsets]
