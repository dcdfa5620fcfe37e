"""Reads a Python file's syntax tree: what it imports, and a digest that only a change to its code alters."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from vtgbench.api.digests import digest

SUMMARY_FORMAT = 1  # raise it when `summarise` gives other results, since the cache remembers them
NOT_CODE = ("ctx", "kind", "type_comment", "type_ignores")  # fields of the tree that add no meaning


class Summary(NamedTuple):
    """What matters about one source file."""

    digest: str  # empty for a file without code
    imports: list[tuple[str, str]]  # (module, name): `from .a import b` is (".a", "b"), and `import a` is ("a", "")


@cache
def summarise(source: bytes) -> Summary:
    """Summarise a file, with the imports inside its functions. Comments, docstrings and layout do not count."""
    try:
        tree = ast.parse(source)
        code = _code(tree.body)
    except (SyntaxError, ValueError, RecursionError):  # a compiled module, or one whose import will say what is wrong
        return Summary(digest(hashlib.sha256(source).hexdigest()), [])
    return Summary(digest(code) if code else "", list(_imports(tree)))


def _code(node: Any) -> Any:
    """Return a tree as JSON values. Empty fields are left out, since new versions of Python add some."""
    if isinstance(node, list):
        return [_code(item) for item in node if not _does_nothing(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # some versions of Python put empty strings between an f-string's parts
        return ["JoinedStr", [_code(part) for part in node.values if getattr(part, "value", None) != ""]]
    if isinstance(node, ast.AST):
        fields = {name: _code(value) for name, value in ast.iter_fields(node) if name not in NOT_CODE}
        return [type(node).__name__, {name: value for name, value in fields.items() if value not in (None, [])}]
    return node


def _does_nothing(node: Any) -> bool:
    """Return whether this is a docstring, `...` or `pass`."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _imports(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (("." * node.level + (node.module or ""), alias.name) for alias in node.names)
