"""Reads the list of words that a checkpoint's output layer stands for."""

import pickle
from collections import Counter
from pathlib import Path

from vtgbench.api import UserError
from vtgbench.api.files import read_text
from vtgbench.io.checkpoints import Inert


class _CountsOnly(pickle.Unpickler):
    """An unpickler that imports and calls nothing that the file names. All objects but the counts become `Inert`."""

    def find_class(self, module: str, name: str) -> type:
        return dict if (module, name) == ("collections", "Counter") else Inert


def read_word_list(path: Path) -> list[str]:
    """Read words, commonest first, from the authors' glove.pkl or from a text file with one on each line."""
    if path.suffix.lower() != ".pkl":
        words = read_text(path, 64).split()
        if not words or len(set(words)) < len(words):
            raise UserError(f"{path} should list different words, one on each line.")
        return words
    try:
        with path.open("rb") as file:
            return [str(word) for word, _ in Counter(_CountsOnly(file).load()["counter"]).most_common()]
    except Exception as error:
        raise UserError(f"Cannot read word counts from {path} ({error!r:.80}). Name the authors' glove.pkl.") from None
