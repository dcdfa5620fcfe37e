"""`vtgbench extract`, and the pipeline under it."""

import json
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from films import noise, write

from vtgbench.api import Choice, UserError, Video
from vtgbench.api.backbone import ClipBackbone
from vtgbench.harness.data.extraction import extract
from vtgbench.harness.data.features import Extracted
from vtgbench.harness.runtime import Runtime

CPU = Runtime.choose("cpu")


class Counting(ClipBackbone):
    """A file holds a number n, and its k-th of n clips is (n, k). A negative one breaks after that many."""

    clip_seconds = 2.0

    def __init__(self):
        self.opened, self.networks, self.batches = [], [], []
        self.decoded = self.encoded = self.lead = 0

    def decode(self, path):
        self.opened.append(path.name)
        number = int(path.read_text())
        for place in range(abs(number)):
            self.decoded += 1
            yield np.array([number, place], np.float32)
        if number < 0:
            raise UserError(f"{path} is cut short.")

    def load(self, device, dtype):
        def network(batch):
            time.sleep(0.001)
            self.batches.append(len(batch))
            self.encoded += len(batch)
            self.lead = max(self.lead, self.decoded - self.encoded)
            return 2 * batch

        self.networks.append(weakref.ref(network))
        return network


def counted(*numbers):
    videos = [Video(f"v{place}", 1.0, Path(f"v{place}")) for place in range(len(numbers))]
    for video, number in zip(videos, numbers, strict=True):
        video.path.write_text(str(number))
    return videos


def source():
    return Extracted(Choice("backbone", "counting"), Counting())


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "batch_size"), [(1, 1), (3, 4), (2, 64)])
def test_each_video_gets_its_own_rows_whatever_the_batches(workers, batch_size):
    videos, first = counted(5, 1, -3, 8, 5, 2), source()
    assert extract(first, iter(videos), CPU, workers=workers, batch_size=batch_size) == ["v2 is cut short."]
    assert set(first.backbone.batches) == {batch_size}
    assert [network() for network in first.backbone.networks] == [None]
    assert len(first.backbone.opened) == 5  # two files are the same
    del videos[2]
    second = source()
    assert not extract(second, videos, CPU)
    for video, number in zip(videos, (5, 1, 8, 5, 2), strict=True):
        assert second.clips(video).values.tolist() == [[2 * number, 2 * k] for k in range(number)]
        assert second.clips(video).spans[-1].tolist() == [2 * number - 2, 2 * number]
    assert (second.backbone.opened, second.backbone.networks) == ([], [])
    assert {file.suffix for file in second.cache.valid[0].glob("*.*")} == {".safetensors"}


def test_decoding_runs_ahead_of_a_slow_network_but_not_far():
    slow = source()
    extract(slow, counted(300), CPU, workers=2, batch_size=2)
    assert 2 <= slow.backbone.lead <= 8


def test_an_interruption_keeps_the_finished_videos_and_stops_the_threads():
    videos, first, second = counted(3, 4, 500), source(), source()

    def interrupt(video, clips):
        if video.id == "v1":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        extract(first, videos, CPU, workers=1, stored=interrupt)
    assert not [thread for thread in threading.enumerate() if thread.name == "decoder"]
    stored = first.cache.place(first.key(videos[0]))
    stored.write_bytes(stored.read_bytes()[:-4])  # as a power cut leaves it
    extract(second, videos, CPU, workers=1, batch_size=100)
    assert second.backbone.opened == ["v0", "v2"]


def test_a_fault_in_a_decoder_is_raised():
    with pytest.raises(ValueError, match="invalid literal"):
        extract(source(), counted(3, "x", 4), CPU, workers=2)


def test_extractions_at_once_share_the_work():
    videos, sources = counted(*range(10, 22)), [source(), source()]

    def finishes(each):
        return not extract(each, videos, CPU, workers=2, batch_size=3) and all(map(each.holds, videos))

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(finishes, sources))
    assert sorted(name for each in sources for name in each.backbone.opened) == sorted(x.id for x in videos)


@pytest.fixture
def folder():
    Path("clips/more").mkdir(parents=True)
    for seed, name in enumerate(["a.mp4", "b.MKV", "more/é 视频.mp4"]):
        write(f"clips/{name}", range(10 + 5 * seed), pictures=noise(20, seed))
    Path("clips/._a.mp4").write_text("macOS leaves these")
    return ["extract", "--json", "backbone=pixels", "videos=clips"]


def test_bad_files_are_named_and_the_rest_exported(cli, folder):
    Path("clips/empty.mp4").touch()
    write("clips/sound.mp4", [], sound=1)
    reply = cli(*folder, "export=out.hdf5", status=2)
    assert all(name in reply.err for name in ("empty.mp4", "sound.mp4"))
    assert [json.loads(reply.out)[key] for key in ("videos", "extracted", "failed")] == [3, 3, 2]
    assert json.loads(cli(*folder, "export=out", status=2).out)["extracted"] == 0
    with h5py.File("out.hdf5") as file:
        assert {name: len(file[name]) for name in file} == {"a": 2, "b": 3, "é 视频": 4}
        assert all(np.array_equal(file[name], np.load(f"out/{name}.npy")) for name in file)


def test_an_export_adds_to_its_own_kind_and_overwrites_no_other(cli, folder):
    for place in ("out.h5", "out"):
        cli(*folder[:-1], "videos=clips/more", f"export={place}")
        cli(*folder[:-1], "videos=clips/a.mp4", f"export={place}")
        assert "other than" in cli(*folder, "backbone.clip_seconds=1", f"export={place}", status=2).err
    with h5py.File("out.h5") as file:
        assert set(file) == {path.stem for path in Path("out").glob("*.npy")} == {"a", "é 视频"}
    write("clips/more/a.mp4", range(5))
    assert "shares the name a" in cli(*folder, "export=new.h5", status=2).err


def test_a_run_finds_what_was_extracted_and_reads_the_export(cli, run, folder, monkeypatch):
    cli(*folder, "export=out.h5")
    monkeypatch.delattr("vtgbench.plugins.backbones.pixels.Pixels.features")
    for split, video in {"train": "a", "test": "b"}.items():
        Path(f"{split}.csv").write_text(f"video,start,end,query\n{video},0,1,a thing moves\n")
    data = ["data=files", "data.train=train.csv", "data.test=test.csv", "data.videos=clips"]
    assert json.loads(cli(*folder[:-1], *data).out)["videos"] == 2
    model = ["head=emb", "head.width=8", "head.heads=1", "text=learned", "train.epochs=1", "train.select=last"]
    own, exported = run(*data, *model, "backbone=pixels,features", "backbone.path=out.h5")
    assert own["training"]["epochs"][0]["losses"] == exported["training"]["epochs"][0]["losses"]


def test_a_worker_takes_its_share_and_the_first_speaks_for_all(cli, folder, monkeypatch):
    Path("clips/aa.mp4").touch()
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    with pytest.raises(SystemExit, match="0"):
        cli(*folder, "export=out.h5")
    assert len(list(Path("cache/features").rglob("*.safetensors"))) == 1
    assert not Path("out.h5").exists()
    monkeypatch.setenv("RANK", "0")
    reply = cli(*folder, "export=out.h5", status=2)
    assert [json.loads(reply.out)[key] for key in ("videos", "extracted", "failed")] == [3, 2, 1]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("backbone=pixels", "data=NAME or videos=FOLDER"),
        ("videos=.", "Name either a backbone"),
        ("backbone=pixels videos=nowhere", "does not exist"),
        ("backbone=pixels videos=. export=a.npy", "a folder for .npy"),
        ("backbone=protege backbone.base=pixels videos=. export=a.h5", "run=FOLDER"),
        ("backbone=pixels data=charades-cg", "41 videos of charades-cg are missing"),
    ],
)
def test_mistakes_are_explained(cli, tiny, settings, words):
    assert words in cli("extract", *settings.split(), status=2).err
