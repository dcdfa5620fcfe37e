"""Progress bars. They go to stderr, and only when it is a terminal."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], title: str, unit: str, total: int | None = None) -> Iterable[Item]:
    """Iterate over `items` under a progress bar, which appears only if they take a while."""
    return tqdm(items, title, total, leave=False, unit=unit, disable=None, dynamic_ncols=True, delay=0.2)
