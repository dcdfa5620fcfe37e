"""The `roberta` text encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vtgbench.api import Count, Group, Positive, Text, TextEncoder, UserError, split_words
from vtgbench.api.files import read_json
from vtgbench.nn.attention import key_bias
from vtgbench.nn.hub import load_model, loading, model_digest, model_folder
from vtgbench.plugins.text.pieces import piece_tokens, word_vectors

MAX_PIECES = 256
# These accept a ready attention bias. Given a plain mask, transformers reads it on the host.
TAKE_BIAS = ("roberta", "xlm-roberta", "bert")


class RoBERTa(TextEncoder):
    """RoBERTa (Liu et al., 2019) or another Hugging Face encoder, with its sub-word vectors averaged per word."""

    fit_in_state_dict = True

    def __init__(
        self, *, model: str = "FacebookAI/roberta-base", finetune: bool = True, lr: Positive = 5e-6, layers: Count = 1
    ) -> None:
        """Settings:

        model: a name on the Hugging Face Hub, or a folder.
        finetune, lr: whether it is trained with the head, and at which learning rate.
        layers: the output is the sum of this many last layers.
        """
        super().__init__()
        self.name, self.finetune, self.lr, self.layers = model, finetune, lr, layers

    @cached_property
    def folder(self) -> Path:
        """The model's folder. It is fetched on first use."""
        return model_folder(self.name)

    def check(self) -> None:
        depth = read_json(self.folder / "config.json").get("num_hidden_layers", self.layers)
        if self.layers > depth:
            raise UserError(f"The last {self.layers} layers cannot be summed: {self.name} has {depth}.")

    def fingerprint(self) -> dict[str, Any]:
        return {"files": model_digest(self.folder)}

    def detail(self) -> str:
        return f"{Path(self.name).name}, {'fine-tuned' if self.finetune else 'frozen'}"

    def load(self) -> None:
        with loading(self.name) as transformers:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                self.folder, add_prefix_space=True, trust_remote_code=False
            )
        self.model = load_model(self.name, self.folder)
        config = self.model.config
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise UserError(f"{self.name} has no tokenizer files. Save the tokenizer beside the model.")
        self.model.requires_grad_(self.finetune)
        self.dim, self.graph_safe = config.hidden_size, config.model_type in TAKE_BIAS
        self.max_pieces = min(MAX_PIECES, getattr(config, "max_position_embeddings", MAX_PIECES) - 2)

    def parameter_groups(self) -> list[Group]:
        return [replace(group, lr=self.lr) for group in super().parameter_groups()]

    def tokenize(self, sentences: Sequence[str]) -> dict[str, list[np.ndarray]]:
        split = [split_words(sentence) for sentence in sentences]
        encoded = self.tokenizer(split, is_split_into_words=True, truncation=True, max_length=self.max_pieces)
        return piece_tokens(encoded["input_ids"], map(encoded.word_ids, range(len(split))), split)

    def forward(self, tokens: Mapping[str, Tensor]) -> Text:
        real = tokens["word_ids"] != 0
        pieces = tokens["pieces"].masked_fill(~real, self.tokenizer.pad_token_id or 0)
        attention = key_bias(real) if self.graph_safe else real.long()
        output = self.model(input_ids=pieces, attention_mask=attention, output_hidden_states=self.layers > 1)
        states = output.last_hidden_state
        if self.layers > 1:
            states = torch.stack(output.hidden_states[-self.layers :]).sum(0)
        return Text(*word_vectors(states, tokens), states[:, 0])
