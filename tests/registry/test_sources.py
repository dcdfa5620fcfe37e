"""Which edits change the digest of a plugin's code."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import FIXTURES, ROOT

from vtgbench.api.digests import digest
from vtgbench.io.cache import dry_run
from vtgbench.registry import Catalog
from vtgbench.registry.modules import import_current, module_name
from vtgbench.registry.sources import plugin_files_of, source_digest, source_digests
from vtgbench.registry.syntax import summarise

pytestmark = pytest.mark.usefixtures("own_modules")

CODE = """\
from vtgbench.api import Dataset
class Mine(Dataset):
    def f(self, x=None, *rest):
        return {**x, "a": f"{x!r:>{self.n}} é"}, 1, ""
class Empty: pass
"""


def digests_of(code, name="mine.py"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(code, encoding="utf-8")
    return source_digests(import_current(module_name(Path(name).resolve())).Mine)


def built_in(kind, name):
    return {module.removeprefix("vtgbench.") for module in source_digests(Catalog().load(kind, name))}


def test_comments_docstrings_and_layout_change_nothing():
    restyled = '''\ufeff"""A module."""\r
from vtgbench.api import (
    Dataset,  # the base
)


class Mine(Dataset):
  """A dataset."""

  def f(self, x = None, *rest,):
    \'''A method.\'''
    return ({**x, u'a': f'{x!r:>{self.n}}' ' \\xe9'}, 0x1, \'\')

class Empty:
  """Nothing but this."""
'''
    assert digests_of(restyled) == digests_of(CODE)


@pytest.mark.parametrize(
    ("old", "new"),
    [("1,", "1.0,"), ("1,", "True,"), ("1,", "'1',"), (', ""', ""), ("!r", "!s"), ("=None", ""), ("*rest", "**rest")],
)
def test_any_change_to_the_code_counts(old, new):
    before, after = digests_of(CODE), digests_of(CODE.replace(old, new))
    assert [module for module in before if before[module] != after[module]] == ["mine"]


def test_a_digest_is_the_same_under_every_python():
    assert summarise(CODE.encode()).digest == "e0dc3c27a09b44daf206"


@pytest.mark.parametrize("name", ["mine.py", "random.py", "my head.v2.py"])
def test_the_folder_does_not_count(name):
    here, there = digests_of(CODE, f"here/{name}"), digests_of(CODE, f"there/{name}")
    assert here == there
    assert Path(name).stem in here


@pytest.mark.parametrize(
    ("line", "modules"),
    [
        ("from vtgbench.api import split_words", {"api.words"}),
        ("from vtgbench.api import words", {"api.words"}),
        ("from vtgbench import api", {"api.words"}),
        ("import vtgbench.api", {"api.words"}),
        ("from vtgbench.api import *", {"api.words"}),
        ("def late():\n    import vtgbench.api.spans", {"api.spans"}),
        ("from vtgbench.api.video import sample_frames", {"api.video", "io.decoding"}),
        ("from vtgbench.plugins.heads.vslnet import VSLNet", {"plugins.heads.vslnet", "nn.layers", "api.models"}),
    ],
)
def test_shared_code_counts_where_it_is_imported(line, modules):
    added = digests_of(f"{line}\n{CODE}").keys() - digests_of(CODE).keys()
    assert {f"vtgbench.{module}" for module in modules} <= added


def test_plumbing_and_libraries_do_not_count():
    lines = "import numpy, typing_extensions\nfrom vtgbench.api import Count, UserError\nimport vtgbench.io.cache\n"
    assert digests_of(lines + CODE).keys() == digests_of(CODE).keys()


def test_a_built_in_counts_what_it_uses_and_no_other_plugin():
    gprank, pixels = built_in("head", "gprank"), built_in("backbone", "pixels")
    assert {"plugins.heads.gprank", "plugins.heads.emb.head", "nn.layers", "api.spans", "api.models"} <= gprank
    assert not {"plugins.heads.vslnet", "io.decoding", "api.dataset", "errors", "io.cache"} & gprank
    assert {"plugins.backbones.pixels", "api.backbone", "api.video", "io.decoding"} <= pixels
    assert not {"api.models", "nn.layers", "io.files", "io.progress"} & pixels
    assert "plugins.heads.psvl/nouns.txt" in built_in("head", "psvl")


@pytest.mark.slow
def test_editing_vtgbench_changes_a_built_ins_digest():
    shutil.copytree(ROOT / "vtgbench", "copy/vtgbench")
    code = (
        "import json; from vtgbench.registry import Catalog, sources; "
        "print(json.dumps(sources.source_digests(Catalog().load('head', 'psvl'))))"
    )
    for file, line in {
        "plugins/heads/psvl/head.py": "# a comment",
        "plugins/heads/psvl/nouns.txt": "spoon",
        "api/spans.py": "X = 1",
        "errors.py": "X = 1",
    }.items():
        with Path("copy/vtgbench", file).open("a") as out:
            print(line, file=out)
    edited = json.loads(subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": "copy"}))
    usual = source_digests(Catalog().load("head", "psvl"))
    changed = {module for module in usual | edited if usual.get(module) != edited.get(module)}
    assert changed == {"vtgbench.api.spans", "vtgbench.plugins.heads.psvl/nouns.txt"}


def test_a_loaded_plugin_keeps_the_digest_of_the_code_that_runs(monkeypatch):
    usual = digests_of(CODE, "first/mine.py")
    Path("mine.py").write_text(CODE, encoding="utf-8")
    monkeypatch.setenv("VTGBENCH_PLUGINS", "mine.py")
    plugin = Catalog().load("data", "mine")
    Path("mine.py").write_text(CODE + "X = 1", encoding="utf-8")
    assert source_digest(plugin) == digest(usual)


def test_loading_and_a_dry_run_write_nothing_to_the_cache(monkeypatch):
    Path("mine.py").write_text(CODE, encoding="utf-8")
    monkeypatch.setenv("VTGBENCH_PLUGINS", "mine.py")
    plugin = Catalog().load("data", "mine")
    with dry_run():
        assert "vtgbench.api.dataset" in source_digests(plugin)
    assert not Path("cache").exists()


def test_the_authors_files_give_the_digest_of_the_first_release(monkeypatch):
    monkeypatch.setenv("VTGBENCH_PLUGINS", shutil.copy(FIXTURES / "released/project/thumbs.py", "."))
    files = plugin_files_of(Catalog().load("backbone", "thumbs"))
    assert digest(sorted(hashlib.sha256(file.content).hexdigest() for file in files.values())) == "8706c0c96a3b83b24aa7"
