"""The words of the timeline, of who waits on whom, and of the rank map."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from rankscope_report.words import counted, listing, printable, sentence
from rankscope_schemas.causes import Cause
from rankscope_schemas.picture.course import CoursePicture, Happening, Party, RankMap, RankState, Stretches, size_of
from rankscope_schemas.report import Confidence, Report

_MOST_STRETCHES = 4
_STATES = {
    RankState.CULPRIT: ("culprit", "named by the verdict"),
    RankState.FAILED: ("failed", "raised an error, crashed or died"),
    RankState.SILENT: ("silent", "its output is here, and shows no timeout while its peers' does"),
    RankState.AWAITED: ("awaited", "others waited for it"),
    RankState.WAITING: ("waiting", "waited for a peer, or timed out doing so"),
    RankState.CUT_OFF: ("cut off", "lost a peer, or could not communicate"),
    RankState.STOPPED: ("stopped", "ended by its launcher or by a signal from outside"),
    RankState.NO_ERROR: ("no error seen", "what is here of it shows no error"),
    RankState.NO_EVIDENCE: ("no evidence", "nothing here is known to be its output"),
}


class Row(NamedTuple):
    happening: Happening
    day: str  # where it is not that of the row above
    clock: str
    gap: str


class Key(NamedTuple):
    """An entry of the legend. `mark` is a class of `course.css`."""

    mark: str
    label: str
    meaning: str
    size: int
    ranks: str


@dataclass(frozen=True)
class Course:
    picture: CoursePicture
    rows: list[Row]
    legend: list[Key]
    map_note: str
    map_data: dict[str, Any]
    doubt: str  # follows "cause" and "culprit"

    @staticmethod
    def name(party: Party) -> str:
        """`ranks 0-12 and 14-63`."""
        unnamed = f"{party.unnamed:,} unnamed {'process' if party.unnamed == 1 else 'processes'}"
        parts = [named_ranks(party.ranks), unnamed if party.unnamed else ""]
        return ", with ".join(filter(None, parts)) or "other ranks"

    @staticmethod
    def aside(party: Party) -> str:
        size = size_of(party.ranks)
        parts = [counted(size, "rank") if size > 2 else "", f"on {listing(party.hosts)}" if party.hosts else ""]
        return " ".join(filter(None, parts))


def panels(report: Report, picture: CoursePicture) -> Course:
    doubt = " (overruled)" if report.correction else "?" if report.verdict.confidence is Confidence.LOW else ""
    ranks = picture.ranks
    legend = [_key(report, state, its, doubt) for state, its in ranks.states.items()] if ranks else []
    return Course(
        picture,
        rows=list(_rows(picture.timeline)),
        legend=legend,
        map_note=_map_note(report, ranks) if ranks else "",
        map_data=_map_data(ranks, legend, doubt) if ranks else {},
        doubt=doubt,
    )


def named_ranks(ranks: Stretches) -> str:
    if len(ranks) == 2 and (step := ranks[0][2]) == ranks[1][2] > 1:  # a group, less the rank that it waits for
        return f"ranks {' and '.join(f'{start}-{stop - 1}' for start, stop, _ in ranks)} in steps of {step}"
    parts: list[str] = []
    for numbers in (range(*stretch) for stretch in ranks[:_MOST_STRETCHES]):
        if len(numbers) <= (2 if numbers.step == 1 else 4):
            parts += map(str, numbers)
        else:
            parts.append(f"{numbers[0]}-{numbers[-1]}" + (f" in steps of {numbers.step}" if numbers.step > 1 else ""))
    if more := size_of(ranks[_MOST_STRETCHES:]):
        parts.append(f"{more:,} more")
    return f"{'rank' if size_of(ranks) == 1 else 'ranks'} {listing(parts, most=len(parts))}" if parts else ""


def gap(seconds: int) -> str:
    """`+10 min`, `+1 h 5 min`: the two largest units."""
    parts: list[str] = []
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        count, seconds = divmod(seconds, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return "+" + (" ".join(filter(None, parts[:2])) or "0 s")


def _rows(timeline: list[Happening]) -> Iterator[Row]:
    last_day = ""
    for happening in timeline:
        day, _, clock = (happening.time or "").removeprefix("--").partition("T")
        yield Row(happening, day * (day != last_day), clock, gap(happening.gap_s) if happening.gap_s else "")
        last_day = day or last_day


def _key(report: Report, state: RankState, ranks: Stretches, doubt: str) -> Key:
    mark, (label, meaning) = state.value, _STATES[state]
    if state is RankState.NO_ERROR and report.verdict.cause is Cause.HEALTHY and not report.correction:
        mark = label = "fine"
    label += doubt if state is RankState.CULPRIT else ""
    return Key(mark, label, sentence(meaning), size_of(ranks), named_ranks(ranks))


def _map_note(report: Report, ranks: RankMap) -> str:
    drawn, placed = sum(map(size_of, ranks.states.values())), sum(size_of(its) for _, its, _ in ranks.hosts)
    hosts, size = counted(sum(bool(its) for _, its, _ in ranks.hosts), "host"), report.job.world_size
    if placed == drawn:
        note = f"{counted(drawn, 'rank')} on {hosts}"
    else:
        note = f"{counted(drawn, 'rank')}: " + (f"{placed:,} on {hosts}, the rest" if placed else "all")
        note += " with no known host"
    if size and size > drawn:
        return f"{note}. The logs give a world size of {size:,}, which is too large to believe"
    return note if size else f"{note}. The job may have more"


def _map_data(ranks: RankMap, legend: list[Key], doubt: str) -> dict[str, Any]:
    return {
        "states": [(key.mark, key.label, its) for key, its in zip(legend, ranks.states.values(), strict=True)],
        "hosts": [(printable(name), its, order) for name, its, order in ranks.hosts],
        "gpuOrders": ranks.gpu_orders,
        "blamedHosts": list(map(printable, ranks.blamed_hosts)),
        "blame": f"culprit{doubt}",
    }
