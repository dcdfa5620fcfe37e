"""Reads `key=value` arguments and YAML files into dotted keys.

Values stay text until their declared type is known: YAML's own guesses would turn the video id 00607 into a
number and `1e-4` into a string.
"""

import itertools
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


@dataclass(frozen=True)
class Entry:
    value: Raw
    where: str = ""  # "FILE, line N: ", ready to precede a message
    sweep: bool = False  # the value lists alternatives, whatever the setting's type


Entries = dict[str, Entry]


def read_arguments(arguments: Sequence[str]) -> Entries:
    """YAML files apply in the order given, and `key=value` arguments override them all."""
    from_files, typed = read_layers(arguments)
    return from_files | typed


def read_layers(arguments: Sequence[str]) -> tuple[Entries, Entries]:
    """What the files say, and what is typed."""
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
    """Python values, read as the same values in a YAML file would be."""

    def node(value: Any) -> yaml.Node:
        if isinstance(value, Mapping):
            return yaml.MappingNode("", [(node(key), node(item)) for key, item in value.items()])
        if isinstance(value, Iterable) and not isinstance(value, str):
            return yaml.SequenceNode("", [node(item) for item in value])
        return yaml.ScalarNode("", "null" if value is None else str(value), style='"')

    return dict(_flatten(node(mapping), "", None))


def read_yaml(path: Path) -> Entries:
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


def _flatten(mapping: yaml.Node, parent: str, path: Path | None) -> Iterator[tuple[str, Entry]]:
    naming = parent.rpartition(".")[2] in ("grids", "variants")  # its keys are names that the user chose
    for name_node, node in mapping.value:
        where = f"{path}, line {name_node.start_mark.line + 1}: " if path else ""
        name = str(_raw(name_node, where)).strip()
        name = name.replace(".", DOT) if naming else name
        key = parent if parent and name == "name" and not naming else f"{parent}.{name}".removeprefix(".")
        if isinstance(node, yaml.MappingNode):
            yield from _flatten(node, key, path) if node.value or not naming else [(key, Entry("", where))]
        elif name == "exclude" and node.value and all(isinstance(item, yaml.MappingNode) for item in node.value):
            for place, item in enumerate(node.value):
                yield from _flatten(item, f"{key}.{place}", path)
        elif isinstance(node, yaml.ScalarNode) and node.style is None:
            yield key, _entry(key, node.value, where)
        else:
            yield key, Entry(_raw(node, where), where)


def _entry(key: str, text: str, where: str) -> Entry:
    """Commas separate the values of a sweep, brackets make a list, and quotes protect both."""
    if "," not in text and not text.startswith(("[", '"', "'")):
        return Entry(text, where)
    node = _compose(f"[{text}]", f"{where}{key}={text}")
    assert node is not None
    return Entry(_raw(node, where), where, sweep=True)


def _raw(node: yaml.Node, where: str) -> Raw:
    if isinstance(node, yaml.MappingNode):
        raise UserError(f"{where}Expected a value, not 'key: value'. Put quotes around text with a colon.")
    return node.value if isinstance(node, yaml.ScalarNode) else tuple(_raw(x, where) for x in node.value)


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
