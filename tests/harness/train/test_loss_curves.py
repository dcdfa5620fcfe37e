"""Every trained head, and ProTéGé's pre-training, still learns as it did when its loss curve was stored."""

import json

import pytest
from loss_curves import CASES, CURVES_FILE, train, write_data

from vtgbench.api import ExternalHead, Head
from vtgbench.registry import Catalog

STORED = json.loads(CURVES_FILE.read_text())
# Relative. Other instruction sets and thread counts moved cpl's and psvl's losses by 1e-4, and the others' by 5e-7.
TOLERANCES = dict.fromkeys(CASES, 1e-4) | {"cpl": 3e-3, "psvl": 3e-3}


def matches(case, curves):
    return curves == {term: pytest.approx(values, rel=TOLERANCES[case]) for term, values in STORED[case].items()}


@pytest.mark.parametrize("case", CASES)
def test_the_losses_follow_the_stored_curve(case):
    write_data()
    curves = train(case)
    assert matches(case, curves), f"{curves} instead of {STORED[case]}"


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_learning_rate_that_is_2_percent_higher_is_noticed(case):
    write_data()
    assert not matches(case, train(case, "backbone.pretrain.lr=5.1e-3" if case == "protege" else "train.lr=5.1e-3"))


def test_every_trained_head_has_a_curve():
    catalog = Catalog()
    heads = {name: catalog.load("head", name) for name in catalog.names("head")}
    in_process = {name: head for name, head in heads.items() if not issubclass(head, ExternalHead)}
    trained = {name for name, head in in_process.items() if (head.loss, head.phases) != (Head.loss, Head.phases)}
    assert trained == STORED.keys() - {"protege"}
