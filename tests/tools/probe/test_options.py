"""Node files and sizes."""

import pytest

from rankscope_tools.errors import ToolError
from rankscope_tools.probe.nodes import read_nodes
from rankscope_tools.probe.protocol import Trial


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_names_stay_as_written_and_any_kind_of_host_is_read(tmp_path, encoding):
    text = """
    nodes:
      - {name: 007, address: 10.0.0.1:22, rack: 4}
      - {name: no, address: "[fd00::1]:7373"}
      - name: gpu3.example
        address: gpu3.example:7373
    """
    (tmp_path / "nodes").write_text(text, encoding=encoding, newline="\r\n")
    assert [(node.name, node.host, node.port) for node in read_nodes(tmp_path / "nodes")] == [
        ("007", "10.0.0.1", 22),
        ("no", "fd00::1", 7373),
        ("gpu3.example", "gpu3.example", 7373),
    ]


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("", "lists no nodes"),
        ("nodes: []", "lists no nodes"),
        ("gpu1\ngpu2", "lists no nodes"),
        ("nodes: [{name: a", "line 1: this is not YAML"),
        ("\0\x01", "not YAML"),
        pytest.param("[" * 5000, "not YAML", id="deep"),
        ("nodes: [gpu1]", "needs a name and an address"),
        ("nodes: [{name: a}]", "needs a name and an address"),
        ("nodes:\n- {name: a, address: 'h:1'}\n- {name: a, address: 'h:2'}", "line 3: the name a is there twice"),
        ("nodes:\n- name: a\n  address: h:1\n  name: b\n  address: h:2", "line 4: the key 'name' is there twice"),
        ("nodes: [{name: a, address: gpu1}]", "has no port"),
        ("nodes: [{name: a, address: '[::1]'}]", "has no port"),
        ("nodes: [{name: a, address: 'h:70000'}]", "from 1 to 65535"),
        ("nodes: [{name: a, address: 'fd00::1:7373'}]", "needs brackets"),
        ("nodes: [{name: a, address: '[gpu1]:1'}]", "not HOST:PORT"),
        ("nodes: [{name: a, address: 'http://h:1'}]", "not HOST:PORT"),
        ("nodes: [{name: ../pods, address: 'h:1'}]", "no host's name"),
        ("nodes: !!python/object/apply:builtins.list [[]]", "needs a name and an address"),
    ],
)
def test_a_bad_node_file_is_named_with_its_fault(tmp_path, content, error):
    (tmp_path / "nodes.yaml").write_text(content)
    with pytest.raises(ToolError, match=rf"nodes\.yaml: .*{error}"):
        read_nodes(tmp_path / "nodes.yaml")


@pytest.mark.parametrize(("text", "size"), [("4096", 4096), ("4MiB", 4 << 20), ("1.5 kB", 1500), ("64k", 65536)])
def test_a_payload_is_bytes_or_a_size(text, size):
    assert Trial.from_options(text, 1, 1).payload_bytes == size


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        (("0", 1, 1), "--payload"),
        (("1GiB", 1, 1), "--payload"),
        (("big", 1, 1), "--payload"),
        (("1", 0, 1), "--iterations"),
        (("1", 1, 0), "--timeout"),
        (("1", 1, float("nan")), "--timeout"),
    ],
)
def test_a_bad_option_is_named(options, flag):
    with pytest.raises(ToolError, match=flag):
        Trial.from_options(*options)
