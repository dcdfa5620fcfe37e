"""The errors that reach a user without a traceback, and the wording they share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import SequenceMatcher

NEAR = 0.7  # the least likeness at which a name is suggested


class UserError(Exception):
    """Mistakes that the user can correct. Each names the place and the way out."""

    def __init__(self, *problems: str) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__("\n".join(self.problems))


class Pending(str):
    """A problem that a real run solves by itself. It keeps this type when it is gathered with others."""


class NotFetched(UserError):
    """A dry run lacks something that the real run would download or generate by itself."""

    def __init__(self, problem: str) -> None:
        super().__init__(Pending(problem))


class RunError(Exception):
    """A run went wrong although its input was in order: a loss that is not finite, for example."""


class Problems(list[str]):
    """Gathers mistakes, so that the user hears of them all at once."""

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Gather the mistakes of a `UserError` raised in this block, and go on after it."""
        try:
            yield
        except UserError as error:
            self.extend(error.problems)

    def check(self, limit: int = 20) -> None:
        """Raise what has been gathered, if anything."""
        distinct = list(dict.fromkeys(self))
        if len(distinct) > limit:
            distinct[limit - 1 :] = [f"... and {len(distinct) - limit + 1:,} more."]
        if distinct:
            raise UserError(*distinct)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return "Did you mean ...?" with the nearest known name, or nothing if none is near."""
    nearest = max(known, key=lambda name: (_likeness(word, name), name[:1] == word[:1]), default="")
    return f"Did you mean '{nearest}'?" if _likeness(word, nearest) >= NEAR else ""


def unknown(what: str, word: str, known: Sequence[str]) -> str:
    """Return the message for a name that is not one of a few known ones."""
    return " ".join(filter(None, [f"Unknown {what} '{word}'.", suggestion(word, known), f"Known: {', '.join(known)}."]))


def _likeness(word: str, name: str) -> float:
    """Return how alike two names are, from 0 to 1. Parts that two dotted names share do not count."""
    typed, known = (text.lower().replace("_", "-").split(".") for text in (word, name))
    while len(typed) > 1 and len(known) > 1 and typed[0] == known[0]:
        del typed[0], known[0]
    word, name = ".".join(typed), ".".join(known)
    ratio = SequenceMatcher(None, word, name).ratio()
    swapped = sorted(word) == sorted(name) and ratio >= 0.5  # rnu, for run
    misplaced = typed[-1] == known[-1]  # epochs or head.epochs, for train.epochs
    shortened = len(word) >= 3 and (name.startswith(word) or name.endswith(f"-{word}"))  # charades, or detr
    if swapped or misplaced or shortened:
        return NEAR + (1 - NEAR) * ratio
    return min(ratio, SequenceMatcher(None, typed[-1], known[-1]).ratio())


def some(names: Sequence[str], limit: int = 5) -> str:
    """Join the first few of many names, and count the rest."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
