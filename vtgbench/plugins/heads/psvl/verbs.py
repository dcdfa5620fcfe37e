"""Where a pseudo-query's verbs come from: what a text corpus or a masked language model says is done with a noun."""

from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

import torch

from vtgbench.api import UserError, split_words
from vtgbench.api.files import read_text
from vtgbench.nn.hub import loading, model_folder
from vtgbench.plugins.heads.grammar import lemma, tags

VerbProbabilities = dict[str, dict[str, float]]  # for each noun, the probability of each verb

AUXILIARIES = frozenset({"be", "have", "do"})
TEMPLATE = "In the video, a person is {mask} the {noun}."
CANDIDATES, NOUN_BATCH = 30, 64


def verbs_in(words: list[str]) -> list[str]:
    """Return the lemmas of a sentence's verbs, without auxiliaries."""
    lemmas = (lemma(word, "VERB") for word, tag in zip(words, tags(words), strict=True) if tag.startswith("VB"))
    return [verb for verb in lemmas if verb not in AUXILIARIES]


def from_corpus(path: Path, nouns: Collection[str]) -> VerbProbabilities:
    """Estimate each noun's verbs by how often they share a line of a text file."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for words in map(split_words, read_text(path).splitlines()):
        for noun in dict.fromkeys(word for word in map(lemma, words) if word in nouns):
            counts[noun].update(verb for verb in verbs_in(words) if verb != noun)
    if not any(counts.values()):
        raise UserError(f"No line of {path} has both a verb and a detected noun. It should hold English sentences.")
    return {noun: _normalised(dict(verbs)) for noun, verbs in counts.items()}


@torch.no_grad()
def from_model(name: str, nouns: Collection[str], device: str) -> VerbProbabilities:
    """Estimate each noun's verbs by what a masked language model fills into `TEMPLATE`."""
    folder, ordered, found = model_folder(name), sorted(nouns), {}
    with loading(name) as transformers, torch.random.fork_rng([]):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        model, report = transformers.AutoModelForMaskedLM.from_pretrained(
            folder, use_kernels=False, output_loading_info=True
        )
    if report["missing_keys"]:
        raise UserError(
            f"head.pseudo.verb_model={name} has no weights for filling in words. Name a masked language model."
        )
    model.to(device).eval()
    for start in range(0, len(ordered), NOUN_BATCH):
        part = ordered[start : start + NOUN_BATCH]
        prompts = [TEMPLATE.format(mask=tokenizer.mask_token, noun=noun) for noun in part]
        inputs = tokenizer(prompts, padding=True, return_tensors="pt").to(device)
        logits = model(**inputs).logits[inputs["input_ids"] == tokenizer.mask_token_id]
        best = logits.softmax(-1).topk(min(CANDIDATES, logits.shape[-1]))
        for noun, probabilities, pieces in zip(part, best.values.tolist(), best.indices.tolist(), strict=True):
            weights: dict[str, float] = defaultdict(float)
            for probability, piece in zip(probabilities, pieces, strict=True):
                for verb in verbs_in(["is", *split_words(tokenizer.decode([piece]))]):
                    weights[verb] += probability
            found[noun] = _normalised(weights)
    return found


def _normalised(weights: dict[str, float]) -> dict[str, float]:
    total = sum(weights.values())
    return {verb: weight / total for verb, weight in weights.items()}
