"""Small videos whose frames carry their index, and a tiny image-text model."""

import json
import string
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

STEP = 6  # grey levels from one frame to the next
FAST = {
    "libx265": {"x265-params": "log-level=none:pools=none"},
    "libvpx-vp9": {"cpu-used": "8"},
    "libsvtav1": {"preset": "12", "svtav1-params": "lp=1"},
}


def write(path, times, codec="libx264", *, pictures=None, rotation=0, sound=0, encoder=None, **options):
    """Frame k is shown from times[k], in tenths of a second, and has the grey level 6 k. `sound` is in seconds."""
    pixels = "gray" if codec == "gif" else "yuv420p"
    with av.open(str(path), "w", options=options) as container:
        if times:
            stream = container.add_stream(codec, 10, encoder or FAST.get(codec), width=96, height=64, pix_fmt=pixels)
            if rotation:
                stream.set_display_rotation(rotation)
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        for index, time in enumerate(times):
            picture = np.full((64, 96, 3), STEP * index % 256, np.uint8) if pictures is None else pictures[index]
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 10)
            container.mux(stream.encode(frame))
        if times:
            container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(audio.encode(silence))
            container.mux(audio.encode())
    return Path(path)


def noise(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 8, 12, 3), np.uint8).repeat(8, 1).repeat(8, 2)


def image_text_model(folder, kind, seed=0):
    """A random CLIP or SigLIP whose pieces are single letters, saved as the published ones are."""
    import tokenizers
    import torch
    import transformers

    pieces = ["<s>", "<unk>", *string.ascii_lowercase, ".", ",", "</s>"]
    end = len(pieces) - 1
    core = tokenizers.Tokenizer(tokenizers.models.BPE({x: k for k, x in enumerate(pieces)}, [], unk_token="<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    core.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A </s>" if kind == "clip" else "$A </s>", special_tokens=[("<s>", 0), ("</s>", end)]
    )
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="</s>").save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    text = sizes | {"vocab_size": len(pieces), "max_position_embeddings": 40}
    text |= {"bos_token_id": 0, "eos_token_id": end, "pad_token_id": end}
    towers = {"text_config": text, "vision_config": sizes | {"image_size": 16, "patch_size": 8}}
    preparation = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4], "resample": 3}
    torch.manual_seed(seed)
    if kind == "clip":
        model = transformers.CLIPModel(transformers.CLIPConfig(**towers, projection_dim=16))
        preparation |= {"size": 16, "crop_size": 16, "do_center_crop": True}
    else:
        model = transformers.SiglipModel(transformers.SiglipConfig(**towers))
        preparation |= {"size": {"height": 16, "width": 16}}
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(preparation))
    return model.eval()
