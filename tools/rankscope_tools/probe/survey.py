"""Times paths, picks the suspects, and tests those again beside a healthy reference."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from rankscope_tools.probe import schedule
from rankscope_tools.probe.judging import CONFIRMATIONS, Baseline, is_confirmed, wire_allowance_s
from rankscope_tools.probe.meter import PROBER, Meter, Path
from rankscope_tools.probe.protocol import Distance, Timing

_SUSPECTS_PER_REFERENCE = 8  # so that the reference is timed under the same load as they are
_HOPELESS = 3  # broken links of a node with no other kind; each more could cost a timeout


class Survey:
    def __init__(self, meter: Meter, payload_bytes: int, drilled: str | None) -> None:
        self.timings: dict[Path, Timing] = {}
        self.slow: dict[Path, float] = {}  # each with the time of its reference
        self.good: set[Path] = set()
        self.peerless: set[Path] = set()  # good only for want of another to hold it against
        self.drilled = drilled
        self._meter = meter
        self._payload_bytes = payload_bytes

    @property
    def farthest(self) -> Distance:
        """Nearer paths cross no wire. They are quicker than any that does, and say nothing of a node's link."""
        return max((timing.distance for timing in self.timings.values() if timing.times_s), default=max(Distance))

    def reached(self, *, near: bool) -> list[str]:
        farthest = self.farthest
        answers = ((path, timing) for path, timing in self.timings.items() if path.source == PROBER and timing.times_s)
        return [path.target for path, timing in answers if (timing.distance < farthest) == near]

    @property
    def has_one_wire(self) -> bool:
        """Whether the prober's machine and one other are all there is."""
        return len(self.reached(near=False)) == 1 and bool(self.reached(near=True))

    def is_broken(self, path: Path) -> bool:
        return not (self.timings[path].times_s or self.timings[path].untested)

    async def time(self, paths: Sequence[Path]) -> None:
        self.timings.update(zip(paths, await asyncio.gather(*map(self._meter.first, paths)), strict=True))

    async def time_links(self, links: Sequence[tuple[str, str]]) -> list[Path]:
        """Returns those that it tried. One that fails is tried once more."""
        tried: list[Path] = []
        failures: Counter[str] = Counter()
        linked: set[str] = set()
        for pairs in schedule.rounds(links):
            paths = [Path(*pair) for pair in pairs if all(end in linked or failures[end] < _HOPELESS for end in pair)]
            await self.time(paths)
            await self.time([path for path in paths if self.is_broken(path)])
            failures.update(end for path in paths if self.is_broken(path) for end in path)
            linked.update(end for path in paths if self.timings[path].times_s for end in path)
            tried += paths
        return tried

    async def judge(self, paths: Sequence[Path]) -> None:
        farthest = self.farthest
        real = [path for path, timing in self.timings.items() if timing.times_s and self.drilled not in path]
        far = [path for path in real if self.timings[path].distance == farthest]
        near = [path for path in real if self.timings[path].distance < farthest]
        timed = [path for path in paths if self.timings[path].times_s]
        far_ones = [path for path in timed if self.timings[path].distance == farthest]
        near_ones = [path for path in timed if self.timings[path].distance < farthest]
        if self.has_one_wire:
            await self._hold_against(far_ones, near, wire_allowance_s(self._payload_bytes))
        else:
            await self._hold_against(far_ones, far)
        # The prober takes CPU time from a server beside it, so the wire is the fairer measure there too.
        await self._hold_against(near_ones, far or near)
        self.good.difference_update(near_ones)

    async def _hold_against(self, paths: Sequence[Path], others: Sequence[Path], allowance_s: float = 0) -> None:
        times_s = {path: timing.median_s for path in others if (timing := self.timings[path]).times_s}
        if not times_s:
            return
        baseline = Baseline.of([time_s + allowance_s for time_s in times_s.values()])
        suspects = {path: None for path in paths if baseline.suspects(self.timings[path].median_s)}
        self.good.update(path for path in paths if path not in suspects)
        self.peerless.update(times_s if len(times_s) == 1 else ())
        healthy = sorted((path for path in times_s if not baseline.suspects(times_s[path])), key=times_s.__getitem__)
        standing = dict.fromkeys(suspects, 0.0)
        for number in range(CONFIRMATIONS):
            # A usual one, since the fastest was lucky; and another each time, where there are several.
            reference = healthy[(len(healthy) // 2 - number) % len(healthy)]
            left = list(standing)
            groups = [left[at : at + _SUSPECTS_PER_REFERENCE] for at in range(0, len(left), _SUSPECTS_PER_REFERENCE)]
            verdicts = await asyncio.gather(*(self._confirm(group, reference, allowance_s) for group in groups))
            standing = {path: reference_s for verdict in verdicts for path, reference_s in verdict.items()}
        self.slow.update(standing)

    async def _confirm(self, suspects: Sequence[Path], reference: Path, allowance_s: float) -> dict[Path, float]:
        """Those that are slow again. The reference is timed before and after them, and its worse time counts."""
        tests = (self._meter.again(path, self.timings[path].distance) for path in (reference, *suspects, reference))
        before, *timings, after = await asyncio.gather(*tests)
        self.timings.update(zip(suspects, timings, strict=True))
        if not (before.times_s and after.times_s):
            return {}  # neither slow nor good
        reference_s = max(before.median_s, after.median_s)
        timed = [path for path in suspects if self.timings[path].times_s]
        slow = {path: reference_s for path in timed if is_confirmed(self.timings[path], reference_s + allowance_s)}
        self.good.update(path for path in timed if path not in slow)
        return slow
