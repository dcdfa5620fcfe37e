"""Finds the results and the failed runs below a folder."""

import os
import posixpath
from dataclasses import dataclass
from pathlib import Path

from vtgbench.errors import Problems
from vtgbench.formats.outcomes import OUTCOMES_FILE
from vtgbench.formats.results import FAILURE_FILE, RESULT_FILE, Failure, Result, read_failure, read_result

SUBFOLDERS = ("evaluations", "rescored")  # RUN/SUBFOLDER/DIGEST holds a further result of the run's model


@dataclass(frozen=True, eq=False)
class Run:
    """A result, and its file of single queries if it has one."""

    result: Result
    outcomes: Path | None = None

    @property
    def named(self) -> str:
        """The time at which the result last got its names."""
        provenance = self.result["provenance"]
        return provenance.get("named") or provenance.get("finished") or ""


def holds_runs(folder: Path) -> bool:
    """Return whether there is a result or a failure note below the folder."""
    return any(RESULT_FILE in files or FAILURE_FILE in files for _, _, files in os.walk(folder))


def read_folder(folder: Path, problems: Problems) -> tuple[list[Run], list[Failure]]:
    """Return the results and the failures, each once however often it was copied in.

    A failure's log is given from `folder`. Files that cannot be read are left in `problems`.
    """
    runs: dict[str | None, Run] = {}
    failures: dict[tuple[str, ...], Failure] = {}
    finished = set()
    for name, _, files in sorted(os.walk(folder)):
        parent = Path(name)
        with problems.caught():
            if RESULT_FILE in files:
                result = read_result(parent / RESULT_FILE)
                finished.add((result["data"], *_run_path(parent)))
                run = Run(result, parent / OUTCOMES_FILE if OUTCOMES_FILE in files else None)
                if copy := runs.get(key := result["digests"]["score"]):
                    run = Run(result if run.named > copy.named else copy.result, copy.outcomes or run.outcomes)
                runs[key] = run
            elif FAILURE_FILE in files:
                failure = read_failure(parent / FAILURE_FILE)
                failure["log"] = posixpath.normpath((parent.relative_to(folder) / failure["log"]).as_posix())
                failures.setdefault((failure["data"], *_run_path(parent)), failure)
    # A run that failed on one machine may have finished on another.
    return list(runs.values()), [failure for key, failure in failures.items() if key not in finished]


def _run_path(folder: Path) -> tuple[str, ...]:
    """Return the path from the run's folder on, which is the same on every machine."""
    return folder.parts[-3:] if folder.parent.name in SUBFOLDERS else folder.parts[-1:]
