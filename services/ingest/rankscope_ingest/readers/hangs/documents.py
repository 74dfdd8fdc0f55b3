"""Files that are read whole, and JSON as people keep it: in any encoding, also below the command that printed it."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from rankscope_bundle.errors import InputError
from rankscope_bundle.limits import DOCUMENT_BYTES, DOCUMENT_VALUES
from rankscope_bundle.secrets import mask
from rankscope_bundle.sniff import wide_encoding

# me@node07:~$ py-spy dump --json --pid 4411
_PROMPT = re.compile(r"\A\s*(?:[^\n{\"]{0,100}[$#>%] [^\n{\"]*\n)?\s*")
_SPACE = re.compile(r"\s*")


def read_whole(stream: IO[bytes]) -> bytes:
    data = stream.read(DOCUMENT_BYTES.most + 1)
    DOCUMENT_BYTES.check(len(data))
    return data


def json_head(head: bytes) -> str:
    """The start of a file, if it may be JSON. Every reader of JSON asks this of every file."""
    return json_text(head) if b"{" in head else ""


def decoded(data: bytes) -> str:
    return data.decode(wide_encoding(data) or "utf-8-sig", "replace")


def json_text(data: bytes) -> str:
    return _PROMPT.sub("", decoded(data), count=1)


def json_documents(data: bytes) -> Iterator[Any]:
    """Each document, up to the first text that is none."""
    if len(data) > DOCUMENT_VALUES.most:
        DOCUMENT_VALUES.check(max(data.count(b"[") + data.count(b"{"), data.count(b",") // 2))
    text, position = json_text(data), 0
    while text.startswith(("{", "["), position):
        try:
            document, end = json.JSONDecoder().raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            if position:
                return
            raise InputError(f"the JSON is damaged or cut off ({mask(str(error)):.100})") from error
        yield document
        position = space.end() if (space := _SPACE.match(text, end)) else end
