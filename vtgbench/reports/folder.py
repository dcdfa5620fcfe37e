"""Finds the results and the failed runs below a folder."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from vtgbench.errors import Problems
from vtgbench.formats.outcomes import OUTCOMES_FILE
from vtgbench.formats.results import FAILURE_FILE, RESULT_FILE, Failure, Result, read_failure, read_result


@dataclass(frozen=True)
class Run:
    result: Result
    outcomes: Path | None = None  # its file of single queries


@dataclass
class Contents:
    runs: list[Run] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)  # with each log's path from the top folder


def holds_runs(folder: Path) -> bool:
    return any(RESULT_FILE in files or FAILURE_FILE in files for _, _, files in os.walk(folder))


def read_folder(folder: Path, problems: Problems) -> Contents:
    """Files that cannot be read are left in `problems`. What was copied in twice is listed once."""
    runs: dict[str | None, Run] = {}
    failures: dict[tuple[str, str], Failure] = {}
    finished = set()
    for name, _, files in sorted(os.walk(folder)):
        parent = Path(name)
        with problems.caught():
            if RESULT_FILE in files:
                result = read_result(parent / RESULT_FILE)
                finished.add((result["data"], parent.name))
                known = runs.get(key := result["digests"]["score"])
                if known is None or known.outcomes is None:
                    runs[key] = Run(result, parent / OUTCOMES_FILE if OUTCOMES_FILE in files else None)
            elif FAILURE_FILE in files:
                failure = read_failure(parent / FAILURE_FILE)
                failure["log"] = (parent.relative_to(folder) / failure["log"]).as_posix()
                failures.setdefault((failure["data"], parent.name), failure)
    # A run's folder has the same name on every machine, so one that failed here may have finished there.
    return Contents(list(runs.values()), [failure for key, failure in failures.items() if key not in finished])
