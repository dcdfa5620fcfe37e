"""The errors that reach a user without a traceback, and the wording they share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class UserError(Exception):
    """Mistakes that the user can mend. Each names the place and the way out."""

    def __init__(self, *problems: str) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__("\n".join(self.problems))


class NotFetched(UserError):
    """A dry run lacks something that the real run would download or generate by itself."""


class RunError(Exception):
    """A run went wrong although its input was in order: a loss that is not finite, for example."""


class Problems(list[str]):
    """Gathers mistakes, so that the user hears of them all at once."""

    @contextmanager
    def caught(self) -> Iterator[None]:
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
    """A sentence naming the nearest known word."""
    nearest = get_close_matches(word.lower(), list(known), n=1, cutoff=0.3)
    return f"Did you mean '{nearest[0]}'?" if nearest else ""


def some(names: Sequence[str], limit: int = 5) -> str:
    """The first few of many names."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
