import pytest

from vtgbench.errors import suggestion, unknown

HEADS = ["2d-tan", "cnm", "cpl", "emb", "gprank", "moment-detr", "prior", "psvl", "vslnet"]
KEYS = ["seed", "out", "head.width", "head.heads", "train.epochs", "train.lr", "train.batch_size", "backbone.path"]


@pytest.mark.parametrize(
    ("word", "name"),
    [
        ("gprnak", "gprank"),
        ("ebm", "emb"),
        ("VSLNet", "vslnet"),
        ("moment_detr", "moment-detr"),
        ("detr", "moment-detr"),
        ("2dtan", "2d-tan"),
        ("seeds", "seed"),
        ("epochs", "train.epochs"),
        ("head.lr", "train.lr"),
        ("trian.lr", "train.lr"),
        ("train.batchsize", "train.batch_size"),
        ("train.batch", "train.batch_size"),
        ("head.widht", "head.width"),
    ],
)
def test_a_near_name_is_suggested(word, name):
    assert suggestion(word, HEADS + KEYS) == f"Did you mean '{name}'?"


@pytest.mark.parametrize(
    "word", ["resnet", "qd-detr", "snag", "x", "", "head.depth", "head.layers", "train.momentum", "backbone.size"]
)
def test_a_far_name_is_not(word):
    assert suggestion(word, HEADS + KEYS) == ""


def test_an_unknown_name_comes_with_the_known_ones():
    assert unknown("head", "snag", ["emb", "cpl"]) == "Unknown head 'snag'. Known: emb, cpl."
