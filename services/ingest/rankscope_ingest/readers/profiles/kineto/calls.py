"""What the arguments of a trace's events say of a collective."""

from math import prod
from typing import Any, NamedTuple

import msgspec

from rankscope_ingest.readers.profiles.kineto.events import Event
from rankscope_ingest.readers.profiles.operations import operation_named
from rankscope_schemas.facts.speed import Operation

# PyTorch's names of scalar types (`dtype`), and those of C++ (`Input type`), in lower case.
_ELEMENT_BYTES = {
    name: size
    for size, names in {
        1: "byte,char,bool,signed char,unsigned char",
        2: "half,bfloat16,short,short int,uint16",
        4: "float,int,unsigned int,uint32",
        8: "double,long,long int,long long,uint64,complexfloat,complex<float>",
        16: "complexdouble,complex<double>",
    }.items()
    for name in names.split(",")
}


class Call(NamedTuple):
    operation: Operation | None = None
    whole_bytes: int | None = None
    input_bytes: int | None = None  # of a gather, this is one rank's share
    group: str | None = None
    ranks: int | None = None
    on_tree: bool = False

    def filled_from(self, other: "Call") -> "Call":
        return Call._make(theirs if own is None else own for own, theirs in zip(self, other, strict=True))


class _Arguments(msgspec.Struct, gc=False):
    collective: str = msgspec.field(name="Collective name", default="")
    dtype: str = ""
    elements_in: int = msgspec.field(name="In msg nelems", default=0)
    elements_out: int = msgspec.field(name="Out msg nelems", default=0)
    ranks: int = msgspec.field(name="Group size", default=0)
    group: str | int = msgspec.field(name="Process Group Name", default="")
    shapes: list[Any] = msgspec.field(name="Input Dims", default_factory=list)
    types: list[str] = msgspec.field(name="Input type", default_factory=list)


_decode = msgspec.json.Decoder(_Arguments, strict=False).decode


def call_in(event: Event, *, by_name: bool = True) -> Call:
    named = operation_named(event.name) if by_name else None
    try:
        arguments = _decode(event.args)
    except (ValueError, RecursionError):
        return Call(named)
    operation = operation_named(arguments.collective) or named
    if not operation:  # such as the record of a wait, whose group size is 1
        return Call()
    whole = _bytes([max(arguments.elements_in, arguments.elements_out)], arguments.dtype)
    tensors = [
        size for shape, kind in zip(arguments.shapes, arguments.types, strict=False) if (size := _bytes(shape, kind))
    ]
    if event.name.startswith("c10d::"):  # its output and its input, or lists with no type
        whole, tensors = max(tensors, default=None) if "_base_" in event.name else None, []
    ranks = arguments.ranks if 0 < arguments.ranks < 2**31 else None
    return Call(operation, whole, sum(tensors) or None, str(arguments.group) or None, ranks)


def _bytes(shape: object, type_name: str) -> int | None:
    name = type_name.lower().removeprefix("c10::")
    element_bytes = 1 if name.startswith("float8") else _ELEMENT_BYTES.get(name)
    if not element_bytes or not isinstance(shape, list) or not all(isinstance(size, int) for size in shape):
        return None
    size_bytes: int = prod(shape[:64]) * element_bytes
    return size_bytes if 0 < size_bytes < 2**63 else None
