"""The `glove` text encoder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from vtgbench.api import Download, Text, TextEncoder, UserError, split_words
from vtgbench.api.digests import file_digest
from vtgbench.api.files import data_folder
from vtgbench.api.spans import masked_mean
from vtgbench.plugins.text.vector_file import VectorFile

STANDARD = "glove.840B.300d.txt"
ADDRESS = "https://nlp.stanford.edu/data/glove.840B.300d.zip"
UNKNOWN = 1  # 0 is padding
MIN_KNOWN_SHARE = 0.5


def _default_file() -> Path:
    """Return the only file of vectors in the data folder, or else the standard one."""
    folder = data_folder() / "glove"
    files = sorted(folder.glob("*d.txt"))
    return files[0] if len(files) == 1 else folder / STANDARD


class GloVe(TextEncoder):
    """Frozen GloVe word vectors (Pennington et al., EMNLP 2014). A sentence's vector is the mean of its words'."""

    graph_safe = True
    fit_in_state_dict = True
    table: Tensor

    def __init__(self, *, vectors: Path | None = None, unknown: Literal["trained", "zero"] = "trained") -> None:
        """Settings:

        vectors: a text file with a word and its numbers on each line. By default, the one in the data folder.
        unknown: whether the one vector for all unknown words is trained or stays zero.
        """
        super().__init__()
        self.trains_unknown = unknown == "trained"
        self.path = vectors or _default_file()
        self.ids: dict[str, int] = {}

    def check(self) -> None:
        if not self.path.is_file():
            raise UserError(
                f"GloVe's vectors are missing: {self.path}. Run `vtgbench fetch text=glove` (2 GB), "
                f"unzip {ADDRESS} to there, "
                "or name a file with text.vectors=FILE."
            )
        VectorFile(self.path)

    def downloads(self) -> list[Download]:
        return [Download(ADDRESS, self.path, unzip=True)] if self.path.name == STANDARD else []

    def fingerprint(self) -> dict[str, Any]:
        return {"vectors": file_digest(self.path)}

    def detail(self) -> str:
        return self.path.stem.removeprefix("glove.")

    def load(self) -> None:
        self.file = VectorFile(self.path)
        self.dim = self.file.dim
        self.unknown = nn.Parameter(torch.zeros(1, self.dim), self.trains_unknown)
        if self.trains_unknown:
            nn.init.xavier_uniform_(self.unknown)
        self.register_buffer("table", torch.zeros(UNKNOWN + 1, self.dim), persistent=False)

    def fit(self, sentences: Sequence[str]) -> None:
        known = [word in self.file.offsets for sentence in sentences for word in split_words(sentence)]
        if known and (share := np.mean(known)) < MIN_KNOWN_SHARE:
            raise UserError(
                f"{self.path} has vectors for only {share:.0%} of the words in the training sentences. "
                "Name another file with text.vectors=, or use text=learned."
            )

    def tokenize(self, sentences: Sequence[str]) -> dict[str, list[np.ndarray]]:
        """Return word ids. The table grows by the words that are new to it, which changes no other word's vector."""
        split = [split_words(sentence) for sentence in sentences]
        new = sorted({word for words in split for word in words if word in self.file.offsets} - self.ids.keys())
        self.ids |= {word: index for index, word in enumerate(new, len(self.table))}
        self.table = torch.cat([self.table, torch.from_numpy(self.file.vectors(new)).to(self.table)])
        return {"ids": [np.array([self.ids.get(word, UNKNOWN) for word in words]) for words in split]}

    def forward(self, tokens: Mapping[str, Tensor]) -> Text:
        ids = tokens["ids"]
        words = torch.where(ids[..., None] == UNKNOWN, self.unknown, nn.functional.embedding(ids, self.table))
        return Text(words, ids > 0, masked_mean(words, ids > 0))
