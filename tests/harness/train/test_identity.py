"""Work is reused exactly when doing it again would give the same outcome."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import SMALL_PROTEGE, folder_of, predictions_of, same_weights, small

from vtgbench.harness.train.trainer import Trainer
from vtgbench.plugins.heads.blind import Prior
from vtgbench.plugins.tasks.moments import Moments
from vtgbench.registry.sources import source_digests

pytestmark = pytest.mark.usefixtures("own_modules")

HEAD = """
import torch
from vtgbench.api import Head, Prediction
from vtgbench.api.spans import masked_mean


class Mine(Head):
    def __init__(self, inputs):
        super().__init__(inputs)
        self.span = torch.nn.Linear(inputs.video_dim + inputs.text_dim, 2)

    def fit(self, examples, durations):
        self.shift = len(examples) / 100  # kept outside the weights

    def spans(self, batch):
        joined = torch.cat([masked_mean(batch.video, batch.video_mask), batch.text.sentence], 1)
        return (self.span(joined) + self.shift).sigmoid().sort(1).values

    def loss(self, batch, target):
        return (self.spans(batch) - target.window).abs().mean()

    def predict(self, batch):
        return Prediction(self.spans(batch)[:, None], torch.ones(len(batch.video), 1))
"""
TEXT = '''
import numpy as np
import torch
from pathlib import Path
from vtgbench.api import Text, TextEncoder, split_words
from vtgbench.api.spans import masked_mean


class Counts(TextEncoder):
    """Frozen: a random table in a buffer, and a vocabulary in a dict."""

    dim = 4

    def load(self):
        self.register_buffer("table", torch.randn(50, 4))

    def fit(self, sentences):
        self.ids = {word: n for n, word in enumerate(sorted({w for s in sentences for w in split_words(s)}), 2)}
        self.table *= len(sentences)

    def tokenize(self, sentences):
        return {"ids": [np.array([self.ids.get(word, 1) for word in split_words(s)]) for s in sentences]}

    def forward(self, tokens):
        with Path("encoded").open("a") as log:
            print(len(tokens["ids"]), file=log)
        mask = tokens["ids"] > 0
        words = self.table[tokens["ids"]] * mask[..., None]
        return Text(words, mask, masked_mean(words, mask))
'''
BACKBONE = """
import numpy as np
from pathlib import Path
from vtgbench.api import Backbone, Clips
from vtgbench.api.video import sample_frames


class Means(Backbone):
    def features(self, video):
        with Path("extracted").open("a") as log:
            print(video.id, file=log)
        values = np.array([frame.mean((0, 1)) for frame in sample_frames(video.path, 4, 8)])
        return Clips.evenly(values * 1, len(values) / 4)
"""


def edit(file, old, new):
    assert old in Path(file).read_text()
    Path(file).write_text(Path(file).read_text().replace(old, new))


def test_a_changed_head_is_judged_by_its_answers(cli, run, own):
    Path("mine.py").write_text(HEAD)
    settings = ["--plugin", "mine.py", *own.data, "head=mine", "train.epochs=1"]
    [trained] = run(*settings)
    again = ["evaluate", "--json", "run=runs", "device=cpu"]
    assert all(word in cli(*again, status=2).err for word in ("head=mine", "mine.py", "--plugin"))
    edit("mine.py", "    def loss(", "    # a comment\n    def  loss(")
    assert run(*settings) == [trained]
    edit("mine.py", "joined", "both")
    assert json.loads(cli(*again, "--plugin", "mine.py").out)[0]["metrics"] == trained["metrics"]
    edit("mine.py", "[:, None], torch", "[:, None] * 0.9, torch")
    assert "This code has changed: mine" in cli(*again, "--plugin", "mine.py", status=2).err
    assert run(*settings)[0]["digests"]["run"] != trained["digests"]["run"]


@pytest.mark.slow
def test_a_frozen_encoders_fitted_state_travels_and_its_text_is_encoded_once(cli, run, own):
    Path("counts.py").write_text(TEXT)
    settings = ["--plugin", "counts.py", *own.data, *small("emb", text=["text=counts"]), "train.epochs=1"]
    [first, _, other] = run(*settings, "train.lr=1e-3,2e-3") + run(*settings, "seed=1")
    sizes = list(map(int, Path("encoded").read_text().split()))
    assert sizes.count(max(sizes)) == 2  # the training sentences: once for each seed's table
    shutil.rmtree("cache")
    for result in (first, other):
        again = cli("evaluate", "--json", "--plugin", "counts.py", f"run={result['folder']}", "out=again", "device=cpu")
        stored = Path(json.loads(again.out)[0]["folder"], "predictions/test.jsonl").read_text()
        assert stored == (folder_of(result) / "predictions/test.jsonl").read_text()


def test_a_sweep_fits_the_baseline_once(run, own, monkeypatch):
    fits, fit = [], Prior.fit
    monkeypatch.setattr(Prior, "fit", lambda *arguments: fits.append(fit(*arguments)))
    assert all(result["baseline"] for result in run(*own.emb, "seed=0,1"))
    assert len(fits) == 1


@pytest.mark.slow
def test_changed_backbone_code_keeps_the_cache_only_if_a_video_agrees(cli, run, filmed):
    Path("means.py").write_text(BACKBONE)
    extract = ["extract", "--json", "--plugin", "means.py", "backbone=means", "videos=videos", "export=rows"]
    predict = ["predict", "--plugin", "means.py", "run=runs", "video=videos/v3.mp4", "query=a"]
    run("--plugin", "means.py", *filmed, "backbone=means", *small("emb"), "train.epochs=1", "train.select=last")
    answer = cli(*predict).out
    edit("means.py", "values * 1,", "1 * values,")
    Path("extracted").unlink()
    assert (json.loads(cli(*extract).out)["extracted"], Path("extracted").read_text()) == (0, "v0\n")
    assert cli(*predict).out == answer
    edit("means.py", "1 * values,", "2 * values,")
    assert "no longer gives the features" in cli(*predict, status=2).err
    assert "something other than" in cli(*extract, status=2).err
    assert json.loads(cli(*extract[:-1], "export=doubled").out)["extracted"] == 5
    np.testing.assert_array_equal(np.load("doubled/v1.npy"), 2 * np.load("rows/v1.npy"))
    edit("means.py", "2 * values,", "values * 1,")
    assert json.loads(cli(*extract).out)["extracted"] == 0


@pytest.mark.slow
def test_features_count_by_the_values_that_the_run_reads(run, own):
    def store(file, change=lambda values: values, **more):
        with h5py.File("new.h5", "w") as new:
            new.update({path.stem: change(np.load(path)) for path in Path("f").iterdir()} | more)
        Path("new.h5").replace(file)

    def digest(path):
        return run(*own.data[:4], f"backbone.path={path}", *own.emb[5:])[0]["digests"]["run"]

    store("shard.h5", unrelated=np.ones((3, 4)))
    with h5py.File("linked.h5", "w") as linked:
        linked.update({path.stem: h5py.ExternalLink("shard.h5", path.stem) for path in Path("f").iterdir()})
    assert digest("f") == digest("shard.h5") == digest("linked.h5")
    store("shard.h5", lambda values: -values)
    assert digest("linked.h5") != digest("f")


def test_a_folder_that_a_setting_names_counts_by_content(run, own):
    Path("mine.py").write_text(
        "from pathlib import Path\n" + HEAD.replace("self, inputs)", "self, inputs, *, more: Path)")
    )
    Path("a").mkdir()
    Path("a/words.txt").write_text("one")
    shutil.copytree("a", "b")

    def digest(folder):
        return run("--plugin", "mine.py", *own.data, "head=mine", f"head.more={folder}", "train.epochs=1")[0][
            "digests"
        ]["run"]

    assert digest("a") == digest("b")
    Path("b/words.txt").write_text("two")
    assert digest("a") != digest("b")


@pytest.mark.slow
def test_pretrain_warms_the_cache_of_run(cli, own, monkeypatch):
    backbone = [*own.data[:3], *SMALL_PROTEGE, "backbone.base=features", "backbone.base.path=f", "device=cpu"]
    [encoder] = json.loads(cli("pretrain", "--json", *backbone).out)
    done = cli("run", "--json", *backbone, *small("emb"), "train.epochs=1")
    assert "Pre-training protege" not in done.err
    assert json.loads(done.out)[0]["pretraining"]["digest"] == encoder["digest"]


@pytest.mark.slow
def test_standardising_undoes_any_dimensions_scale(run, own):
    [plain] = run(*own.emb)
    for path in Path("f").iterdir():
        np.save(path, np.load(path) * np.float32([2**-20, 1, 1, 2**20]))
    [scaled] = run(*own.emb)
    assert plain["digests"]["run"] != scaled["digests"]["run"]
    assert predictions_of(plain, "test") == predictions_of(scaled, "test")


def test_rows_too_coarse_for_the_moments_are_refused(cli, own, monkeypatch):
    monkeypatch.delattr(Trainer, "fit")
    error = cli("run", *own.emb, "features.max_rows=1", status=2).err
    assert "the best possible mIoU is 25.0. Raise features.max_rows" in error  # five seconds of twenty
    pooling = [*own.data, "head=2d-tan", "text=learned", "head.clips=2", "head.rows=2"]
    assert "the head's own number of rows" in cli("run", *pooling, status=2).err
    assert not list(Path().glob("runs/*"))


@pytest.mark.slow
def test_epoch_by_epoch_is_the_same_as_all_at_once(run, own, monkeypatch):
    [whole] = run(*own.data, *small("emb"), "train.epochs=2", "train.select=last")

    def stepped(trainer):
        for _ in range(2):
            before = np.random.get_state()[1].copy()
            trainer.run_epoch()
            assert (np.random.get_state()[1] == before).all()
            np.random.random(1000)
        return trainer.history

    monkeypatch.setattr(Trainer, "fit", stepped)
    assert same_weights(whole, run(*own.data, *small("emb"), "train.epochs=2", "train.select=last", "out=b")[0])


def test_the_tasks_code_counts(run, own, monkeypatch):
    modules = [name.rpartition(".")[2] for name in source_digests(Moments)]
    assert {"moments", "moment_decoding", "moment_metrics", "windows"} <= set(modules)
    [before] = run(*own.data[:3], "head=prior")
    monkeypatch.setattr("vtgbench.harness.train.spec.source_digest", lambda task: "edited")
    assert run(*own.data[:3], "head=prior")[0]["digests"]["run"] != before["digests"]["run"]


def test_a_head_that_cannot_answer_the_probe_works_until_its_code_changes(cli, run, own):
    Path("mine.py").write_text(HEAD.replace("masked_mean(batch.video, batch.video_mask)", "batch.video[:, 19]"))
    edit("mine.py", "        joined =", "        assert batch.video.shape[1] == 20\n        joined =")
    [trained] = run("--plugin", "mine.py", *own.data, "head=mine", "train.epochs=1")
    again = ["evaluate", "--json", "--plugin", "mine.py", "run=runs", "device=cpu", "out=again"]
    assert json.loads(cli(*again).out)[0]["metrics"] == trained["metrics"]
    edit("mine.py", "joined", "both")
    assert "This code has changed: mine" in cli(*again, status=2).err
