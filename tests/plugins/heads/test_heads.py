"""What holds for every trained head, whatever it runs on."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import head_cases as case
import numpy as np
import pytest
import torch
from head_subjects import SUBJECTS
from helpers import SMALL, predictions_of, same_weights, small, write_detections
from test_parity import recorded

from vtgbench.api import Choice, Text
from vtgbench.registry import Catalog


@pytest.mark.parametrize("name", [name for name in SUBJECTS if not name.startswith(("emb-", "psvl-", "2d-tan-128"))])
@torch.no_grad()
def test_a_prediction_ignores_its_batch_and_chance(name, tmp_path):
    subject = SUBJECTS[name]
    model = subject.load(recorded(name)[0], tmp_path).eval()
    batch = subject.batch(model, 5, 3)
    together = model.head.predict(batch)
    for i, (rows, words) in enumerate(zip(case.LENGTHS, batch.text.mask.sum(1), strict=True)):
        alone = model.head.predict(
            replace(
                batch,
                video=batch.video[None, i, :rows],
                video_mask=batch.video_mask[None, i, :rows],
                text=Text(
                    batch.text.words[None, i, :words], batch.text.mask[None, i, :words], batch.text.sentence[[i]]
                ),
                duration=batch.duration[[i]],
                extras={key: column[None, i, :words] for key, column in batch.extras.items()},
            )
        )
        torch.testing.assert_close(alone.spans[0, 0], together.spans[i, 0], atol=1e-5, rtol=0)
        torch.testing.assert_close(alone.scores[0], together.scores[i], atol=1e-4, rtol=0)


def top_spans(result):
    rows = sorted(predictions_of(result), key=lambda row: (row["vid"], row["query"]))
    return np.array([row["pred_relevant_windows"][0][:2] for row in rows])


@pytest.mark.slow
@pytest.mark.parametrize("head", SMALL)
def test_predictions_do_not_change_with_batch_size_or_order(run, tiny, head):
    settings = [*tiny.data, *small(head, tiny), "train.epochs=1"]
    [usual] = run(*settings)
    tiny.write("test_trivial", dict(reversed(tiny.read("test_trivial").items())))
    [other] = run(*settings, "predict.batch_size=5")
    assert same_weights(usual, other)
    np.testing.assert_allclose(top_spans(usual), top_spans(other), atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("head", SMALL)
def test_videos_from_one_clip_to_an_hour(run, tiny, head):
    for split in ("train", "test_trivial"):
        records = tiny.read(split)
        for number, (seconds, moment) in enumerate([(1, [0.2, 0.9]), (3600, [1800, 1804])]):
            records[f"{split}{number}"] = {"duration": seconds, "timestamps": [moment], "sentences": ["zzz"]}
            np.save(tiny.features / f"{split}{number}.npy", np.random.default_rng(len(split)).normal(size=(seconds, 6)))
        tiny.write(split, records)
    [result] = run(*tiny.data, *small(head, tiny), "train.epochs=1")
    assert all(row["pred_relevant_windows"] for row in predictions_of(result))


@pytest.mark.slow
@pytest.mark.parametrize("text", ["glove", "roberta"])
def test_every_head_takes_every_text_encoder(run, tiny, tiny_roberta, text):
    Path("v.txt").write_text("a 1 2\nperson 3 4\nit 5 6\n. 7 8\ndoor 1 0\nbox 0 1\n")
    encoder = [f"text={text}", "text.vectors=v.txt" if text == "glove" else f"text.model={tiny_roberta}"]
    for head in SMALL:
        [result] = run(*tiny.data, *small(head, tiny, text=encoder), "train.epochs=1")
        assert (result["text"], result["metrics"]["test-trivial"]["queries"]) == (text, 12)


@pytest.mark.slow
@pytest.mark.parametrize("head", ["cpl", "cnm", "psvl"])
def test_scrambled_timestamps_change_nothing_for_weak_heads(run, tiny, head):
    settings, rng = [*tiny.data, *small(head, tiny), "train.epochs=2"], np.random.default_rng(0)
    [before] = run(*settings)
    scrambled = {"timestamps": [sorted(rng.uniform(0, 14, 2).tolist()), [50, 3]]}
    tiny.write("train", {name: record | scrambled for name, record in tiny.read("train").items()})
    [after] = run(*settings)
    assert before["digests"]["run"] != after["digests"]["run"]
    assert same_weights(before, after)
    assert before["metrics"] == after["metrics"]


@pytest.mark.slow
def test_scrambled_sentences_change_nothing_for_psvl(run, tiny):
    heads = [[*tiny.data, *small(head, tiny), "train.epochs=2"] for head in ("psvl", "cnm")]
    before = [run(*settings)[0] for settings in heads]
    tiny.write("train", {name: row | {"sentences": ["the dog", "a cat"]} for name, row in tiny.read("train").items()})
    after = [run(*settings)[0] for settings in heads]
    assert [same_weights(*pair) for pair in zip(before, after, strict=True)] == [True, False]
    assert (before[0]["metrics"], before[0]["supervision"]) == (after[0]["metrics"], "none")


def test_the_authors_pseudo_labels_are_marked(run, tiny):
    rows = [
        {"vid": video, "timestamp": [0.1, 0.6], "tokens": ["open", "paper towels"]} for video in ("train1", "other")
    ]
    Path("labels.json").write_text(json.dumps(rows))
    [result] = run(*tiny.data, *small("psvl", tiny), "head.labels=labels.json", "train.epochs=1")
    assert "filtered by ground truth" in result["labels"]["head"]
    assert result["supervision"] == "full"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ("head=psvl", "no video is there"),
        ("head=psvl head.pseudo.detector=none", "has no detections"),
        ("head=2d-tan head.clips=24", "power of two"),
        ("head=cpl head.width=30", "cannot be shared among 4"),
    ],
)
def test_what_cannot_work_is_refused_while_planning(cli, tiny, settings, reason):
    assert reason in cli("run", *tiny.data, "text=learned", *settings.split(), status=2).err
    assert not Path("runs").exists()


@pytest.mark.slow
def test_every_head_runs_on_every_benchmark(run, real_data):
    """A few videos of each, with random features."""
    catalog, rng = Catalog(), np.random.default_rng(0)
    for name in sorted(set(catalog.names("data")) - {"files", "howto100m", "shapes", "activitynet-cd"}):
        dataset, folder = catalog.build(Choice("data", name)), Path(name)
        folder.mkdir()
        videos = [video for split in dataset.splits for video in itertools.islice(dataset.videos(split), 2)]
        for video in videos:
            np.save(folder / f"{video.id}.npy", rng.normal(size=(max(10, int(video.duration)), 4)))
        write_detections([video.id for video in videos], 300)
        suite = {"variants": {head: dict(pair.split("=") for pair in small(head)) for head in SMALL}}
        suite["variants"]["2d-tan"] |= {"head.clips": 32, "head.rows": 32}  # TACoS needs so many
        suite["variants"]["cnm"]["head.rows"] = 32
        Path("heads.yaml").write_text(json.dumps(suite))
        settings = [f"data={name}", "data.missing=skip", "backbone=features", f"backbone.path={folder}"]
        results = run(
            "heads.yaml", *settings, "train.epochs=1", "train.select=last", "score.bootstrap=0", "baseline=none"
        )
        assert [result["head"] for result in results] == list(SMALL)
        assert all(next(iter(result["metrics"].values()))["mIoU"] is not None for result in results)


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["pixels", "protege backbone.pretrain.epochs=1"])
def test_every_head_runs_on_backbones_that_read_video(run, backbone):
    settings = [f"backbone={backbone}", "data=shapes", "data.train_videos=4", "data.test_videos=1", "train.epochs=1"]
    results = run(*" ".join(settings).split(), f"head={','.join(SMALL)}", "head.width=16")
    assert [result["metrics"]["test"]["mIoU"] >= 0 for result in results] == [True] * len(SMALL)
