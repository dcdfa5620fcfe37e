from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity, normalize

from vtgbench.api import Corpus, Inputs, Query, Video
from vtgbench.api.spans import length_mask
from vtgbench.plugins.backbones.protege.encoders import Architecture
from vtgbench.plugins.backbones.protege.grid import Grid
from vtgbench.plugins.backbones.protege.model import Objective, ProtegeModel
from vtgbench.plugins.backbones.protege.sampling import clean, sample_queries

LENGTHS, LABELS = [9, 5, 2, 1], [(2, 6), (0, 0), (0, 1), (0, 0)]


def literal(clips, queries, noise, scale, tau):
    """The grid and the four losses, one proposal at a time."""
    grids, ce, dist, intra, pooled = [], [], [], [], []
    for z, q, gumbel, length, (start, end) in zip(clips, queries, noise, LENGTHS, LABELS, strict=True):
        cells = [(s, e) for s in range(length) for e in range(s, length)]
        proposals = torch.stack([z[s : e + 1].mean(0) for s, e in cells])
        f = cosine_similarity(proposals, q[None])
        grids.append(f)
        ce.append(-torch.log(torch.exp(scale * f[cells.index((start, end))]) / torch.exp(scale * f).sum()))
        d = torch.tensor([abs(start - s) + abs(end - e) for s, e in cells]).float()
        wanted = 1 - 2 * (d - d.min()) / (d.max() - d.min()) if len(cells) > 1 else torch.ones(1)
        dist.append((f - wanted).abs().mean())
        order = f.argsort(descending=True)
        best, worst = (cosine_similarity(proposals[part].mean(0), q, dim=0) for part in (order[:3], order[-3:]))
        intra.append(-torch.log(torch.exp(best / tau) / (torch.exp(best / tau) + torch.exp(worst / tau))))
        weights = torch.softmax(scale * f + torch.stack([gumbel[cell] for cell in cells]), 0)
        pooled.append((weights[:, None] * proposals).mean(0))
    similarity = torch.exp(normalize(queries) @ normalize(torch.stack(pooled)).T / tau)
    inter = -torch.log(similarity.diagonal() / similarity.sum(1))
    return torch.cat(grids), [torch.stack(list(terms)).mean() for terms in (ce, dist, inter, intra)]


@pytest.mark.parametrize(("scale", "tau"), [(1.0, 1.0), (10.0, 0.1)])
def test_grid_and_losses_match_the_literal_equations(scale, tau):
    torch.manual_seed(0)
    clips, queries = torch.randn(4, 10, 6, requires_grad=True), torch.randn(4, 6, requires_grad=True)
    noise, labels = torch.randn(4, 10, 10), torch.tensor(LABELS)
    scores, expected = literal(clips, queries, noise, scale, tau)
    grid = Grid(clips, length_mask(torch.tensor(LENGTHS), 10), queries)
    torch.testing.assert_close(grid.scores[grid.valid], scores)
    losses = [
        grid.cross_entropy(labels, scale),
        grid.distance(labels),
        grid.inter_video(noise, scale, tau),
        grid.intra_video(3, tau),
    ]
    for ours, theirs in zip(losses, expected, strict=True):
        torch.testing.assert_close(ours, theirs)
        a, b = (torch.autograd.grad(loss, (clips, queries), retain_graph=True) for loss in (ours, theirs))
        torch.testing.assert_close(a, b, atol=1e-5, rtol=1e-4)


def test_samples_are_runs_of_subtitles_inside_a_window_on_the_clip_grid():
    video = Video("v", 300.0)
    lines = [Query(n, "v", f"w{n}", ((10.0 * n, 10.0 * n + 12),)) for n in range(28)]
    corpus = Corpus([video, Video("silent", 5.0)], lines[::-1], None, lambda _: 150)
    rng, counts, sizes = np.random.default_rng(0), set(), set()
    for _ in range(400):
        [query] = sample_queries(corpus, rng, max_clips=60, max_seconds=50)
        numbers = [int(word[1:]) for word in query.text.split()]
        assert numbers == list(range(numbers[0], numbers[-1] + 1))
        assert query.windows == ((10 * numbers[0], 10 * numbers[-1] + 12),)
        (start, end), (first, stop) = query.windows[0], query.crop
        assert 0 <= first <= start < end <= stop <= 300
        assert first % 2 == stop % 2 == 0
        counts.add(len(numbers))
        sizes.add((stop - first) / 2)
    assert counts == {1, 2, 3, 4}  # five would last 52 s
    assert (min(sizes) < 12, max(sizes)) == (True, 60)


def test_a_subtitle_longer_than_the_window_is_cut_to_it():
    corpus = Corpus([Video("v", 100.0)], [Query(0, "v", "long", ((10.0, 90.0),))], None, lambda _: 100)
    [query] = sample_queries(corpus, np.random.default_rng(0), max_clips=20, max_seconds=50)
    assert query.windows[0] == query.crop == (10, 30)


def test_text_is_cleaned():
    assert clean("She pours the CAFÉ, into a mug!") == "pours cafe into mug"
    assert clean("打开门") == "打开门"


@pytest.mark.parametrize("stride", [8, 4, 3])
@torch.no_grad()
def test_extraction_averages_sliding_windows_whatever_the_padding(stride):
    torch.manual_seed(0)
    model = ProtegeModel(Inputs(5, 5), Architecture(8, 2, 2, 0.1, 8, centre=True), Objective(), 50).eval()
    lengths = [21, 16, 9, 3]
    mask = length_mask(torch.tensor(lengths), 27)
    video = torch.randn(4, 27, 5) * mask[..., None]
    ours = model.encode(video, mask, stride)
    for b, length in enumerate(lengths):
        total, count = torch.zeros(length, 8), torch.zeros(length, 1)
        for start in range(0, length, stride):
            part = slice(start, min(start + 8, length))
            total[part] += model.video_encoder(video[None, b, part], mask[None, b, part])[0]
            count[part] += 1
            if part.stop == length:
                break
        torch.testing.assert_close(ours[b, :length], total / count)


@pytest.mark.slow
def test_it_is_pretrained_once_and_tables_say_on_what(cli, run, tiny):
    settings = [*tiny.protege, *tiny.small, "head=emb,gprank", "train.epochs=1", "seed=0,1"]
    first = cli("run", *settings)
    assert first.err.count("Pre-training") == 1
    label = "protege (planted features, pre-trained on charades-cg train)"
    assert label in Path("runs/leaderboard.md").read_text()
    assert "Pre-training" not in cli("run", *settings[:-1], "out=elsewhere", "backbone.stride=5").err
    longer = [setting.replace("pretrain.epochs=2", "pretrain.epochs=3") for setting in settings[:-1]]
    assert len(run(*longer)[0]["pretraining"]["epochs"]) == 3


@pytest.mark.slow
def test_pretraining_sees_no_held_out_or_test_video(run, tiny, monkeypatch):
    shown, examples = set(), ProtegeModel.examples

    def spy(self, corpus, rng):
        shown.update(video.id for video in corpus.videos)
        shown.update(query.video for query in corpus.queries)
        return examples(self, corpus, rng)

    monkeypatch.setattr(ProtegeModel, "examples", spy)
    [result] = run(*tiny.protege, *tiny.small, "head=emb", "train.epochs=1")
    assert shown < tiny.read("train").keys()
    assert len(shown) == result["training"]["videos"] == 27


def test_a_corpus_that_holds_test_videos_is_refused(cli, tiny):
    other = tiny.root.with_name("charades-cd")
    other.mkdir()
    for split in ("train", "val", "test_iid", "test_ood"):
        (other / f"charades_{split}.json").write_text((tiny.root / "novel_word.json").read_text())
    error = cli("run", *tiny.protege, *tiny.small, "head=emb", "backbone.corpus=charades-cd", status=2).err
    assert "would see 2 test videos" in error
    assert "novel_word0" in error


@pytest.mark.slow
def test_a_weak_head_on_timestamp_pretraining_is_listed_as_using_timestamps(run, tiny, seen):
    assert run(*tiny.data, "head=twophase", "train.epochs=1")[0]["supervision"] == "weak"
    assert run(*tiny.protege, "head=twophase", "train.epochs=1")[0]["supervision"] == "full"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([f"backbone.loss.{name}=0" for name in ("ce", "dist", "inter", "intra")], "leave its weights random"),
        (["backbone.corpus=narration"], "has no narration"),
        (["backbone.stride=13"], "would skip clips"),
        (["backbone.heads=3"], "cannot be shared among 3"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_training(cli, tiny, settings, message):
    assert message in cli("run", *tiny.protege, *tiny.small, "head=emb", *settings, status=2).err
    assert not Path("runs").exists()
