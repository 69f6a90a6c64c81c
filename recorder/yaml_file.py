"""A user's YAML file as plain data, in bounded time and memory."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from recorder import limits
from recorder.errors import InputError


def read_yaml(path: Path, loader: type[yaml.SafeLoader] = yaml.SafeLoader) -> Any:
    try:
        with path.open("rb") as file:
            text = file.read(limits.YAML_BYTES + 1)
        if len(text) > limits.YAML_BYTES:
            raise InputError(f"{path} is larger than {limits.YAML_BYTES >> 20} MB, the limit for a YAML file.")
        parser = _counting(loader, path)(text)
        root = parser.get_single_node()
        _check_nodes(root, path)
        return root and parser.construct_document(root)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError, OverflowError, RecursionError) as error:
        # PyYAML's constructors raise whatever a value that does not fit its tag happens to cause.
        raise InputError(f"{path} is not valid YAML: {error}") from error


def _too_many(path: Path) -> InputError:
    return InputError(f"{path} holds more than {limits.YAML_VALUES} values, the limit.")


def _counting(loader: Any, path: Path) -> Any:
    class Counting(loader):
        count = 0

        def compose_node(self, parent: Any, index: Any) -> Any:
            self.count += 1
            if self.count > limits.YAML_VALUES:
                raise _too_many(path)
            return super().compose_node(parent, index)

    return Counting


def _check_nodes(root: yaml.Node | None, path: Path) -> None:
    """PyYAML lets a repeated key replace the first in silence, and lets a few aliases stand for billions of values."""
    nodes = [root]
    for node in nodes:
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value in seen:
                    raise InputError(f"{path}, line {key.start_mark.line + 1}: {key.value!r} is given twice.")
                seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)
                nodes += [key, value]
        if len(nodes) > limits.YAML_VALUES:
            raise _too_many(path)
