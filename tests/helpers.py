"""Reading what a run leaves behind."""

import json
from pathlib import Path

from safetensors.torch import load_file


def folder_of(result):
    [folder] = Path(result["settings"]["out"]).glob(f"*/*_{result['digests']['run'][:12]}")
    return folder


def weights_of(result):
    return load_file(folder_of(result) / "model.safetensors")


def same_weights(a, b):
    a, b = weights_of(a), weights_of(b)
    return a.keys() == b.keys() and all(a[name].equal(b[name]) for name in a)


def predictions_of(result, split="test-trivial"):
    lines = (folder_of(result) / "predictions" / f"{split}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]
