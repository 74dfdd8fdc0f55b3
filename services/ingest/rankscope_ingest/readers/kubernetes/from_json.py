"""`kubectl get -o json`, the API's own lists and watch streams: pretty or compact, whole or cut off.

The `json` module gives neither line numbers nor the part before a cut, so this walks the tokens itself.
"""

import json
import re
from collections.abc import Iterable

from rankscope_bundle.limits import DOCUMENT_DEPTH
from rankscope_bundle.text import storable
from rankscope_ingest.line import Line
from rankscope_ingest.readers.kubernetes.snapshots import SnapshotReader
from rankscope_ingest.readers.kubernetes.tree import Node, TreeBuilder
from rankscope_schemas.facts import AnyFact

# "reason": "OOMKilled",      A string that is cut off runs to the end of the line.
_TOKEN = re.compile(r'"(?P<string>(?:[^"\\]++|\\.)*+)(?:"(?P<colon>\s*+:)?|\\?$)|(?P<bare>[\w.+-]++)|[{}\[\]]')
_JSON_LINE = re.compile(r'\s*+(?:["{}\],]|\[\s*+(?:[{"\]]|$)|[\w.+-]++,?\s*+$|$)')
_OWN_KEYS = frozenset(
    {"apiVersion", "involvedObject", "regarding", "namespace", "resourceVersion", "creationTimestamp"}
)
_PATIENCE = 200  # keys; other JSON has `metadata` too, and may be a trace of a gigabyte
_LONG_LINE = 400


class KubernetesJson(SnapshotReader):
    triggers = (
        '"apiVersion"',
        '"involvedObject"',
        '"regarding"',
        # Each of NCCL Inspector's and MLPerf's records has `metadata` too, with other keys in it.
        r'"metadata": ?\{ ?(?:$|[\r}]|"(?:name|generat|annotations|labels|creationT|deletion|resourceV|selfLink|uid|continue|finalizers|managedF|ownerRef))',
        '"kind": ?"(?:Pod|Job|Node)"',
    )

    def __init__(self) -> None:
        super().__init__()
        self._tree = TreeBuilder()
        self._key: str | None = None
        self._foreign_keys: int | None = 0  # None once the document is known for Kubernetes'

    def read(self, line: Line) -> Iterable[AnyFact]:
        is_json = _JSON_LINE.match(line.body)
        # What is still open when other output or another document begins was cut off.
        if not is_json or line.body.startswith("{"):
            self._end_document()
        if is_json:
            self._read_tokens(line)
        self.following = self._tree.depth > 0
        if not self.following:
            self._end_document()
        self.keep_objects(self._tree.take())
        return ()

    def finish(self) -> Iterable[AnyFact]:
        self._end_document()
        self.keep_objects(self._tree.take())
        return super().finish()

    def _end_document(self) -> None:
        self._tree.end_all()
        self._key, self._foreign_keys = None, 0

    def _read_tokens(self, line: Line) -> None:
        for token in _TOKEN.finditer(line.body):
            if token["colon"]:
                self._read_key(token["string"])
            else:
                key, self._key = self._key, None
                if token[0] in "{[":
                    self._tree.begin(key)
                elif token[0] in "}]":
                    self._tree.end()
                elif key and token["bare"] != "null":
                    span = token.span() if len(line.body) > _LONG_LINE else None
                    self._tree.add(key, Node(token["bare"] or _unescape(token["string"]), (line,), span))
            if (self._foreign_keys or 0) > _PATIENCE or self._tree.depth > DOCUMENT_DEPTH:
                self._end_document()
                return

    def _read_key(self, key: str) -> None:
        if not self._tree.depth:
            self._tree.begin(None)  # the opening brace stood on a line before the trigger
        self._key = key
        if self._foreign_keys is not None:
            self._foreign_keys = None if key in _OWN_KEYS else self._foreign_keys + 1


def _unescape(text: str) -> str:
    if "\\" not in text:
        return text
    try:
        return storable(json.loads(f'"{text}"'))
    except ValueError:
        return text
