"""The Swin backbones: their network, and the three kinds of weights."""

import argparse
import hashlib
from pathlib import Path

import numpy as np
import pytest
import torch
from films import STEP, write
from safetensors.torch import save_file

from vtgbench.api import UserError, Video
from vtgbench.api.video import Framing
from vtgbench.plugins.backbones.swin import weights
from vtgbench.plugins.backbones.swin.backbone import SwinB, SwinT
from vtgbench.plugins.backbones.swin.network import MEAN, STD, ClipEncoder, Size

CPU = torch.device("cpu")


class Small(SwinT):
    size = Size(8, (2, 2), (1, 2))
    framing = Framing(56)


def shaken(model):
    """A fresh model has zero biases and a flat position table, which would hide mistakes."""
    torch.manual_seed(0)
    for parameter in model.requires_grad_(False).parameters():
        parameter.add_(0.3 * torch.randn_like(parameter))
    return model.eval()


def normalised(clips):
    return ((clips - torch.tensor(MEAN)) / torch.tensor(STD)).movedim(-1, 1)


def published(size, last_norm):
    """The keys and shapes that the model classes of Video-Swin-Transformer (`norm`) and mmaction2 (`norm3`) save."""
    shapes = {}

    def layer(name, *shape):
        shapes.update({f"{name}.weight": shape, f"{name}.bias": shape[:1]})

    layer("patch_embed.proj", size.width, 3, 2, 4, 4)
    layer("patch_embed.norm", size.width)
    for stage, (depth, heads) in enumerate(zip(size.depths, size.heads, strict=True)):
        width = size.width * 2**stage
        for block in (f"layers.{stage}.blocks.{number}" for number in range(depth)):
            layer(f"{block}.norm1", width)
            shapes[f"{block}.attn.relative_position_bias_table"] = (2535, heads)
            shapes[f"{block}.attn.relative_position_index"] = (392, 392)
            layer(f"{block}.attn.qkv", 3 * width, width)
            layer(f"{block}.attn.proj", width, width)
            layer(f"{block}.norm2", width)
            layer(f"{block}.mlp.fc1", 4 * width, width)
            layer(f"{block}.mlp.fc2", width, 4 * width)
        if stage < len(size.depths) - 1:
            shapes[f"layers.{stage}.downsample.reduction.weight"] = (2 * width, 4 * width)
            layer(f"layers.{stage}.downsample.norm", 4 * width)
    layer(last_norm, width)
    shapes = {f"backbone.{key}": shape for key, shape in shapes.items()}
    layer("cls_head.fc_cls", 600, width)
    return {key: torch.tensor(float(number)).expand(shape) for number, (key, shape) in enumerate(shapes.items())}


def test_the_fused_network_equals_torchvisions(torchvision):
    model = shaken(Small.size.build())
    clips = torch.randint(256, (2, 32, 56, 56, 3), dtype=torch.uint8)
    expected = model(normalised(clips))
    torch.testing.assert_close(ClipEncoder(model)(clips), expected, atol=1e-5, rtol=0)


def test_the_inflated_model_equals_the_2d_one_on_a_still_clip(torchvision):
    timm = pytest.importorskip("timm")
    sizes = {"embed_dim": 8, "depths": (2, 2), "num_heads": (1, 2)}
    flat = shaken(timm.models.SwinTransformer(img_size=56, **sizes))
    Path("flat").mkdir()
    Path("flat/config.json").write_text("{}")
    save_file(flat.state_dict(), "flat/model.safetensors")
    backbone = Small(weights="imagenet")
    backbone.imagenet = "flat"
    picture = torch.randint(256, (1, 56, 56, 3), dtype=torch.uint8)
    expected = flat.forward_features(normalised(picture)).mean((1, 2))
    found = backbone.network(CPU)(picture[:, None].expand(-1, 32, -1, -1, -1))
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
    assert backbone.detail() == "ImageNet-inflated"


@pytest.mark.parametrize(("kind", "builder"), [(SwinT, "swin3d_t"), (SwinB, "swin3d_b")])
@pytest.mark.parametrize("last_norm", ["norm", "norm3"])
def test_published_layouts_fill_torchvisions_model(torchvision, kind, builder, last_norm):
    from mmengine.logging import HistoryBuffer

    state = published(kind.size, last_norm)
    extras = {"meta": {"options": argparse.Namespace(a=1)}, "message_hub": {"loss": HistoryBuffer([1.0], [1])}}
    torch.save({"state_dict": state, **extras}, "k600.pth")
    with torch.device("meta"):
        wanted = getattr(torchvision.models.video, builder)().state_dict()
    wanted = {key: value for key, value in wanted.items() if not key.startswith("head.")}
    found = weights.read_weights(Path("k600.pth"), wanted, inflate=False)
    for ours, theirs in {
        "features.4.5.mlp.3.bias": "layers.2.blocks.5.mlp.fc2.bias",
        "features.2.1.norm2.weight": "layers.1.blocks.1.norm2.weight",
        "features.3.reduction.weight": "layers.1.downsample.reduction.weight",
        "norm.bias": f"{last_norm}.bias",
    }.items():
        assert found[ours].equal(state[f"backbone.{theirs}"])
    assert kind.kinetics in {Path(each.url).name for each in torchvision.models.get_model_weights(builder)}


def test_weights_that_do_not_fit_are_refused(torchvision):
    state = published(Small.size, "norm")
    cases = {
        "is \\[16, 3, 2, 4, 4\\]": published(Size(16, (2, 2), (1, 2)), "norm"),
        "also has features.2.2": published(Size(8, (2, 4), (1, 2)), "norm"),
        "lacks norm.bias": {key: value for key, value in state.items() if key != "backbone.norm.bias"},
        "not a whole checkpoint": [1, 2],
    }
    for reason, stored in cases.items():
        torch.save(stored, "w.pth")
        with pytest.raises(UserError, match=reason):
            Small(weights=Path("w.pth")).network(CPU)


def test_a_checkpoint_runs_no_code():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    torch.save({"state_dict": {"a": torch.ones(1)}, "meta": Trap()}, "w.pth")
    with pytest.raises(UserError, match="not a whole checkpoint"):
        weights.read_weights(Path("w.pth"), {"a": torch.zeros(1)}, inflate=False)
    assert not Path("ran").exists()


def test_clips_have_the_papers_geometry(torchvision):
    path = write("a.mp4", range(25))
    first, last = SwinT().decode(path)
    assert first.shape == (32, 224, 224, 3)
    shown = [round(frame.mean() / STEP) for frame in (*first, *last)]
    assert shown == [min(k * 10 // 15, 24) for k in range(64)]
    torch.save(shaken(Small.size.build()).state_dict(), "w.pth")
    full, half = (Small(weights=Path("w.pth"), precision=x).features(Video("a", 2.5, path)) for x in ("auto", "bf16"))
    np.testing.assert_allclose(full.spans, [[0, 64 / 30], [64 / 30, 128 / 30]])
    cosines = torch.cosine_similarity(*(torch.from_numpy(x.values).float() for x in (full, half)))
    assert cosines.min() > 0.999
    assert not np.array_equal(full.values, half.values)


def test_weights_that_cannot_be_had_are_an_error(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    videos = f"videos={write('a.mp4', range(5))}"
    for setting, words in [("kinetics400", "swin3d_t-7615ae03.pth"), ("imagenet", "timm/"), ("k.pth", "not a file")]:
        assert words in cli("extract", "backbone=swin-t", f"backbone.weights={setting}", videos, status=2).err


def test_kinetics_weights_are_fetched_and_checked(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(weights, "KINETICS_ADDRESS", tmp_path.as_uri())
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    right, wrong = f"m-{hashlib.sha256(b'weights').hexdigest()[:8]}.pth", "m-00000000.pth"
    for name in (right, wrong):
        Path(name).write_bytes(b"weights")
    with pytest.raises(UserError, match="invalid hash"):
        weights.kinetics_file(wrong)
    assert [file.name for file in weights.kinetics_file(right).parent.iterdir()] == [right]
