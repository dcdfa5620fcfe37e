"""Every vtgbench command that the README and the manual print is executed.

Those that need real videos or models are planned with --dry-run, or read as far as their settings.
"""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, blocks

from vtgbench.configs.grid import expand, expand_grids
from vtgbench.configs.launch import Launch, take_launch
from vtgbench.configs.settings import Fetch, Settings
from vtgbench.configs.sources import read_arguments, read_layers
from vtgbench.configs.suites import grids_of
from vtgbench.plugins.datasets.shapes.render import write_video
from vtgbench.plugins.datasets.shapes.script import write_script
from vtgbench.registry import Catalog

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BRIEF = {"data.train_videos": 4, "data.test_videos": 1, "train.epochs": 1, "jobs": 1}


def commands(name):
    """Without the plugin tutorial's, which test_docs.py follows step by step."""
    found = []
    for page in (page for page in PAGES if page.name != "plugins.md"):
        for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
            if match := re.search(rf"(?:^|&& |-m )vtgbench {name}\b(.*)", line):
                found.append(shlex.split(match[1], comments=True))
    assert found
    return found


def changed(arguments, changes):
    return [*(x for x in arguments if x.partition("=")[0] not in changes), *(f"{k}={v}" for k, v in changes.items())]


@pytest.mark.slow
@pytest.mark.parametrize("arguments", commands("run"), ids=" ".join)
def test_run(cli, arguments):
    if "data=shapes" in arguments:
        briefly = {"backbone.pretrain.epochs": 1} if "protege" in " ".join(arguments) else {}
        assert "Leaderboard" in cli("run", *changed(arguments, BRIEF | briefly | {"seed": 0})).out
    elif any(argument.startswith("suite=") for argument in arguments):  # test_suites.py runs these
        stored, typed = read_layers([argument for argument in arguments if argument != "--dry-run"])
        assert expand(take_launch(typed), Catalog(), Launch)
        assert expand_grids(grids_of(stored, typed), Catalog(), Settings)
    else:
        assert re.search("blocked|The run will download", cli("run", *arguments, "--dry-run").out)


@pytest.mark.slow
def test_fetch_score_check_and_report(cli, tiny):
    assert all(expand(read_arguments(arguments), Catalog(), Fetch) for arguments in commands("fetch"))
    for name in ("train.csv", "test.csv", "mine.csv"):
        Path(name).write_text(f"video,start,end,query,duration\n{name[:-4]},1,2,a door opens,9\n")
    Path("answers.jsonl").write_text('{"vid": "mine", "query": "a door opens", "answer": "from 1 to 2 seconds"}')
    for arguments in commands("score"):
        own = {"data": "files", "data.test": "mine.csv", "split": "test", "predictions": "answers.jsonl"}
        assert "100" in cli("score", *changed(arguments, own)).out
    for arguments in (each for each in commands("check") if "head=external" not in each):
        assert "train" in cli("check", *(x.replace("FEATURES", str(tiny.features)) for x in arguments)).out
    for arguments in commands("report"):
        assert "MyModel" in cli("report", *arguments).out


@pytest.mark.slow
def test_extract_pretrain_and_predict(cli):
    """With `pixels` in place of Swin, and `shapes` in place of a benchmark."""
    for name in ("clip.mp4", "clips/a.mp4"):
        write_video(write_script(np.random.default_rng(0), False), Path(name))
    sizes = {"data": "shapes", "data.train_videos": 4, "data.test_videos": 1}
    cli("run", *changed(["backbone=protege", "backbone.pretrain.epochs=1", "head=gprank"], sizes | BRIEF))
    for arguments in commands("predict"):
        assert cli("predict", *arguments).out
    for arguments in commands("extract"):
        keys = {argument.partition("=")[0] for argument in arguments}
        own = ({"run": "runs"} if "run" in keys else {"backbone": "pixels"}) | (sizes if "data" in keys else {})
        assert "in the cache" in cli("extract", *changed(arguments, own)).out
    for arguments in commands("pretrain"):
        kept = [
            argument for argument in arguments if not argument.startswith(("data.", "backbone.base", "backbone.ex"))
        ]
        own = sizes | {"backbone.pretrain.batch_size": 2, "backbone.pretrain.epochs": 1}
        assert "backbone.weights=" in cli("pretrain", *changed(kept, own)).out


@pytest.mark.slow
def test_the_python_example(capsys):
    [code] = blocks("sweeps.md", "python")
    exec(code.replace('data="shapes"', 'data={"name": "shapes", "train_videos": 4, "test_videos": 1}'), {})
    assert capsys.readouterr().out.count(",") == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
