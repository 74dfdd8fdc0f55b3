"""What was recognised in each file: the first thing to look at when a verdict surprises."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rankscope_diagnose.model.facts import Facts
from rankscope_diagnose.model.hosts import Hosts
from rankscope_report.words import listing, printable
from rankscope_schemas.facts import Observations
from rankscope_schemas.facts.job import Error, Laggards
from rankscope_schemas.facts.kubernetes import ClusterEvent
from rankscope_schemas.facts.slurm import SlurmRecord
from rankscope_schemas.facts.speed import Benchmark
from rankscope_schemas.report import Input


class FileContents(Input):
    hosts: list[str]
    facts: dict[str, int]  # how many of each kind, repeats folded


def inventory(observations: Observations) -> list[FileContents]:
    facts = Facts(observations.facts)
    hosts = Hosts(facts)
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    names: dict[str, set[str]] = defaultdict(set)
    for fact in facts:
        sign = getattr(fact, "sign", None)
        kinds[fact.at.file][f"{fact.kind}:{sign}" if sign else fact.kind] += 1
        if host := hosts.stated(fact):
            names[fact.at.file].add(host)
    return [
        FileContents(**dict(state), hosts=sorted(names[state.file]), facts=dict(sorted(kinds[state.file].items())))
        for state in sorted(observations.inputs, key=lambda state: state.file)
    ]


def names_of_hosts(observations: Observations) -> set[str]:
    """Every spelling of a host's name that a fact or a path gives. Some are addresses."""
    facts = Facts(observations.facts)
    hosts = Hosts(facts)
    names = {name for fact in facts.speakers for name in (fact.origin.host, fact.origin.label, hosts.stated(fact))}
    names |= {error.peer for error in facts.of(Error)} | {record.failed_host for record in facts.of(SlurmRecord)}
    names.update(*(record.hosts for record in facts.of(SlurmRecord)), *(slow.hosts for slow in facts.of(Laggards)))
    names.update(seat.host for test in facts.of(Benchmark) for seat in test.seats)
    names.update(event.object_name for event in facts.of(ClusterEvent) if event.object_kind == "node")
    return {name for name in names if name}


def names_of_pods(observations: Observations) -> set[str]:
    return {fact.origin.pod for fact in observations.facts if fact.origin.pod}


def as_text(files: Sequence[FileContents]) -> str:
    lines = []
    for file in files:
        details = {
            "reason": file.reason,
            "formats": ", ".join(file.formats),
            "hosts": listing(file.hosts),
            "facts": ", ".join(f"{count:,} {kind}" for kind, count in file.facts.items()),
        }
        lines += [
            f"{file.file}: {file.state}",
            *(f"  {label + ':':<9}{text}" for label, text in details.items() if text),
        ]
    return "\n".join(map(printable, lines))
