"""The one way in which sentences become words, so that every text encoder and head agrees on them."""

import re
import unicodedata

MAX_WORDS = 128

_LETTER = r"[^\s!-/:-@\[-`{-~\u2010-\u2027\u3001\u3002]"
_CLITIC = rf"(?:n't|'(?:s|re|ve|ll|d|m))(?!{_LETTER})"
_STEM = rf"(?:(?!{_CLITIC}){_LETTER})+"
_WORD = re.compile(rf"{_CLITIC}|{_STEM}(?:(?:[-/]|(?<=\d)[.,:](?=\d)){_STEM})*|\S")


def split_words(sentence: str) -> list[str]:
    """Split a sentence into lower-case words and punctuation, Penn Treebank style: from one to `MAX_WORDS` of them."""
    text = unicodedata.normalize("NFC", sentence).lower().replace("\u2019", "'")
    return _WORD.findall(text)[:MAX_WORDS] or ["."]
