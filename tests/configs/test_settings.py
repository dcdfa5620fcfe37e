from pathlib import Path

import pytest

from vtgbench.api import UserError
from vtgbench.configs.grid import expand
from vtgbench.configs.settings import Settings
from vtgbench.configs.sources import read_arguments
from vtgbench.registry import Catalog

BASE = "data=charades-cg backbone=pixels head=emb"


def cells(line, yaml=None):
    if yaml is not None:
        Path("s.yaml").write_text(yaml, encoding="utf-8", newline="")
    return expand(read_arguments(line.split()), Catalog(), Settings)


def test_each_layer_overrides_the_one_below():
    def epochs(*arguments):
        return cells(*arguments)[0].settings.train.epochs

    assert epochs("data=charades-cg head=predict-all") == 10
    assert epochs("data=charades-cg head=emb") == 100
    assert epochs("data=charades-cg head=gprank") == 20
    assert epochs("data=shapes head=gprank") == 4
    assert epochs("data=shapes head=gprank s.yaml", "train: {epochs: 7}") == 7
    assert epochs("train.epochs=2 data=shapes head=gprank s.yaml", "train: {epochs: 7}") == 2


def test_a_dataset_without_a_section_takes_its_familys(monkeypatch):
    Path("r.yaml").write_text("datasets: {charades-sta: {train.epochs: 3}, charades-cg: {train.lr: 0.5}}")
    monkeypatch.setattr(Catalog, "recipe", lambda _, kind, name: Path("r.yaml").absolute() if kind == "head" else None)
    grid = cells("head=emb data=charades-cd,charades-cg,shapes")
    assert [(c.settings.train.epochs, c.settings.train.lr) for c in grid] == [(3, 1e-3), (10, 0.5), (10, 1e-3)]


def test_the_authors_protocol_is_a_set_of_defaults():
    clean, authors = (cell.settings for cell in cells(f"{BASE} protocol=clean,authors"))
    assert (clean.train.select, clean.features.scale, clean.features.min_rows) == ("val", "standard", 64)
    assert (authors.train.select, authors.features.scale, authors.features.min_rows) == ("test", "none", 1)
    assert cells(f"{BASE} protocol=authors train.select=last train.lr=5e-4")[0].overrides == {"train.select": "last"}


def test_commas_sweep_and_a_key_applies_to_the_cells_that_take_it():
    grid = cells("data=shapes backbone=pixels head=emb,gprank head.lambda=0,1 seed=0,1")
    assert [(c.settings.head.name, c.values.get("head.lambda"), c.settings.seed) for c in grid] == [
        *(("emb", None, seed) for seed in (0, 1)),
        *(("gprank", weight, seed) for weight in (0, 1) for seed in (0, 1)),
    ]


def test_a_replaced_plugin_does_not_inherit_the_recipes_options():
    frozen, other = cells("data=charades-cg backbone=protege head=emb backbone.text=roberta,glove")
    assert frozen.values["backbone.text.finetune"] is False
    assert other.settings.backbone.options["text"].options == {}


YAML = """\
data: charades-cg
backbone:
  name: features
  path: [a, b]
  label: 00607
  key: no
head: [emb, gprank]
train:
  lr: 1e-4
  clip_norm: null
"""


@pytest.mark.parametrize("text", [YAML, "\ufeff" + YAML.replace("\n", "\r\n"), f"---\n# note\n{YAML}\n\n"])
def test_yaml_is_converted_by_the_declared_type(text):
    line = "data=charades-cg backbone=features backbone.path=[a,b] backbone.label=00607 backbone.key=no"
    grid = cells("s.yaml", text)
    assert grid == cells(f"{line} head=emb,gprank train.lr=1e-4 train.clip_norm=none")
    assert len(grid) == 2
    assert grid[0].settings.backbone.options == {"path": (Path("a"), Path("b")), "label": "00607", "key": "no"}
    assert (grid[0].settings.train.lr, grid[0].settings.train.clip_norm) == (1e-4, None)


def test_paths_may_be_swept_quoted_and_start_with_a_tilde():
    grid = cells("data=shapes head=emb backbone=features backbone.path=~/a,'b,c'")
    assert [cell.values["backbone.path"] for cell in grid] == [(Path.home() / "a",), (Path("b,c"),)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("data=charades-cg head=gprnak", "Did you mean 'gprank'"),
        ("data=charades_cg head=emb", "Did you mean 'charades-cg'"),
        ("data=shapes head=emb backbone=protégé", "Did you mean 'protege'"),
        (f"{BASE} train.epoch=3", "Did you mean 'train.epochs'"),
        (f"{BASE} head.cln=false", "Unknown setting head.cln. `vtgbench list"),
        (f"{BASE} train.epochs=-1", "train.epochs cannot be '-1'"),
        (f"{BASE} train.epochs=2.5", "valid integer"),
        (f"{BASE} train.lr=nan", "train.lr cannot be 'nan'"),
        (f"{BASE} train.select=best", "'val', 'last' or 'test'"),
        (f"{BASE} seed=", "seed has no value"),
        (f"{BASE} seed=1 seed=2", "seed is given twice"),
        (f"{BASE} epochs 3", "neither key=value"),
        (f"{BASE} absent.yaml", "Cannot read absent.yaml"),
        ("head=emb", "Say which data"),
        ("data=shapes head=emb backbone=features", "backbone=features needs backbone.path="),
        ("data=shapes head=emb backbone=protege backbone.pretrain.epochs=0", "greater than or equal to 1"),
        (f"{BASE} " + " ".join(f"{key}={','.join(map(str, range(30)))}" for key in "abc"), "27,000 runs"),
    ],
)
def test_mistakes_are_explained(line, message):
    with pytest.raises(UserError, match=message) as caught:
        cells(line)
    assert len(caught.value.problems) == 1


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\ntrain:\n  epochs: many", "s.yaml, line 3: train.epochs cannot be 'many'"),
        ("train.lr: 1\ntrain: {lr: 2}", "line 2: train.lr is given twice"),
        ("train:\n\tlr: 1", "s.yaml, line 2"),
        ("- seed", "should hold lines"),
        ("seed: !!python/object/apply:os.mkdir [executed]", "seed cannot be 'executed'"),
        ("a: " + "[" * 5000, "goes past 16 levels"),
        ("a: &a [*a]", "goes past"),
        (BOMB, "goes past"),
        ("#" * 2**21, "limit of 1 MB"),
    ],
    ids=range(9),
)
def test_bad_yaml_is_explained(text, message):
    with pytest.raises(UserError, match=message):
        cells(f"{BASE} s.yaml", text)
    assert not Path("executed").exists()
