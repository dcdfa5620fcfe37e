"""Stored settings resolve to the same run, whatever their values hold."""

import json
import random
from pathlib import Path

import pytest
import yaml
from helpers import FIXTURES

from vtgbench.configs.grid import expand, expand_grids, single
from vtgbench.configs.settings import Settings
from vtgbench.configs.sources import Entry, Quoted, dump_settings, read_arguments, read_layers, stored_entries
from vtgbench.configs.suites import grids_of
from vtgbench.registry import Catalog

pytestmark = pytest.mark.usefixtures("own_modules")

PLUGIN = """
import enum, math, numpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal
from vtgbench.api import Dataset

class Colour(enum.Enum):
    RED, BLUE = "red", "blue"

class Odd(Dataset):
    def __init__(
        self, *, text: str = "", maybe: str | None = "none", texts: tuple[str, ...] = ("a",), file: Path | None = None,
        files: tuple[Path, ...] = (), word: Literal["none", "all"] | None = None, untyped=None, name: str = "null",
        limit: float = math.inf, pairs: tuple[tuple[int, int], ...] = ((1, 2), (3, 4)), sizes: Sequence[int] = (1, 2),
        tags: frozenset[str] = frozenset("ab"), colour: Colour = Colour.RED, anything: Any = (1, None),
        table: dict = {"a": 1, "b": 2}, home: Path = Path("~/x"), number: int | str = 5,
        gain: float = numpy.sqrt(2),
    ): ...
"""
BASE = ["data=odd", "head=prior"]
PIECES = [
    *",[]{}\"'#:-?&*!|>%@`\\=~ \t\n\r\x00\x85\xa0\u2024\u2028\ufeff",
    *(": ", ":\xa0", " #", "- ", "---", "null", "none", "None", "true", "no", "${seed}", "007", "1e-4", "<<"),
    *("a", "b/c", "é", "日本", "🎬", "x" * 90 + " " + "y" * 90),
]


@pytest.fixture
def catalog(monkeypatch):
    Path("odd.py").write_text(PLUGIN)
    monkeypatch.setenv("VTGBENCH_PLUGINS", "odd.py")
    return Catalog()


def assert_replays(config, catalog):
    stored = json.loads(json.dumps(config.plain_values))
    Path("settings.yaml").write_text(dump_settings(stored), encoding="utf-8")
    assert yaml.safe_load(Path("settings.yaml").read_text(encoding="utf-8")) == stored
    assert expand_grids(grids_of(*read_layers(["settings.yaml"])), catalog, Settings) == [config]
    assert expand(stored_entries(stored), catalog, Settings) == [config]


@pytest.mark.slow
def test_any_text_replays(catalog):
    rng = random.Random(0)
    mixed = ["".join(rng.choices(PIECES, k=rng.randint(2, 5))) for _ in range(40)]
    for text in [*PIECES, *mixed]:
        typed = {key: Entry(Quoted(text)) for key in ("data.text", "data.maybe", "data.name", "data.file")}
        typed |= {key: Entry((Quoted(text), "b")) for key in ("data.texts", "data.files")}
        config = single(read_arguments(BASE) | typed, catalog, Settings)
        assert [config.values[key] for key in ("data.text", "data.maybe", "data.texts")] == [text, text, (text, "b")]
        assert_replays(config, catalog)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("seed=0", 0),
        ("variant='wide, deep'", "wide, deep"),
        ("variant='none'", "none"),
        ("variant=none", None),
        ("train.clip_norm='none'", None),
        ("train.lr=1e-5", 1e-5),
        ("data.maybe=none", None),
        ("data.word=none", "none"),
        ("data.file=./none", "none"),
        ("data.file=~nobody-at-all", "~nobody-at-all"),
        ("data.files=['a, b',c]", ["a, b", "c"]),
        ("data.texts=[]", []),
        ("data.texts=[none]", ["none"]),
        ("data.pairs=[[5,6],[7,8]]", [[5, 6], [7, 8]]),
        ("data.sizes=[3,4]", [3, 4]),
        ("data.tags=[y,x]", ["x", "y"]),
        ("data.colour=blue", "Colour.BLUE"),
        ("data.anything=[a,b]", ["a", "b"]),
    ],
)
def test_any_type_replays(catalog, setting, value):
    config = single(read_arguments([*BASE, setting]), catalog, Settings)
    assert config.plain_values[setting.partition("=")[0]] == value
    assert_replays(config, catalog)


def test_long_lists_are_not_taken_for_a_sweep(catalog):
    lists = [f"data.{key}=[{','.join(map(str, range(40)))}]" for key in ("texts", "files", "sizes")]
    assert_replays(single(read_arguments([*BASE, *lists]), catalog, Settings), catalog)


def test_a_list_of_lists_still_sweeps_a_setting_that_takes_one_list(catalog):
    Path("s.yaml").write_text("data.texts: [[a, b], [c]]")
    configs = expand(read_arguments([*BASE, "s.yaml"]), catalog, Settings)
    assert [config.values["data.texts"] for config in configs] == [("a", "b"), ("c",)]


def test_the_first_releases_settings_keep_their_values(monkeypatch):
    project = FIXTURES / "released/project"
    Path("thumbs.py").write_bytes((project / "thumbs.py").read_bytes())
    monkeypatch.setenv("VTGBENCH_PLUGINS", "thumbs.py")
    files = list(project.glob("runs/*/*/settings.yaml"))
    assert len(files) == 9
    for file in files:
        [config] = expand_grids(grids_of(*read_layers([str(file)])), Catalog(), Settings)
        stored = yaml.safe_load(file.read_text(encoding="utf-8"))
        assert {key: config.plain_values[key] for key in stored} == stored


def test_a_run_is_found_again_from_its_settings_file(run, tiny):
    tiny.root.rename("a, b")
    data = ["data=files", "data.train='a, b/train.json'", "data.test='a, b/test_trivial.json'"]
    [first] = run(*data, "head=prior", "variant='wide, deep'")
    [file] = Path("runs").rglob("settings.yaml")
    assert run(file) == [first]
