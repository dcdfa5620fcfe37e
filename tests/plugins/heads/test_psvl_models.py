"""The models that give PSVL its nouns and verbs, each made tiny and with a known answer."""

from pathlib import Path

import pytest
import torch
import transformers
from films import image_text_model, noise, write

from vtgbench.api import UserError, Video
from vtgbench.plugins.heads.psvl import verbs
from vtgbench.plugins.heads.psvl.nouns import Detector

SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


@pytest.fixture
def video():
    return Video("a", 2.0, write("a.mp4", range(20), pictures=noise(20)))


def always(layer, chances):
    layer.weight.data.zero_()
    layer.bias.data.copy_(torch.tensor(chances).log())


def test_an_object_detector_names_what_it_is_sure_of_once_a_second(torchvision, video, monkeypatch):
    labels = {"id2label": {0: "hat", 1: "door"}, "num_detection_tokens": 1, "image_size": [64, 64], "patch_size": 32}
    model = transformers.YolosForObjectDetection(transformers.YolosConfig(**SIZES, **labels))
    always(model.class_labels_classifier.layers[-1], [0.1, 0.7, 0.2])
    model.save_pretrained("detector")
    transformers.YolosImageProcessor().save_pretrained("detector")
    found = Detector("detector", None).detect(video, "cpu")
    assert [(each.time, each.label, round(each.score, 4)) for each in found] == [(0.5, "door", 0.7), (1.5, "door", 0.7)]
    monkeypatch.delattr(Detector, "_detect_objects")
    assert Detector("detector", None).detect(video, "cpu") == found


def test_an_image_text_model_shares_each_frame_among_the_listed_nouns(video):
    image_text_model(Path("model"), "siglip")
    for nouns in (["cup", "door"], ["hat", "box", "dog"]):  # the second list is not answered from the first's cache
        Path("nouns.txt").write_text("\r\n".join([*nouns, "", nouns[0]]), encoding="utf-8-sig")
        found = Detector("model", Path("nouns.txt")).detect(video, "cpu")
        assert sorted((each.time, each.label) for each in found) == [(t, x) for t in (0.5, 1.5) for x in sorted(nouns)]
        assert sum(each.score for each in found) == pytest.approx(2)


def test_a_masked_language_model_gives_the_lemmas_of_its_verbs():
    chances = {"\u0120opening": 0.3, "\u0120opens": 0.3, "\u0120washing": 0.2, "\u0120under": 0.1, "\u0120having": 0.1}
    pieces = dict.fromkeys(["<s>", "<pad>", "</s>", "<unk>", "<mask>", "\u0120"], 1e-9) | chances
    transformers.RobertaTokenizer(vocab={x: k for k, x in enumerate(pieces)}, merges=[]).save_pretrained("model")
    model = transformers.RobertaForMaskedLM(transformers.RobertaConfig(vocab_size=len(pieces), **SIZES))
    always(model.lm_head.decoder, list(pieces.values()))
    model.save_pretrained("model")
    assert verbs.from_model("model", ["door"], "cpu") == {"door": pytest.approx({"open": 0.75, "wash": 0.25})}


def test_a_model_that_cannot_fill_in_words_gives_no_verbs(tiny_roberta):
    with pytest.raises(UserError, match="masked language model"):
        verbs.from_model(str(tiny_roberta), ["door"], "cpu")
