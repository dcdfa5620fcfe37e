import itertools
import math

import emb_case as case
import pytest
import torch
from helpers import same_weights

from vtgbench.api import Inputs
from vtgbench.api.spans import cell_edges, grid_cells, grid_mask, iou, length_mask
from vtgbench.plugins.heads.emb.losses import Bounds
from vtgbench.plugins.heads.emb.proposals import Proposals
from vtgbench.plugins.heads.gprank import ConditionalLayerNorm, GPRank, global_ranking_loss

SWITCHES = ("residual_emb", "guided_query", "cln", "ranking_loss", "dynamic_boundaries", "fused_decoding")


def gprank(**switches):
    """With the weights of the full model wherever it has them, so that a switch alone makes the difference."""
    torch.manual_seed(0)
    inputs, sizes = Inputs(case.VIDEO_DIM, case.TEXT_DIM), {"width": 16, "heads": 4, "dropout": 0.0}
    full, head = GPRank(inputs, **sizes), GPRank(inputs, **sizes, **switches)
    head.load_state_dict(full.state_dict() | case.head().state_dict(), strict=False)
    return head


def spans_of(length):
    return [(i, j) for i in range(length) for j in range(i, length)]


def overlap(span, label):
    frames, labelled = set(range(span[0], span[1] + 1)), set(range(label[0], label[1] + 1))
    return len(frames & labelled) / len(frames | labelled)


@pytest.mark.slow
def test_with_every_switch_off_it_trains_to_embs_very_weights(run, tiny):
    emb, off, on = (
        run(*tiny.data, *tiny.small, "train.epochs=2", *settings)[0]
        for settings in (["head=emb"], ["head=gprank", *(f"head.{s}=false" for s in SWITCHES)], ["head=gprank"])
    )
    assert same_weights(emb, off)
    assert emb["metrics"] == off["metrics"]
    assert not same_weights(emb, on)


def test_the_ranking_loss_is_equation_1():
    torch.manual_seed(0)
    lengths, labels = [7, 4, 1], [(2, 4), (0, 3), (0, 0)]
    g = (2 * torch.randn(3, 7, 7)).requires_grad_()
    literal = 0
    for b, (length, label) in enumerate(zip(lengths, labels, strict=True)):
        positive = sum(overlap(span, label) * torch.exp(-g[b][span]) for span in spans_of(length))
        negative = sum((1 - overlap(span, label)) * torch.exp(g[b][span]) for span in spans_of(length))
        literal += (torch.log(1 + positive) + torch.log(1 + negative)) / 3
    mu = iou(cell_edges(grid_cells(7, g.device)), cell_edges(torch.tensor(labels))[:, None, None])
    ours = global_ranking_loss(g, mu, grid_mask(length_mask(torch.tensor(lengths), 7)))
    torch.testing.assert_close(ours, literal)
    torch.testing.assert_close(torch.autograd.grad(ours, g), torch.autograd.grad(literal, g))


@pytest.mark.parametrize("ranking", ["global", "ce"])
def test_the_head_takes_its_span_loss_against_the_quantised_label(ranking):
    head, batch = gprank(ranking=ranking), case.batch(3, 0)
    g = head.global_scores(head.frames(batch).end_states).tolist()
    videos = [
        [(overlap(span, label), g[b][span[0]][span[1]]) for span in spans_of(length)]
        for b, (length, label) in enumerate(zip(case.LENGTHS.tolist(), case.LABELS.tolist(), strict=True))
    ]
    if ranking == "ce":
        terms = [mu * math.log1p(math.exp(-s)) + (1 - mu) * math.log1p(math.exp(s)) for v in videos for mu, s in v]
    else:
        terms = [
            math.log1p(sum(mu * math.exp(-s) for mu, s in v)) + math.log1p(sum((1 - mu) * math.exp(s) for mu, s in v))
            for v in videos
        ]
    assert head.loss(batch, case.target(0.5))["span"].item() == pytest.approx(sum(terms) / len(terms), abs=1e-4)


@pytest.mark.parametrize("weight", [0.0, 0.25, 0.5, 1.0])
@torch.no_grad()
def test_decoding_is_equation_4(weight):
    head, batch = gprank(lambda_=weight), case.batch(3, 0)
    frames = head.frames(batch)
    g, p, spans = head.global_scores(frames.end_states), frames.logits.softmax(-1), head.predict(batch).spans
    for b, length in enumerate(case.LENGTHS.tolist()):
        fused = {
            (i, j): torch.sigmoid(2 * g[b, i, j]) ** weight * (p[b, 0, i] * p[b, 1, j]) ** (1 - weight)
            for i, j in spans_of(length)
        }
        i, j = max(fused, key=fused.get)
        assert spans[b, 0].tolist() == pytest.approx([i / length, (j + 1) / length])


@pytest.mark.parametrize("gated", [True, False])
@torch.no_grad()
def test_dynamic_boundaries_reach_the_best_span(gated):
    head, batch, labels = gprank(gate_boundaries=gated), case.batch(), case.LABELS
    frames = head.frames(batch)
    g = head.global_scores(frames.end_states)
    bounds, _ = head.extend(batch, frames, labels, torch.tensor(0.6), Bounds(labels, labels))
    for b, (length, label) in enumerate(zip(case.LENGTHS.tolist(), labels.tolist(), strict=True)):
        _, best = max((g[b][s], s) for s in spans_of(length) if not gated or overlap(s, label) >= 0.6)
        assert bounds.low[b].tolist() == list(map(min, best, label))
        assert bounds.high[b].tolist() == list(map(max, best, label))


def test_conditional_layer_norm_is_equations_8_to_10():
    torch.manual_seed(0)
    cln, frames, proposals = (
        ConditionalLayerNorm(4),
        torch.randn(1, 24, 4),
        Proposals(length_mask(torch.tensor([19]), 24)),
    )
    pooled = proposals.pool(frames)
    torch.testing.assert_close(cln(pooled, frames, proposals), torch.nn.functional.layer_norm(pooled, [4], eps=1e-6))
    for parameter in cln.parameters():
        torch.nn.init.normal_(parameter)
    weight = torch.cat([cln.from_first.weight, cln.from_last.weight], dim=1)
    for place, (i, j) in enumerate(spans_of(3)):
        first, last = 8 * i, min(8 * j + 7, 18)
        p = frames[0, first : last + 1].amax(0)
        gain, shift = (weight @ torch.cat([frames[0, first], frames[0, last]]) + cln.from_first.bias).chunk(2)
        literal = gain * (p - p.mean()) / (p.var(correction=0) + 1e-6).sqrt() + shift
        torch.testing.assert_close(cln(pooled, frames, proposals)[0, place], literal, atol=1e-4, rtol=1e-4)


def test_each_switch_changes_the_model_in_its_own_way():
    def signature(head):
        batch = case.batch()
        return sum(head.loss(batch, case.target(0.9)).values()).item(), head.predict(batch).scores.sum().item()

    variants = [{}, {"ranking": "ce"}, {"gate_boundaries": False}, *({switch: False} for switch in SWITCHES)]
    for a, b in itertools.combinations([signature(gprank(**variant)) for variant in variants], 2):
        assert a != pytest.approx(b, abs=1e-6)


def test_every_parameter_is_trained():
    head = gprank()
    sum(head.loss(case.batch(), case.target(0.5)).values()).backward()
    assert [name for name, p in head.named_parameters() if p.grad is None or not p.grad.any()] == []
