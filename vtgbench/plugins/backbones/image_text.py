"""A Hugging Face image-text model, such as SigLIP or CLIP, that embeds frames and texts in one space."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import torch
from torch import Tensor
from torch.nn import functional

from vtgbench.api import UserError
from vtgbench.api.files import read_json
from vtgbench.api.video import Framing
from vtgbench.nn.hub import load_model, loading, model_digest, model_folder

DEFAULT_MODEL = "google/siglip-base-patch16-224"
PILLOW_BILINEAR = 2
TEXT_BATCH = 64
ADVICE = "Name a model of the kind of SigLIP or CLIP."


class ImageText:
    """An image-text model. Making one costs nothing, `check` finds the files, and `load` reads the weights."""

    def __init__(self, name: str = DEFAULT_MODEL) -> None:
        self.name = name

    @cached_property
    def folder(self) -> Path:
        """The model's folder. It is fetched on first use."""
        return model_folder(self.name, torch_weights=True)

    @cached_property
    def digest(self) -> str:
        """What identifies the model. Two embeddings can be compared only if their models' digests are equal."""
        return model_digest(self.folder)

    @property
    def label(self) -> str:
        """The model's short name, for tables."""
        return Path(self.name).name

    def check(self) -> None:
        """Raise a `UserError` unless the model is there and has both towers."""
        config = read_json(self.folder / "config.json")
        if not (isinstance(config, dict) and {"text_config", "vision_config"} <= config.keys()):
            raise UserError(f"{self.name} is not an image-text model: it lacks one of the two towers. {ADVICE}")

    @cached_property
    def _preprocessor(self) -> dict[str, Any]:
        alone, joint = self.folder / "preprocessor_config.json", self.folder / "processor_config.json"
        found = None
        if alone.exists():
            found = read_json(alone)
        elif joint.exists():
            found = read_json(joint).get("image_processor")
        if not (found and {"size", "image_mean", "image_std"} <= found.keys()):
            raise UserError(f"{self.name} needs a {alone.name} with a size, a mean and a deviation. {ADVICE}")
        return found

    @cached_property
    def framing(self) -> Framing:
        """How the model's own image processor sizes a picture."""
        config = self._preprocessor
        size, crop = (_side(config.get(key)) for key in ("size", "crop_size"))
        if size is None:
            raise UserError(f"{self.name} takes no square pictures of a fixed size. {ADVICE}")
        style: Literal["BILINEAR", "BICUBIC"] = "BILINEAR" if config.get("resample") == PILLOW_BILINEAR else "BICUBIC"
        if crop and config.get("do_center_crop", True):
            return Framing(crop, max(size, crop), style)
        return Framing(size, None, style)

    def load(
        self,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
        only: Literal["image", "text"] | None = None,
    ) -> Self:
        """Load the frozen model, or `only` one of its towers, and return this object."""
        self.check()
        model = load_model(self.name, self.folder)
        if not all(hasattr(model, f"get_{tower}_features") for tower in ([only] if only else ["image", "text"])):
            raise UserError(f"{self.name} cannot embed a picture or a text by itself. {ADVICE}")
        if only:
            setattr(model, "vision_model" if only == "text" else "text_model", None)
        self.model = model.requires_grad_(False).eval().to(device, dtype)
        if only != "text":
            statistics = [self._preprocessor["image_mean"], self._preprocessor["image_std"]]
            self._mean, self._std = 255 * torch.tensor(statistics, device=device)
        return self

    def embed_frames(self, frames: Tensor) -> Tensor:
        """Embed uint8 frames [B, side, side, 3], sized by `framing`, as [B, D] of unit length."""
        pixels = (frames.to(self.model.device) - self._mean) / self._std
        output = self.model.get_image_features(pixel_values=pixels.permute(0, 3, 1, 2).to(self.model.dtype))
        return functional.normalize(output.pooler_output.float(), dim=-1)

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Embed texts as [len(texts), D] of unit length."""
        parts = []
        for start in range(0, len(texts), TEXT_BATCH):
            encoded = self.tokenize(
                texts[start : start + TEXT_BATCH], padding=True, return_attention_mask=True, return_tensors="pt"
            ).to(self.model.device)
            parts.append(self.encode_pieces(encoded["input_ids"], encoded["attention_mask"].bool())[1])
        return functional.normalize(torch.cat(parts).float(), dim=-1)

    @cached_property
    def tokenizer(self) -> Any:
        """The model's tokenizer, padding on the right."""
        with loading(self.name) as transformers:
            # tokenizer.json gives each piece's offset in the text, and spares SigLIP the sentencepiece package.
            whole = (self.folder / "tokenizer.json").exists()
            kind = transformers.PreTrainedTokenizerFast if whole else transformers.AutoTokenizer
            tokenizer = kind.from_pretrained(self.folder, padding_side="right", trust_remote_code=False)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise UserError(f"{self.name} has no tokenizer files. Save the tokenizer beside the model.")
        return tokenizer

    def tokenize(self, texts: Sequence[str], **options: Any) -> Any:
        """Tokenize texts in lower case, which these models are trained on, and cut them to the model's context."""
        context = self.model.config.text_config.max_position_embeddings
        return self.tokenizer([text.lower() for text in texts], truncation=True, max_length=context, **options)

    def encode_pieces(self, pieces: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Return the last hidden states [B, P, H] of `pieces` [B, P], and the unnormalised embedding [B, D]."""
        padding, length = self.tokenizer.pad_token_id or 0, pieces.shape[1]
        pieces = pieces.masked_fill(~real, padding)
        if self.model.config.model_type.startswith("siglip"):
            # SigLIP is trained with unmasked padding to its full context, and reads its last position.
            context = self.model.config.text_config.max_position_embeddings
            output = self.model.get_text_features(functional.pad(pieces, (0, context - length), value=padding))
        else:
            output = self.model.get_text_features(input_ids=pieces, attention_mask=real.long())
        return output.last_hidden_state[:, :length], output.pooler_output


def _side(size: Any) -> int | None:
    if isinstance(size, dict):
        return size.get("shortest_edge") or (size.get("height") if size.get("height") == size.get("width") else None)
    return size
