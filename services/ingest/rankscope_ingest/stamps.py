"""Finds the time stamp in a line, in the spellings that loggers and kernels use."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from rankscope_schemas.facts.base import YEARLESS_YEAR, Clock, Stamp

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = "|".join(_MONTHS)

# A stamp further into the line than this is part of the message, not the time of printing.
_REACH = 160

# From the first colon, since a pattern that starts with a literal is found several times faster.
_TIME_OF_DAY = re.compile(r":(?<=\d\d:)(?<![\d:]\d\d:)\d\d:\d\d(?:[.,](\d{1,9}))?")
# Each date stands right before the time of day.
_DATES = (
    # 2026-03-28T16:19:30   2026-03-18_16:32:52   2026/03/28 16:19:30
    re.compile(r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)[-/](?P<day>\d\d)[T _]$"),
    # [E328 16:29:29.896442419   W0903 02:51:11.621000   I20240903 02:51:11
    re.compile(r"\b[IWEF](?P<year>20\d\d)?(?P<month>\d\d?)(?P<day>\d\d) $"),
    # Tue, 08 Dec 2020 17:12:40 +0000
    re.compile(rf"(?P<day>\d\d?) (?P<month>{_MONTH}) (?P<year>\d{{4}}) $"),
    # [Sun Feb 23 16:24:18 2025]   May 19 07:08:57   [Jul 23 2024 07:53:55]
    re.compile(rf"(?P<month>{_MONTH}) +(?P<day>\d\d?)(?: (?P<year>\d{{4}}))? $"),
    # 03/28/2026 16:19:30, as Hugging Face's examples print it
    re.compile(r"(?P<month>\d\d)/(?P<day>\d\d)/(?P<year>20\d\d) $"),
    # ERROR 05-12 10:00:00, as vLLM prints it
    re.compile(r"[A-Z] (?P<month>\d\d)-(?P<day>\d\d) $"),
)
_AFTER = re.compile(
    r"(?P<utc>Z\b| UTC\b)?(?: ?(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)\b)?(?: (?P<year>20\d\d)(?=\]|$))?"
)
# [680111.646286] NVRM: ...      6,3973,227996636,-;NVRM: ...
UPTIME = re.compile(r"\[ *(\d{1,9}\.\d{6})\]")
_KMSG_UPTIME = re.compile(r"\d+,\d+,(\d+),[^;]*;")


def find_stamp(text: str) -> Stamp | None:
    """The first dated stamp near the start of `text`, or else the kernel's seconds since boot."""
    if text[:1].isdigit() and (record := _KMSG_UPTIME.match(text, 0, _REACH)):
        return Stamp(int(record[1]) / 1e6, Clock.BOOT)
    uptime = UPTIME.search(text, 0, _REACH) if "." in text else None
    # What follows the uptime is the message, which may hold a date of its own.
    reach = uptime.start() if uptime else _REACH
    time = _TIME_OF_DAY.search(text, 0, reach)
    while time:
        if stamp := _dated(text, time):
            return stamp
        time = _TIME_OF_DAY.search(text, time.end(), reach)
    return Stamp(float(uptime[1]), Clock.BOOT) if uptime else None


def epoch_stamp(seconds: float) -> Stamp:
    return Stamp(seconds, Clock.ZONED)


def _dated(text: str, time: re.Match[str]) -> Stamp | None:
    colon, end = time.span()
    after = _AFTER.match(text, end)
    assert after  # every part of it is optional
    # What stands before a bracket is no part of a date, and differs from rank to rank: [rank12]:[E328 16:29:29
    stamp = _to_the_second(text[colon - 18 if colon > 18 else 0 : colon + 6].rpartition("[")[2], after.groups())
    if stamp and (fraction := time[1]):
        return Stamp(stamp.seconds + float(f"0.{fraction}"), stamp.clock, stamp.utc_offset_s)
    return stamp


@lru_cache(maxsize=4096)
def _to_the_second(date_and_time: str, after: tuple[str | None, ...]) -> Stamp | None:
    utc, sign, hours, minutes, year = after
    if not (date := _date(date_and_time[:-8], year)):
        return None
    midnight, has_year = date
    hour, minute, second = map(int, date_and_time[-8:].split(":"))
    seconds = midnight + hour * 3600 + minute * 60 + second
    if not has_year:
        return Stamp(seconds, Clock.YEARLESS)
    if hours and minutes:
        offset_s = int(hours) * 3600 + int(minutes) * 60
        return Stamp(seconds, Clock.ZONED, -offset_s if sign == "-" else offset_s)
    return Stamp(seconds, Clock.ZONED if utc else Clock.LOCAL)


@lru_cache(maxsize=4096)
def _date(before: str, year_after: str | None) -> tuple[float, bool] | None:
    for pattern in _DATES:
        if found := pattern.search(before):
            year = found.groupdict().get("year") or year_after
            month = int(found["month"]) if found["month"].isdigit() else _MONTHS.index(found["month"]) + 1
            try:
                day = datetime(int(year or YEARLESS_YEAR), month, int(found["day"]), tzinfo=UTC)
            except ValueError:
                return None
            return day.timestamp(), year is not None
    return None
