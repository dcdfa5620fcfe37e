"""The outcomes of a plugin's checks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from vtgbench.registry.faults import explain


class Fault(Exception):
    """What a check found, in words that tell the author what to mend."""


class Skip(Exception):
    """Why a check does not apply."""


@dataclass(frozen=True)
class Finding:
    """The outcome of one check."""

    check: str
    status: Literal["ok", "failed", "skipped"]
    detail: str


class Findings(list[Finding]):
    """The outcomes of a plugin's checks, in order."""

    def attempt(self, name: str, check: Callable[[], str | None]) -> bool:
        """Run a check, and return whether it found no fault. An error in the plugin's code is a finding too."""
        try:
            self.append(Finding(name, "ok", check() or ""))
        except Skip as reason:
            self.append(Finding(name, "skipped", str(reason)))
        except Fault as fault:
            self.append(Finding(name, "failed", str(fault)))
        except (Exception, SystemExit) as error:
            self.append(Finding(name, "failed", explain(error)))
        return self[-1].status != "failed"
