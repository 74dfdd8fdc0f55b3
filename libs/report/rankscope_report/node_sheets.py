"""Nodes and their records, laid out to be read."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from rankscope_catalog.recurrence import RECENT
from rankscope_report.sheet import Row, Sheet, Table
from rankscope_report.words import counted, describe_device, listing, sentence
from rankscope_schemas.node_history import Blame, Node, NodeDetail, NodeGpu, NodeHold


def node_table(nodes: Sequence[Node]) -> Table:
    rows = [
        [
            node.name,
            _state(node),
            str(sum(gpu.scraped for gpu in node.gpus)) if node.observed_at else None,
            f"{node.blamed:,} of {node.runs:,}",
            _repeat(node),
            node.reason,
        ]
        for node in nodes
    ]
    return Table(("node", "state", "GPUs", "blamed", "repeat offender", "why"), rows)


def node_sheet(node: NodeDetail) -> Sheet:
    faults = [[_time(fault.since), fault.kind, fault.needs, fault.summary] for fault in node.faults]
    return Sheet(
        f"{node.name}: {_state(node)}",
        " ".join([node.reason, *_record(node)]),
        [
            Table(("since (UTC)", "fault", "needs", "at the last scrape"), faults),
            Table(("GPU", "PCI", "model", "heat", "busy", "last Xid", "failures"), list(map(_gpu_cells, node.gpus))),
            Table(("blamed by run", "at", "cause", "part", "summary"), list(map(_blame_cells, node.blames))),
            Table(("since (UTC)", "until", "hold", "why"), list(map(_hold_cells, node.holds))),
        ],
        list(_notes(node)),
    )


def _state(node: Node) -> str:
    return node.state + " (simulated)" * node.simulated


def _repeat(node: Node) -> str | None:
    devices = [f"{describe_device(device)} x{len(device.run_ids)}" for device in node.repeat_devices]
    return (", ".join(devices) or f"node x{node.recent_failures}") if node.repeat_offender else None


def _record(node: Node) -> Iterator[str]:
    if not node.runs:
        yield "It took part in no run that is known."
        return
    yield f"It was blamed for {node.blamed:,} of the {counted(node.runs, 'run')} that it took part in."
    if node.blamed:
        failures = counted(node.recent_failures, "separate failure")
        verdict = ", so it is a repeat offender" * node.repeat_offender
        yield f"It had {failures} in the {RECENT.days} days up to its latest run{verdict}."


def _notes(node: NodeDetail) -> Iterator[str]:
    for device in node.repeat_devices:
        yield f"{describe_device(device)} failed {len(device.run_ids):,} times, in runs {listing(device.run_ids)}."
    if node.blamed > len(node.blames):
        yield f"{node.blamed - len(node.blames):,} more runs blame it: raise --limit."
    if node.aliases:
        yield f"It is also known as {listing(node.aliases)}."


def _gpu_cells(gpu: NodeGpu) -> Row:
    return [
        None if gpu.index is None else str(gpu.index),
        gpu.pci,
        gpu.model,
        None if gpu.temperature_c is None else f"{gpu.temperature_c:.0f} C",
        None if gpu.utilisation is None else f"{gpu.utilisation:.0%}",
        str(gpu.last_xid) if gpu.last_xid else None,
        str(gpu.recent_failures),
    ]


def _blame_cells(blame: Blame) -> Row:
    summary = f"An operator's word: {blame.summary}" if blame.by_operator else blame.summary
    at = _time(blame.at) + ("" if blame.dated else " (submitted)")
    return [blame.run_id, at, blame.cause, listing(list(map(describe_device, blame.devices))), summary]


def _hold_cells(hold: NodeHold) -> Row:
    kind = "dry run" if hold.dry_run else {"kubernetes": "cordon", "slurm": "drain"}[hold.scheduler]
    why = " ".join(sentence(text) for text in (hold.summary, hold.release_summary) if text)
    return [_time(hold.held_at), _time(hold.released_at) if hold.released_at else "now", kind, why]


def _time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M}"
