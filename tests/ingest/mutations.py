"""Ways to spoil a file. Each takes its bytes and a seeded `random.Random`."""

import json
import re

NUMBERS = (
    *(
        "",
        "0",
        "-1",
        "-0",
        "nan",
        "NaN",
        "inf",
        "-Infinity",
        "1e999",
        "1e308",
        "1e-320",
        "0.0",
        "1.2.3",
        ".",
        "0x",
        "1,5",
    ),
    *("13", "61", "99", "9999", "9999999", "2147483648", "99999999999999", "18446744073709551616", "9" * 40, "9" * 400),
    *("9" * 5000, "\u0663", "\uff11\uff12", "\u00b2", "\u2460"),
)
VALUES = (
    *(None, True, 0, -1, 1.5, 1e308, float("nan"), float("inf"), 2**64, 10**400, "", "x", "7", "\0", "a\ud800"),
    *([], [[]], [None], [1, "x"], {}, {"": {}}, {"name": 1}),
)
PIECES = (
    *(
        b"\0",
        b"\xff",
        b"\xed\xa0\x80",
        b"\\u0000",
        b"\\ud800",
        b"&#0;",
        b"&#xD800;",
        b"\r",
        b"\n",
        b"\t",
        b" ",
        b"\x0b",
    ),
    *(
        b"\x1b[",
        b"\\",
        b"\xe2\x80\xa8",
        b"\xc4\xb0",
        b"[rank1]: ",
        b"<![",
        *(bytes([mark]) for mark in b"\"'{}[]()<>,:;=|-.%/"),
    ),
)
_NUMBER = re.compile(rb"\d+(?:\.\d+)?")
_DIGITS = re.compile(rb"\d+")
_WORD = re.compile(rb"[\w.-]+")


def cut_end(content, chance):
    return content[: _anywhere(content, chance)]


def cut_start(content, chance):
    return content[_anywhere(content, chance) :]


def cut_middle(content, chance):
    at = _anywhere(content, chance)
    return content[:at] + content[at + chance.choice((1, 3, 10, 80, 1000)) :]


def flip_bytes(content, chance):
    changed = bytearray(content)
    for _ in range(_several(content, chance) if content else 0):
        changed[chance.randrange(len(changed))] ^= 1 << chance.randrange(8)
    return bytes(changed)


def insert_bytes(content, chance):
    piece = chance.choice(PIECES)
    for _ in range(_several(content, chance)):
        at = _anywhere(content, chance)
        content = content[:at] + piece + content[at:]
    return content


def drop_lines(content, chance):
    share = chance.choice((0.05, 0.2, 0.6))
    return b"".join(line for line in content.splitlines(True) if chance.random() > share)


def double_lines(content, chance):
    return b"".join(line * (1 + (chance.random() < 0.3)) for line in content.splitlines(True))


def swap_lines(content, chance):
    lines = content.splitlines(True) or [b""]
    for _ in range(_several(content, chance)):
        one, other = chance.randrange(len(lines)), chance.randrange(len(lines))
        lines[one], lines[other] = lines[other], lines[one]
    return b"".join(lines)


def replace_numbers(content, chance):
    return _replaced(chance.choice((_NUMBER, _DIGITS)), content, chance)


def replace_words(content, chance):
    return _replaced(_WORD, content, chance)


def replace_a_column(content, chance):
    """The same number of every line, as a tool of another version would."""
    number, index = chance.choice(NUMBERS).encode(), chance.randrange(-12, 12)

    def changed(line):
        found = list(_NUMBER.finditer(line))
        return line[: (one := found[index % len(found)]).start()] + number + line[one.end() :] if found else line

    return b"".join(map(changed, content.splitlines(True)))


def replace_json_values(content, chance):
    """In a document, or in each line that is one."""
    value, share = chance.choice(VALUES), chance.choice((0.01, 0.05, 0.2))

    def changed(part):
        if isinstance(part, dict):
            return {key: value if chance.random() < share else changed(item) for key, item in part.items()}
        if isinstance(part, list):
            return [value if chance.random() < share else changed(item) for item in part]
        return part

    try:
        return json.dumps(changed(json.loads(content)), indent=chance.choice((None, 2))).encode()
    except ValueError:
        try:
            return b"".join(json.dumps(changed(json.loads(line))).encode() + b"\n" for line in content.splitlines())
        except ValueError:
            return replace_numbers(content, chance)


MUTATIONS = (
    *(cut_end, cut_start, cut_middle, flip_bytes, insert_bytes, drop_lines, double_lines, swap_lines, replace_words),
    *(replace_numbers, replace_a_column, replace_json_values) * 3,
)


def mutated(content, chance):
    for mutation in chance.choices(MUTATIONS, k=chance.choice((1, 1, 2, 3))):
        content = mutation(content, chance)
    return content


def _anywhere(content, chance):
    return chance.randint(0, len(content))


def _several(content, chance):
    return chance.randint(1, min(2 + content.count(b"\n"), 200))


def _replaced(pattern, content, chance):
    number, found = chance.choice(NUMBERS).encode(), pattern.findall(content)
    if found and chance.random() < 0.5:  # one value wherever it stands, so that the lines still agree
        chosen = chance.choice(found)
        return pattern.sub(lambda one: number if one[0] == chosen else one[0], content)
    share = chance.choice((2 / (len(found) + 1), 0.05, 0.3))
    return pattern.sub(lambda one: number if chance.random() < share else one[0], content)


def flood_lines(content, chance, size_bytes):
    """A few lines again and again, each time with other numbers in some places."""
    lines = content.splitlines(True) or [b"\n"]
    start = chance.randrange(len(lines))
    piece = b"".join(lines[start : start + chance.choice((1, 1, 2, 5, 20))])
    parts = [part if chance.random() < 0.5 else None for part in _DIGITS.findall(piece)]

    def numbered(number):
        each = iter(parts)
        return _DIGITS.sub(lambda one: next(each) or b"%0*d" % (len(one[0]), number), piece)

    flood = b"".join(map(numbered, range(size_bytes // (len(piece) + 1))))
    return b"".join([*lines[:start], flood, *lines[start:]])


def flood_piece(content, chance, size_bytes):
    """A few bytes again and again, as makes a pattern backtrack or a parser nest."""
    at = _anywhere(content, chance)
    piece = chance.choice((content[at : at + chance.choice((1, 2, 5, 30))], chance.choice(PIECES), b" ", b"1")) or b"a"
    return content[:at] + piece * (size_bytes // len(piece)) + chance.choice((b"", b"!")) + content[at:]
