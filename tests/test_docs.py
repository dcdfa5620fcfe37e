import re
from pathlib import Path

import pytest
from test_contracts import install

from vtgbench.configs.grid import expand
from vtgbench.configs.settings import Settings
from vtgbench.configs.sources import read_arguments
from vtgbench.registry import Catalog

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_example_head_works_and_learns(run, tiny, monkeypatch):
    install(monkeypatch, "mine", *blocks("plugins.md", "python"))
    [result] = run(*tiny.data, "head=pointer", "head.width=32", "train.epochs=40", "train.lr=0.01")
    assert result["metrics"]["test-trivial"]["mIoU"] > result["baseline"]["metrics"]["test-trivial"]["mIoU"] + 25


@pytest.mark.parametrize("page", ["running.md", "methods/protege.md"])
def test_the_yaml_examples_are_valid(page):
    Path("s.yaml").write_text(*blocks(page, "yaml"))
    assert expand(read_arguments(["s.yaml", "data=charades-cg", "head=emb"]), Catalog(), Settings)


def test_every_ablation_row_is_a_valid_setting():
    section = (ROOT / "docs/methods/gprank.md").read_text(encoding="utf-8").split("## ")[2]
    rows = re.findall(r"^\|[^|]+\| `(.+?)`", section, re.MULTILINE)
    grids = [expand(read_arguments(f"data=tacos head=gprank {row}".split()), Catalog(), Settings) for row in rows]
    assert [len(grid) for grid in grids] == [1] * 8 + [5]
