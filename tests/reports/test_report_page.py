"""leaderboard.html in a real browser. A script is added to a copy of the page, and uses it as a reader would."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from report_case import CG, truth_of, write_run

from vtgbench.formats.outcomes import read_outcomes

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)
NAME = "</td><script>window.ran=1</script><img src=x onerror='window.ran=1'>"
SENTENCE = "<!--<script></script><script>window.ran=1</script> $body a|b"
READER = """<script>
const seen = {}, table = document.querySelector("table");
const column = (place) => [...table.tBodies[0].rows].map((row) => row.cells[place].textContent);
const click = (place) => table.tHead.rows[1].cells[place].querySelector("button").click();
const control = (name) => document.querySelector(`.browser [name=${name}]`);
const input = () => new Event("input", { bubbles: true });
const set = (name, value) => Object.assign(control(name), { value }).dispatchEvent(input());
const texts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent);
click(6); seen.descending = column(6);
click(6); seen.ascending = column(6);
click(0); seen.backbones = column(0);
control("next").click(); seen.second = texts(".query b");
set("order", "hardest"); seen.hardest = texts(".query b")[0];
set("split", "novel-word"); set("search", "A|B 77"); seen.found = texts(".query b");
seen.bars = [".truth .true", ".model .span"].map((selector) => {
  const node = document.querySelector(selector);
  const [bar, track] = [node, node.parentNode].map((each) => each.getBoundingClientRect());
  return [(bar.left - track.left) / track.width, (bar.right - track.left) / track.width];
});
seen.lanes = texts(".model > :first-child");
set("search", "nothing like it"); seen.none = texts("output");
seen.plots = [...document.querySelectorAll("svg")].filter((svg) => svg.getBoundingClientRect().height > 100).length;
seen.foreign = [window.ran, document.images.length, performance.getEntriesByType("resource").length];
document.body.replaceChildren(Object.assign(document.createElement("pre"), { textContent: JSON.stringify(seen) }));
</script>"""


@pytest.mark.slow
@pytest.mark.skipif(not BROWSER, reason="chromium is not on PATH")
def test_the_page_sorts_browses_and_keeps_text_as_text(cli, tmp_path):
    models = [(NAME, 1), ("swin-t", 4), ("poor", 400)]
    folders = [write_run(Path("runs"), backbone, error=error, sentence=SENTENCE) for backbone, error in models]
    cli("report")
    copy = tmp_path / "alone.html"
    copy.write_text(Path("runs/leaderboard.html").read_text(encoding="utf-8") + READER, encoding="utf-8")
    flags = [*FLAGS.split(), f"user-data-dir={tmp_path / 'profile'}", "window-size=1400,900", "dump-dom"]
    flags += ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [BROWSER, *(f"--{flag}" for flag in flags), copy.as_uri()]
    page = subprocess.run(command, capture_output=True, check=True, encoding="utf-8", timeout=120).stdout
    seen = json.loads(html.unescape(re.search(r"<body><pre>(.*)</pre>", page)[1]))

    assert seen["descending"] == sorted(seen["descending"], key=float, reverse=True) == seen["ascending"][::-1]
    assert seen["backbones"] == [NAME, "poor", "swin-t", ""]
    assert seen["second"] == [f"{SENTENCE} {number}" for number in range(5, 10)]
    files = [folder / "queries.safetensors" for folder in folders]
    total = (
        sum(read_outcomes(file, CG[0], 90).ious for file in files)
        + read_outcomes(files[0], CG[0], 90, baseline=True).ious
    )
    assert seen["hardest"] == f"{SENTENCE} {total.argmin()}"
    assert (seen["found"], seen["none"]) == ([f"{SENTENCE} 77"], ["No query matches"])
    truth, spans = truth_of(CG[2], 90, SENTENCE), read_outcomes(files[0], CG[2], 90).spans
    for bar, seconds in zip(seen["bars"], (truth.windows[77], spans[77]), strict=True):
        assert bar == pytest.approx(seconds / truth.durations[77], abs=0.005)
    assert seen["lanes"] == [f"{NAME} + emb", "swin-t + emb", "poor + emb", "prior"]
    assert (seen["plots"], seen["foreign"]) == (5, [None, 0, 0])
