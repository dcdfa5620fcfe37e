"""Finds the modules that a plugin's author wrote, and imports them as they are now."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import cache_from_source, find_spec, module_from_spec, resolve_name, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from vtgbench.api.digests import digest
from vtgbench.api.hooks import PROJECT
from vtgbench.registry.syntax import Summary, summarise

LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


class SourceFile(NamedTuple):
    """A module's file, and its bytes when it was read."""

    path: Path
    content: bytes


_aliases: dict[str, ModuleSpec] = {}  # files whose own name is taken, or is none that Python can import
_imported: dict[str, SourceFile] = {}  # the authors' modules, as they were when imported


def import_current(name: str) -> ModuleType:
    """Import a module, anew if this process holds an older version of it or of what it imports."""
    files = authors_files(name)
    if any(_imported.get(module, file) != file for module, file in files.items()):
        for module, file in _imported.items():
            sys.modules.pop(module, None)
            with suppress(OSError):  # bytecode is checked only by its source's size and second
                Path(cache_from_source(str(file.path))).unlink()
        _imported.clear()
        importlib.invalidate_caches()
    _imported.update(files)
    if (spec := _aliases.get(name.partition(".")[0])) and spec.loader and spec.name not in sys.modules:
        sys.modules[spec.name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[spec.name])
        except BaseException:
            del sys.modules[spec.name]
            raise
    return importlib.import_module(name)


def module_name(path: Path) -> str:
    """Make a file or a package's folder importable, with its neighbours, and return the name to import."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that a neighbour hides no library
    importlib.invalidate_caches()
    file = path / "__init__.py" if path.is_dir() else path
    if path.stem.isidentifier() and (found := file_of(path.stem)) and found.resolve() == file.resolve():
        return path.stem
    name = f"{PROJECT}_plugin_{digest(str(path))}"
    if spec := spec_from_file_location(name, file):
        _aliases[name] = spec
    return name


def stable_name(module: str) -> str:
    """Return a module's name, with its file's own name in place of one that `module_name` made up."""
    top, dot, rest = module.partition(".")
    if top not in _aliases:
        return module
    file = Path(str(_aliases[top].origin))
    return (file.parent.name if file.stem == "__init__" else file.stem) + dot + rest


def authors_files(*modules: str) -> dict[str, SourceFile]:
    """Return these modules and all that they import, except for vtgbench and installed packages, by name."""
    packages = {name.partition(".")[0] for name in modules}
    files: dict[str, SourceFile] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        if name in files or not _is_authors(name, packages) or (path := file_of(name)) is None:
            continue
        files[name] = SourceFile(path, path.read_bytes())
        pending.append(name.rpartition(".")[0])
        for origin, member in absolute_imports(name, path, summarise(files[name].content)):
            pending += [origin, f"{origin}.{member}"] if member else [origin]
    return files


def absolute_imports(module: str, path: Path, summary: Summary) -> Iterator[tuple[str, str]]:
    """Yield a module's imports, with the relative ones resolved."""
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for origin, member in summary.imports:
        with suppress(ImportError):
            yield resolve_name(origin, package), member


def file_of(module: str) -> Path | None:
    """Return a module's file, found without importing anything."""
    top, *parts = module.split(".")
    if (spec := _spec_of(top)) is None:
        return None
    if parts:
        stems = [Path(folder, *parts) for folder in spec.submodule_search_locations or ()]
        candidates = [file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py"))]
    else:
        candidates = [Path(spec.origin)] if spec.has_location and spec.origin else []
    return next((file for file in candidates if file.is_file()), None)


def is_installed(path: Path | str) -> bool:
    """Return whether a file or folder lies among the installed libraries."""
    return not LIBRARY_FOLDERS.isdisjoint(Path(path).parts)


def _is_authors(module: str, packages: set[str]) -> bool:
    top = module.partition(".")[0]
    if top == PROJECT or top in sys.stdlib_module_names or not top:
        return False
    if top in packages:
        return True
    spec = _spec_of(top)
    return not any(map(is_installed, (spec and spec.submodule_search_locations) or ()))


def _spec_of(top: str) -> ModuleSpec | None:
    try:
        return _aliases.get(top) or find_spec(top)
    except (ImportError, ValueError):
        return None
