"""The node file."""

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from rankscope_bundle.errors import os_reason
from rankscope_tools.errors import ToolError

_SHAPE = 'nodes: [{name: gpu1, address: "10.0.0.1:7373"}]'
_LARGEST_BYTES = 8 << 20  # 100,000 nodes
# gpu-07.cluster.example      (it goes into a URL of the Kubernetes API)
_NAME = re.compile(r"\w[\w.-]{0,252}", re.ASCII)
# 10.0.0.1:7373      gpu1:7373      [fd00::1]:7373
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>(?:[\w-]{1,63}\.?){1,127}+))(?::(?P<port>\d{1,9}))?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    host: str
    port: int

    @property
    def address(self) -> str:
        return join_address(self.host, self.port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def read_nodes(path: Path) -> list[Node]:
    nodes: dict[str, Node] = {}
    try:
        for entry in _entries(path):
            node = _node(entry)
            if nodes.setdefault(node.name, node) is not node:
                raise _at(entry, f"the name {node.name} is there twice")
    except ToolError as error:
        raise ToolError(f"{path}: {error}") from error
    return list(nodes.values())


def _entries(path: Path) -> list[yaml.Node]:
    """Only YAML's tree is built, so a tag makes no object and a name such as `007` or `no` stays as written."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_BYTES + 1)
        if len(content) > _LARGEST_BYTES:
            raise ToolError("it is too large for a node file")
        root = yaml.compose(content, yaml.BaseLoader)
    except OSError as error:
        raise ToolError(os_reason(error)) from error
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ToolError(f"{line}this is not YAML ({error.problem}). Write it as {_SHAPE}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise ToolError(f"this is not YAML. Write it as {_SHAPE}") from error
    listed = _fields(root).get("nodes")
    if not isinstance(listed, yaml.SequenceNode) or not listed.value:
        raise ToolError(f"it lists no nodes. Write it as {_SHAPE}")
    return list(listed.value)


def _fields(mapping: yaml.Node | None) -> dict[str, yaml.Node]:
    fields: dict[str, yaml.Node] = {}
    for key, value in mapping.value if isinstance(mapping, yaml.MappingNode) else ():
        if isinstance(key, yaml.ScalarNode):
            if key.value in fields:
                raise _at(key, f"the key {key.value[:80]!r} is there twice")
            fields[key.value] = value
    return fields


def _node(entry: yaml.Node) -> Node:
    texts = {key: value.value.strip() for key, value in _fields(entry).items() if isinstance(value, yaml.ScalarNode)}
    name, address = texts.get("name"), texts.get("address")
    if not name or not address:
        raise _at(entry, f"a node needs a name and an address, as in {_SHAPE}")
    if not _NAME.fullmatch(name):
        raise _at(entry, f"the name {name[:80]!r} is no host's name: use letters, digits, dots, hyphens and _")
    found = _ADDRESS.fullmatch(address)
    what = f"the address of {name}, {address[:80]!r},"
    if not found and (is_ip(address) or is_ip(address.rpartition(":")[0])) and address.count(":") > 1:
        raise _at(entry, f'{what} is IPv6, which needs brackets and a port, as in "[fd00::1]:7373"')
    if not found or (found["ipv6"] and not is_ip(found["ipv6"])):
        raise _at(entry, f"{what} is not HOST:PORT")
    if not found["port"]:
        raise _at(entry, f"{what} has no port")
    if not 0 < int(found["port"]) < 1 << 16:
        raise _at(entry, f"{what} needs a port from 1 to 65535")
    return Node(name, found["ipv6"] or found["host"], int(found["port"]))


def is_ip(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _at(place: yaml.Node, problem: str) -> ToolError:
    return ToolError(f"line {place.start_mark.line + 1}: {problem}")
