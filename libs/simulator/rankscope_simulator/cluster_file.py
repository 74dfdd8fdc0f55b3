"""Reads a cluster file's YAML. What it says is checked with the rest of the request."""

from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from rankscope_simulator.errors import ImpossibleRequest

_MAX_BYTES = 4 * 2**20  # 16,384 nodes, each on a line of its own
_MOST_VALUES = _MAX_BYTES // 2  # as many as it could hold without aliases


class _Loader(yaml.SafeLoader):
    """PyYAML's own lets the last of two equal keys win, so that a second `nodes:` would drop the first."""

    def construct_document(self, node: yaml.Node) -> Any:
        if _values_in(node, {}) > _MOST_VALUES:
            raise yaml.YAMLError(f"its aliases stand for more than {_MOST_VALUES:,} values")
        return super().construct_document(node)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping, seen = super().compose_mapping_node(anchor), set()
        for key, _ in mapping.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"a second key {key.value[:80]!r}", problem_mark=key.start_mark)
                seen.add(key.value)
        return mapping


def _values_in(node: yaml.Node, counted: dict[int, int]) -> int:
    """With each alias written out, as merging and checking it would. One that holds itself is endless."""
    if isinstance(node, yaml.ScalarNode):
        return 1
    if id(node) not in counted:
        counted[id(node)] = _MOST_VALUES + 1
        children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        counted[id(node)] = 1 + sum(_values_in(child, counted) for child in children)
    return counted[id(node)]


def read_cluster_file(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise ImpossibleRequest(f"{path} is too large for a cluster file")
    try:
        description = yaml.load(content, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ImpossibleRequest(f"{path} is not YAML: {_reason(error)}") from None
    if not isinstance(description, dict):
        raise ImpossibleRequest(f"{path} describes no cluster: it must be a mapping with `nodes` and `links`")
    return {str(key): value for key, value in description.items()}


def _reason(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return str(error).partition("\n")[0]
