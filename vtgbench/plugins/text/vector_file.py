"""Looks words up in a text file of vectors, without reading gigabytes of it each time."""

import codecs
from functools import cached_property
from pathlib import Path

import numpy as np

from vtgbench.api import UserError
from vtgbench.api.digests import file_digest
from vtgbench.io.cache import cache_path, cached_json


class VectorFile:
    """A file with a word and its numbers on each line, as Stanford publishes them. A word2vec header is skipped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            lines = [fields for _ in range(8) if len(fields := file.readline(2**20).split()) > 2]
        if not lines:
            raise UserError(f"{path} does not hold lines of a word and its numbers. Is it unzipped?")
        self.dim = len(lines[0]) - 1
        self._numbers(lines[0])

    def _numbers(self, fields: list[bytes]) -> np.ndarray:
        try:
            vector = np.array(fields[1:], np.float32)
            if len(vector) == self.dim and np.isfinite(vector).all():
                return vector
        except ValueError:
            pass
        word = fields[0][:40].decode(errors="replace")
        raise UserError(f"{self.path}: the line of {word!r} is not a word and {self.dim} finite numbers.")

    @cached_property
    def offsets(self) -> dict[str, int]:
        """The position in the file of each word's first line."""
        return cached_json(cache_path("vectors", f"{file_digest(self.path)}.json"), self._index)

    def _index(self) -> dict[str, int]:
        offsets: dict[str, int] = {}
        position = 0
        with self.path.open("rb") as file:
            for line in file:
                fields = line.removeprefix(codecs.BOM_UTF8).split(None, 2)
                # GloVe 840B has a few entries with a space inside, such as ". . .", which no word matches.
                if len(fields) == 3 and fields[1].lstrip(b"+-.")[:1].isdigit():
                    offsets.setdefault(fields[0].decode(errors="replace"), position)
                position += len(line)
        return offsets

    def vectors(self, words: list[str]) -> np.ndarray:
        """Read the vectors [len(words), dim] of words that are in `offsets`."""
        table = np.empty((len(words), self.dim), np.float32)
        with self.path.open("rb") as file:
            for index, word in enumerate(words):
                file.seek(self.offsets[word])
                table[index] = self._numbers(file.readline().split())
        return table
