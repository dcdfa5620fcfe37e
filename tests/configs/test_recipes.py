"""Recipes are inherited from parent classes, and through `extends:`."""

import json
from pathlib import Path

import pytest

from vtgbench.api import UserError
from vtgbench.configs.grid import single
from vtgbench.configs.settings import Settings
from vtgbench.configs.sources import read_arguments
from vtgbench.registry import Catalog

PLUGINS = """
from vtgbench.api import Head, Training
from vtgbench.plugins.backbones.protege.backbone import Protege
from vtgbench.plugins.heads.gprank import GPRank
from vtgbench.plugins.heads.reconstruction.cpl import CPL
from vtgbench.plugins.heads.vslnet import VSLNet

class Same(VSLNet): pass
class Grandchild(Same): pass
class Ranker(GPRank): pass
class Weak(CPL): pass
class Pretrained(Protege): pass

class Brief(Protege):
    def __init__(self, *, pretrain: Training = Training(epochs=3), **others):
        super().__init__(pretrain=pretrain, **others)

class Narrow(VSLNet):
    def __init__(self, inputs, *, width: int = 16):
        super().__init__(inputs, width=width)

class Unrelated(Head):
    def __init__(self, inputs, *, width: int = 16):
        super().__init__(inputs)
"""


@pytest.fixture(autouse=True)
def plugins(isolated, own_modules, monkeypatch):
    Path("mine.py").write_text(PLUGINS)
    monkeypatch.setenv("VTGBENCH_PLUGINS", "mine.py")


def resolved(line, **recipes):
    for name, text in recipes.items():
        Path(f"{name}.recipe.yaml").write_text(text)
    return single(read_arguments(line.split()), Catalog(), Settings).values


def differences(line, kind, child, parent, **recipes):
    """Return the child's settings that differ from the parent's."""
    ours, theirs = resolved(f"{line} {kind}={child}", **recipes), resolved(f"{line} {kind}={parent}")
    return {key: value for key, value in ours.items() if key != kind and value != theirs[key]}


@pytest.mark.parametrize("line", ["data=shapes", "data=activitynet-cg", "data=charades-cg protocol=authors weights=w"])
@pytest.mark.parametrize(
    ("child", "parent"), [("same", "vslnet"), ("grandchild", "vslnet"), ("ranker", "gprank"), ("weak", "cpl")]
)
def test_an_empty_subclass_has_its_parents_settings(line, child, parent):
    assert differences(line, "head", child, parent) == {}


def test_a_backbone_inherits_too():
    assert differences("data=shapes head=emb", "backbone", "pretrained", "protege") == {}


def test_a_recipe_builds_on_those_of_the_parents():
    recipes = {"same": "train: {epochs: 7, lr: 0.5}", "grandchild": "train.epochs: 9"}
    found = differences("data=activitynet", "head", "grandchild", "vslnet", **recipes)
    assert found == {"train.epochs": 9, "train.lr": 0.5}


def test_a_section_for_a_dataset_builds_on_the_parents_for_its_family():
    found = differences("data=charades-cg", "head", "weak", "cpl", weak="datasets.charades-cg.train.lr: 0.5")
    assert found == {"train.lr": 0.5}


def test_a_parent_in_a_neighbouring_file_passes_its_recipe_on(monkeypatch):
    Path("child.py").write_text("from mine import Unrelated\nclass Child(Unrelated): pass")
    monkeypatch.setenv("VTGBENCH_PLUGINS", "child.py")
    assert resolved("data=shapes head=child", unrelated="head.width: 3")["head.width"] == 3


def test_settings_that_the_subclass_does_not_take_are_left_out(cli):
    assert differences("data=shapes", "head", "narrow", "vslnet") == {}
    shown = json.loads(cli("list", "--json", "head=narrow").out)
    assert (shown["inherits"], shown["recipe"][""]["train.epochs"]) == (["vslnet.yaml"], "100")
    assert shown["unused"] == ["head.dropout", "head.heads", "head.letter_width"]
    assert "builds on vslnet.yaml, without the settings" in cli("list", "head=narrow").out


def test_a_default_of_the_subclass_overrides_the_parents_recipe():
    assert resolved("data=tacos head=emb backbone=brief")["backbone.pretrain.epochs"] == 3


def test_extends_names_a_built_in_recipe_in_place_of_the_parents():
    assert differences("data=shapes", "head", "unrelated", "gprank", unrelated="extends: gprank") == {}
    Path("shared.yaml").write_text("extends: moment-detr\ntrain.lr: 0.5")
    values = resolved("data=tacos head=same", same="extends: shared.yaml")
    assert [values[f"train.{key}"] for key in ("lr", "epochs", "optimizer")] == [0.5, 200, "adamw"]


def test_extending_a_file_keeps_the_parents_recipe_and_none_drops_it():
    Path("shared.yaml").write_text("train.lr: 0.5")
    assert differences("data=tacos", "head", "same", "vslnet", same="extends: shared.yaml") == {"train.lr": 0.5}
    assert resolved("data=tacos head=grandchild", same="extends: none")["train.epochs"] == 10


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("extends: vslnt", "line 1: Unknown recipe 'vslnt'. Did you mean 'vslnet'"),
        ("extends: same.recipe.yaml", "line 1: Extending same.recipe.yaml leads back"),
        ("extends: [emb, vslnet]", "line 1: extends cannot be"),
        ("head.widht: 3", "line 1: Unknown setting head.widht. Did you mean 'head.width'"),
    ],
)
def test_a_mistake_in_a_recipe_is_explained(recipe, message):
    with pytest.raises(UserError, match=message):
        resolved("data=shapes head=same", same=recipe)
