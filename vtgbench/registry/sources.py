"""Digests of the code that computes for a plugin: its own, and the parts of vtgbench that it uses."""

import hashlib
import json
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

from vtgbench.api.digests import digest
from vtgbench.api.hooks import PROJECT
from vtgbench.api.plugin import Plugin
from vtgbench.api.task import Task
from vtgbench.io.cache import notes
from vtgbench.registry.modules import SourceFile, absolute_imports, authors_files, file_of, is_installed, stable_name
from vtgbench.registry.syntax import SUMMARY_FORMAT, Summary, summarise

API = f"{PROJECT}.api"
BUILT_IN = f"{PROJECT}.plugins."
COUNTED = (BUILT_IN, f"{PROJECT}.nn.", f"{API}.", f"{PROJECT}.io.")
# These decide no output, or only that of files whose content counts by itself.
PLUMBING = {
    *(f"{API}.{name}" for name in ("digests", "files", "hooks", "settings", "task")),
    *(f"{PROJECT}.io.{name}" for name in ("cache", "downloads", "files", "ids", "progress")),
    *(f"{PROJECT}.io.{name}" for name in ("documents", "fields", "layouts", "tables", "times")),
}
# These import one another only for annotations, so a head does not depend on `Dataset`.
INTERFACES = {f"{API}.{name}" for name in ("backbone", "dataset", "external", "models", "pretraining")}
DATA_SUFFIXES = (".csv", ".json", ".txt")


def is_built_in(plugin: type) -> bool:
    """Return whether a plugin class comes with vtgbench."""
    return plugin.__module__.startswith(BUILT_IN)


def source_digest(plugin: type) -> str:
    """Return one digest of all the code in `source_digests`."""
    return digest(source_digests(plugin))


@cache
def source_digests(plugin: type) -> dict[str, str]:
    """Return a digest of each module that computes for a plugin class, by a name that is the same in any folder.

    Code counts by its syntax tree, without docstrings. A built-in plugin's data files count too.
    """
    if file_of(plugin.__module__) is None:
        return {plugin.__module__: uuid.uuid4().hex}  # defined at a prompt, so nothing shows that it is unchanged
    bases = _base_modules(plugin)
    packages = {module.partition(".")[0] for module in bases}
    digests: dict[str, str] = {}
    imports = [(module, "") for module in bases]
    for module, file in plugin_files_of(plugin).items():
        if module.partition(".")[0] in packages or not is_installed(file.path):  # a library may be a single file
            summary, name = summarise(file.content), stable_name(module)
            digests[name] = digests.get(name, "") + summary.digest  # two folders may each have a file of this name
            imports += absolute_imports(module, file.path, summary)
    with notes() as recall:
        digests |= _vtgbench_digests(imports, lambda path: _remembered_summary(path, recall))
    return {name: value for name, value in sorted(digests.items()) if value}


@cache
def plugin_files_of(plugin: type) -> dict[str, SourceFile]:
    """Return the files that a plugin's author wrote, by module, as they were at the first call. A built-in has none."""
    return authors_files(*_base_modules(plugin))


def _base_modules(plugin: type) -> list[str]:
    return [base.__module__ for base in plugin.__mro__ if issubclass(base, Plugin | Task)]


def _vtgbench_digests(imports: Iterable[tuple[str, str]], summary_of: Callable[[Path], Summary]) -> dict[str, str]:
    """Return the digests of the modules of vtgbench that these imports lead to."""
    exports = {name: origin for origin, name in summary_of(Path(str(file_of(API)))).imports}
    digests: dict[str, str] = {}
    pending, seen = list(_modules_behind(imports, exports)), set(PLUMBING)
    while pending:
        module = pending.pop()
        if module in seen or not module.startswith(COUNTED):
            continue
        seen.add(module)
        if (path := file_of(module)) is None:  # a name inside a module
            continue
        summary = summary_of(path)
        digests[module] = summary.digest
        found = set(_modules_behind(absolute_imports(module, path, summary), exports))
        pending += found - INTERFACES if module in INTERFACES else found
        if module.startswith(BUILT_IN):
            package = module if path.stem == "__init__" else module.rpartition(".")[0]
            pending.append(package)
            digests |= {f"{package}/{name}": value for name, value in _data_digests(path.parent).items()}
    return digests


def _modules_behind(imports: Iterable[tuple[str, str]], exports: dict[str, str]) -> Iterator[str]:
    """Yield the names that may be modules. `exports` gives the module that defines each name of `vtgbench.api`."""
    for origin, name in imports:
        if (origin, name) in ((API, ""), (API, "*"), (PROJECT, ""), (PROJECT, "api")):
            yield from exports.values()
        elif origin == API and name in exports:
            yield exports[name]
        else:
            yield from (origin, f"{origin}.{name}") if name else [origin]


@cache
def _data_digests(folder: Path) -> dict[str, str]:
    files = (path for path in folder.iterdir() if path.suffix in DATA_SUFFIXES)
    return {path.name: digest(path.read_text(encoding="utf-8")) for path in files}


def _remembered_summary(path: Path, recall: Callable[[str, Callable[[], str]], str]) -> Summary:
    """Summarise a file, or look its summary up: parsing them all would slow the start of every command."""
    source = path.read_bytes()
    key = f"syntax {SUMMARY_FORMAT} {hashlib.sha256(source).hexdigest()}"
    return Summary(*json.loads(recall(key, lambda: json.dumps(summarise(source)))))
