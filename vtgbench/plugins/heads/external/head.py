"""The `external` head."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

from vtgbench.api import Backbone, Dataset, Export, ExternalHead, Inputs, TextEncoder, UserError
from vtgbench.api.digests import file_digest
from vtgbench.errors import Problems
from vtgbench.plugins.heads.external.checkout import patch_of, state_of
from vtgbench.plugins.heads.external.job import Job
from vtgbench.plugins.heads.external.layouts import LAYOUTS
from vtgbench.plugins.heads.external.spec import read_spec


class External(ExternalHead):
    """Trains and predicts with an unmodified research codebase, on data that is exported in its layout."""

    fit_in_state_dict = True

    def __init__(self, inputs: Inputs, *, spec: Path) -> None:
        """`spec` is a YAML file that names the checkout, its data layout and its commands."""
        super().__init__(inputs)
        self.path, self.spec, self.here = spec, read_spec(spec), spec.parent.resolve()
        self.layout = LAYOUTS[self.spec.layout]
        self.supervision, self.uses_text = self.spec.supervision, self.layout.text_features is not None  # type: ignore[misc]
        self.max_rows = self.spec.max_rows or self.layout.max_rows
        self.row_seconds = self.spec.row_seconds or self.layout.row_seconds
        self.checkout = self._locate(self.spec.checkout).resolve()
        self.links = {name: self._locate(target) for name, target in self.spec.links.items()}
        # Not resolved: an environment's interpreter is a link, and its own path is what names the environment.
        python = self.spec.python
        self.python = shutil.which(str(self._locate(python)) if Path(python).name != python else python)

    def _locate(self, path: str) -> Path:
        return self.here / Path(path).expanduser()

    def check(self) -> None:
        problems = Problems()
        if not self.checkout.is_dir():
            problems.append(f"{self.path}: the checkout {self.checkout} is not a folder. Clone the codebase there.")
        if self.python is None:
            problems.append(f"{self.path}: '{self.spec.python}' is not a program. Name the codebase's own in 'python'.")
        problems += (
            f"{self.path}: {target} is missing, and the link {name} leads there."
            for name, target in self.links.items()
            if not target.exists()
        )
        problems += (
            f"{self.path}: a command names {script}, which is missing."
            for script in self._named_files()
            if script.suffix in (".py", ".sh") and not script.exists()
        )
        problems.check()

    def check_setting(self, dataset: Dataset, backbone: Backbone | None, encoder: TextEncoder | None) -> None:
        if getattr(encoder, "finetune", False):
            raise UserError(f"{self.spec.name} reads text features from files. Use text.finetune=false.")

    def detail(self) -> str:
        return self.spec.name

    def _named_files(self) -> list[Path]:
        """List the commands' arguments that are paths in the checkout or beside the YAML file."""
        commands = (self.spec.train or ()) + (self.spec.predict or ())
        arguments = [part for argument in commands for part in argument.split("=")]
        filled = (Template(x).safe_substitute(here=self.here, checkout=self.checkout) for x in arguments)
        return [Path(x) for x in filled if "$" not in x and Path(x).is_absolute()]

    def code(self, ignore: Sequence[Path]) -> dict[str, Any]:
        files = [file for file in (*self._named_files(), *self.links.values()) if file.is_file()]
        return state_of(self.checkout, ignore) | {"files": [[file.name, file_digest(file)] for file in files]}

    def run(self, export: Export, folder: Path) -> Path:
        work = folder.resolve() / "work"
        work.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self.path, folder / "spec.yaml")
        if changes := patch_of(self.checkout):
            (folder / "changes.patch").write_bytes(changes)
        self.layout.write(export, work)
        for name, target in self.links.items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).unlink(missing_ok=True)
            (work / name).symlink_to(target)

        paths, on_gpu = self.layout.paths(work), export.gpu is not None
        values: dict[str, Any] = {"python": self.python, "checkout": self.checkout, "here": self.here, "work": work}
        values["eval"] = paths["test"].with_stem("eval")
        values |= paths | {"video_dim": export.video_dim, "text_dim": export.text_dim, "seed": export.seed}
        values |= {"device": "cuda" if on_gpu else "cpu", "gpu": 0 if on_gpu else -1}
        predictions = Job(self.spec, values, export.gpu, folder).run()
        for name in paths.keys() & {"features", "text_features"}:  # large, and made again in seconds
            if paths[name].is_dir():
                shutil.rmtree(paths[name])
            else:
                paths[name].unlink(missing_ok=True)
        return predictions
