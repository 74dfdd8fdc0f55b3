"""Which names are one node's: logs say `gpu07`, and the scheduler `gpu07.cluster.local`."""

from collections import defaultdict
from collections.abc import Iterable


def stem_of(name: str) -> str:
    """What all the names of a node share. An address has no short form."""
    first = name.partition(".")[0]
    return (name if not first or first.isdecimal() else first).lower()


def may_be_one_node(name: str, other: str) -> bool:
    """One is the other with a domain. `gpu07.east` is not `gpu07.west`."""
    short, long = sorted((name.lower(), other.lower()), key=len)
    return f"{long}.".startswith(f"{short}.") and stem_of(short) == stem_of(long)


def same_nodes(names: Iterable[str]) -> list[list[str]]:
    """Each node's names, longest first. `gpu07` stays apart where there are both `gpu07.east` and `gpu07.west`."""
    by_stem: dict[str, list[list[str]]] = defaultdict(list)
    for name in sorted(set(names), key=lambda name: (-len(name), name)):
        nodes = by_stem[stem_of(name)]
        spelt_alike = [node for node in nodes if node[-1].lower() == name.lower()]
        fitting = spelt_alike or [node for node in nodes if may_be_one_node(node[0], name)]
        if len(fitting) == 1:
            fitting[0].append(name)
        else:
            nodes.append([name])
    return [node for nodes in by_stem.values() for node in nodes]


def aliases_of(name: str, known: Iterable[str]) -> list[str]:
    """With `name` itself."""
    return next(node for node in same_nodes([name, *known]) if name in node)
