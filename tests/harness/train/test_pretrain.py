"""`vtgbench pretrain`: subtitles, streaming, several processes, and the file that it leaves."""

import json
import os
import shutil
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SMALL_PROTEGE
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode

from vtgbench.api import Batch, Inputs, Target, Text, UserError
from vtgbench.harness.train import callbacks, streaming
from vtgbench.plugins.backbones.protege.encoders import Architecture
from vtgbench.plugins.backbones.protege.model import Objective, ProtegeModel
from vtgbench.plugins.datasets.subtitles import read_captions, read_subtitles

LINES = [(1.5, 4.0, "open the door"), (62.0, 64.25, "salt & 2 eggs")]
SMALL = [*SMALL_PROTEGE, "device=cpu"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.srt",
            "\ufeff1\r\n00:00:01,500 --> 00:00:04,000\r\n{\\an8}<i>open</i>\r\nthe door\r\n2\r\n"
            "00:01:02,000 --> 00:01:04,250\r\nsalt & 2 eggs",
        ),
        (
            "a.vtt",
            "WEBVTT\n\nNOTE not spoken\n\nintro\n00:01.500 --> 00:04.000 align:start\n \nopen<00:00:02.000><c> the door"
            "</c>\n\n00:04.000 --> 01:02.000\nopen the door\n \n\n01:02.000 --> 01:04.250\nopen the door\n"
            "<v Cook>salt &amp; 2 eggs\n",
        ),
        ("a.csv", "text,start,end\nopen the door,1.5,4\n,5,6\nsalt & 2 eggs,62,64.25\n"),
    ],
)
def test_subtitles_are_read_as_tools_write_them(name, text):
    Path(name).write_text(text, encoding="utf-8", newline="")
    assert read_subtitles(Path(name)) == LINES


@pytest.mark.parametrize(
    ("text", "message"), [("just words", "no subtitle with times"), ("1\n00:00:0x --> 00:00:02\nhi", "line 2")]
)
def test_bad_subtitles_are_named(text, message):
    Path("a.srt").write_text(text)
    with pytest.raises(UserError, match=message):
        read_subtitles(Path("a.srt"))


@pytest.mark.slow
def test_a_caption_file_is_read_across_its_chunks():
    record = {"start": [1.5, 5, 62], "end": [4, 6, 64.25], "text": ["open the door", float("nan"), "salt & 2 eggs"]}
    text = json.dumps({f"v{number}": record for number in range(25_000)})
    Path("caption.json").write_text(text)
    found = {video: read() for video, read in read_captions(Path("caption.json"))}
    assert found == {f"v{number}": LINES for number in range(25_000)}
    Path("caption.json").write_text(text[:-20])
    with pytest.raises(UserError, match=r"cut short.*v24999"):
        list(read_captions(Path("caption.json")))


@pytest.fixture
def pretrain(cli):
    return lambda *settings: json.loads(cli("pretrain", "--json", *settings).out)


def downstream(tiny, weights):
    base = ["backbone.base=features", f"backbone.base.path={tiny.features}"]
    return ["data=charades-cg", "backbone=protege", f"backbone.weights={weights}", *base, *tiny.small, "head=emb"]


@pytest.mark.slow
def test_the_file_serves_a_run_and_says_where_it_came_from(cli, run, pretrain, tiny, corpus):
    [record] = pretrain(*corpus)
    assert (record["videos"], record["corpus"], len(record["epochs"])) == (20, "howto100m narration", 2)
    assert "Pre-training" not in cli("pretrain", *corpus).err
    shutil.rmtree("cache")
    [result] = run(*downstream(tiny, record["file"]), "train.epochs=1")
    assert result["labels"]["backbone"] == "protege (planted features, pre-trained on howto100m narration)"
    assert result["pretraining"]["digest"] == record["digest"]


@pytest.mark.slow
def test_the_file_comes_from_the_hub_too(run, pretrain, tiny, corpus, monkeypatch):
    [record] = pretrain(*corpus)
    repository = Path("hub/models--lab--encoder").absolute()
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text("c" * 40)
    (repository / "snapshots" / ("c" * 40)).mkdir(parents=True)
    shutil.copy(record["file"], repository / "snapshots" / ("c" * 40) / "model.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    assert run(*downstream(tiny, "lab/encoder"), "train.epochs=1")[0]["pretraining"]["digest"] == record["digest"]


def test_weights_that_cannot_be_used_are_refused(cli, pretrain, tiny, corpus):
    assert "neither a file nor" in cli("run", *downstream(tiny, "lab/absent"), status=2).err
    Path("junk.safetensors").write_bytes(b"junk")
    assert "is damaged" in cli("run", *downstream(tiny, "junk.safetensors"), status=2).err
    path = Path("data/howto100m/caption.json")
    path.write_text(path.read_text().replace('"clip3"', '"v_novel_word1"'))
    Path("data/howto100m/rows/clip3.npy").rename("data/howto100m/rows/novel_word1.npy")
    [leaky], [clean] = pretrain(*corpus), pretrain(*corpus, "backbone.exclude=charades-cg")
    assert "1 test videos of charades-cg (novel_word1)" in cli("run", *downstream(tiny, leaky["file"]), status=2).err
    cli("run", *downstream(tiny, clean["file"]), "train.epochs=1")


def test_a_labelled_corpus_keeps_its_validation_videos_out_and_is_marked(run, pretrain, tiny, seen):
    [record] = pretrain("data=charades-cg", "backbone.base=features", f"backbone.base.path={tiny.features}", *SMALL)
    assert (record["videos"], record["held_out"]["queries"]) == (27, 6)
    settings = [s for s in downstream(tiny, record["file"]) if not s.startswith(("head", "features"))]
    assert run(*settings, "head=twophase", "train.epochs=1")[0]["supervision"] == "full"


def test_a_run_streams_its_corpus_too(run, tiny, corpus):
    for path in Path("data/howto100m/rows").iterdir():
        shutil.copy(path, tiny.features)
    settings = [
        *tiny.protege,
        "backbone.base.rate=1",
        "backbone.corpus=howto100m",
        "backbone.heads=2",
        "backbone.pretrain.batch_size=4",
    ]
    [result] = run(*settings, *tiny.small, "head=emb", "train.epochs=1")
    assert (result["pretraining"]["videos"], result["pretraining"]["corpus"]) == (20, "howto100m narration")


def test_missing_and_broken_videos_are_named_or_skipped(cli, pretrain, corpus):
    rows = Path("data/howto100m/rows")
    (rows / "clip1.npy").write_bytes(b"junk")
    assert "clip1" in cli("pretrain", *corpus, status=2).err
    (rows / "clip2.npy").unlink()
    assert "1 of the corpus's 20 videos are missing" in cli("pretrain", *corpus, status=2).err
    assert pretrain(*corpus, "data.missing=skip")[0]["videos"] == 18
    unrated = [setting for setting in corpus if "rate" not in setting]
    assert "rows per second" in cli("pretrain", *unrated, "data.missing=skip", status=2).err


def test_a_folder_of_videos_with_subtitles(pretrain):
    from vtgbench.plugins.datasets.shapes.render import write_video
    from vtgbench.plugins.datasets.shapes.script import write_script

    for number, name in enumerate(["a.srt", "b.en.vtt", "día 2/c.v1.srt"]):
        path = Path("mine", name)
        write_video(
            write_script(np.random.default_rng(number), False), path.with_name(f"{path.stem.removesuffix('.en')}.mp4")
        )
        path.write_text("WEBVTT\n\n00:00:01.000 --> 00:00:03.000\nred things move\n")
    small = [setting.replace("batch_size=8", "batch_size=3") for setting in SMALL]
    [record] = pretrain("data=howto100m", "data.videos=mine", "backbone.base=pixels", *small)
    assert (record["videos"], record["corpus"]) == (3, "howto100m (the folder mine) narration")


def test_neither_blocks_nor_an_interruption_change_the_outcome(cli, pretrain, corpus, monkeypatch):
    whole = load_file(pretrain(*corpus)[0]["file"])
    shutil.rmtree("cache")
    monkeypatch.setattr(streaming, "BLOCK_VIDEOS", 8)
    with monkeypatch.context() as patch:
        patch.setattr(callbacks.ProgressLog, "on_epoch_end", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        cli("pretrain", *corpus, status=130)
    resumed = cli("pretrain", "--json", *corpus)
    assert "resuming after epoch 1" in resumed.err
    torch.testing.assert_close(load_file(json.loads(resumed.out)[0]["file"]), whole, atol=0, rtol=0)


@pytest.mark.slow
def test_two_processes_give_the_losses_and_gradients_of_one(pretrain, corpus):
    """Under plain SGD, equal weights after the same steps are equal gradients."""
    settings = [*corpus, "backbone.dropout=0", "backbone.loss.noise=0", "backbone.loss.temperature=0.1"]
    [alone], [still] = pretrain(*settings), pretrain(*settings, "backbone.pretrain.lr=1e-9")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {"VTGBENCH_CACHE": "shared", "GLOO_SOCKET_IFNAME": "lo"}
    command = [*launch, "-m", "vtgbench", "pretrain", "--json", *settings, "out=two"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    [shared] = json.loads(done.stdout)
    assert shared["provenance"]["processes"] == 2
    for ours, theirs in zip(shared["epochs"], alone["epochs"], strict=True):
        assert ours["losses"] == pytest.approx(theirs["losses"], abs=1e-5)
    weights, start = load_file(alone["file"]), load_file(still["file"])
    torch.testing.assert_close(load_file(shared["file"]), weights, atol=1e-4, rtol=0)
    assert max((weights[name] - start[name]).abs().max() for name in weights) > 0.05


def test_every_control_of_the_paper_trains(pretrain, tiny):
    base = ["data=charades-cg", "backbone.base=features", f"backbone.base.path={tiny.features}", *SMALL]
    records = pretrain(*base, "backbone.task=grid,regression,2d-tan,trimmed")
    terms = [list(record["epochs"][0]["losses"]) for record in records]
    assert terms == [["ce", "dist", "inter", "intra"], ["span"], ["span"], ["clip"]]
    assert len({record["file"] for record in records}) == 4


def test_recomputing_layers_changes_no_weight(pretrain, corpus, monkeypatch):
    kept = load_file(pretrain(*corpus)[0]["file"])
    shutil.rmtree("cache")
    monkeypatch.setattr("vtgbench.plugins.backbones.protege.encoders.MAX_KEPT_VALUES", 0)
    torch.testing.assert_close(load_file(pretrain(*corpus)[0]["file"]), kept, atol=1e-5, rtol=0)


@pytest.mark.slow
def test_the_papers_batch_needs_under_half_of_an_80_gb_gpu():
    """Counted on the meta device, from every tensor alive at once, with the longest windows and queries."""
    size, clips, words, alive, peak = 2048, 60, 128, weakref.WeakKeyDictionary(), [0]

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            output = function(*arguments, **(options or {}))
            for tensor in filter(torch.is_tensor, output if isinstance(output, tuple | list) else [output]):
                alive[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
            peak[0] = max(peak[0], sum(alive.values()))
            return output

    with torch.device("meta"), Counting():
        model = ProtegeModel(Inputs(1024, 768), Architecture(768, 12, 4, 0.1, clips), Objective(), 50)
        text = Text(torch.ones(size, words, 768), torch.ones(size, words, dtype=torch.bool), torch.ones(size, 768))
        batch = Batch(torch.ones(size, clips, 1024), torch.ones(size, clips, dtype=torch.bool), text, torch.ones(size))
        sum(model.loss(batch, Target(torch.ones(()), torch.ones(()), torch.ones(size, 1, 2))).values()).backward()
    print(f"{peak[0] / 2**30:.1f} GB")
    assert 10 * 2**30 < peak[0] < 40 * 2**30


def test_a_narrated_corpus_is_checked_but_not_run_on(cli, corpus):
    found = json.loads(cli("check", "--json", "data=howto100m").out)
    assert found["splits"]["narration"] == {"videos": 20, "subtitles": 60, "without_subtitles": 0, "without_a_file": 20}
    assert "narration and no queries" in cli("run", "data=howto100m", "head=prior", status=2).err


def test_check_refuses_what_pretrain_would_and_skip_passes_over_it(cli, pretrain, corpus):
    Path("subtitles").mkdir()
    for number in range(10):
        Path(f"subtitles/clip{number}.srt").write_text("1\n00:00:01,000 --> 00:00:03,000\nopen it\n")
    settings = [*(setting for setting in corpus if setting != "device=cpu"), "data.captions=subtitles"]
    cli("check", *settings)
    assert (
        "too few for a batch"
        in cli("check", *settings[:-3], *settings[-2:], "backbone.pretrain.batch_size=64", status=2).err
    )
    Path("subtitles/clip1.srt").write_text("just words")
    for command in ("check", "pretrain"):
        assert "clip1.srt" in cli(command, *settings, status=2).err
    Path("data/howto100m/rows/clip2.npy").write_bytes(b"junk")
    cli("check", *settings, "data.missing=skip")
    assert pretrain(*settings, "data.missing=skip")[0]["videos"] == 8
    Path("subtitles/clip1.srt").unlink()
    assert "clip2" in cli("check", *settings, status=2).err
