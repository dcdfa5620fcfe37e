import shutil
from pathlib import Path

import pytest
import torch
from helpers import weights_of
from safetensors.torch import load_file, save_file
from torch.nn.utils.rnn import pad_sequence

from vtgbench.api import UserError, split_words
from vtgbench.plugins.text.glove import GloVe
from vtgbench.plugins.text.learned import Learned
from vtgbench.plugins.text.roberta import RoBERTa


@torch.no_grad()
def encode(encoder, *sentences):
    tokens = encoder.tokenize(sentences)
    return encoder.eval()({name: pad_sequence([torch.tensor(x) for x in xs], True) for name, xs in tokens.items()})


def loaded(encoder):
    encoder.check()
    encoder.load()
    return encoder


@pytest.mark.parametrize(
    ("sentence", "words"),
    [
        (" A person's door isn\u2019t half-open, 2.5m.", "a person 's door is n't half-open , 2.5m ."),
        ("Cafe\u0301 हिन्दी 打开门。", "café हिन्दी 打开门 。"),
        ("", "."),
    ],
)
def test_words(sentence, words):
    assert split_words(sentence) == words.split()


@pytest.mark.parametrize(
    "text",
    [
        "door 1 2\n. . . 7 7\n. 3 4e0\nopen -.5 6\n",
        "\ufeffdoor 1 2\r\n\r\n. 3 4 \r\nopen -0.5 6",
        "3 2\ndoor\t1\t2\n. 3 4\nopen -0.5 6\ndoor 9 9\n",
    ],
)
def test_glove_looks_words_up_however_the_file_was_saved(text):
    Path("v.txt").write_text(text, encoding="utf-8", newline="")
    glove = loaded(GloVe(vectors=Path("v.txt")))
    assert encode(glove, "Door.").words.tolist() == [[[1, 2], [3, 4]]]
    later = encode(glove, "open door zzz", "open")
    assert later.words.tolist() == [[[-0.5, 6], [1, 2], glove.unknown[0].tolist()], [[-0.5, 6], [0, 0], [0, 0]]]
    assert list(glove.state_dict()) == ["unknown"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("a 1 2\ndoor 1\x202 3\n", "'door' is not a word and 2"), ("a 1 2\ndoor 1 nan\n", "finite"), ("", "unzipped")],
)
def test_bad_vectors_are_named(text, message):
    Path("v.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        encode(loaded(GloVe(vectors=Path("v.txt"))), "a door")


def test_vectors_for_other_words_are_refused():
    Path("v.txt").write_text("porte 1 2\na 3 4\n")
    with pytest.raises(UserError, match="only 25% of the words"):
        loaded(GloVe(vectors=Path("v.txt"))).fit(["a person opens it"])


def test_learned_vectors_carry_their_vocabulary():
    trained, fresh = Learned(dim=4), Learned(dim=4)
    trained.fit(["open the door", "open the box"])
    fresh.load_state_dict(trained.state_dict())
    words = encode(fresh, "open the door unseen").words[0]
    assert words.equal(encode(trained, "open the door unseen").words[0])
    assert (words[0].equal(words[1]), words[2].equal(words[3])) == (False, True)


@pytest.mark.parametrize("layers", [1, 2])
def test_roberta_averages_the_pieces_of_each_word_whatever_the_padding(tiny_roberta, layers):
    roberta = loaded(RoBERTa(model=str(tiny_roberta), layers=layers))
    text = encode(roberta, "Go on", "a much longer sentence")
    ids = roberta.tokenizer("go on", return_tensors="pt").input_ids  # <s> _ g o _ o n </s>
    states = sum(roberta.model(ids, output_hidden_states=True).hidden_states[-layers:])[0]
    torch.testing.assert_close(text.words[0, :2], torch.stack([states[1:4].mean(0), states[4:7].mean(0)]))
    torch.testing.assert_close(text.sentence[0], states[0])
    assert text.mask.tolist() == [[True, True, False, False], [True] * 4]


def test_roberta_is_fine_tuned_at_its_own_rate_or_frozen(run, tiny, tiny_roberta):
    settings = [*tiny.data, "head=gprank", "head.width=16", f"text.model={tiny_roberta}", "train.epochs=1"]
    tuned, frozen = run(*settings, "train.batch_size=64", "text.finetune=true,false")
    name = "encoder.layer.0.output.dense.weight"
    change = weights_of(tuned)[f"encoder.model.{name}"] - load_file(tiny_roberta / "model.safetensors")[name]
    assert 2.5e-6 < change.abs().max() < 5.1e-6  # one step of Adam moves a weight by its rate at most
    assert not any(name.startswith("encoder.") for name in weights_of(frozen))
    assert frozen["labels"]["text"] == "roberta (tiny-roberta, frozen)"


def test_an_incomplete_model_is_never_filled_with_random_weights(tiny_roberta):
    folder = Path(shutil.copytree(tiny_roberta, "model"))
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.layer.1.output.dense.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(UserError, match="lacks 1 weights"):
        loaded(RoBERTa(model="model"))
    for path in shutil.copytree(tiny_roberta, Path("mute")).glob("tokenizer*"):
        path.unlink()
    with pytest.raises(UserError, match="tokenizer"):
        loaded(RoBERTa(model="mute"))
