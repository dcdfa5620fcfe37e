"""Reads `key=value` arguments and YAML files into dotted keys, and writes settings so that they read back the same.

Values stay text until their declared type is known: YAML's own guesses would turn the video id 00607 into a
number and `1e-4` into a string.
"""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from vtgbench.api.files import read_text
from vtgbench.errors import UserError

Raw = str | tuple["Raw", ...]

MAX_FILE_MB = 1
DOT = "\u2024"  # stands for a full stop in the name of a grid or a variant, which divides no key
MAX_DEPTH = 16
MAX_NODES = 10_000
NONE_WORDS = ("", "~", "null", "none")
QUOTES = ('"', "'")
NEEDS_NO_QUOTES = re.compile(r"[\w./][\w./@+-]*")


class Quoted(str):
    """Text that was written in quotes, and so stays text even if it is `none`."""


@dataclass(frozen=True)
class Entry:
    """One setting's value as it was written, and where."""

    value: Raw
    where: str = ""  # "FILE, line N: ", ready to precede a message
    sweep: bool = False  # the value lists alternatives, whatever the setting's type


Entries = dict[str, Entry]


def is_none(value: Raw) -> bool:
    """Return whether a value, as it was written, unsets its setting."""
    return isinstance(value, str) and value.lower() in NONE_WORDS and not (value and isinstance(value, Quoted))


def read_arguments(arguments: Sequence[str]) -> Entries:
    """Read a command's arguments. YAML files apply in the order given, and `key=value` overrides them all."""
    from_files, typed = read_layers(arguments)
    return from_files | typed


def read_layers(arguments: Sequence[str]) -> tuple[Entries, Entries]:
    """Return the settings in the arguments' YAML files, and apart from them those typed as `key=value`."""
    from_files: Entries = {}
    typed: Entries = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        key, path = key.strip(), Path(argument).expanduser()
        if path.suffix.lower() in (".yaml", ".yml") and (not equals or path.is_file()):
            from_files |= read_yaml(path)
        elif not equals or not key:
            raise UserError(f"'{argument}' is neither key=value (with no spaces) nor a .yaml file.")
        elif key in typed:
            raise UserError(f"{key} is given twice. To run both values, write {key}=A,B.")
        else:
            typed[key] = _entry(key, text.strip(), "")
    return from_files, typed


def read_mapping(mapping: Mapping[str, Any]) -> Entries:
    """Read Python values as the same values in a YAML file would be read, except that commas in text do not sweep."""

    def node(value: Any) -> yaml.Node:
        if isinstance(value, Mapping):
            return yaml.MappingNode("", [(node(key), node(item)) for key, item in value.items()])
        if isinstance(value, Iterable) and not isinstance(value, str):
            return yaml.SequenceNode("", [node(item) for item in value])
        return yaml.ScalarNode("", "null" if value is None else str(value), style="")

    return dict(_flatten(node(mapping), "", None))


def read_yaml(path: Path) -> Entries:
    """Read a file of settings."""
    root = _compose(read_text(path, MAX_FILE_MB).replace(":\u00a0", ": "), str(path))
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise UserError(f"{path} should hold lines of the form 'key: value'.")
    entries: Entries = {}
    for key, entry in _flatten(root, "", path):
        if key in entries:
            raise UserError(f"{entry.where}{key} is given twice.")
        entries[key] = entry
    return entries


def dump_settings(values: Mapping[str, Any]) -> str:
    """Return a YAML file of these JSON values, by dotted key, that resolves to the same settings again."""
    pairs = [(_node(key), _node(value)) for key, value in values.items()]
    text = yaml.serialize(yaml.MappingNode("tag:yaml.org,2002:map", pairs), allow_unicode=True, width=math.inf)
    return text.replace("\u00a0", "\\_")  # escaped, since `read_yaml` takes a no-break space for a pasted space


def stored_entries(values: Mapping[str, Any]) -> Entries:
    """Return the entries that reading `dump_settings(values)` would give, for the settings of a `result.json`."""
    return {key: Entry(_raw(_node(value), "")) for key, value in values.items()}


def spells(written: Raw, value: Any) -> bool:
    """Return whether this is how `dump_settings` writes a JSON value."""
    dumped = _raw(_node(value), "")
    return written == dumped and is_none(written) == is_none(dumped)


def _node(value: Any) -> yaml.Node:
    if isinstance(value, list | tuple):
        return yaml.SequenceNode("tag:yaml.org,2002:seq", [_node(item) for item in value], flow_style=True)
    node = yaml.representer.SafeRepresenter().represent_data(value)
    if isinstance(node, yaml.ScalarNode) and isinstance(value, str):
        node.style = '"' if is_none(str(value)) or not NEEDS_NO_QUOTES.fullmatch(value) else None
    return node


def _flatten(mapping: yaml.Node, parent: str, path: Path | None) -> Iterator[tuple[str, Entry]]:
    """Yield a mapping's values by dotted key. `backbone: {name: X}` gives the key `backbone`."""
    naming = parent.rpartition(".")[2] in ("grids", "variants")  # its keys are names that the user chose
    for name_node, node in mapping.value:
        where = f"{path}, line {name_node.start_mark.line + 1}: " if path else ""
        name = str(_raw(name_node, where)).strip()
        name = name.replace(".", DOT) if naming else name
        names_plugin = parent and name == "name" and not naming
        key = parent if names_plugin else f"{parent}.{name}".removeprefix(".")
        if isinstance(node, yaml.MappingNode) and naming and not node.value:  # a variant that changes nothing
            yield key, Entry("", where)
        elif isinstance(node, yaml.MappingNode):
            yield from _flatten(node, key, path)
        elif name == "exclude" and node.value and all(isinstance(item, yaml.MappingNode) for item in node.value):
            for place, item in enumerate(node.value):
                yield from _flatten(item, f"{key}.{place}", path)
        elif isinstance(node, yaml.ScalarNode) and node.style is None:
            yield key, _entry(key, node.value, where)
        else:
            yield key, Entry(_raw(node, where), where)


def _entry(key: str, text: str, where: str) -> Entry:
    """Parse a typed value: commas separate the values of a sweep, brackets make a list, and quotes protect both."""
    if "," not in text and not text.startswith(("[", *QUOTES)):
        return Entry(text, where)
    node = _compose(f"[{text}]", f"{where}{key}={text}")
    assert node is not None
    return Entry(_raw(node, where), where, sweep=True)


def _raw(node: yaml.Node, where: str) -> Raw:
    if isinstance(node, yaml.MappingNode):
        raise UserError(f"{where}Expected a value, not 'key: value'. Put quotes around text with a colon.")
    if isinstance(node, yaml.ScalarNode):
        return Quoted(node.value) if node.style in QUOTES else node.value
    return tuple(_raw(item, where) for item in node.value)


def _compose(text: str, source: str) -> yaml.Node | None:
    """Parse without constructing anything, so that no tag can run code."""
    too_much = UserError(f"{source} goes past {MAX_DEPTH} levels or {MAX_NODES:,} values, the limits here.")
    try:
        depth = 0
        for count, event in enumerate(yaml.parse(text, yaml.BaseLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or count > 2 * MAX_NODES:
                raise too_much
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark and "\n" in text else ""
        raise UserError(f"{source}{line}: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise UserError(f"{source}: {str(error).splitlines()[0]}.") from None
    # Aliases multiply a small file, so count again with them expanded.
    level, count = [root], 0
    for _ in range(MAX_DEPTH + 1):
        level = list(itertools.islice((x for node in level for x in _children(node)), MAX_NODES + 1))
        count += len(level)
    if level or count > MAX_NODES:
        raise too_much
    return root


def _children(node: yaml.Node | None) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        yield from itertools.chain.from_iterable(node.value)
    elif isinstance(node, yaml.SequenceNode):
        yield from node.value
