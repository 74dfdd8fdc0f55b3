"""`probe run`: the order of the tests, and the result."""

import asyncio
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import cycle, islice

from rankscope_report.words import counted, listing
from rankscope_schemas.probe import ProbedLink, ProbedNode, ProbeResult
from rankscope_tools.errors import ToolError
from rankscope_tools.probe import schedule
from rankscope_tools.probe.blame import WITNESSES, Blame, witnesses
from rankscope_tools.probe.meter import PROBER, Meter, Path
from rankscope_tools.probe.nodes import Node
from rankscope_tools.probe.protocol import Trial
from rankscope_tools.probe.survey import Survey


def probe(nodes: Sequence[Node], test: Trial, *, pairwise: bool = False, drilled: str | None = None) -> ProbeResult:
    names = [node.name for node in nodes]
    if drilled is not None and drilled not in names:
        raise ToolError(f"--simulate-fault: no node is named {drilled[:80]!r}; the file has {listing(names, most=8)}")
    return asyncio.run(probe_with(Meter(nodes, test, drilled), nodes, test, pairwise=pairwise, drilled=drilled))


async def probe_with(
    meter: Meter, nodes: Sequence[Node], test: Trial, *, pairwise: bool, drilled: str | None
) -> ProbeResult:
    survey = Survey(meter, test.payload_bytes, drilled)
    direct = [Path(PROBER, node.name) for node in nodes]
    await survey.time(direct)
    reached = [path.target for path in direct if not survey.is_broken(path)]
    if pairwise:
        await _test_pairs(survey, reached)
    # The prober's own path matters only to a node that no good link speaks for.
    linked = {end for path in survey.good for end in path}
    await survey.judge([path for path in direct if path.target not in linked])
    if pairwise:
        await _meet_witnesses(survey, reached)

    blame = Blame(survey)
    results = [blame.node(node) for node in nodes]
    links = blame.links(results)
    return ProbeResult(
        measured_at=datetime.now(UTC).replace(microsecond=0),
        mode="pairwise" if pairwise else "direct",
        payload_bytes=test.payload_bytes,
        iterations=test.iterations,
        simulated_fault=drilled,
        nodes=results,
        links=links,
        links_tested=sum(path.source != PROBER and not timing.untested for path, timing in survey.timings.items()),
        notes=list(_notes(survey, results, links, pairwise)),
    )


async def _test_pairs(survey: Survey, names: Sequence[str]) -> None:
    links = await survey.time_links(schedule.pairs(names))
    if links and all(survey.timings[link].untested for link in links):
        raise ToolError(f"{_why_untested(survey, links[0])}. Give each server the node file: probe serve --nodes FILE")
    await survey.judge(links)


async def _meet_witnesses(survey: Survey, names: Sequence[str]) -> None:
    """A sound node's partners may all have been bad ones, so each in doubt is tested by some that are known sound."""
    sound = witnesses(survey) - {PROBER}
    in_turn = cycle(sorted(sound))
    more = [
        (witness, name)
        for name in names
        if name not in sound
        for witness in islice(in_turn, min(WITNESSES, len(sound)))
        if Path(witness, name) not in survey.timings and Path(name, witness) not in survey.timings
    ]
    await survey.judge(await survey.time_links(more))


def _why_untested(survey: Survey, link: Path) -> str:
    return f"{link.source} did not test {link.target}: {survey.timings[link].problem}"


def _notes(survey: Survey, nodes: Sequence[ProbedNode], links: Sequence[ProbedLink], pairwise: bool) -> Iterator[str]:
    near, far = survey.reached(near=True), survey.reached(near=False)
    if survey.drilled:
        yield f"This is a drill: the delay of {survey.drilled} is simulated."
    if not far:
        yield "No node answered, so suspect this machine first: its network, a firewall, the ports in the node file."
    elif len(near) + len(far) == 1:
        yield "One node alone can only be reachable or not: there is none to compare it with."
    elif links and (survey.has_one_wire or len(near) + len(far) == 2):
        yield "Two nodes cannot tell a bad link from a bad node at one end of it. Add a third."
    if near and not pairwise:
        yield f"The prober runs on the machine of {listing(near)}, whose own link only --pairwise tests."
    slow = sum(node.status == "straggler" and not node.simulated for node in nodes)
    if slow > 1 and 2 * slow >= len(far):
        yield "Half or more of the nodes are slow. Look for what they share, such as a switch, before you drain them."
    if untested := [path for path, timing in survey.timings.items() if timing.untested]:
        yield f"{counted(len(untested), 'link')} could not be tested; {_why_untested(survey, untested[0])}."
