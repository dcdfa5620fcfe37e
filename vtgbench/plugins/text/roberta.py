"""RoBERTa, or any Hugging Face encoder, with its sub-word vectors averaged per word."""

import inspect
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
from vtgbench.api.hub import model_digest, model_folder
from vtgbench.api.layers import key_bias

MAX_PIECES = 256
SPECIAL = -1
# These accept a ready attention bias. Given a plain mask, transformers reads it on the host.
TAKE_BIAS = ("roberta", "xlm-roberta", "bert")


class RoBERTa(TextEncoder):
    def __init__(
        self, *, model: str = "FacebookAI/roberta-base", finetune: bool = True, lr: Positive = 5e-6, layers: Count = 1
    ) -> None:
        """The output is the sum of the last `layers` layers."""
        super().__init__()
        self.name, self.finetune, self.lr, self.layers = model, finetune, lr, layers

    @cached_property
    def folder(self) -> Path:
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
        import transformers  # takes seconds, which a finished run is spared

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder, add_prefix_space=True)
            config = transformers.AutoConfig.from_pretrained(self.folder)
            kind = transformers.MODEL_MAPPING[type(config)]
            options = {"add_pooling_layer": False} if "add_pooling_layer" in inspect.signature(kind).parameters else {}
            options["use_kernels"] = False  # or transformers may fetch code from the Hub and run it
            self.model, report = kind.from_pretrained(
                self.folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **options
            )
        except Exception as error:
            raise UserError(f"Cannot load the text model {self.name}: {str(error).splitlines()[0]}") from error
        if missing := sorted(report["missing_keys"]):
            raise UserError(f"{self.name} lacks {len(missing)} weights, such as {missing[0]}. Get it again.")
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise UserError(f"{self.name} has no tokenizer files. Save the tokenizer beside the model.")
        self.model.requires_grad_(self.finetune)
        self.dim, self.graph_safe = config.hidden_size, config.model_type in TAKE_BIAS
        self.max_pieces = min(MAX_PIECES, getattr(config, "max_position_embeddings", MAX_PIECES) - 2)

    def parameter_groups(self) -> list[Group]:
        return [replace(group, lr=self.lr) for group in super().parameter_groups()]

    def tokenize(self, sentences: Sequence[str]) -> dict[str, list[np.ndarray]]:
        """`owner` is a piece's word, counted from 1; `words` counts them off."""
        split = [split_words(sentence) for sentence in sentences]
        encoded = self.tokenizer(split, is_split_into_words=True, truncation=True, max_length=self.max_pieces)
        owners = ([SPECIAL if word is None else word + 1 for word in encoded.word_ids(i)] for i in range(len(split)))
        return {
            "pieces": [np.array(ids) for ids in encoded["input_ids"]],
            "owner": [np.array(owner) for owner in owners],
            "words": [np.arange(1, len(words) + 1) for words in split],
        }

    def forward(self, tokens: Mapping[str, Tensor]) -> Text:
        owner, numbers = tokens["owner"], tokens["words"]
        real, mask = owner != 0, numbers > 0
        pieces = tokens["pieces"].masked_fill(~real, self.tokenizer.pad_token_id or 0)
        attention = key_bias(real) if self.graph_safe else real.long()
        output = self.model(input_ids=pieces, attention_mask=attention, output_hidden_states=self.layers > 1)
        states = (
            torch.stack(output.hidden_states[-self.layers :]).sum(0) if self.layers > 1 else output.last_hidden_state
        )
        belongs = ((owner[:, None] == numbers[..., None]) & mask[..., None]).to(states.dtype)  # [B, L, pieces]
        return Text(belongs @ states / belongs.sum(-1, keepdim=True).clamp(min=1), mask, states[:, 0])
