"""What a command hands back for printing."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Reply:
    """A command's output, as a value and as text."""

    value: Any  # for --json
    text: str
    errors: Sequence[Exception] = ()  # of the parts that failed while the rest went on

    def as_json(self) -> str:
        """Return what --json prints."""
        return json.dumps(self.value, default=str)
