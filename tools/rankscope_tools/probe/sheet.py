"""A probe's result for people."""

from rankscope_report.sheet import Sheet, Table
from rankscope_report.words import brief_time, counted, listing, size_of
from rankscope_schemas.probe import ProbedNode, ProbeResult

_MOST_SOUND_ROWS = 16  # the faults must stay on the screen
_MOST_FAULTS_TOLD = 12
_WORST_FIRST = ("straggler", "unreachable", "ok")


def probe_sheet(result: ProbeResult) -> Sheet:
    nodes = sorted(result.nodes, key=lambda node: _WORST_FIRST.index(node.status))
    faulty, sound = [node for node in nodes if node.status != "ok"], [node for node in nodes if node.status == "ok"]
    notes = [node.summary for node in faulty] + [link.summary for link in result.links]
    if len(notes) > _MOST_FAULTS_TOLD:
        notes[_MOST_FAULTS_TOLD:] = [f"And {len(notes) - _MOST_FAULTS_TOLD:,} more; --format json has them all."]
    if len(sound) > _MOST_SOUND_ROWS:
        times_s = [node.time_s or 0 for node in sound]
        notes.append(f"{len(sound):,} nodes are ok, from {brief_time(min(times_s))} to {brief_time(max(times_s))}.")
        sound = []
    how = f"over {counted(result.links_tested, 'link')} among" if result.mode == "pairwise" else "from here to"
    summary = (
        f"{size_of(result.payload_bytes)} there and back over TCP, {counted(result.iterations, 'time')}, "
        f"{how} {counted(len(nodes), 'node')}."
    )
    table = Table(("node", "address", "time", "status"), [_row(node) for node in (*faulty, *sound)])
    return Sheet(_headline(result), summary, [table], [*notes, *result.notes])


def _headline(result: ProbeResult) -> str:
    slow, dead = ([node.name for node in result.nodes if node.status == status] for status in _WORST_FIRST[:2])
    links = [" to ".join(link.ends) for link in result.links]
    parts = [
        f"{label}{plural if len(names) > 1 else ''}: {listing(names)}"
        for label, plural, names in (("Straggler", "s", slow), ("Bad link", "s", links), ("Unreachable", "", dead))
        if names
    ]
    clean = "No straggler" if any(node.compared for node in result.nodes) else "Reachable"
    return (". ".join(parts) or clean) + (" (drill)" if result.simulated_fault else "")


def _row(node: ProbedNode) -> list[str | None]:
    remark = " (simulated)" if node.simulated else " (not compared)" * (node.status == "ok" and not node.compared)
    return [node.name, node.address, None if node.time_s is None else brief_time(node.time_s), node.status + remark]
