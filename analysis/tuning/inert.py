"""A trainer's config as plain data. Nothing in it is imported, constructed or run."""

import ast
import operator
import re
from pathlib import Path
from typing import Any

import yaml

from recorder.yaml_file import read_yaml

_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_IMPORT_DEPTH = 3


class _Loader(yaml.SafeLoader):
    """A tagged Python object becomes its contents, and a function its dotted name."""


def _untagged(loader: yaml.SafeLoader, suffix: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    if isinstance(node, yaml.SequenceNode):
        return tuple(loader.construct_sequence(node, deep=True))
    return suffix


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _untagged)
# YAML 1.1 takes 5e-3 for text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), list("+-.0123456789"))


def from_yaml(path: Path) -> Any:
    return read_yaml(path, _Loader)


def from_python(path: Path, depth: int = _IMPORT_DEPTH) -> dict[str, Any]:
    """A module's own classes as nested dicts, with what they inherit. A computed value stays as its source text.

    Base classes are looked for in the config files that it imports from the folders above it.
    """
    module = ast.parse(path.read_bytes())
    imported: dict[str, Any] = {}
    for node in module.body:
        if isinstance(node, ast.ImportFrom) and node.module and "config" in node.module and depth:
            places = [folder / f"{node.module.replace('.', '/')}.py" for folder in path.resolve().parents]
            if found := next((place for place in places if place.is_file()), None):
                imported |= from_python(found, depth - 1)
    return _members(module.body, imported, {})


def _members(body: list[ast.stmt], outer: dict[str, Any], members: dict[str, Any]) -> dict[str, Any]:
    for node in body:
        scope = outer | members
        if isinstance(node, ast.ClassDef):
            bases = [base for base in (_value(one, scope) for one in reversed(node.bases)) if isinstance(base, dict)]
            members[node.name] = _members(node.body, scope, {key: v for base in bases for key, v in base.items()})
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            members |= {target.id: _value(node.value, scope) for target in targets if isinstance(target, ast.Name)}
    return members


def _value(node: ast.expr, scope: dict[str, Any]) -> Any:
    match node:
        case ast.Constant():
            return node.value
        case ast.List() | ast.Tuple():
            return [_value(element, scope) for element in node.elts]
        case ast.Name() if node.id in scope:
            return scope[node.id]
        case ast.Attribute() if isinstance(owner := _value(node.value, scope), dict) and node.attr in owner:
            return owner[node.attr]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()) if isinstance(number := _value(node.operand, scope), int | float):
            return -number if isinstance(node.op, ast.USub) else number
        case ast.BinOp() if type(node.op) in _ARITHMETIC:
            left, right = _value(node.left, scope), _value(node.right, scope)
            if isinstance(left, int | float) and isinstance(right, int | float):
                return _ARITHMETIC[type(node.op)](float(left), float(right))
    return ast.unparse(node)
