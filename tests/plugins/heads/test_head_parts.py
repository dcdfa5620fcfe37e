"""The parts of heads that a comparison with recorded values does not reach."""

import itertools
import os
import pickle
from collections import Counter
from pathlib import Path

import emb_case
import head_cases as case
import numpy as np
import pytest
import torch
from head_subjects import SUBJECTS
from test_parity import recorded

from vtgbench.api import Corpus, Detection, Target, Video
from vtgbench.api.spans import iou, length_mask
from vtgbench.nn.attention import key_bias
from vtgbench.nn.detr.losses import saliency_pairs, set_losses
from vtgbench.nn.detr.matching import match
from vtgbench.plugins.heads.psvl.events import atomic_edges, composite_events
from vtgbench.plugins.heads.psvl.localiser import CrossModalBlock
from vtgbench.plugins.heads.psvl.nouns import read_detections
from vtgbench.plugins.heads.psvl.supervision import PSEUDO_PREFIX, Pseudo, PseudoSupervision
from vtgbench.plugins.heads.reconstruction.transformer import RecordedDropout
from vtgbench.plugins.heads.reconstruction.word_list import read_word_list
from vtgbench.plugins.heads.tan.adjacent import AdjacentNetwork
from vtgbench.plugins.heads.tan.moments import MomentMap


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def cpl(tmp_path):
    return SUBJECTS["cpl"].load(recorded("cpl")[0], tmp_path).head


def test_mended_ends_reduce_to_cross_entropy_while_no_proposal_qualifies():
    head, batch = emb_case.head(), emb_case.batch()
    plain = sum(
        torch.nn.functional.cross_entropy(head.frames(batch).logits[:, i], emb_case.LABELS[:, i]) for i in (0, 1)
    )
    assert head.loss(batch, emb_case.target(0.0))["bound"] < plain - 0.1
    head.authors_ends = False
    torch.testing.assert_close(head.loss(batch, emb_case.target(0.0))["bound"], plain)


@pytest.mark.parametrize(("kernel", "layers"), [(1, 1), (3, 2), (7, 2), (11, 1)])
def test_tiled_convolutions_equal_the_padded_square(kernel, layers):
    cells = MomentMap(32, 4, convolve=False).cells
    network, moments = AdjacentNetwork(cells, 4, kernel, layers), torch.randn(2, len(cells), 4)
    x, mask = torch.zeros(2, 4, 32, 32), torch.zeros(1, 1, 32, 32)
    x[:, :, *cells.T], mask[:, :, *cells.T] = moments.mT, 1
    for place, layer in enumerate(network.layers):
        padding, weights = 0 if place else layers * (kernel // 2), layer.convolution
        counts = torch.conv2d(mask, torch.ones(1, 1, kernel, kernel), padding=padding)
        mask = (counts > 0).float()
        x = torch.conv2d(x, weights.weight, weights.bias, padding=padding).relu() * mask / counts.clamp(min=1)
    torch.testing.assert_close(network(moments), x[:, :, *cells.T].mT, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("clips", "valid"), [(16, 136), (64, 1104), (128, 2548)])
def test_a_pooled_moment_is_the_maximum_over_its_clips(clips, valid):
    moments, rows = MomentMap(clips, 3, convolve=False), torch.randn(1, clips, 3)
    assert len(moments.cells) == valid
    assert moments(rows)[0].equal(torch.stack([rows[0, i : j + 1].amax(0) for i, j in moments.cells]))


def test_cpl_runs_its_best_proposal_again_under_the_same_dropout(cpl):
    x, dropout, chosen = cpl.project(case.annotated(cpl)), RecordedDropout(0.3), torch.tensor([7, 0, 3, 3, 5])
    weights = cpl.propose(x)[1].transpose(0, 1)
    first = cpl.nll(x, weights, dropout.record)[chosen, range(5)]
    again, fresh = cpl.nll(x, weights[chosen, range(5)].expand(2, -1, -1), dropout.replay(chosen))
    torch.testing.assert_close(again, first)
    assert (fresh - first).abs().min() > 1e-4


def test_a_third_of_the_words_are_hidden_and_content_words_e_times_as_often(cpl):
    batch, hidden = case.annotated(cpl), []
    for _ in range(400):
        x = cpl.train().project(batch)
        hidden.append((x.words != x.masked_words).any(-1))
    assert {tuple(each.sum(1).tolist()) for each in hidden} == {(1, 2, 1, 1, 1)}
    start, article, *content = torch.stack(hidden)[:, 0, :5].float().mean(0).tolist()  # a person opens doors
    assert (start, article) == (0, pytest.approx(1 / (1 + 3 * np.e), abs=0.04))
    assert content == pytest.approx([np.e / (1 + 3 * np.e)] * 3, abs=0.07)


@pytest.mark.parametrize("voters", ["all", "near-best"])
@torch.no_grad()
def test_voting_moves_only_the_winner(cpl, voters):
    batch = case.annotated(cpl)
    ranked = cpl.predict(batch).spans
    cpl.vote, cpl.voters, winners = True, voters, []
    for spans, voted in zip(ranked, cpl.predict(batch).spans, strict=True):
        votes = [sum(iou(a, b) * (1 if voters == "all" else iou(spans[0], b)) for b in spans) for a in spans]
        winners.append(int(np.argmax(votes)))
        assert voted.equal(spans[[winners[-1], *(i for i in range(8) if i != winners[-1])]])
    assert any(winners)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_the_authors_word_file_is_read_without_running_it():
    stored = {"id2vec": [np.zeros(3), Trap()], "counter": Counter({"a": 2, "door": 5, "the": 2})}
    Path("glove.pkl").write_bytes(pickle.dumps(stored))
    assert read_word_list(Path("glove.pkl")) == ["door", "a", "the"]
    assert not Path("sprung").exists()


def test_matching_finds_the_cheapest_assignment():
    costs, mask = torch.randn(40, 6, 4), torch.rand(40, 4) < 0.7
    for cost, real, pairs in zip(costs, mask, match(costs, mask), strict=True):
        windows = real.nonzero()[:, 0].tolist()
        least = min(
            float(cost[list(queries), windows].sum()) for queries in itertools.permutations(range(6), len(windows))
        )
        assert pairs.sum(0).equal(real.long())
        assert pairs.sum(1).max() <= 1
        assert cost[pairs].sum().item() == pytest.approx(least, abs=1e-5)


def test_five_of_many_windows_are_matched_and_none_is_padding():
    windows = torch.tensor([[0.4, 0.6]]).repeat(2, 25, 1) * length_mask(torch.tensor([25, 2]), 25)[..., None]
    terms = set_losses(
        torch.tensor([0.5, 0.2]).expand(1, 2, 10, 2), torch.zeros(1, 2, 10, 2), windows, windows[..., 1] > 0
    )
    assert terms["span"] == pytest.approx(0, abs=1e-6)
    assert terms["class"] == pytest.approx(4 * np.log(2) * (7 + 0.1 * 13) / 20)


def test_saliency_pairs_are_a_hard_one_and_a_drawn_one():
    ratings = torch.tensor([[0.0, 0, 3, 1, 4, 0, 0, 0, 0, 0]]).repeat(200, 1)
    windows, clock = torch.tensor([[[0.25, 0.625], [0, 0]]]).repeat(200, 1, 1), torch.zeros(())
    high, low = saliency_pairs(
        Target(clock, clock, windows, windows[..., 1] > 0, ratings), length_mask(torch.full([200], 8), 10)
    )
    assert [set(rows.tolist()) for rows in (*high.T, *low.T)] == [{4}, {2, 3, 4}, {3}, {0, 1, 5, 6, 7}]


@pytest.mark.parametrize(("length", "memory_length"), [(9, 4), (4, 9)])
def test_psvls_rearranged_block_equals_its_formula(length, memory_length):
    block, x, memory = CrossModalBlock(6), torch.randn(2, length, 6), torch.randn(2, memory_length, 6)
    for parameter in block.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    mask = length_mask(torch.tensor([memory_length, 2]), memory_length)
    attended = block.attention(x, memory, memory, key_bias(mask))
    torch.testing.assert_close(block(x, memory, mask), x + block.norm(block.convolution(attended.mT)).mT.relu())


def scenes(*lengths):
    rng = np.random.default_rng(0)
    return np.repeat(rng.normal(size=(len(lengths), 32)), lengths, axis=0) + rng.normal(0, 0.2, (sum(lengths), 32))


def test_events_follow_the_changes_of_scene():
    assert atomic_edges(scenes(8, 18, 14), 3).tolist() == [0, 0.2, 0.65, 1]
    assert composite_events(np.array([0, 0.1, 0.65, 1]), (0.15, 0.85)) == [(0, 0.65), (0.1, 0.65), (0.65, 1)]
    assert composite_events(atomic_edges(scenes(1), 5), (0.15, 0.85)) == [(0, 1)]


def test_a_pseudo_query_has_its_events_nouns_and_their_verbs():
    Path("corpus.txt").write_text("A man opens the doors.\nShe is drinking from a cup.\nDogs bark.\n")
    seen = [Detection(1, "door", 0.9), Detection(2, "hat", 0.1), Detection(7, "cups", 0.8)]
    corpus = Corpus([Video("v", 10)], [], lambda _: scenes(10, 10), lambda _: 20, lambda _: seen)
    made = PseudoSupervision(Pseudo(clusters=2, nouns=1, detector=None, verb_corpus=Path("corpus.txt")))
    queries = {query.windows: query.text for query in made.examples(corpus, np.random.default_rng(0))}
    assert queries == {((0, 5),): f"{PSEUDO_PREFIX}open door", ((5, 10),): f"{PSEUDO_PREFIX}drink cup"}
    assert made.reduce("The tall person is putting books on a shelf.") == ["put", "person", "book", "shelf"]
    assert made.reduce("person playing games drinks it, sitting on shelves") == [
        "play",
        "sit",
        "person",
        "game",
        "drink",
        "shelf",
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("d.csv", "\ufeffVideo;Time (s);Object;Confidence\r\nv_a.mp4;1,5;door;0,25\r\n"),
        ("d.jsonl", '{"video": "a", "time": "0:01.5", "label": "door", "score": 0.25}\n'),
    ],
)
def test_detections_are_read_as_people_save_them(name, text):
    Path(name).write_text(text, encoding="utf-8")
    assert read_detections(Path(name)) == {"a": [Detection(1.5, "door", 0.25)]}
