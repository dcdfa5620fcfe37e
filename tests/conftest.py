import json
import os
import string
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import SITE, SMALL_PROTEGE, small

from vtgbench.cli import main

REAL_DATA = os.environ.get("VTGBENCH_DATA") and Path(os.environ["VTGBENCH_DATA"]).absolute()
VERBS = ("opens", "closes", "throws", "washes")


def pytest_configure(config):
    """Workers share the cores. Set before they start, the limit holds alike for them and for their subprocesses."""
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's folders, or leaves anything in them."""
    monkeypatch.setenv("VTGBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("VTGBENCH_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # which also stops every download
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def own_modules(tmp_path, monkeypatch):
    """Each test's files are forgotten after it, as they would be with its process."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def real_data(monkeypatch):
    if not REAL_DATA:
        pytest.skip("VTGBENCH_DATA is not set")
    monkeypatch.setenv("VTGBENCH_DATA", str(REAL_DATA))
    return REAL_DATA


@pytest.fixture
def cli(capsys):
    def call(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert code == status, err
        return SimpleNamespace(out=out, err=err)

    return call


@pytest.fixture
def run(cli):
    """`vtgbench run --json`, on the CPU."""
    return lambda *settings: json.loads(cli("run", "--json", "device=cpu", *settings).out)


@pytest.fixture
def score(cli):
    return lambda *settings: json.loads(cli("score", "--json", *settings).out)


@pytest.fixture
def seen(monkeypatch):
    """Installs the toy plugins, and returns their record of what they were given."""
    monkeypatch.syspath_prepend(SITE)
    import toy_models

    toy_models.SEEN.clear()
    return toy_models.SEEN


class Tiny:
    """A small dataset in Charades-CG's layout, with features in which each moment's verb is planted."""

    def __init__(self, folder):
        self.root, self.features = folder / "data" / "charades-cg", folder / "planted"
        self.root.mkdir(parents=True)
        self.features.mkdir()
        rng = np.random.default_rng(0)
        for split, size in {"train": 30, "test_trivial": 6, "novel_composition": 3, "novel_word": 2}.items():
            self.write(split, {f"{split}{number}": self._video(f"{split}{number}", rng) for number in range(size)})
        self.data = ["data=charades-cg", "backbone=features", f"backbone.path={self.features}"]
        self.small = ["head.width=16", "head.heads=2", "features.min_rows=1", "text=learned", "text.dim=8"]
        self.protege = [
            *("data=charades-cg", "backbone=protege", "backbone.base=features", f"backbone.base.path={self.features}"),
            *("backbone.text=learned", "backbone.width=16", "backbone.max_clips=12", "backbone.pretrain.epochs=2"),
        ]

    def _video(self, name, rng):
        seconds = int(rng.integers(14, 22))
        values = rng.normal(0, 0.1, (seconds, 6)).astype(np.float32)
        record = {"duration": seconds, "timestamps": [], "sentences": []}
        for start, verb in zip((int(rng.integers(3)), int(rng.integers(7, 10))), rng.permutation(4)[:2], strict=True):
            values[start : start + 4, verb] += 1
            record["timestamps"].append([start, start + 4])
            record["sentences"].append(f"a person {VERBS[verb]} it{' again' * (start % 2)}.")
        np.save(self.features / f"{name}.npy", values)
        return record

    def read(self, split):
        return json.loads((self.root / f"{split}.json").read_text())

    def write(self, split, records):
        (self.root / f"{split}.json").write_text(json.dumps(records))


@pytest.fixture
def tiny(tmp_path):
    return Tiny(tmp_path)


class Own:
    """A user's own tables, and features in the folder f: videos of 20 s, each with one marked moment of 5 s."""

    data = ("data=files", "data.train=train.csv", "data.test=test.csv", "backbone=features", "backbone.path=f")
    emb = (*data, *small("emb"), "train.epochs=1")

    def __init__(self):
        Path("f").mkdir()
        self.write("train", [f"train{number}" for number in range(20)])
        self.write("test", [f"test{number}" for number in range(6)])

    def write(self, table, videos, features=True):
        lines = ["video,start,end,query,duration"]
        for name in videos:
            rng = np.random.default_rng(list(name.encode()))
            start, values = rng.integers(15), rng.normal(0, 0.1, (20, 4)).astype(np.float32)
            values[start : start + 5, 0] += 1
            lines.append(f"{name},{start},{start + 5},a light is on{' a' * (start % 8)},20")
            if features:
                np.save(f"f/{name}.npy", values)
        Path(f"{table}.csv").write_text("\n".join(lines))


@pytest.fixture
def own():
    return Own()


@pytest.fixture(scope="session")
def tiny_roberta(tmp_path_factory):
    """A random two-layer RoBERTa whose pieces are single characters."""
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("models") / "tiny-roberta"
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "\u0120", *string.ascii_lowercase, *string.digits, ".", ","]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    transformers.RobertaTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    transformers.RobertaModel(transformers.RobertaConfig(vocab_size=len(pieces), **sizes)).save_pretrained(folder)
    return folder


@pytest.fixture
def same_hidden_words(monkeypatch):
    """Draws depend on the padded shape, so these take their place."""
    import torch

    noise = lambda like: torch.arange(like.shape[1], device=like.device).sin()  # noqa: E731
    monkeypatch.setattr("vtgbench.plugins.heads.reconstruction.trunk.gumbel", noise)


@pytest.fixture
def filmed():
    from films import noise, write

    Path("videos").mkdir()
    for split, numbers in {"train": (0, 1, 2), "test": (3, 4)}.items():
        rows = ["video,start,end,query"]
        for number in numbers:
            write(f"videos/v{number}.mp4", range(30 + 7 * number), pictures=noise(60, number))
            rows += [f'v{number},0,1.5,"a door, red, opens"', f"v{number},1,3,the cup falls"]
        Path(f"{split}.csv").write_text("\n".join(rows))
    return ["data=files", "data.train=train.csv", "data.test=test.csv"]


@pytest.fixture
def corpus(tiny):
    """Twenty narrated videos in HowTo100M's layout, as features with no video files."""
    root, rng, captions = Path("data/howto100m"), np.random.default_rng(0), {}
    (root / "rows").mkdir(parents=True)
    for number in range(20):
        np.save(root / "rows" / f"clip{number}.npy", rng.normal(size=(int(rng.integers(6, 30)), 6)).astype("f4"))
        words = [f"{verb} it" for verb in rng.choice(["open", "close", "wash"], 3)]
        captions[f"clip{number}"] = {"start": [0, 2, 4], "end": [2.5, 4.5, 6], "text": words}
    (root / "caption.json").write_text(json.dumps(captions))
    return [
        "data=howto100m",
        "backbone.base=features",
        f"backbone.base.path={root}/rows",
        "backbone.base.rate=1",
        *SMALL_PROTEGE,
        "device=cpu",
    ]


@pytest.fixture
def torchvision():
    try:
        return pytest.importorskip("torchvision", exc_type=ImportError)
    except RuntimeError:
        pytest.skip("torchvision is built for another torch")
