"""The `frames` backbone, the text tower and the `similarity` head."""

from pathlib import Path

import numpy as np
import pytest
import torch
from films import image_text_model, noise, write
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from vtgbench.api import Batch, Inputs, Text, Video
from vtgbench.api.video import Framing, frames_at
from vtgbench.plugins.backbones.frames import Frames
from vtgbench.plugins.backbones.image_text import ImageText
from vtgbench.plugins.heads.similarity import Similarity
from vtgbench.plugins.text.tower import Tower


@pytest.fixture(params=["clip", "siglip"])
def model(request):
    return request.param, image_text_model(Path(request.param), request.param).requires_grad_(False)


def encode(tower, sentences):
    tokens = tower.tokenize(sentences)
    return tower({name: pad_sequence(list(map(torch.from_numpy, x)), batch_first=True) for name, x in tokens.items()})


def test_rows_are_the_embeddings_of_the_middle_frames(model):
    kind, reference = model
    path = write("a.mp4", range(30), pictures=noise(30))
    pictures = frames_at(path, [0.5, 1.5, 2.5], Framing(16, 16 if kind == "clip" else None, "BICUBIC"))
    pixels = (torch.tensor(np.stack(pictures)) / 255 - torch.tensor([0.4, 0.5, 0.6])) / torch.tensor([0.2, 0.3, 0.4])
    expected = normalize(reference.get_image_features(pixels.permute(0, 3, 1, 2)).pooler_output)
    clips = Frames(model=kind).features(Video("a", 3.0, path))
    np.testing.assert_allclose(clips.values, expected, atol=1e-3)
    assert clips.spans.tolist() == [[0, 1], [1, 2], [2, 3]]


def test_the_tower_gives_words_or_pieces_and_the_projected_sentence(model):
    kind, reference = model
    first = kind == "clip"  # the place after the start token
    ids = [0] * first + [2, 3, 4, 28, 30] + [30] * (0 if kind == "clip" else 35)  # "ab c."
    expected = reference.get_text_features(torch.tensor([ids]))
    states = expected.last_hidden_state[0, : first + 5]
    sentences = ["Ab c.", "a much longer one, " * 9]
    for pieces, words in [(False, torch.stack([states[first : first + 2].mean(0), *states[-3:-1]])), (True, states)]:
        tower = Tower(model=kind, pieces=pieces)
        tower.load()
        text = encode(tower, sentences)
        assert text.mask.sum(1).tolist() == [len(words), 40 if pieces else 45]
        torch.testing.assert_close(text.words[0, : len(words)], words, atol=1e-5, rtol=0)
        assert not text.words[0, len(words) :].any()
        torch.testing.assert_close(text.sentence[0], expected.pooler_output[0], atol=1e-5, rtol=0)
    torch.testing.assert_close(ImageText(kind).load().embed_texts(sentences), normalize(text.sentence))


def test_weights_in_pytorchs_format_are_read():
    reference = image_text_model(Path("clip"), "clip")
    before = ImageText("clip").load().embed_texts(["a"])
    Path("clip/model.safetensors").unlink()
    torch.save(reference.state_dict(), "clip/pytorch_model.bin")
    torch.testing.assert_close(ImageText("clip").load().embed_texts(["a"]), before)


def test_similarity_finds_the_matching_rows_whatever_the_padding():
    video = torch.tensor([1.0, 0]).repeat(2, 12, 1)
    video[0, 2:5] = video[0, 7] = torch.tensor([1.0, 1])
    mask = torch.arange(12) < torch.tensor([[10], [12]])
    video *= mask[..., None]

    def predict(count, rows):
        text = Text(torch.zeros(count, 0, 2), mask[:count, :0], torch.tensor([0.0, 3]).expand(count, 2))
        return Similarity(Inputs(2, 2)).predict(Batch(video[:count, :rows], mask[:count, :rows], text, None))

    padded, alone = predict(2, 12), predict(1, 10)
    assert padded.spans[0, 0].tolist() == pytest.approx([0.2, 0.5])
    assert padded.spans[0].equal(alone.spans[0])
    assert padded.map[0, 2, 4] == padded.scores[0, 0]
    assert padded.scores[1].isfinite().all()  # a video in which nothing changes


@pytest.mark.slow
def test_similarity_follows_the_backbones_model_and_refuses_another(cli, run, tiny_roberta):
    for seed, name in enumerate(["one", "other"]):
        image_text_model(Path(name), "clip", seed)
        write(f"{name}.mp4", range(30), pictures=noise(30, seed))
        Path(f"{name}.csv").write_text(f"video,start,end,query\n{name},0,1,a thing moves\n")
    data = ["data=files", "data.train=one.csv", "data.test=other.csv", "data.videos=.", "head=similarity"]
    frames = ["backbone=frames", "backbone.model=one"]
    [result] = run(*data, *frames)
    assert (result["labels"]["text"], result["supervision"]) == ("tower (one)", "none")
    assert (result["settings"]["features.scale"], result["overrides"]) == ("none", {"backbone.model": "one"})
    cli("extract", *frames, "videos=.", "export=rows")
    foreign = ["backbone=features", "backbone.path=rows", "text.model=one"]
    assert run(*data, *foreign, "head.same_space=true")[0]["metrics"] == result["metrics"]
    for settings, words in [
        ([*frames, "text.model=other"], "one is not other"),
        ([*frames, "text=learned"], "this text encoder"),
        (["backbone=pixels", "text.model=one", "head.same_space=true"], "this backbone"),
        (foreign, "head.same_space=true"),
        (["backbone=frames", f"backbone.model={tiny_roberta}"], "not an image-text model"),
    ]:
        assert words in cli("run", *data, *settings, status=2).err
