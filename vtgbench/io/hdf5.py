"""Opens HDF5 files, and finds the other files that an array's values come from."""

import os
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import h5py

from vtgbench.errors import UserError

MAX_LINKS = 16  # HDF5's own limit on a chain of links

_open: WeakValueDictionary[tuple[Path, tuple[int, ...]], h5py.File] = WeakValueDictionary()


def open_hdf5(path: Path) -> h5py.File:
    """Open a file for reading, as it is now.

    HDF5 shares its caches among all handles of a file, so a handle from before the file was overwritten is closed
    first. Its holder finds it false, and opens the file again.
    """
    path = path.absolute()
    key = (path, _state(path))
    if file := _open.get(key):
        return file
    for (other, state), file in list(_open.items()):
        if _state(other) != state:
            file.close()
    _open[key] = file = h5py.File(path, "r")
    return file


def _state(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def follow(group: h5py.Group, name: str, files: list[Path], depth: int = 0) -> Any:
    """Return `group[name]`, and add to `files` every other file that it is reached through or stored in.

    Raises:
        UserError: a link is broken. HDF5 itself would read a virtual dataset that lacks its source as zeros.
    """
    found = group.file if name.startswith("/") else group
    for part in (part for part in name.split("/") if part not in ("", ".")):
        if depth > MAX_LINKS or not isinstance(found, h5py.Group) or not found.id.links.exists(part.encode()):
            raise UserError(f"A link leads to '{name}' in {group.file.filename}, which has no such array. Correct it.")
        if found.id.links.get_info(part.encode()).type == h5py.h5l.TYPE_HARD:
            found = _child(found, part)
            continue
        link = found.get(part, getlink=True)
        if isinstance(link, h5py.ExternalLink):
            found = _linked_file(found, link.filename, "HDF5_EXT_PREFIX", files)
        found = follow(found, link.path, files, depth + 1)
    if isinstance(found, h5py.Dataset):
        _add_storage(found, files, depth)
    return found


def _child(group: h5py.Group, name: str) -> Any:
    """Return `group[name]`, without the look at the file's mode that takes most of h5py's time."""
    child = h5py.h5o.open(group.id, name.encode())
    return h5py.Dataset(child, readonly=True) if isinstance(child, h5py.h5d.DatasetID) else group[name]


def _add_storage(array: h5py.Dataset, files: list[Path], depth: int) -> None:
    """Add the sources of a virtual dataset, and the raw files of one that is stored externally."""
    storage = array.id.get_create_plist()
    if storage.get_layout() == h5py.h5d.VIRTUAL:
        for name, inner in dict.fromkeys((source.file_name, source.dset_name) for source in array.virtual_sources()):
            file = array.file if name == "." else _linked_file(array, name, "HDF5_VDS_PREFIX", files)
            follow(file, inner, files, depth + 1)
    elif storage.get_external_count():
        folder = next(iter(_prefixes(array, "HDF5_EXTFILE_PREFIX")), Path())
        files.extend(_first_file(array, [folder / name]) for name, _, _ in array.external)


def _linked_file(holder: Any, name: str, variable: str, files: list[Path]) -> h5py.File:
    """Open the file that a link names, looking for it in the places and the order that HDF5 does."""
    target, origin = Path(name), Path(holder.file.filename)
    folders = [*_prefixes(holder, variable), origin.parent, Path(), origin.resolve().parent]
    places = [folder / (target.name if target.is_absolute() else target) for folder in folders]
    path = _first_file(holder, [target, *places] if target.is_absolute() else places)
    files.append(path)
    try:
        return open_hdf5(path)
    except OSError as error:
        raise UserError(f"{origin} links to {path}, which is no whole HDF5 file ({error}). Copy it again.") from None


def _prefixes(holder: Any, variable: str) -> list[Path]:
    folders = os.environ.get(variable, "").replace("${ORIGIN}", str(Path(holder.file.filename).parent))
    return [Path(folder) for folder in folders.split(os.pathsep) if folder]


def _first_file(holder: Any, places: list[Path]) -> Path:
    for place in places:
        if place.is_file():
            return place.absolute()
    raise UserError(f"{holder.file.filename} links to {places[0]}, which is missing. Put that file back.")
