"""fixtures/emb_authors.npz holds what Raymond-sci/EMB at a81e57a computes for emb_case.py."""

from dataclasses import replace
from pathlib import Path

import emb_case as case
import numpy as np
import pytest
import torch

from vtgbench.api import Text
from vtgbench.api.spans import cells_to_spans
from vtgbench.plugins.heads.emb.proposals import Proposals

AUTHORS = np.load(Path(__file__).with_name("fixtures") / "emb_authors.npz")
PADDINGS = pytest.mark.parametrize("padding", [(0, 0), (1, 1), (19, 9)])


def close(ours, name):
    np.testing.assert_allclose(np.asarray(ours), AUTHORS[name], rtol=0, atol=1e-4)


@PADDINGS
@torch.no_grad()
def test_outputs_match_the_authors(padding):
    head, batch = case.head(), case.batch(*padding)
    frames, proposals, real = head.frames(batch), Proposals(batch.video_mask), batch.video_mask
    close(frames.logits[:, 0][real], "start")
    close(frames.logits[:, 1][real], "end")
    close(frames.highlight.sigmoid()[real], "highlight")
    close(head.rank(batch, frames, proposals).sigmoid()[proposals.mask], "proposals")
    assert head.predict(batch).spans.equal(cells_to_spans(torch.from_numpy(AUTHORS["cells"])[:, None], case.LENGTHS))


@PADDINGS
@pytest.mark.parametrize("progress", case.PROGRESS)
def test_losses_and_gradients_match_the_authors(padding, progress):
    head = case.head()
    losses = torch.stack(list(head.loss(case.batch(*padding), case.target(progress)).values()))
    losses.sum().backward()
    close(losses.detach(), f"losses {progress}")
    close(case.sketch({name: p.grad for name, p in head.named_parameters()}), f"gradients {progress}")


@torch.no_grad()
def test_a_prediction_ignores_its_batch():
    head, batch = case.head().eval(), case.batch(5, 3)
    together = head.predict(batch)
    for i, (rows, words) in enumerate(zip(case.LENGTHS, case.WORD_COUNTS, strict=True)):
        text = Text(batch.text.words[None, i, :words], batch.text.mask[None, i, :words], batch.text.sentence[None, i])
        alone = head.predict(
            replace(batch, video=batch.video[None, i, :rows], video_mask=batch.video_mask[None, i, :rows], text=text)
        )
        assert alone.spans[0].equal(together.spans[i])
        torch.testing.assert_close(alone.scores[0], together.scores[i])


def test_mended_ends_reduce_to_cross_entropy_while_no_proposal_qualifies():
    head, batch = case.head(), case.batch()
    plain = sum(torch.nn.functional.cross_entropy(head.frames(batch).logits[:, i], case.LABELS[:, i]) for i in (0, 1))
    assert head.loss(batch, case.target(0.0))["bound"] < plain - 0.1
    head.authors_ends = False
    torch.testing.assert_close(head.loss(batch, case.target(0.0))["bound"], plain)
