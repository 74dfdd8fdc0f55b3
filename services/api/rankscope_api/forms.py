"""Streams a multipart body into one pack on disk. Starlette's parser would keep a file open for every part."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import IO, Annotated, Any

from fastapi import Request
from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from rankscope_api.problems import HOW_TO_SEND_JSON, Problem, invalid
from rankscope_api.room import require_temporary_room
from rankscope_bundle.limits import UPLOAD_BYTES, UPLOAD_FILES
from rankscope_bundle.names import DistinctNames, clean_name
from rankscope_catalog.metrics import checked_targets
from rankscope_eventlog.pack import PackWriter

_MOST_FIELD_BYTES = 64 * 1024  # of all text fields together
_TEXT_FIELDS = ("name", "workload", "labels", "targets")
_JSON_PAIRS = TypeAdapter(dict[str, str | bool | int | float])
_HOW_TO_SEND = "send them as multipart/form-data, as in `curl -F files=@job.log`"


def _checked(targets: object) -> object:
    return checked_targets(targets) if isinstance(targets, dict) else targets


class Description(BaseModel):
    name: str | None = Field(default=None, max_length=255)
    workload: str | None = Field(default=None, max_length=255)
    labels: dict[Annotated[str, Field(min_length=1, max_length=255)], str] = {}
    targets: Annotated[dict[str, float], BeforeValidator(_checked)] = {}


def upload_schema(described: bool, or_json: dict[str, Any] | None = None) -> dict[str, Any]:
    """The request body for OpenAPI, which FastAPI cannot derive as it does not parse it."""
    fields: dict[str, Any] = {"files": {"type": "array", "items": {"type": "string", "format": "binary"}}}
    pairs = {"type": "array", "items": {"type": "string"}, "description": "key=value, or a JSON object"}
    fields["targets"] = pairs
    if described:
        fields |= {name: {"type": "string", "maxLength": 255} for name in ("name", "workload")}
        fields["labels"] = pairs
    schema = {"type": "object", "required": ["files"], "properties": fields}
    bodies = {"multipart/form-data": schema, "application/json": or_json}
    return {
        "requestBody": {"required": True, "content": {kind: {"schema": body} for kind, body in bodies.items() if body}}
    }


@asynccontextmanager
async def receive_upload(request: Request) -> AsyncIterator[tuple[Description, IO[bytes]]]:
    media_type, options = parse_options_header(request.headers.get("content-type"))
    if media_type != b"multipart/form-data":
        raise Problem(422, f"there are no files in the request: {_HOW_TO_SEND}. To simulate, {HOW_TO_SEND_JSON}")
    if not options.get(b"boundary"):
        raise Problem(400, "the Content-Type header names no boundary")
    declared_bytes(request)
    with tempfile.TemporaryFile() as file:
        with closing(PackWriter(file)) as pack:
            form = _Form(pack)
            try:
                parser = form.parser(options[b"boundary"])
                async for chunk in request.stream():
                    await asyncio.to_thread(_spool, parser, chunk)
            except FormParserError as error:
                raise Problem(400, f"the body is not valid multipart/form-data: {error}") from error
        form.check()
        yield _describe(form.fields), file


def declared_bytes(request: Request) -> int:
    """0 for a chunked body."""
    _check_size(size := int(request.headers.get("content-length", 0)))
    return size


def _spool(parser: MultipartParser, chunk: bytes) -> None:
    require_temporary_room(len(chunk))
    parser.write(chunk)


def _check_size(size: int) -> None:
    if size > UPLOAD_BYTES:
        raise Problem(413, f"a request may take {UPLOAD_BYTES // 10**9} GB: compress the files, or send them in parts")


class _Form:
    """The parser's callbacks."""

    def __init__(self, pack: PackWriter) -> None:
        self.fields: list[tuple[str, bytearray]] = []
        self._pack = pack
        self._names = DistinctNames()
        self._files: list[str] = []
        self._headers: list[tuple[bytearray, bytearray]] = []
        self._take = self._take_text
        self._text_bytes = self._file_bytes = 0
        self._ended = False

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_part_begin": self._headers.clear,
                "on_header_begin": lambda: self._headers.append((bytearray(), bytearray())),
                "on_header_field": lambda data, start, end: self._headers[-1][0].extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._headers[-1][1].extend(data[start:end]),
                "on_headers_finished": self._begin_part,
                "on_part_data": lambda data, start, end: self._take(data[start:end]),
                "on_end": self._end,
            },
        )

    def check(self) -> None:
        if not self._ended:
            raise Problem(400, "the multipart body ends before its closing boundary")
        if not self._files:
            raise Problem(422, f"there are no files in the request: {_HOW_TO_SEND}")

    def _begin_part(self) -> None:
        headers = {bytes(name).lower(): bytes(value) for name, value in self._headers}
        _, options = parse_options_header(headers.get(b"content-disposition"))
        field, filename = (options.get(key, b"").decode(errors="replace") for key in (b"name", b"filename"))
        if field == "files" and filename:
            if len(self._files) == UPLOAD_FILES:
                raise Problem(413, f"a request may hold {UPLOAD_FILES:,} files: send more in an archive")
            filename = filename.replace("%22", '"')  # how browsers, curl and httpx send a quote
            self._files.append(self._names.claim(clean_name(filename)))
            self._pack.begin(self._files[-1])
            self._take = self._take_file
        elif field == "files":
            self._take = self._refuse_nameless  # an empty one is a browser's way to say that no file was chosen
        elif field in _TEXT_FIELDS:
            self.fields.append((field, bytearray()))
            self._take = self._take_text
            self._count_text(len(field))
        else:
            raise Problem(422, f"{field!r} is not a field: they are files, {', '.join(_TEXT_FIELDS)}")

    def _take_file(self, piece: bytes) -> None:
        self._file_bytes += len(piece)
        _check_size(self._file_bytes)  # a chunked body does not say its length
        self._pack.write(piece)

    def _take_text(self, piece: bytes) -> None:
        self._count_text(len(piece))
        self.fields[-1][1].extend(piece)

    def _refuse_nameless(self, piece: bytes) -> None:
        if piece:
            raise Problem(422, f"files need a file name: {_HOW_TO_SEND}")

    def _count_text(self, size: int) -> None:
        self._text_bytes += size
        if self._text_bytes > _MOST_FIELD_BYTES:
            raise Problem(413, f"name, workload, labels and targets may take {_MOST_FIELD_BYTES:,} bytes together")

    def _end(self) -> None:
        self._ended = True


def _describe(fields: list[tuple[str, bytearray]]) -> Description:
    texts = [(field, value.decode(errors="replace")) for field, value in fields if value]
    pairs: dict[str, dict[str, str]] = {"labels": {}, "targets": {}}
    for field, text in texts:
        if field in pairs:
            pairs[field] |= _pairs(field, text)
    try:
        return Description.model_validate({**dict(texts), **pairs})
    except ValidationError as error:
        raise invalid(error.errors()) from error


def _pairs(field: str, text: str) -> dict[str, str]:
    if "=" in text and not text.lstrip().startswith("{"):
        key, _, value = text.partition("=")
        return {key: value}
    try:
        pairs = _JSON_PAIRS.validate_json(text)
    except ValidationError as error:
        raise Problem(422, f"{field}: give key=value, or a flat JSON object") from error
    return {key: value if isinstance(value, str) else str(value).lower() for key, value in pairs.items()}
