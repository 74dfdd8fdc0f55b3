"""Small pieces of English, for sentences that stay short at any job size."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Sequence

from rankscope_catalog.metrics import METRICS
from rankscope_schemas.report import Correction, Culprit, Device

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_WIDEST_PROSE = 110


def printable(text: str) -> str:
    """Text from logs must not move a terminal's cursor."""
    return _CONTROL.sub("\ufffd", text).replace("\t", " ")


def wrapped(text: str, first: str) -> str:
    """A paragraph for a terminal. `first` opens its first line, and the others are indented as far."""
    width = min(shutil.get_terminal_size((_WIDEST_PROSE, 0)).columns, _WIDEST_PROSE)
    wrapper = textwrap.TextWrapper(width, first, " " * len(first), break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(printable(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Sequence[str], most: int = 4) -> str:
    if len(items) > most:
        return f"{', '.join(items[: most - 1])} and {len(items) - most + 1:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def numbered(noun: str, numbers: Iterable[int]) -> str:
    """`rank 4`, `ranks 0-3 and 9`, or `40 ranks` where the ranges would not fit a line."""
    ordered = sorted(set(numbers))
    spans: list[list[int]] = []
    for number in ordered:
        if spans and spans[-1][-1] == number - 1:
            spans[-1].append(number)
        else:
            spans.append([number])
    parts = [part for span in spans for part in ([f"{span[0]}-{span[-1]}"] if len(span) > 2 else map(str, span))]
    if len(parts) > 6:
        return counted(len(ordered), noun)
    return f"{noun}{'' if len(ordered) == 1 else 's'} {listing(parts, most=6)}"


def duration(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return counted(round(seconds / size), unit)
    return counted(round(seconds), "second")


def brief_time(seconds: float) -> str:
    """`47.2 ms`, `1.08 s`."""
    return METRICS["step_time_s"].show(seconds)


def size_of(size_bytes: int) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size_bytes >= size:
            return f"{size_bytes / size:.3g} {unit}" if size_bytes < 999 * size else f"{size_bytes / size:,.0f} {unit}"
    return counted(size_bytes, "byte")


def sentence(text: str) -> str:
    """A full stop at the end, and a capital at the start unless that is a host's name."""
    first_word = text.split(" ", 1)[0]
    text = text[:1].upper() + text[1:] if first_word.isalpha() else text
    return text if text.endswith((".", "!", "?")) else f"{text}."


def describe_culprits(culprits: Sequence[Culprit]) -> str:
    """`rank 61, host node07, GPU 5`."""
    ranks = [culprit.rank for culprit in culprits if culprit.rank is not None]
    gpus = [culprit.gpu for culprit in culprits if culprit.gpu is not None]

    def named(noun: str, names: Iterable[str | None]) -> str:
        distinct = sorted({name for name in names if name})
        return f"{noun}{'s' if len(distinct) > 1 else ''} {listing(distinct)}" if distinct else ""

    parts = [
        numbered("rank", ranks) if ranks else "",
        named("host", (culprit.host for culprit in culprits)),
        numbered("GPU", gpus) if gpus else named("PCI device", (culprit.pci for culprit in culprits)),
        named("NIC", (culprit.nic for culprit in culprits)),
        named("pod", (culprit.pod for culprit in culprits)),
    ]
    return ", ".join(filter(None, parts))


def describe_device(device: Device) -> str:
    if device.nic and device.gpu is None:
        return f"NIC {device.nic}"
    return f"PCI device {device.pci}" if device.gpu is None else f"GPU {device.gpu}"


def describe_correction(correction: Correction) -> str:
    """`by ops on 2026-05-12, to link_failure (host node06): a loose cable`."""
    culprits = describe_culprits(correction.culprits)
    instead = f"{correction.cause or 'no known cause'} ({culprits or 'no culprit'})"
    return f"by {correction.by or 'an operator'} on {correction.at:%Y-%m-%d}, to {instead}: {correction.reason}"


def as_logged(time: str) -> str:
    """A `Moment`'s time, which may have no year."""
    return time.removeprefix("--").replace("T", " ")
