"""Slurm's lists of hosts."""

import re
from itertools import islice, product
from math import prod

# gpu[01-03,07]      rack[1-2]-node[1-4]
_HOSTS = re.compile(r"(?:[\w.-]++|\[[\d,-]++\])++")
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")
_MOST_HOSTS = 65536  # Slurm's own limit on one range


def expand_hosts(text: str) -> tuple[str, ...]:
    """Gives nothing for a list that is cut off, since a part of it would make the other hosts strangers."""
    patterns = _HOSTS.findall(text)
    if ",".join(patterns) != text or text in ("None", "Unknown"):
        return ()
    hosts: list[str] = []
    for pattern in patterns:
        pieces = [_numbers(piece) if at % 2 else [piece] for at, piece in enumerate(re.split(r"[\[\]]", pattern))]
        if len(hosts) + prod(map(len, pieces)) > _MOST_HOSTS:
            return ()
        hosts += map("".join, product(*pieces))
    return tuple(hosts)


def _numbers(ranges: str) -> list[str]:
    numbers = (
        f"{number:0{len(first)}}"
        for first, last in _RANGE.findall(ranges)
        for number in range(int(first), int(last or first) + 1)
    )
    return list(islice(numbers, _MOST_HOSTS + 1))
