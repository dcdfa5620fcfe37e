"""Every command on a GPU. Where there is none, they run in a second process on the pretend one of `mock_gpu`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from films import image_text_model, noise, write
from helpers import SMALL, SUPPORT, folder_of, losses, predictions_of, small, weights_of, without_draws

from vtgbench.api.video import Framing
from vtgbench.harness.train import callbacks, graphs
from vtgbench.plugins.backbones.swin.backbone import SwinT
from vtgbench.plugins.backbones.swin.network import Size

PRETENDING = "mock_gpu" in sys.modules
NO_GRAPHS = "without further CUDA graphs"


@pytest.fixture
def on_gpu(cli):
    def call(command, *settings):
        said = cli(command, "--json", "device=cuda", *settings)
        assert NO_GRAPHS not in said.err
        return json.loads(said.out)

    return call


@pytest.fixture
def captured(monkeypatch):
    """The kinds of model whose steps became graphs."""
    add, heads = graphs.CUDAGraphStep._add, []

    def noting(self, *arguments):
        add(self, *arguments)
        heads.extend([type(self.step.model.head).__name__] * bool(self.graphs))

    monkeypatch.setattr(graphs.CUDAGraphStep, "_add", noting)
    return heads


class TestTraining:
    __test__ = PRETENDING or torch.cuda.is_available()

    @pytest.mark.parametrize("head", SMALL)
    def test_replay_equals_direct_steps_across_epochs_and_a_resume(
        self, cli, run, on_gpu, tiny, head, same_hidden_words, captured, monkeypatch
    ):
        tiny.write("train", dict(list(tiny.read("train").items())[:6]))
        settings = [*tiny.data, *small(head, tiny), *without_draws(head), "baseline=none", "score.bootstrap=0"]
        settings += [
            "train.epochs=4",
            "train.select=last",
            "train.batch_size=6",
            "train.warmup_steps=2",
            "train.lr=3e-3",
        ]
        settings += ["train.eps=1e-4"]  # or Adam would magnify rounding errors where a gradient is zero
        [direct] = on_gpu("run", *settings, "train.graph=false", "out=direct")

        def interrupt(self, record, seconds):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(callbacks.ProgressLog, "on_epoch_end", interrupt)
            cli("run", "device=cuda", *settings, status=130)
        captured.clear()
        [replayed] = on_gpu("run", *settings)
        assert captured
        assert "resuming after epoch 1" in (folder_of(replayed) / "log.txt").read_text()
        assert losses(replayed) == pytest.approx(losses(direct), rel=1e-4 if PRETENDING else 1e-2)
        torch.testing.assert_close(weights_of(replayed), weights_of(direct), atol=5e-3, rtol=0)
        [on_cpu] = run(*settings, "out=cpu")
        assert losses(direct) == pytest.approx(losses(on_cpu), rel=1e-2)

    @pytest.mark.parametrize(("head", "more"), [("cpl", []), ("moment-detr", []), ("vslnet", ["memory_gb=1e-9"])])
    def test_graphs_with_dropout_and_selection(self, on_gpu, tiny, captured, head, more):
        [result] = on_gpu("run", *tiny.data, *small(head), *more, "train.epochs=2", "train.batch_size=18")
        assert captured
        assert result["metrics"]["test-trivial"]["queries"] == 12

    def test_pre_training_and_a_language_model_that_trains(self, on_gpu, tiny, tiny_roberta, captured):
        pretraining = [
            "backbone.text=roberta",
            f"backbone.text.model={tiny_roberta}",
            "backbone.pretrain.batch_size=9",
        ]
        settings = [setting for setting in tiny.protege if setting != "backbone.text=learned"]
        head = small("gprank", text=[f"text.model={tiny_roberta}"])
        on_gpu("run", *settings, *pretraining, "backbone.layers=1", *head, "train.epochs=1", "train.batch_size=12")
        assert set(captured) == {"ProtegeModel", "GPRank"}


class TestVideo:
    __test__ = TestTraining.__test__

    @pytest.fixture
    def swin(self, torchvision, monkeypatch):
        monkeypatch.setattr(SwinT, "size", Size(8, (2, 2), (1, 2)))
        monkeypatch.setattr(SwinT, "framing", Framing(56))
        monkeypatch.setattr(SwinT, "gpu_batch", 2)
        torch.save(SwinT.size.build().state_dict(), "w.pth")
        return ["backbone=swin-t", "backbone.weights=w.pth"]

    @pytest.fixture
    def frames(self):
        image_text_model(Path("model"), "siglip")
        return ["backbone=frames", "backbone.model=model"]

    @pytest.mark.parametrize("backbone", ["swin", "frames"])
    def test_features_are_the_cpus(self, cli, on_gpu, backbone, request, monkeypatch):
        settings = [*request.getfixturevalue(backbone), f"videos={write('a.mp4', range(50), pictures=noise(50))}"]
        on_gpu("extract", *settings, "export=gpu")
        monkeypatch.setenv("VTGBENCH_CACHE", "another")
        cli("extract", "device=cpu", *settings, "export=cpu")
        rows = [torch.from_numpy(np.load(f"{device}/a.npy")).float() for device in ("gpu", "cpu")]
        assert torch.cosine_similarity(*rows).min() > 0.999

    @pytest.mark.parametrize(
        "model",
        [
            "head=prior",
            "backbone=frames backbone.model=model head=similarity",
            "backbone=protege backbone.base=pixels backbone.text=learned backbone.width=8 backbone.pretrain.epochs=1"
            " head=2d-tan head.width=8 head.clips=8 head.layers=1 text=learned train.epochs=1",
            "backbone=pixels head=psvl head.width=8 features.max_rows=8 train.drop_last=false text=learned"
            " head.pseudo.detector=model head.pseudo.verbs=0 train.epochs=1",
        ],
        ids=["blind", "similarity", "protege", "psvl"],
    )
    def test_predict_repeats_the_runs_answer(self, on_gpu, filmed, model):
        image_text_model(Path("model"), "siglip")
        [result] = on_gpu("run", *filmed, *model.split(), "train.select=last")
        row = predictions_of(result, "test")[1]
        found = on_gpu("predict", "run=runs", "video=videos/v3.mp4", f"query={row['query']}", "plot=a.png")
        best = found["moments"][0]
        assert [best["start"], best["end"]] == pytest.approx(row["pred_relevant_windows"][0][:2], abs=1e-2)

    def test_a_streamed_corpus(self, on_gpu, corpus):
        [record] = on_gpu("pretrain", *(setting for setting in corpus if setting != "device=cpu"))
        assert (record["videos"], len(record["epochs"])) == (20, 2)


@pytest.mark.slow
@pytest.mark.skipif(TestTraining.__test__, reason="they run in this process")
@pytest.mark.parametrize("group", ["TestTraining", "TestVideo"])
def test_on_a_pretend_gpu(group):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "mock_gpu", f"{__file__}::{group}"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(SUPPORT), *sys.path])}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
