"""Loads a pickle of plain data from a stranger.

Refusing globals stops code from running, but not a few bytes from asking for gigabytes (a length, a memo index) or from
nesting tuples until hashing them never ends. So the opcodes are checked before the unpickler sees them.
"""

import io
import pickle
import re
from functools import cache
from typing import Any, NoReturn

import hyperscan

from rankscope_bundle.errors import InputError
from rankscope_bundle.limits import DOCUMENT_VALUES
from rankscope_bundle.secrets import mask

# Each is one byte here. A list or a dictionary takes 56 or more in memory, and a constant or a mark 16.
_CONTAINER_CODES, _CONSTANT_CODES = b"]}", b"N(\x88\x89"
_MOST_MEMOS = 1 << 20
_LONGEST_INTEGER_BITS = 72

_STRINGS = {"BINUNICODE", "SHORT_BINUNICODE"}
_PUTS = {"BINPUT", "LONG_BINPUT", "MEMOIZE"}
_GETS = {"BINGET", "LONG_BINGET"}
_INTEGERS = {"BININT", "BININT1", "BININT2", "LONG1"}
_CONTAINERS = {"MARK", "EMPTY_DICT", "EMPTY_LIST", "EMPTY_TUPLE", "APPEND", "APPENDS", "SETITEM", "SETITEMS"}
_HARMLESS = {"PROTO", "STOP", "NONE", "NEWTRUE", "NEWFALSE", "BINFLOAT", *_CONTAINERS, *_STRINGS, *_GETS}

# Torch's pickler remembers only strings and dictionaries, and its only tuples are pairs of strings.
_PUT = rb"(?:q.|r..[\x00-\x0f]\x00)?"
_GET = rb"(?:h.|j....)"
_PUSH = rb"(?:[\]eN\x88\x89]|K.|M..|J....|(?:\x8a\x08|G).{8}|\}(?:\(u)?|%b(?:%b\x86)?)" % (_GET, _GET)
# No `u` right after a mark: setting no items works on a tuple too, which could then be remembered.
_UP_TO_A_STRING = rb"^(?:\(*%b|u%b)*\(*" % (_PUSH, _PUT)
_STOPS = (_UP_TO_A_STRING + rb"[X.]", _UP_TO_A_STRING + _GET + rb"X")
_AFTER_STRING = re.compile(rb"%b(?P<pair>(?P<second>%b)?\x86)?" % (_PUT, _GET), re.DOTALL)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError("it names a global")


def load_plain(data: bytes) -> Any:
    try:
        if len(data) > DOCUMENT_VALUES.most:
            DOCUMENT_VALUES.check(sum(map(data.count, _CONTAINER_CODES)) + sum(map(data.count, _CONSTANT_CODES)) // 4)
        if not _is_laid_out_by_torch(data):
            _check_each_opcode(data)
        # Without `peek`, the unpickler calls `read` for each opcode.
        return _Unpickler(io.BufferedReader(io.BytesIO(data), len(data))).load()
    except (pickle.UnpicklingError, ValueError, TypeError, AttributeError, LookupError, EOFError) as error:
        raise InputError(f"the pickle is damaged or is not plain data ({mask(str(error)):.100})") from error


@cache
def _torch_opcodes() -> hyperscan.Database:
    database = hyperscan.Database()
    database.compile(expressions=list(_STOPS), ids=list(range(len(_STOPS))), flags=hyperscan.HS_FLAG_DOTALL)
    return database


def _is_laid_out_by_torch(data: bytes) -> bool:
    """The quick check, at a tenth of the cost of unpickling. A dump that Python saved again needs the slow one.

    Hyperscan follows the opcodes of fixed length, and stops at each string, whose length it cannot count.
    """
    opcodes, view = _torch_opcodes(), memoryview(data)
    scratch = hyperscan.Scratch(opcodes)
    position, is_string_on_top = 2 if data.startswith(b"\x80\x02") else len(data), False
    for _ in range(DOCUMENT_VALUES.most):
        if position >= len(data):
            return False
        stops: list[int] = []
        opcodes.scan(view[position:], _note_end, 0, stops, scratch)  # type: ignore[type-var]  # any buffer will do
        if not stops:
            return False
        follows_string = len(stops) == len(_STOPS) or (is_string_on_top and stops[0] == 1)
        position += stops[0]
        if data.startswith(b".", position - 1):
            return position == len(data)
        after = _AFTER_STRING.match(data, position + 4 + int.from_bytes(data[position : position + 4], "little"))
        if not after or (after["pair"] and not after["second"] and not follows_string):
            return False
        position, is_string_on_top = after.end(), not after["pair"]
    raise DOCUMENT_VALUES.refusal()


def _note_end(_number: int, _start: int, end: int, _flags: int, ends: Any) -> None:
    ends.append(end)


def _check_each_opcode(data: bytes) -> None:
    import pickletools

    is_string: dict[int, bool] = {}  # for each memo
    strings_on_top = 0
    argument: Any
    most = DOCUMENT_VALUES.most
    for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
        if count > most:
            raise DOCUMENT_VALUES.refusal()
        name = opcode.name
        if name in _PUTS:
            index = len(is_string) if name == "MEMOIZE" else argument
            is_sound, is_string[index] = index < _MOST_MEMOS, strings_on_top > 0
        elif name == "FRAME":
            is_sound = argument <= len(data)
        else:
            is_sound = name in _HARMLESS or (name == "TUPLE2" and strings_on_top >= 2)
            is_sound |= name in _INTEGERS and argument.bit_length() <= _LONGEST_INTEGER_BITS
            pushes_string = name in _STRINGS or (name in _GETS and is_string.get(argument))
            strings_on_top = strings_on_top + 1 if pushes_string else 0
        if not is_sound:
            raise ValueError(f"{name} is refused")
