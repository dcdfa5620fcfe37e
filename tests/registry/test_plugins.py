"""`new`, `--plugin` and `list`, and what editing a plugin does to the caches."""

import json
import tomllib
from pathlib import Path

import pytest
from helpers import predictions_of

from vtgbench.registry import Catalog

GUESS = """
import torch
from vtgbench.api import Head, Prediction
{top}

class FirstPart(Head):
    '''Always the start.'''
    uses_video = uses_text = False

    def __init__(self, inputs, *, start: float = 0):
        super().__init__(inputs)

    def predict(self, batch):
        {inside}
        size = len(batch.duration)
        return Prediction(torch.tensor([0, END]).expand(size, 1, 2), torch.ones(size, 1))
"""

pytestmark = pytest.mark.usefixtures("own_modules")


def write(name="mine.py", top="END = 0.5", inside=""):
    Path(name).write_text(GUESS.format(top=top, inside=inside))
    return ["--plugin", name]


@pytest.mark.parametrize("kind", ["head", "backbone", "text", "data"])
def test_a_new_package_passes_its_own_test(cli, kind, tmp_path, monkeypatch):
    folder = Path(json.loads(cli("new", "--json", f"{kind}=2d-{kind}").out)["folder"]).absolute()
    [test] = folder.glob("tests/test_*.py")
    names = {"__file__": str(test)}
    exec(test.read_text(), names)
    names["test_it_passes_every_check"](tmp_path, monkeypatch)
    [module] = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"]["vtgbench"].values()
    assert (folder / module / "__init__.py").is_file()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["head=emb"], "already offers"),
        (["head=../x"], "small letters"),
        (["head=a", "data=b"], "one of"),
        (["head=a", "out=."], "exists already"),
    ],
)
def test_new_overwrites_and_shadows_nothing(cli, arguments, complaint):
    Path("README.md").write_text("mine")
    assert complaint in cli("new", *arguments, status=2).err
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["mine.py", "random.py", "my head.v2.py"])
def test_one_file_is_a_plugin_whatever_its_name(run, tiny, name):
    Path("first-part.recipe.yaml").write_text("head.start: 3")
    [result] = run(*write(name), "data=charades-cg", "head=first-part")
    assert result["provenance"]["plugins"]["head"].strip() == str(Path(name).resolve())
    assert result["settings"]["head.start"] == 3
    assert "first-part" not in Catalog().names("head")


def test_a_child_process_sees_the_file(cli):
    code = "from vtgbench.registry import Catalog; print(Catalog().names('data'))"
    Path("mine.py").write_text(
        "import os, subprocess, sys\nfrom vtgbench.api import Dataset\nclass Mine(Dataset): pass\n"
        f"if 'CHILD' not in os.environ: print(subprocess.check_output([sys.executable, '-c', {code!r}],"
        " env=os.environ | {'CHILD': ''}))"
    )
    assert "'mine'" in cli("--plugin", "mine.py", "list").err


@pytest.mark.parametrize(
    ("top", "inside"), [("from limits import END", ""), ("", "from limits import END"), ("from limits import *", "")]
)
def test_editing_a_helper_gives_a_new_run(run, tiny, top, inside):
    ends = []
    for end in ("0.5", "0.2", "0.5"):  # of one size and in one second, which Python's bytecode cache cannot tell
        Path("limits.py").write_text(f"END = {end}")
        [result] = run(*write(top=top, inside=inside), "data=charades-cg", "head=first-part")
        ends.append(predictions_of(result)[0]["pred_relevant_windows"][0][1])
    assert ends == pytest.approx([ends[0], ends[0] * 0.4, ends[0]])
    assert len(list(Path("runs").rglob("result.json"))) == 2


def test_editing_a_backbone_gives_new_features(run, cli):
    cli("new", "backbone=thumbs")
    package = Path("vtgbench-thumbs/vtgbench_thumbs")
    settings = ["--plugin", package, "data=shapes", "data.train_videos=2", "data.test_videos=1", "backbone=thumbs"]
    cli("new", "head=point")
    settings += ["--plugin", "vtgbench-point/vtgbench_point", "head=point", "train.epochs=1"]
    [before] = run(*settings)
    (package / "backbone.py").write_text((package / "backbone.py").read_text().replace("/ 255", "** 0.5"))
    [after] = run(*settings)
    assert before["digests"]["features"] != after["digests"]["features"]
    assert before["training"]["epochs"] != after["training"]["epochs"]


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("def f(:", "SyntaxError"),
        ("import sys\nsys.exit(3)", "SystemExit: 3"),
        ("\nimport no_such_module", "broken.py, line 2"),
        ("x = 1", "defines no subclass"),
        ("def vtgbench_plugins(): return []", "@hookimpl"),
    ],
)
def test_a_broken_file_is_named_and_the_rest_work(cli, tiny, code, complaint):
    Path("broken.py").write_text(code)
    error = cli("run", "--plugin", "broken.py", *write(), "data=charades-cg", "head=first-part").err
    assert complaint in error
    assert "may belong to" in cli("list", "--plugin", "broken.py", "head=other", status=2).err


def test_a_constructor_that_fails_is_named(cli, tiny):
    plugin = write()
    Path("mine.py").write_text(Path("mine.py").read_text().replace("__init__(inputs)", "__init__(inputz)"))
    error = cli("run", *plugin, "data=charades-cg", "head=first-part", status=2).err
    assert "head=first-part, from" in error
    assert "mine.py, line 11" in error


def test_a_missing_file_is_an_error(cli):
    assert "nowhere.py is neither" in cli("list", "--plugin", "nowhere.py", status=2).err


def test_list_shows_origins_and_clashes(cli, seen):
    plugins = [*write("a.py"), *write("b.py")]
    lines = cli("list", *plugins).out.splitlines()
    assert any("naive" in line and "toy-plugins 1.0" in line for line in lines)
    assert sum("first-part (clashes)" in line for line in lines) == 2
    error = cli("list", *plugins, "head=first-part", status=2).err
    assert f"a.py and {Path('b.py').resolve()} both offer" in error


def test_list_shows_settings_with_the_recipes_defaults(cli):
    shown = json.loads(cli("list", "--json", "backbone=protege").out)
    assert shown["settings"]["backbone.pretrain.epochs"] == {"type": "int >= 1", "default": 40, "required": False}
    assert shown["recipe"]["datasets.shapes"]["backbone.text"] == "learned"
    assert "required" in cli("list", "backbone=features").out
    assert "Always the start." in cli("list", *write(), "head=first-part").out


def test_every_built_in_can_be_listed(cli):
    for kind, names in json.loads(cli("list", "--json").out).items():
        for name in names:
            assert cli("list", f"{kind}={name}").out.startswith(f"{kind}={name}, from vtgbench")
