"""An API object as a tree whose every value knows its line, whether it came as JSON, as YAML or from `describe`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from rankscope_bundle.limits import OBJECT_VALUES
from rankscope_ingest.line import Line
from rankscope_ingest.stamps import find_stamp
from rankscope_schemas.facts.base import Place, Stamp


@dataclass(slots=True)
class Node:
    """A mapping, a list or a scalar. What is absent reads as an empty node, so a cut-off object needs no checks."""

    text: str = ""
    lines: Sequence[Line] = ()
    span: tuple[int, int] | None = None  # where it stands in a line that holds many values
    fields: dict[str, "Node"] = field(default_factory=dict)
    items: list["Node"] = field(default_factory=list)

    def __getitem__(self, key: str) -> "Node":
        return self.fields.get(key) or Node()

    def __iter__(self) -> Iterator["Node"]:
        return iter(self.items)

    def __bool__(self) -> bool:
        return bool(self.text or self.fields or self.items)

    @property
    def number(self) -> int | None:
        whole = self.text.removesuffix(".0")  # tools that load and save JSON may write every number as a float
        digits = whole.removeprefix("-")
        return int(whole) if digits.isdecimal() and len(digits) < 19 else None

    @property
    def time(self) -> Stamp | None:
        return find_stamp(self.text)

    def place(self, time: Stamp | None, words: str = "") -> Place:
        """Quotes the value; of one that is wrapped, the line that holds `words`."""
        line = next((line for line in self.lines if words in line.text), self.lines[0])
        if self.span:
            line = Line(line.file, line.number, line.body[slice(*self.span)])
        return replace(line.place(words), time=time)  # a date in a message is not when it was said


class TreeBuilder:
    """Takes the steps of a parser, and collects each API object as it ends, however lists and watches wrap it."""

    def __init__(self) -> None:
        self._objects: list[Node] = []
        self._open: list[tuple[str | None, Node]] = []
        self._values, self._most_values = 0, OBJECT_VALUES.most  # since the last object ended

    @property
    def depth(self) -> int:
        return len(self._open)

    def begin(self, key: str | None) -> None:
        self._open.append((key, Node()))

    def add(self, key: str | None, node: Node) -> None:
        if not self._open:
            return
        self._values += 1
        if self._values > self._most_values:
            self._open, self._values = [], 0
            raise OBJECT_VALUES.refusal()
        parent = self._open[-1][1]
        if key is None:
            parent.items.append(node)
        elif key != "managedFields":
            parent.fields[key] = node

    def end(self) -> None:
        if not self._open:
            return
        key, node = self._open.pop()
        if node["involvedObject"] or node["regarding"] or (node["metadata"]["name"] and node["status"]):
            self._objects.append(node)
            self._values = 0
        else:
            self.add(key, node)

    def end_all(self) -> None:
        while self._open:
            self.end()
        self._values = 0

    def take(self) -> list[Node]:
        objects, self._objects = self._objects, []
        return objects
