"""Turns sentences into columns of tokens, or of vectors if the text encoder is frozen."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from vtgbench.api import Text
from vtgbench.api.digests import digest
from vtgbench.harness.data.ragged import Ragged, chunks
from vtgbench.harness.data.table_file import stored_table
from vtgbench.harness.model.module import Model
from vtgbench.harness.runtime import Runtime
from vtgbench.io.progress import progress

ENCODE_BATCH = 128
LEAST_CACHED = 4  # sentences; a single query is not worth a file

Columns = dict[str, Ragged]


def text_columns(texts: Sequence[str], model: Model, runtime: Runtime) -> Columns:
    """Return one sequence for each text in each column. Each distinct sentence is tokenised and encoded once."""
    assert model.encoder is not None
    rewritten = {text: model.head.rewrite(text) for text in dict.fromkeys(texts)}
    sentences = sorted(set(rewritten.values()), key=lambda sentence: (len(sentence), sentence))
    tokens = {name: Ragged.of(items, runtime) for name, items in model.encoder.tokenize(sentences).items()}
    if model.tunes_text:
        columns = {f"tokens.{name}": column for name, column in tokens.items()}
    else:
        columns = _encoded(sentences, tokens, model, runtime)
    columns |= {f"extras.{name}": Ragged.of(x, runtime) for name, x in model.head.annotate(sentences).items()}
    place = {sentence: index for index, sentence in enumerate(sentences)}
    index = np.array([place[rewritten[text]] for text in texts])
    return {name: column.view(index) for name, column in columns.items()}


@torch.no_grad()
def _encoded(sentences: Sequence[str], tokens: Columns, model: Model, runtime: Runtime) -> Columns:
    """The cache keeps the vectors, so the runs of a sweep encode them once between them."""
    encoder, every = model.encoder, np.arange(len(sentences))
    assert encoder is not None
    encoder.eval()

    def encode(index: np.ndarray) -> Text:
        return encoder({name: column.stage(index)()[0] for name, column in tokens.items()})

    def sequences() -> Iterator[Tensor]:
        """Each sentence's own vector, and then its words'."""
        for index in progress(chunks(every, ENCODE_BATCH), "Encoding sentences", "batch"):
            text = encode(index)
            both = torch.cat([text.sentence[:, None], text.words], dim=1).cpu().half()
            yield from (vectors[: 1 + n] for vectors, n in zip(both, text.mask.sum(1).tolist(), strict=True))

    key = None
    if model.text_identity is not None and len(sentences) >= LEAST_CACHED:
        # One sentence's output stands for whatever state the encoder keeps outside its tensors.
        state = [*model.weights("encoder.").values(), *(x.values for x in tokens.values()), encode(every[-1:]).words]
        key = digest([model.text_identity, list(sentences), _content(state)])
    table = stored_table(key, sequences(), runtime)
    return {"words": table.view(every, 1, table.lengths - 1), "sentence": table.view(every, 0, np.ones_like(every))}


def _content(tensors: Iterable[Tensor]) -> list[str]:
    return [hashlib.sha256(x.cpu().contiguous().flatten().view(torch.uint8).numpy().data).hexdigest() for x in tensors]
