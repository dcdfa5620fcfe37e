"""The times of stored features' rows, the files behind them, and features given to `predict`."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from films import noise, write

from vtgbench.api import Choice, Clips, UserError, Video
from vtgbench.harness.data.audit import audit
from vtgbench.harness.data.export import Export
from vtgbench.harness.data.features import Precomputed
from vtgbench.plugins.backbones.features import Features
from vtgbench.plugins.backbones.pixels import Pixels

A = Video("a", 7.0)
each_export = pytest.mark.parametrize("place", ["out", "out.hdf5"])


def rows(count, width=3, seed=0):
    return np.random.default_rng([seed, count]).normal(size=(count, width)).astype("f4")


def backbone(*paths, **settings):
    return Features(path=tuple(map(Path, paths)), **settings)


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return Path(path)


def export(place, clips, row_seconds=None, name="a"):
    Export(Path(place), {"digest": "d", "row_seconds": row_seconds}).write([(name, clips)])
    return Path(place)


def assert_same(found, wanted):
    np.testing.assert_array_equal(found.values, wanted.values)
    np.testing.assert_array_equal(found.spans, wanted.spans)


@each_export
def test_an_export_reads_back_as_it_was_extracted(cli, place):
    video = Video("a", 2.5, write("a.mp4", range(25), pictures=noise(25)))
    cli("extract", "backbone=pixels", "backbone.clip_seconds=2", "videos=a.mp4", f"export={place}")
    clips = backbone(place).features(video)
    assert clips.spans.tolist() == [[0, 2], [2, 4]]
    assert_same(clips, Pixels(clip_seconds=2).features(video))
    assert_same(backbone(place, rate=0.501).features(video), clips)
    with pytest.raises(UserError, match=r"exported with 0\.5 rows per second, not 1"):
        backbone(place, rate=1).features(video)


@each_export
@pytest.mark.parametrize("row_seconds", [None, 2.0])
def test_an_export_keeps_times_of_any_kind(place, row_seconds):
    edges = np.cumsum(np.arange(5001) % 3 + 1.0)  # more than an ordinary HDF5 attribute holds
    clips = Clips(rows(5000), np.c_[edges[:-1], edges[1:]])
    export(place, clips, row_seconds)
    stored = backbone(export(place, Clips.evenly(rows(4), 8), row_seconds, name="b"))
    assert_same(stored.features(A), clips)
    assert stored.features(Video("b", 7.0)).spans[-1].tolist() == [6, 8]
    assert_same(stored.given_features(A, [Path(place)], stored.layout(A)), clips)
    with pytest.raises(UserError, match="times of their own"):
        stored.given_features(A, [clips.values], stored.layout(A))


def test_an_exports_description_is_located_and_checked():
    stored = backbone(export("out", Clips.evenly(rows(4), 8)))
    assert stored.locate(A) == [Path("out/a.npy"), Path("out/vtgbench.json"), Path("out/vtgbench.spans/a.npy")]
    slow, fast = (export(f"by{k}", Clips.evenly(rows(4), 4 * k), k) for k in (2, 1))
    with pytest.raises(UserError, match="Rows of 1 s and of 2 s"):
        backbone(slow, fast).features(A)
    (slow / "vtgbench.json").write_text("{")
    with pytest.raises(UserError, match="damaged description"):
        backbone(slow).features(A)


def linked(kind):
    """Make all.hdf5, whose video `a` lies in other files, and return their names."""
    Path("sub").mkdir()
    hdf5("sub/shard.hdf5", x=rows(4))
    with h5py.File("sub/all.hdf5", "w") as file:
        if kind == "link":
            file["a"] = h5py.ExternalLink("shard.hdf5", "x")
        elif kind == "nested":
            file["a/features"] = h5py.ExternalLink("/moved/away/shard.hdf5", "/x")
        elif kind == "chain":
            hdf5("sub/middle.hdf5", y=h5py.ExternalLink("shard.hdf5", "x"))
            file.update({"more": h5py.ExternalLink("middle.hdf5", "/"), "a": h5py.SoftLink("/more/y")})
            return ["middle.hdf5", "shard.hdf5"]
        elif kind == "virtual":
            layout = h5py.VirtualLayout((4, 3), "f4")
            layout[:] = h5py.VirtualSource("shard.hdf5", "x", (4, 3))
            file.create_virtual_dataset("a", layout)
        else:
            file.create_dataset("a", data=rows(4), external=[("sub/raw.bin", 0, 48)])
            return ["raw.bin"]
    return ["shard.hdf5"]


@pytest.mark.parametrize("kind", ["link", "nested", "chain", "virtual", "raw"])
def test_the_files_behind_an_hdf5_array_are_located(kind):
    names, stored = linked(kind), backbone("sub/all.hdf5")
    assert [path.resolve() for path in stored.locate(A)] == [Path("sub", x).resolve() for x in ["all.hdf5", *names]]
    np.testing.assert_array_equal(stored.features(A).values, rows(4))
    Path("sub", names[-1]).unlink()
    for method in (backbone("sub/all.hdf5").locate, backbone("sub/all.hdf5").features):
        with pytest.raises(UserError, match=f"links to .*{names[-1]}, which is missing"):
            method(A)


@pytest.mark.parametrize("kind", ["link", "virtual"])
def test_a_link_to_an_absent_array_is_refused(kind):
    linked(kind)
    hdf5("sub/shard.hdf5", other=rows(4))
    with pytest.raises(UserError, match=r"'x' in .*shard\.hdf5, which has no such array"):
        backbone("sub/all.hdf5").locate(A)


def test_a_linked_export_keeps_its_times():
    export("out.hdf5", Clips.evenly(rows(4), 8), 2.0)
    assert backbone(hdf5("all.hdf5", a=h5py.ExternalLink("out.hdf5", "a"))).features(A).spans[-1, 1] == 8


@pytest.mark.parametrize("put", [shutil.move, shutil.copyfile])
@pytest.mark.parametrize("target", ["all.hdf5", "shard.hdf5"])
def test_a_replaced_file_is_read_anew(put, target):
    linked("link")
    earlier = backbone("sub/all.hdf5")
    earlier.features(A)
    put(hdf5("new.hdf5", a=rows(9), x=rows(9)), f"sub/{target}")
    for reader in (backbone("sub/all.hdf5"), earlier):
        np.testing.assert_array_equal(reader.features(A).values, rows(9))


def test_given_features_are_prepared_as_in_training():
    first, second = np.r_[rows(5), np.zeros((3, 3), "f4")], np.r_[9 * rows(6, 2), np.zeros((2, 2), "f4")]
    Path("second").mkdir()
    np.savez("second/v_a.npz", rgb=second, flow=-second)
    paths = [hdf5("first.hdf5", **{"a/rgb": first, "a/flow": -first}), Path("second")]
    settings = {"key": "rgb", "rate": 2, "unit_streams": True, "padding": "zeros"}
    trained = backbone(*paths, **settings)
    clips, layout = trained.features(A), json.loads(json.dumps(trained.layout(A)))
    assert clips.spans[-1].tolist() == [2, 2.5]
    assert np.linalg.norm(clips.values[:, 3:], axis=1) == pytest.approx(np.ones(5))
    later, video = backbone("gone", "gone too", **settings), Video("a", 0.0)
    for given in (paths, [first, Path("second/v_a.npz")], [np.c_[first, second]]):
        assert_same(later.given_features(video, given, layout), clips)
    assert_same(later.given_features(video, paths, {}), clips)
    for given, known, words in [
        ([second, first], layout, r"2 \+ 3 dimensions, and this run's had 3 \+ 2"),
        ([np.c_[first, second]], {}, "one for each"),
        ([first * np.nan, second], layout, "finite"),
        ([Path("absent.npy"), second], layout, "absent.npy are missing"),
    ]:
        with pytest.raises(UserError, match=words):
            later.given_features(video, given, known)
    for name in ("", "b"):
        with pytest.raises(UserError, match="video=ID"):
            later.given_features(Video(name, 7.0), paths, layout)


def test_given_features_take_the_rate_of_the_export_that_trained_the_run():
    layout = backbone(export("out", Clips.evenly(rows(4), 8), 2.0)).layout(A)
    later = backbone("gone")
    assert later.given_features(Video("", 0.0), [rows(3)], layout).spans[-1].tolist() == [4, 6]
    assert later.given_features(A, [Path("out")], {}).spans[-1, 1] == 7  # a run that spread its rows
    with pytest.raises(UserError, match="Rows of 1 s and of 2 s"):
        later.given_features(A, [export("other", Clips.evenly(rows(7), 7), 1.0)], layout)
    with pytest.raises(UserError, match="duration="):
        later.given_features(Video("", 0.0), [rows(3)], {})


def audited(make, durations=range(20, 60, 2), check_length=True, **settings):
    """Audit videos whose features `make` derives from a row a second, and return the times that their rows cover."""
    Path("f").mkdir(exist_ok=True)
    videos = [Video(f"v{number}", float(seconds)) for number, seconds in enumerate(durations)]
    for video in videos:
        np.save(f"f/{video.id}.npy", make(rows(round(video.duration))))
    source = Precomputed(Choice("backbone", "features"), backbone("f", **settings))
    audit(source, videos, check_length)
    return [(len(clips.values), clips.spans[-1, 1]) for clips in map(source.clips, videos)]


@pytest.mark.slow
@pytest.mark.parametrize("durations", [[*range(20, 40), 80], [20, *range(50, 80)], range(20, 48)])
def test_features_that_stop_at_a_cap_are_asked_about(durations):
    for settings in ({}, {"rate": 1}, {"check_length": False}):
        with pytest.raises(UserError, match=r"stop at 40 rows.*cut or pooled"):
            audited(lambda x: x[:40], durations, **settings)
    kept = [min(seconds, 40) for seconds in durations]
    assert audited(lambda x: x[:40], durations, capped="cut", rate=1) == list(zip(kept, kept, strict=True))
    assert audited(lambda x: x[:40], durations, capped="pooled") == list(zip(kept, durations, strict=True))
    assert audited(lambda x: x[:40], durations, capped="pooled", rate=1)[-1] == (40, durations[-1])
    with pytest.raises(UserError, match="need their rows per second"):
        audited(lambda x: x[:40], durations, capped="cut")


@pytest.mark.parametrize(("padding", "mode"), [("zeros", "constant"), ("repeats", "edge")])
@pytest.mark.parametrize("extra", [lambda n: 64 - n, lambda n: -n % 16, lambda n: max(26 - n, 0)])
def test_padding_is_asked_about_and_dropped(padding, mode, extra):
    def pad(values):
        return np.pad(values, [(0, extra(len(values))), (0, 0)], mode)

    for settings in ({}, {"check_length": False}):
        with pytest.raises(UserError, match=f"backbone.padding={padding}"):
            audited(pad, **settings)
    assert audited(pad, padding=padding) == [(seconds, seconds) for seconds in range(20, 60, 2)]


def test_features_that_were_cut_and_padded_need_both_answers():
    def fit(values):
        return np.r_[values, np.zeros((40, 3))][:40]

    with pytest.raises(UserError, match="cut or pooled"):
        audited(fit, padding="zeros")
    assert audited(fit, padding="zeros", capped="cut", rate=1)[::19] == [(20, 20), (40, 40)]


@pytest.mark.parametrize(
    "make",
    [
        lambda x: rows(32),  # pooled to one length
        lambda x: rows(len(x) * (3, 4, 6)[len(x) % 3]),  # a row every so many frames, at several frame rates
        lambda x: x * (np.arange(len(x)) < 5 + len(x) % 7)[:, None],  # silence after a while
    ],
)
def test_features_that_span_their_videos_raise_no_question(make):
    assert [end for _, end in audited(make)] == list(range(20, 60, 2))


def test_the_advice_for_incomplete_features_keeps_their_times():
    def truncate(values):
        return values[:10] if len(values) == 30 else values

    with pytest.raises(UserError, match=r"v5 have 10 rows.*backbone.rate=\w+ features.check_length=false"):
        audited(truncate)
    assert audited(truncate, rate=1, check_length=False)[5] == (10, 10)
    with pytest.raises(UserError, match="rate or the durations must be wrong") as refusal:
        audited(truncate, rate=3)
    assert "check_length" not in str(refusal.value)
