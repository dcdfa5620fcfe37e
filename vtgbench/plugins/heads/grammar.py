"""English parts of speech and lemmas, from libraries that need no download."""

from collections.abc import Sequence
from functools import cache
from typing import Literal

BE = frozenset({"am", "is", "are", "was", "were"})


@cache
def _tag(word: str) -> str:
    from textblob.taggers import PatternTagger  # slow to import

    [(_, tag), *_] = PatternTagger().tag(word, tokenize=False)
    return str(tag)


def tags(words: Sequence[str]) -> list[str]:
    """Return each word's commonest Penn Treebank tag, corrected for the verbs of "is drinking" and "a man drinks"."""
    found: list[str] = []
    for index, word in enumerate(words):
        tag = _tag(word)
        after_be = index > 0 and words[index - 1] in BE
        after_subject = found[-1:] == ["NN"] and not any(each.startswith("VB") for each in found)
        if word.endswith("ing") and (after_be or after_subject):
            tag = "VBG"
        elif tag == "NNS" and after_subject:
            tag = "VBZ"
        found.append(tag)
    return found


@cache
def lemma(word: str, kind: Literal["NOUN", "VERB"] = "NOUN") -> str:
    """Return a word's dictionary form, or the word itself if it is unknown."""
    from lemminflect import getAllLemmas

    return str(getAllLemmas(word).get(kind, [word])[0])
