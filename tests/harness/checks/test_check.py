"""`vtgbench check` passes sound plugins, and catches each fault."""

import json
import sys
from pathlib import Path

import pytest
from helpers import ROOT, SITE

from vtgbench.registry import Catalog

EXAMPLE = ROOT / "examples" / "vtgbench-pointer" / "vtgbench_pointer"
WORDS = "a brown dog runs tall man opens doors young woman drinks red car turns"


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    """--plugin puts a file's folder on the path, which for this one would install the toy plugins."""
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plugin", "failed", "words"),
    [
        ("head=flat", "shapes", "[16, K, 2]"),
        ("head=unsorted", "shapes", "best first"),
        ("head=overlong", "range", "fractions"),
        ("head=jittery", "chance", "other answers"),
        ("head=sociable", "batch-mates", "alone"),
        ("head=padded", "padding", "video_mask"),
        ("head=wordy", "padding", "text.mask"),
        ("head=unreduced", "loss", "one number"),
        ("head=lossless", "loss", "does not implement loss()"),
        ("head=crashing", "loss", "faulty.py, line"),
        ("head=deaf", "learns", "does not learn"),
        ("head=stuck", "learns", "should fall"),
        ("head=idle", "gradients", "head.spare.weight"),
        ("head=listed", "gradients", "ModuleList"),
        ("head=unphased", "gradients", "head.text.bias"),
        ("head=reading", "graph_safe", "faulty.py, line"),
        ("head=drawing", "graph_safe", "NumPy"),
        ("head=counting", "graph_safe resume", "head.steps"),
        ("head=forgetful", "weights", "register_buffer"),
        ("backbone=cubes", "shapes", "rows x dimensions"),
        ("backbone=row-numbers", "range", "seconds"),
        ("backbone=blank", "content", "same features"),
        ("backbone=noisy", "chance", "same file"),
        ("backbone=fickle", "fingerprint", "differs"),
        ("text=spaces", "shapes", "split_words"),
        ("text=unmasked", "padding", "mask"),
        ("text=centred", "batch-mates", "alone"),
        ("text=mute", "content", "same vectors"),
        ("data=roles", "splits", "'val'"),
        ("data=bare", "records", "((start, end),)"),
        ("data=milliseconds", "range", "outside their video"),
        ("data=shuffled", "chance", "Seed"),
    ],
)
def test_each_fault_is_caught_by_its_own_check(cli, plugin, failed, words):
    brief = ["train.epochs=3", "train.lr=5e-3"] if plugin.startswith("head") else []
    found = cli("check", "--json", "--plugin", EXAMPLE, "--plugin", SITE / "faulty.py", plugin, *brief, status=2)
    findings = json.loads(found.out)["checks"][plugin]
    assert [each["check"] for each in findings if each["status"] == "failed"] == failed.split()
    assert words in found.err


@pytest.mark.slow
@pytest.mark.parametrize("head", [name for name in Catalog().names("head") if name != "external"])
def test_every_built_in_head_passes(cli, head):
    assert "ok" in cli("check", f"head={head}").out


@pytest.mark.slow
def test_the_other_built_ins_that_need_no_download_pass(cli, tiny_roberta):
    Path("words.txt").write_text("".join(f"{word} {n} 1\n" for n, word in enumerate(WORDS.split())))
    text = ["text=learned,roberta,glove", f"text.model={tiny_roberta}", "text.vectors=words.txt"]
    checks = json.loads(cli("check", "--json", "backbone=pixels,protege", *text).out)["checks"]
    assert list(checks) == ["backbone=pixels", "backbone=protege", "text=learned", "text=roberta", "text=glove"]
    assert "data=shapes" in cli("check", "data=shapes").out


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [([], "Say what to check"), (["head=prior", "head.step=3"], "head.steps"), (["data=shapes", "seed=1"], "seed")],
)
def test_slips_are_named(cli, arguments, complaint):
    assert complaint in cli("check", *arguments, status=2).err
