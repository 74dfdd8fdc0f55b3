"""`kubectl get -o yaml`. Each object is parsed by itself, so damage to one does not lose the others."""

import contextlib
import re
from collections.abc import Iterable

from rankscope_bundle.limits import DOCUMENT_DEPTH, OBJECT_BYTES
from rankscope_bundle.text import storable
from rankscope_ingest.line import Line
from rankscope_ingest.readers.kubernetes.snapshots import SnapshotReader
from rankscope_ingest.readers.kubernetes.tree import Node, TreeBuilder
from rankscope_schemas.facts import AnyFact

# - apiVersion: v1
_START = re.compile(r" *+(?:- )?(?=(?:apiVersion|kind|metadata|involvedObject):(?: |$))")
_KEY = re.compile(r"([a-z]\w*+):(?: |$)")
_TELLING_KEYS = frozenset({"status", "involvedObject", "regarding"})
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")  # refused, or counted as line ends
_BYTES_OF_A_LINE = 32  # so that empty ones count too


class KubernetesYaml(SnapshotReader):
    triggers = ("apiVersion: ", "involvedObject:", "metadata:$", "kind: (?:Pod|Job|Node)$")

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[Line] = []
        self._keys: set[str] = set()
        self._indent = self._size = 0
        self._most_bytes = OBJECT_BYTES.most

    def read(self, line: Line) -> Iterable[AnyFact]:
        if self._lines and not self._extend(line):
            self._end_object()
        if not self._lines and (start := _START.match(line.body)):
            self._indent = start.end()
            self._keys = {line.body[self._indent :].partition(":")[0]}
            self._lines, self._size = [line], 0
        self.following = bool(self._lines)
        return ()

    def finish(self) -> Iterable[AnyFact]:
        self._end_object()
        return super().finish()

    def _extend(self, line: Line) -> bool:
        margin, text = line.body[: self._indent], line.body[self._indent :]
        if margin.strip():
            return False
        if text and not text.startswith((" ", "- ", "#")):
            # A key that comes twice begins the next object, where two outputs stand with no `---` between them.
            if not (key := _KEY.match(text)) or key[1] == "items" or key[1] in self._keys:
                return False
            self._keys.add(key[1])
        self._lines.append(line)
        self._size += _BYTES_OF_A_LINE + len(text)
        if self._size > self._most_bytes:
            self._lines = []
            raise OBJECT_BYTES.refusal()
        return True

    def _end_object(self) -> None:
        if self._lines and self._keys & _TELLING_KEYS:
            self.keep_objects(_parse(self._lines, self._indent))
        self._lines = []


def _parse(lines: list[Line], indent: int) -> list[Node]:
    """Uses only the parser's events: nothing is constructed, no alias is expanded, and what precedes an error stays."""
    import yaml  # slow to import, and most jobs have no YAML

    text = _UNPRINTABLE.sub(" ", "\n".join(line.body[indent:] for line in lines))
    tree = TreeBuilder()
    in_mapping: list[bool] = []
    key: str | None = None
    with contextlib.suppress(yaml.YAMLError):
        for event in yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.ScalarEvent) and key is None and in_mapping and in_mapping[-1]:
                key = storable(event.value)
                continue
            if isinstance(event, yaml.CollectionStartEvent):
                tree.begin(key)
                in_mapping.append(isinstance(event, yaml.MappingStartEvent))
            elif isinstance(event, yaml.CollectionEndEvent):
                tree.end()
                in_mapping.pop()
            elif isinstance(event, yaml.ScalarEvent) and event.start_mark and event.end_mark:
                first = event.start_mark.line + (event.style in ("|", ">"))  # a block's text begins below its key
                if event.value not in ("", "null", "~") and (own := lines[first : event.end_mark.line + 1]):
                    tree.add(key, Node(storable(event.value), own))
            key = None
            if tree.depth > DOCUMENT_DEPTH:
                break
    tree.end_all()
    return tree.take()
