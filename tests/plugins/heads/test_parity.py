"""fixtures/heads/ holds what each method's authors' code computes for head_cases.py.

The repositories and their commits are named on the methods' pages in the docs.
"""

import json
import os
from pathlib import Path

import head_cases as case
import numpy as np
import pytest
import torch
from head_subjects import SUBJECTS, psvl_labels
from helpers import FIXTURES, weights_of

ROUNDING = ("psvl", "2d-tan-128-conv")  # float32 alone moves these gradients by up to 1e-4, and by processor


def recorded(name):
    values = dict(np.load(FIXTURES / "heads" / f"{name}.npz"))
    return json.loads(str(values.pop("shapes"))), values


@pytest.mark.slow
@pytest.mark.parametrize("padding", [(0, 0), (19, 9)])
@pytest.mark.parametrize("name", SUBJECTS)
def test_outputs_losses_and_gradients_match_the_authors(name, padding, tmp_path):
    subject, (shapes, authors) = SUBJECTS[name], recorded(name)
    model = subject.load(shapes, tmp_path)
    batch = subject.batch(model, *padding)
    ours = {f"output {key}": value.detach() for key, value in subject.outputs(model.head, batch).items()}
    for phase, (terms, gradients) in enumerate(subject.updates(model, batch)):
        ours |= {f"losses {phase}": terms, f"gradients {phase}": case.sketch(gradients)}
    assert ours.keys() == authors.keys()
    for key, values in authors.items():
        limit = 3e-4 if name in ROUNDING and key.startswith("gradients") else 1e-4
        np.testing.assert_allclose(np.asarray(ours[key]), values, rtol=0, atol=limit, err_msg=key)


@pytest.fixture
def imported(tiny):
    """Settings that evaluate a seeded checkpoint in its authors' layout, on features of its size."""
    for path in tiny.features.iterdir():
        np.save(path, np.tile(np.load(path), 4))
    words = ["a", "person", "it", ".", "opens"]
    Path("v.txt").write_text("".join(f"{w} {' '.join(map(str, case.noise(w, [12]).tolist()))}\n" for w in words))
    Path("words.txt").write_text("\n".join(case.WORDS))
    Path("labels.json").write_text(json.dumps([row | {"vid": "train0"} for row in psvl_labels()]))

    def settings(name):
        subject, weights = SUBJECTS[name], case.checkpoint(recorded(name)[0])
        torch.save({subject.wrapper: weights} if subject.wrapper else weights, "authors.pt")
        own = {
            "psvl": ["text.dim=12", "head.labels=labels.json"],
            "moment-detr": ["text=glove", "text.vectors=v.txt", "text.unknown=zero"],
        }.get(subject.head, ["text.vectors=v.txt"])
        own += ["head.word_list=words.txt"] if subject.head in ("cpl", "cnm") else []
        own += [f"head.{key}={value}" for key, value in subject.options.items()]
        return [*tiny.data, f"head={subject.head}", *own, "weights=authors.pt", "train.epochs=0", "data.overlap=allow"]

    return settings


@pytest.mark.slow
@pytest.mark.parametrize("name", ["2d-tan-16-conv", "emb", "cpl", "cnm", "psvl", "moment-detr"])
def test_a_released_checkpoint_is_evaluated_as_it_is(run, imported, name):
    [result] = run(*imported(name))
    assert "possibly selected on test" in result["labels"]["head"]
    assert result["training"]["epochs"] == []
    assert result["settings"]["features.scale"] != "standard"
    theirs = {round(float(x.sum()), 3) for x in case.checkpoint(recorded(name)[0]).values()}
    ours = [x for key, x in weights_of(result).items() if key.startswith("head.") and x.is_floating_point()]
    assert all(min(abs(float(x.sum()) - total) for total in theirs) < 0.01 for x in ours)


@pytest.mark.parametrize("name", ["cpl", "psvl"])
def test_evaluating_needs_only_the_test_videos(run, imported, tiny, name):
    [whole] = run(*imported(name))
    for path in tiny.features.glob("train*"):
        path.unlink()
    assert run(*imported(name), "data.missing=skip")[0]["metrics"] == whole["metrics"]


def test_a_checkpoint_is_refused_on_a_new_division_of_its_benchmark(cli, run, imported):
    *settings, allow = imported("emb")
    assert "divides the videos of charades-sta anew" in cli("run", *settings, status=2).err
    assert run(*settings, allow)[0]["overrides"]["data.overlap"] == "allow"


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_a_checkpoint_cannot_run_code(cli, imported):
    settings = imported("cpl")
    torch.save({"model_parameters": Trap()}, "authors.pt")
    assert "not a whole checkpoint" in cli("run", *settings, status=2).err
    assert not Path("sprung").exists()


def test_a_checkpoint_that_does_not_fit_is_refused(cli, imported):
    def error(name, old, new):
        return cli("run", *(setting.replace(old, new) for setting in imported(name)), status=2).err

    assert "has the shape [16, 24, 1], and this run needs [32, 24]" in error("emb", "width=16", "width=32")
    assert "no weights that match its prop_layer" in error("2d-tan-16-conv", "variant=conv", "variant=pool")
    assert "It lacks fc_rec" in error("cpl", "head=cpl", "head=cnm")
    assert "head.word_list" in error("cpl", "head.word_list=words.txt", "seed=0")
    assert "would score random weights" in error("emb", "weights=authors.pt", "seed=0")
    assert "no checkpoints of its authors" in error("emb", "head=emb", "head=gprank")
