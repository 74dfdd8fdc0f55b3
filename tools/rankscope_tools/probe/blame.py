"""From slow and broken paths to the nodes and links that are at fault."""

from collections import defaultdict
from collections.abc import Sequence

from rankscope_report.words import brief_time, listing, sentence
from rankscope_schemas.probe import NodeStatus, ProbedLink, ProbedNode
from rankscope_tools.probe.meter import PROBER, Path
from rankscope_tools.probe.nodes import Node
from rankscope_tools.probe.survey import Survey

WITNESSES = 2  # one bad path may be the link's fault; two, with sound nodes, have only this node in common


def witnesses(survey: Survey) -> set[str]:
    """Those that are shown to be sound: by a good link, or else by a good path from the prober."""
    linked = {end for path in survey.good if path.source != PROBER for end in path}
    if survey.has_one_wire:
        return linked
    return linked or {end for path in survey.good for end in path}


class Blame:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._sound = witnesses(survey)
        self._has_one_wire = survey.has_one_wire
        self._near = survey.reached(near=True)
        self._links: dict[str, list[Path]] = defaultdict(list)
        for path, timing in survey.timings.items():
            for end in path if path.source != PROBER and not timing.untested else ():
                self._links[end].append(path)

    def node(self, node: Node) -> ProbedNode:
        survey, direct = self._survey, Path(PROBER, node.name)

        def result(status: NodeStatus, summary: str, path: Path, compared: bool = False) -> ProbedNode:
            is_drill = node.name == survey.drilled and status == "straggler"
            return ProbedNode(
                name=node.name,
                address=node.address,
                status=status,
                summary=_marked(f"{node.name} {summary}", is_drill),
                time_s=self._time_s(path),
                reference_s=self._reference_s(path),
                compared=compared,
                simulated=is_drill,
            )

        if survey.is_broken(direct):
            return result("unreachable", f"is unreachable: {survey.timings[direct].problem}", direct)
        if not (against := self._against(node.name)):
            good = [path for path in self._links[node.name] or [direct] if path in survey.good]
            if not survey.peerless.issuperset(good):
                return result("ok", "keeps up", self._usual(good), compared=True)
            return result("ok", "answers, and its speed was not judged", direct)
        peers = listing(sorted(end for path in against for end in path if end not in (node.name, PROBER)))
        if slow := [path for path in against if path in survey.slow]:
            path = self._usual(slow)
            whom = f" with {peers}" if peers else ""
            return result("straggler", f"is slow{whom}: {self._figures(path)}", path, compared=True)
        return result("unreachable", f"answers the prober, and not {peers}", against[0])

    def links(self, nodes: Sequence[ProbedNode]) -> list[ProbedLink]:
        """The bad paths that no bad node accounts for."""
        survey, faulty = self._survey, {node.name for node in nodes if node.status != "ok"}
        paths = [path for path in survey.timings if self._is_bad(path) and faulty.isdisjoint(path)]
        found = []
        for path in paths:
            if path.source != PROBER:
                found.append(self._link(path, path.source))
            elif self._has_one_wire and not self._links[path.target] and path.target not in self._near:
                found.append(self._link(path, self._near[0]))
        return found

    def _link(self, path: Path, source: str) -> ProbedLink:
        is_slow = path in self._survey.slow
        is_drill = is_slow and self._survey.drilled in path
        state = f"slow: {self._figures(path)}" if is_slow else f"broken: {self._survey.timings[path].problem}"
        return ProbedLink(
            ends=(source, path.target),
            status="slow" if is_slow else "unreachable",
            summary=_marked(f"the link between {source} and {path.target} is {state}", is_drill),
            time_s=self._time_s(path),
            reference_s=self._reference_s(path),
            simulated=is_drill,
        )

    def _against(self, name: str) -> list[Path]:
        """The paths that show this node to be at fault, if they are enough."""
        survey, direct, links = self._survey, Path(PROBER, name), self._links[name]
        if self._has_one_wire and name not in self._near and name != survey.drilled:
            return []  # it could as well be the prober's end
        if not links or (self._has_one_wire and name == survey.drilled):
            return [direct] if direct in survey.slow else []
        if name in self._sound:
            return []
        bad = [path for path in links if self._is_bad(path) and not self._sound.isdisjoint(path)]
        if direct in survey.slow and PROBER in self._sound:
            bad.append(direct)
        return bad if len(bad) >= WITNESSES else []

    def _is_bad(self, path: Path) -> bool:
        return path in self._survey.slow or self._survey.is_broken(path)

    def _usual(self, paths: Sequence[Path]) -> Path:
        return sorted(paths, key=lambda path: self._survey.timings[path].median_s)[len(paths) // 2]

    def _figures(self, path: Path) -> str:
        time_s, reference_s = self._survey.timings[path].median_s, self._survey.slow[path]
        return f"{brief_time(time_s)}, against {brief_time(reference_s)} ({time_s / reference_s:,.1f} times)"

    def _time_s(self, path: Path) -> float | None:
        timing = self._survey.timings[path]
        return round(timing.median_s, 6) if timing.times_s else None

    def _reference_s(self, path: Path) -> float | None:
        return round(self._survey.slow[path], 6) if path in self._survey.slow else None


def _marked(summary: str, is_drill: bool) -> str:
    text = f"{summary}, by a simulated fault" if is_drill else summary
    return sentence(text) if text.startswith("the link ") else f"{text}."
