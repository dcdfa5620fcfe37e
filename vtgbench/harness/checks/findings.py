"""The outcomes of a plugin's checks."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from vtgbench.api.hooks import PROJECT
from vtgbench.registry.faults import explain


class Fault(Exception):
    """What a check found, in words that tell the author what to mend."""


class Skip(Exception):
    """Why a check does not apply."""


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "failed", "skipped"]
    detail: str


class Findings(list[Finding]):
    def attempt(self, name: str, check: Callable[[], str | None]) -> bool:
        """Whether it found no fault. An error in the plugin's code is a finding like any other."""
        try:
            with _quiet():
                self.append(Finding(name, "ok", check() or ""))
        except Skip as reason:
            self.append(Finding(name, "skipped", str(reason)))
        except Fault as fault:
            self.append(Finding(name, "failed", str(fault)))
        except (Exception, SystemExit) as error:
            self.append(Finding(name, "failed", explain(error)))
        return self[-1].status != "failed"


@contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger(f"{PROJECT}.harness.training.loop")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
