"""Runs a codebase's commands in turn, and finds the files that they write."""

import glob
import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

from vtgbench.api import RunError
from vtgbench.api.files import read_json
from vtgbench.errors import some
from vtgbench.io.files import write_json
from vtgbench.plugins.heads.external.process import run_command
from vtgbench.plugins.heads.external.spec import Spec

log = logging.getLogger(__name__)

TRAINED_FILE, TRAINED_FORMAT = "trained.json", 1
OUR_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "VTGBENCH_")


def _visible_device(gpu: int | None) -> str:
    """Return the CUDA_VISIBLE_DEVICES that shows a command only this one of the GPUs that we see."""
    if gpu is None:
        return ""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[gpu] if visible else str(gpu)


class Job:
    """One run of a codebase: its train command, its predict command, or both."""

    def __init__(self, spec: Spec, values: Mapping[str, Any], gpu: int | None, folder: Path) -> None:
        """`values` are what the $names stand for."""
        self.spec, self.values, self.folder = spec, {name: str(value) for name, value in values.items()}, folder
        self.cwd = Path(self.values["here"], self._fill(spec.cwd))
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(OUR_VARIABLES)}
        self.env["CUDA_VISIBLE_DEVICES"] = _visible_device(gpu)
        self.env["PATH"] = os.pathsep.join([str(Path(self.values["python"]).parent), *os.get_exec_path()])
        self.env |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"}
        self.env |= {name: self._fill(value) for name, value in spec.env.items()}

    def run(self) -> Path:
        """Run the commands and return the predictions file. A finished training is not repeated if predicting fails."""
        spec, marker = self.spec, self.folder / TRAINED_FILE
        if spec.train and spec.predict:
            if not marker.exists():
                written = self._stage("train", spec.train, spec.checkpoint)
                kept = os.path.relpath(written[-1], self.folder.resolve()) if written else None
                write_json(marker, {"format": TRAINED_FORMAT, "checkpoint": kept})
            if kept := read_json(marker)["checkpoint"]:
                self.values["checkpoint"] = os.path.normpath(self.folder.resolve() / kept)
        stage = "predict" if spec.predict else "train"
        written = self._stage(stage, getattr(spec, stage), spec.predictions)
        if len(written) > 1:
            names = some([str(path) for path in written], 3)
            raise RunError(f"'{spec.predictions}' matches {len(written)} new files: {names}. Narrow it to one.")
        return written[0]

    def _stage(self, name: str, command: Sequence[str], pattern: str | None) -> list[Path]:
        """Run a command, and return the files that it wrote that match `pattern`, newest last."""
        # For a codebase that predicts only on the file that it was validated on.
        shutil.copyfile(self.values["val" if name == "train" and self.spec.predict else "test"], self.values["eval"])
        before, output = self._matches(pattern), self.folder / f"{name}.log"
        log.info("  running %s's %s command, with its output in %s", self.spec.name, name, output)
        run_command([self._fill(argument) for argument in command], self.cwd, self.env, output, self.spec.hours)
        after = self._matches(pattern)
        written = sorted((path for path in after if after[path] != before.get(path)), key=lambda x: (after[x], x))
        if pattern and not written:
            raise RunError(f"The {name} command wrote no file that matches {self._fill(pattern)}. See {output}.")
        return written

    def _fill(self, text: str) -> str:
        return Template(text).substitute(self.values)

    def _matches(self, pattern: str | None) -> dict[Path, int]:
        if not pattern:
            return {}
        filled = Template(pattern).substitute({name: glob.escape(value) for name, value in self.values.items()})
        paths = (self.cwd / name for name in glob.glob(filled, root_dir=self.cwd, recursive=True))  # noqa: PTH207
        return {path: path.stat().st_mtime_ns for path in paths if path.exists()}
