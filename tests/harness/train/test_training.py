"""The optimiser, shared operations, and graph replay."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SMALL, losses, same_weights, small, without_draws

from vtgbench.api import Group, Training
from vtgbench.api.spans import length_mask, nearest_cell
from vtgbench.harness.train import graphs, trainer
from vtgbench.harness.train.optimiser import Optimiser
from vtgbench.nn.layers import dropout
from vtgbench.nn.recurrent import Bidirectional


def test_legacy_adamw_is_the_one_of_transformers_4():
    settings = Training(optimizer="adamw-legacy", lr=0.1, eps=1e-2, weight_decay=0.3, schedule="linear", clip_norm=1)
    a, b = torch.nn.Parameter(torch.tensor([1.0])), torch.nn.Parameter(torch.tensor([-2.0]))
    optimiser = Optimiser([Group([a]), Group([b], decay=False, lr=0.01)], settings, torch.device("cpu"))
    p, m, v = np.array([1.0, -2.0]), 0, 0
    for t in range(1, 7):
        optimiser.set_step(t - 1, 6)
        optimiser.update((a * a + 0.1 * b * b).sum())
        g = 2 * p * [1, 0.1]
        g = g * min(1, 1 / np.linalg.norm(g))
        m, v, lr = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g, np.array([0.1, 0.01]) * (1 - (t - 1) / 6)
        p = p - lr * math.sqrt(1 - 0.999**t) / (1 - 0.9**t) * m / (np.sqrt(v) + 1e-2)
        p = p - lr * [0.3, 0] * p
        assert [a.item(), b.item()] == pytest.approx(p, abs=1e-5)


def test_dropout_drops_at_its_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    values = dropout(torch.ones(100_001, 4), 0.2)
    assert (values == 0).float().mean(0).tolist() == pytest.approx([0.2] * 4, abs=0.005)
    assert values.unique().tolist() == pytest.approx([0, 1.25], abs=1e-4)
    assert abs(torch.corrcoef(values.T) - torch.eye(4)).max() < 0.015


def test_the_bilstm_respects_lengths():
    torch.manual_seed(0)
    lstm, rows = Bidirectional(torch.nn.LSTM, 3, 4), torch.randn(2, 6, 3)
    padded = lstm(rows, length_mask(torch.tensor([6, 4]), 6))
    torch.testing.assert_close(padded[1, :4, 4:], lstm.backwards(rows[1, :4].flip(0))[0].flip(0))
    assert not padded[1, 4:].any()


def test_the_nearest_cell_has_the_highest_iou_of_all():
    rng = np.random.default_rng(0)
    spans = np.vstack([np.sort(rng.random((500, 2))), [[0, 1], [0.5, 1], [0.999, 1], [0, 0.001]]])
    lengths = rng.integers(1, 20, len(spans))
    cells = nearest_cell(torch.tensor(spans), torch.tensor(lengths)).tolist()
    for (start, end), n, cell in zip(spans, lengths, cells, strict=True):
        overlaps = {
            (i, j): (min(end, (j + 1) / n) - max(start, i / n)) / (max(end, (j + 1) / n) - min(start, i / n))
            for i in range(n)
            for j in range(i, n)
        }
        assert overlaps[tuple(cell)] == pytest.approx(max(overlaps.values()))


@pytest.fixture
def as_if_graphed(monkeypatch):
    """Takes the graph path as far as a CPU can: the check on the meta device, and padding to buckets."""
    setup, shapes = trainer.Trainer.__init__, set()

    def graphed(self, *arguments):
        setup(self, *arguments)
        self.graphed = self.model.graph_safe

    def replay(step):
        return lambda tensors: (shapes.add(tensors["video"].shape[1:]), step(tensors))

    monkeypatch.setattr(trainer.Trainer, "__init__", graphed)
    monkeypatch.setattr(trainer, "CUDAGraphStep", replay)
    return shapes


@pytest.mark.slow
@pytest.mark.parametrize("text", ["learned", "glove", "roberta"])
def test_the_built_in_models_read_nothing_back_to_the_host(run, tiny, tiny_roberta, as_if_graphed, text):
    Path("v.txt").write_text("a 1 2\nperson 3 4\nit 5 6\n. 7 8\n")
    option = {"learned": "text.dim=8", "glove": "text.vectors=v.txt", "roberta": f"text.model={tiny_roberta}"}[text]
    run(*tiny.protege, "head=emb,gprank", "head.width=16", f"text={text}", option, "train.epochs=1")
    assert {dim for _, dim in as_if_graphed} == {6, 16}  # both pre-training and the heads took that path


@pytest.mark.slow
@pytest.mark.parametrize("head", SMALL)
def test_every_head_is_graph_safe_and_indifferent_to_buckets(run, tiny, request, head):
    settings = [*tiny.data, *small(head, tiny), "train.epochs=1", "train.batch_size=8"]
    settings += without_draws(head)
    request.getfixturevalue("same_hidden_words")
    [tight] = run(*settings)
    shapes = request.getfixturevalue("as_if_graphed")
    [padded] = run(*settings, "out=padded")
    assert len(shapes) == 1
    assert losses(padded) == pytest.approx(losses(tight), rel=1e-3)


def test_a_false_claim_of_graph_safety_is_caught(cli, tiny, seen, as_if_graphed, monkeypatch):
    monkeypatch.setattr("toy_models.Naive.graph_safe", True)
    assert "declare graph_safe" in cli("run", *tiny.data, "head=naive", "device=cpu", status=2).err


class Recording:
    """Stands in for the GPU. Its "graph" is a direct call, with the fault that a real one might have."""

    generator, fault, replays = torch.default_generator, None, 0

    def call(self, work):
        work()

    def capture(self, work):
        if self.fault == "capture":
            raise RuntimeError("operation not permitted")

        def replay():
            Recording.replays += 1
            for _ in range({"idle": 0, "twice": 2}.get(self.fault, 1)):
                work()

        return replay


@pytest.mark.slow
@pytest.mark.parametrize("fault", [None, "capture", "idle", "twice"])
def test_a_graph_is_used_only_if_it_repeats_a_direct_step(cli, tiny, as_if_graphed, monkeypatch, fault):
    settings = ["run", "--json", "device=cpu", *tiny.data, *small("psvl", tiny), "train.epochs=2", "train.batch_size=8"]
    [direct] = json.loads(cli(*settings).out)
    monkeypatch.setattr(trainer, "CUDAGraphStep", graphs.CUDAGraphStep)
    monkeypatch.setattr(graphs, "Cuda", Recording)
    monkeypatch.setattr(Recording, "fault", fault)
    monkeypatch.setattr(Recording, "replays", 0)
    replayed = cli(*settings, "out=replayed")
    assert same_weights(json.loads(replayed.out)[0], direct)
    assert ("without further CUDA graphs" in replayed.err, Recording.replays > 1) == (bool(fault), not fault)
