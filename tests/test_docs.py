import re
import shlex
import sys
from pathlib import Path

import pytest
from helpers import ROOT, blocks, install

from vtgbench.configs.grid import expand, expand_grids
from vtgbench.configs.settings import Settings
from vtgbench.configs.sources import read_arguments, read_layers
from vtgbench.configs.suites import grids_of
from vtgbench.plugins.heads.external.layouts import LAYOUTS
from vtgbench.plugins.heads.external.spec import read_spec
from vtgbench.registry import Catalog

EXAMPLE = ROOT / "examples" / "vtgbench-pointer"


def test_the_commands_of_the_plugin_tutorial_work(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text(*blocks("plugins.md", "python"))
    for line in "".join(blocks("plugins.md", "sh")).splitlines():
        _, command, *arguments = shlex.split(line, comments=True)
        brief = ["data.train_videos=4", "data.test_videos=1", "train.epochs=1"] if command == "run" else []
        assert cli(command, *arguments, *brief).out


def test_the_example_package_is_the_tutorials_head_as_new_writes_it(cli):
    cli("new", "head=pointer", "out=fresh")
    files = [path for path in Path("fresh").rglob("*") if path.is_file()]
    assert [(EXAMPLE / path.relative_to("fresh")).read_text() for path in files] == [x.read_text() for x in files]
    assert blocks("plugins.md", "python") == [(EXAMPLE / "vtgbench_pointer" / "head.py").read_text()]


def test_the_example_head_learns(run, tiny, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    install(monkeypatch, "mine", "from vtgbench_pointer import vtgbench_plugins")
    [result] = run(*tiny.data, "head=pointer", "head.width=32", "train.epochs=40", "train.lr=0.01")
    assert result["metrics"]["test-trivial"]["mIoU"] > result["baseline"]["metrics"]["test-trivial"]["mIoU"] + 25


def test_every_layout_has_a_valid_yaml_example():
    layouts = []
    for block in blocks("external.md", "yaml"):
        Path("s.yaml").write_text(block)
        layouts.append(read_spec(Path("s.yaml")).layout)
    assert layouts == list(LAYOUTS)


@pytest.mark.parametrize(("page", "cells"), [("running.md", 2), ("sweeps.md", 15)])
def test_the_yaml_examples_are_valid(page, cells):
    Path("s.yaml").write_text(*blocks(page, "yaml"))
    assert len(expand_grids(grids_of(*read_layers(["s.yaml"])), Catalog(), Settings)) == cells


def test_every_ablation_row_is_a_valid_setting():
    section = (ROOT / "docs/methods/gprank.md").read_text(encoding="utf-8").split("## ")[2]
    rows = re.findall(r"^\|[^|]+\| `(.+?)`", section, re.MULTILINE)
    grids = [expand(read_arguments(f"data=tacos head=gprank {row}".split()), Catalog(), Settings) for row in rows]
    assert [len(grid) for grid in grids] == [1] * 8 + [5]
