import pytest

from rankscope_guardian.fleet import Fleet, Machine


@pytest.mark.parametrize(
    ("host", "node"),
    [
        ("a.one", "a.one"),
        ("a", None),
        ("B", "b.one"),
        ("c.one", "c"),
        ("b1", None),
        ("b.two", None),
        ("b.one.example", "b.one"),
        ("10.0.0.8", None),
        ("10", None),
    ],
)
def test_a_host_is_a_node_by_its_name_with_or_without_a_domain(host, node):
    assert Fleet(map(Machine, ["a.one", "a.two", "b.one", "c", "10.0.0.7"])).find(host) == node
