"""Describes an error in a plugin's own code in one line."""

import traceback
from pathlib import Path

from vtgbench.errors import RunError, UserError

PACKAGE = Path(__file__).parents[1]
STANDARD_LIBRARY = Path(traceback.__file__).parent


def explain(error: BaseException) -> str:
    """Return what went wrong, with the last line of the plugin's own code in the traceback."""
    if isinstance(error, UserError | RunError):
        return str(error)
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error.msg} ({error.filename}, line {error.lineno})"
    trace = traceback.extract_tb(error.__traceback__)
    if isinstance(error, NotImplementedError) and Path(trace[-1].filename).is_relative_to(PACKAGE / "api"):
        return f"It does not implement {trace[-1].name}()."
    what = ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
    frames = [frame for frame in trace if _belongs_to_plugin(Path(frame.filename))]
    return f"{what} ({frames[-1].filename}, line {frames[-1].lineno})" if frames else what


def _belongs_to_plugin(file: Path) -> bool:
    if file.is_relative_to(PACKAGE):
        return file.is_relative_to(PACKAGE / "plugins")
    if "site-packages" in file.parts:
        return not {"torch", "numpy", "pluggy", "pydantic", "mmengine"} & set(file.parts)
    return file.is_absolute() and not file.is_relative_to(STANDARD_LIBRARY)
